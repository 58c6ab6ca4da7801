//! The tables and sentences that sum up an assessment or a comparison.

use std::fmt;

use super::agreement::Agreement;
use super::assessment::{Assessment, Latency};
use super::comparison::Comparison;
use super::measure::Kind;
use super::precision::ClassScores;
use super::table::{BLANK, Table, figure};

fn milliseconds(value: Option<f64>) -> String {
    value.map_or(BLANK.into(), |value| format!("{value:.2}"))
}

/// One row for each side. Rows have no name where there is one side.
fn by_side<T>(heading: &[&str], sides: &[Option<T>], cells: impl Fn(&T) -> Vec<String>) -> Option<Table> {
    let name = |side: usize| if sides.len() == 1 { BLANK } else { ["A", "B"][side] };
    let rows = sides
        .iter()
        .enumerate()
        .filter_map(|(side, one)| Some([vec![name(side).into()], cells(one.as_ref()?)].concat()));
    let mut table = Table::new(1, &[&[""], heading].concat(), rows);
    if sides.len() == 1 {
        table.named = 0;
        table.rows.iter_mut().chain([&mut table.heading]).for_each(|row| drop(row.remove(0)));
    }
    (!table.rows.is_empty()).then_some(table)
}

/// COCO's figures, the best threshold and the tracking figures, each with a row for each side.
pub(super) fn score_tables(sides: &[Assessment<'_>]) -> Vec<Table> {
    let names = sides.first().map_or(Vec::new(), |side| side.scores.measure.kind.figure_names());
    let scores: Vec<_> = sides.iter().map(|side| Some(&side.scores)).collect();
    let best: Vec<_> = sides.iter().map(|side| side.scores.best).collect();
    let tracks: Vec<_> = sides.iter().map(|side| side.tracks.as_ref()).collect();
    let tables = [
        by_side(&names, &scores, |scores| scores.figures.iter().copied().map(figure).collect()),
        by_side(&["best F1", "at threshold", "precision", "recall"], &best, |best| {
            vec![figure(best.f1), best.threshold.to_string(), figure(best.precision), figure(best.recall)]
        }),
        by_side(&["MOTA", "IDF1", "switches", "misses", "false positives"], &tracks, |tracks| {
            let counts =
                [tracks.switches, tracks.misses, tracks.false_positives].map(|count| count.to_string());
            [&[format!("{:.3}", tracks.mota), figure(tracks.idf1)][..], &counts].concat()
        }),
    ];
    tables.into_iter().flatten().collect()
}

pub(super) fn latency_table(sides: &[Option<Latency>]) -> Option<Table> {
    by_side(&["p50 ms", "p99 ms", "mean ms"], sides, |one| {
        [one.p50, one.p99, one.mean].map(Some).map(milliseconds).into()
    })
}

impl Assessment<'_> {
    /// Each class that has truth: its place, its name and its scores.
    pub(super) fn scored_classes(&self) -> impl Iterator<Item = (usize, &String, &ClassScores)> {
        let all = self.aligned.classes.names.iter().zip(&self.scores.classes).enumerate();
        all.map(|(at, (name, class))| (at, name, class)).filter(|(.., class)| class.truth > 0)
    }

    pub(super) fn scope(&self) -> String {
        let sum = |count: fn(&ClassScores) -> usize| self.scores.classes.iter().map(count).sum::<usize>();
        let (frames, classes) = (self.scored.len(), self.scored_classes().count());
        let kind = Some(self.scores.measure.kind).filter(|kind| *kind != Kind::Bbox);
        let scored = kind.map_or(String::new(), |kind| format!("scored: {}, ", kind.noun()));
        format!(
            "{scored}frames: {frames}, classes: {classes}, objects: {}, detections: {}",
            sum(|class| class.truth),
            sum(|class| class.found)
        )
    }

    /// The three counts are at the one threshold that is best for all classes.
    pub(super) fn class_table(&self) -> Table {
        let rows = self.scored_classes().map(|(at, name, class)| {
            let counts = self.mistakes.classes[at];
            let counts =
                [class.truth, counts.hits, counts.misses, counts.false_alarms].map(|count| count.to_string());
            let threshold = class.best.map_or(BLANK.into(), |best| best.threshold.to_string());
            let figures = [class.figures[0], class.figures[1]].map(figure);
            [&[name.clone()][..], &figures, &counts, &[figure(class.best.map(|best| best.f1)), threshold]]
                .concat()
        });
        Table::new(
            1,
            &["class", "AP", "AP50", "objects", "found", "missed", "false alarms", "best F1", "at threshold"],
            rows,
        )
    }
}

impl fmt::Display for Assessment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The main figures come last, where they stay on the screen.
        write!(f, "{}\n\n{}", self.class_table(), self.scope())?;
        let latency = latency_table(std::slice::from_ref(&self.latency));
        score_tables(std::slice::from_ref(self))
            .iter()
            .chain(&latency)
            .try_for_each(|table| write!(f, "\n\n{table}"))
    }
}

fn agreement_cells(one: &Agreement) -> Vec<String> {
    let counts = [one.both, one.only[0], one.only[1]].map(|count| count.to_string());
    [&[format!("{:.1}%", 100.0 * one.share())][..], &counts].concat()
}

impl Comparison<'_> {
    /// A row for each camera, and where there are several, one for all.
    pub(super) fn camera_table(&self) -> Table {
        let row = |names: [&str; 2],
                   agreement: &Agreement,
                   ap: [Option<f64>; 2],
                   latency: &[Option<Latency>; 2]| {
            let p50 = latency.each_ref().map(|side| milliseconds(side.as_ref().map(|side| side.p50)));
            [
                &names.map(String::from)[..],
                &[agreement.frames.to_string()],
                &agreement_cells(agreement),
                &ap.map(figure),
                &p50,
            ]
            .concat()
        };
        let rows = self
            .rows
            .iter()
            .map(|one| row([one.source, one.topic.unwrap_or(BLANK)], &one.agreement, one.ap, &one.latency));
        let ap = [0, 1].map(|side| self.assessments.as_ref().map(|both| both[side].ap()));
        let all = (self.rows.len() > 1).then(|| row(["all", BLANK], &self.total, ap, &self.latency));
        let heading = [
            "source",
            "topic",
            "frames",
            "agreement",
            "both",
            "only A",
            "only B",
            "AP A",
            "AP B",
            "p50 ms A",
            "p50 ms B",
        ];
        Table::new(2, &heading, rows.chain(all)).without_blank_columns()
    }

    /// The classes that have truth on both sides, from the greatest loss to the greatest gain.
    pub(super) fn class_table(&self) -> Option<Table> {
        let [a, b] = self.assessments.as_ref()?;
        let mut classes: Vec<_> = (a.scored_classes())
            .filter_map(|(_, name, one)| {
                Some((name, one, b.scored_classes().find(|other| other.1 == name)?.2))
            })
            .map(|(name, one, other)| (name, one.truth, one.figures[0], other.figures[0]))
            .collect();
        classes.sort_by(|x, y| (x.3 - x.2).total_cmp(&(y.3 - y.2)));
        let row = |(name, truth, a, b): (&String, usize, f64, f64)| {
            vec![name.clone(), truth.to_string(), figure(a), figure(b), format!("{:+.3}", b - a)]
        };
        Some(Table::new(1, &["class", "objects", "AP A", "AP B", "B - A"], classes.into_iter().map(row)))
    }

    /// Says what a side is.
    pub(super) fn side(&self, side: usize) -> String {
        format!("{}, above {}", self.aligned.sets[side].full_title(), self.thresholds[side])
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A: {}\nB: {}\n\n{}", self.side(0), self.side(1), self.camera_table())?;
        let row = |(frame, one): &(usize, Agreement)| {
            [vec![self.aligned.best_known(*frame).identity.name()], agreement_cells(one)].concat()
        };
        let worst = Table::new(
            1,
            &["most different", "agreement", "both", "only A", "only B"],
            self.worst.iter().map(row),
        );
        let scores = self.assessments.iter().flat_map(|both| score_tables(both));
        let mut tables =
            scores.chain(latency_table(&self.latency)).chain([worst]).filter(|table| !table.rows.is_empty());
        tables.try_for_each(|table| write!(f, "\n\n{table}"))
    }
}
