//! The tables and sentences that sum up an assessment or a comparison.

use std::fmt;

use super::agreement::Agreement;
use super::assessment::Assessment;
use super::comparison::Comparison;
use super::findings::{Counts, Findings};
use super::latency::Latency;
use super::measure::Kind;
use super::precision::ClassScores;
use super::table::{BLANK, Table, by_side, figure, latency_table, milliseconds};

/// COCO's figures, the robot's threshold, the best threshold and the tracking figures, each with a row for each side.
pub(super) fn score_tables(sides: &[Assessment<'_>]) -> Vec<Table> {
    let names = sides.first().map_or(Vec::new(), |side| side.scores.measure.kind.figure_names());
    let scores: Vec<_> = sides.iter().map(|side| Some(&side.scores)).collect();
    let best: Vec<_> = sides.iter().map(|side| side.scores.best).collect();
    let tracks: Vec<_> = sides.iter().map(|side| side.tracks.as_ref()).collect();
    let robots: Vec<_> = sides.iter().map(|side| Some((side.aligned.sets[1].threshold, side.counts()))).collect();
    let tables = [
        by_side(&names, &scores, |scores| scores.figures.iter().copied().map(figure).collect()),
        by_side(&[&["threshold"][..], &Counts::HEADING].concat(), &robots, |(threshold, counts)| {
            [vec![threshold.to_string()], counts.cells()].concat()
        }),
        by_side(&["best F1", "at threshold", "precision", "recall"], &best, |best| {
            vec![figure(best.f1), best.threshold.to_string(), figure(best.precision), figure(best.recall)]
        }),
        by_side(&["MOTA", "IDF1", "switches", "misses", "false positives"], &tracks, |tracks| {
            let counts = [tracks.switches, tracks.misses, tracks.false_positives].map(|count| count.to_string());
            [&[format!("{:.3}", tracks.mota), figure(tracks.idf1)][..], &counts].concat()
        }),
    ];
    tables.into_iter().flatten().collect()
}

impl Assessment<'_> {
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

    /// The counts are at the robot's threshold.
    pub(super) fn class_table(&self) -> Table {
        let rows = self.scored_classes().map(|(at, name, class)| {
            let best = [
                figure(class.best.map(|best| best.f1)),
                class.best.map_or(BLANK.into(), |best| best.threshold.to_string()),
            ];
            let first = [name.clone(), figure(class.figures[0]), figure(class.figures[1]), class.truth.to_string()];
            [&first[..], &self.mistakes.classes[at].cells(), &best].concat()
        });
        Table::new(
            1,
            &[&["class", "AP", "AP50", "objects"][..], &Counts::HEADING, &["best F1", "at threshold"]].concat(),
            rows,
        )
    }
}

impl fmt::Display for Assessment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The main figures come last, where they stay on the screen.
        write!(f, "{}\n\n{}", self.class_table(), self.scope())?;
        let latency = latency_table(std::slice::from_ref(&self.latency));
        score_tables(std::slice::from_ref(self)).iter().chain(&latency).try_for_each(|table| write!(f, "\n\n{table}"))
    }
}

fn agreement_cells(one: &Agreement) -> Vec<String> {
    let counts = [one.both, one.only[0], one.only[1]].map(|count| count.to_string());
    [&[format!("{:.1}%", 100.0 * one.share())][..], &counts].concat()
}

impl Comparison<'_> {
    /// A row for each camera, and where there are several, one for all.
    pub(super) fn camera_table(&self) -> Table {
        let row = |names: [&str; 2], agreement: &Agreement, ap: [Option<f64>; 2], latency: &[Option<Latency>; 2]| {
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

    /// Says what a side is.
    fn side(&self, side: usize) -> String {
        format!("{}, above {}", self.aligned.sets[side].full_title(), self.aligned.sets[side].threshold)
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A: {}\nB: {}\n\n{}", self.side(0), self.side(1), self.camera_table())?;
        let row = |(frame, one): &(usize, Agreement)| {
            [vec![self.aligned.best_known(*frame).identity.name()], agreement_cells(one)].concat()
        };
        let worst =
            Table::new(1, &["most different", "agreement", "both", "only A", "only B"], self.worst.iter().map(row));
        let scores = self.assessments.iter().flat_map(|both| score_tables(both));
        let mut tables =
            scores.chain(latency_table(&self.latency)).chain([worst]).filter(|table| !table.rows.is_empty());
        tables.try_for_each(|table| write!(f, "\n\n{table}"))?;
        write!(f, "\n\n{}", self.conclusion())
    }
}
