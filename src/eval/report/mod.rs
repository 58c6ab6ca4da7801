//! The report: one HTML file with no script, which needs nothing else.

mod chart;
mod gallery;
mod html;
mod opening;
mod spatial;

use super::agreement::{MARGIN, MATCH_IOU, MATCH_SCORE, SAME_OBJECT_IOU, agree};
use super::assessment::Assessment;
use super::change::{Change, FEW_OBJECTS};
use super::comparison::{Comparison, WORST};
use super::gate::Verdict;
use super::latency::Latency;
use super::mistakes::Mistakes;
use super::object::Object;
use super::pictures::PictureSource;
use super::precision::{Curve, OperatingPoint, RECALL_STEPS};
use super::summary::score_tables;
use super::table::{Table, figure, latency_table};
use crate::base::statistics::mean;
use chart::{Line, chart, thumbnail};
use gallery::{GalleryFrame, by_class, gallery};
use html::Page;
pub(crate) use spatial::{of_compared_positions, of_positions};

// Okabe and Ito's colours, which stay apart for the colour-blind.
const BLUE: [u8; 3] = [0, 114, 178];
const ORANGE: [u8; 3] = [230, 159, 0];
const GREEN: [u8; 3] = [0, 158, 115];
const RED: [u8; 3] = [213, 94, 0];
const YELLOW: [u8; 3] = [240, 228, 66];
const SKY: [u8; 3] = [86, 180, 233];
/// The most class curves that are shown.
const THUMBNAILS: usize = 200;

fn curve_line(name: &str, colour: [u8; 3], curve: &Curve) -> Line {
    let points = (0..).zip(curve).map(|(step, precision)| (f64::from(step) / 100.0, *precision)).collect();
    Line { name: name.into(), colour, points }
}

/// The mean over classes, at IoU 0.5 or 0.75.
fn mean_curve(assessment: &Assessment<'_>, which: usize) -> Curve {
    let at = |step: usize| mean(assessment.scored_classes().map(|(.., class)| class.curves[which][step]));
    std::array::from_fn::<_, RECALL_STEPS, _>(|step| at(step).unwrap_or(0.0))
}

fn sweep_line(name: &str, colour: [u8; 3], assessment: &Assessment<'_>, value: fn(&OperatingPoint) -> f64) -> Line {
    let points = assessment.scores.sweep.iter().map(|point| (point.threshold, value(point))).collect();
    Line { name: name.into(), colour, points }
}

fn scores_section(page: &mut Page, sides: &[Assessment<'_>], curves: &[Line], sweeps: &[Line]) {
    let kind = sides[0].scores.measure.kind;
    let (noun, overlap) = (kind.noun(), kind.overlap_name());
    page.section(
        "Scores",
        &format!("COCO's figures for {noun}. F1, precision and recall are at {overlap} 0.5, over all classes that have truth."),
    );
    score_tables(sides).iter().for_each(|table| page.table(table));
    page.group("charts", |page| {
        chart(page, "Precision and recall, mean over classes", ["recall", "precision"], 1.0, curves);
        chart(page, "What each threshold gives", ["score threshold", ""], 1.0, sweeps);
    });
}

fn latency_section(page: &mut Page, sides: &[Option<Latency>]) {
    let Some(table) = latency_table(sides) else {
        return page.section("Latency", "Stored detections hold no times. Run a model to measure them.");
    };
    page.section(
        "Latency",
        "The detector's time for a frame, without reading or decoding it. Frames in one batch share its time.",
    );
    page.table(&table);
    let names = if sides.len() == 1 { ["", ""] } else { ["A", "B"] };
    let lines = sides.iter().zip(names).zip([BLUE, ORANGE]).filter_map(|((side, name), colour)| {
        let shares = (0..).map(|percent| f64::from(percent) / 100.0);
        let points = side.as_ref()?.percentiles.iter().copied().zip(shares).collect();
        Some(Line { name: name.into(), colour, points })
    });
    let (lines, end) = (lines.collect::<Vec<_>>(), sides.iter().flatten().map(|side| side.p99).fold(0.0, f64::max));
    page.group("charts", |page| {
        chart(page, "Frames done within a time", ["milliseconds", "share of frames"], end, &lines)
    });
}

fn scored_label(names: &[String], object: &Object) -> String {
    format!("{} {:.2}", names[object.class], object.score)
}

fn class_changes(page: &mut Page, change: &Change) {
    let explanation = format!(
        "From B's greatest loss to its greatest gain, each weighted by its objects. Classes with under {FEW_OBJECTS} objects \
         come last. By chance alone, one interval in 40 lies below zero."
    );
    page.section("Classes", &explanation);
    page.table(&change.class_table());
}

fn worst_frames(page: &mut Page, assessment: &Assessment<'_>, pictures: PictureSource<'_>) {
    let Assessment { aligned, scored, scores, mistakes, .. } = assessment;
    let (names, count, threshold) = (&aligned.classes.names, mistakes.worst.len(), assessment.threshold());
    page.section(
        "Worst frames",
        &format!("{count} of {} frames have a miss or a false alarm, at {threshold}.", scored.len()),
    );
    page.legend([("missed", YELLOW), ("false alarm", RED), ("found", GREEN)]);
    let to_show = |&frame: &usize| {
        let Mistakes { hits, misses, false_alarms, .. } = Mistakes::new(&scored[frame], scores, |one| one.is_published);
        let caption = format!("missed: {}, false alarms: {}, found: {}", misses.len(), false_alarms.len(), hits.len());
        let details =
            vec![by_class("missed", names, misses.clone()), by_class("false alarms", names, false_alarms.clone())];
        let boxes = (false_alarms.into_iter().map(|one| (one.clone(), scored_label(names, one), RED)))
            .chain(misses.into_iter().map(|one| (one.clone(), names[one.class].clone(), YELLOW)))
            .chain(hits.into_iter().map(|one| (one.clone(), String::new(), GREEN)));
        GalleryFrame { frame, caption, details, boxes: boxes.collect() }
    };
    gallery(page, aligned, pictures, &mistakes.worst.iter().take(WORST).map(to_show).collect::<Vec<_>>());
}

pub(crate) fn of_assessment(
    assessment: &Assessment<'_>,
    verdict: Option<&Verdict>,
    pictures: PictureSource<'_>,
) -> String {
    let Assessment { aligned, scores, mistakes, .. } = assessment;
    let (names, mut page) =
        (&aligned.classes.names, opening::open("Evaluation", assessment, verdict, &assessment.scope()));
    worst_frames(&mut page, assessment, pictures);
    let [loose, strict] = [0.5, 0.75].map(|least| format!("{} {least}", scores.measure.kind.overlap_name()));
    let curves = [(&loose, BLUE, 0), (&strict, ORANGE, 1)];
    scores_section(
        &mut page,
        std::slice::from_ref(assessment),
        &curves.map(|(name, colour, which)| curve_line(name, colour, &mean_curve(assessment, which))),
        &[
            sweep_line("F1", GREEN, assessment, |point| point.f1),
            sweep_line("precision", BLUE, assessment, |point| point.precision),
            sweep_line("recall", ORANGE, assessment, |point| point.recall),
        ],
    );

    let threshold = assessment.threshold();
    page.section(
        "Classes",
        &format!("The counts are at {threshold}. The last column is each class's own best threshold."),
    );
    page.table(&assessment.class_table());
    page.legend([(&*format!("precision over recall at {loose}"), BLUE), (&format!("at {strict}"), ORANGE)]);
    page.group("thumbnails", |page| {
        for (_, name, class) in assessment.scored_classes().take(THUMBNAILS) {
            let lines = curves.map(|(_, colour, which)| curve_line("", colour, &class.curves[which]));
            thumbnail(page, &format!("{name} {}", figure(class.figures[0])), &lines);
        }
    });

    let at = scores.best.map_or("over all boxes".into(), |best| format!("at the best threshold, {}", best.threshold));
    let none = if mistakes.confusions.is_empty() { " There are none." } else { "" };
    page.section("Confusions", &format!("Missed objects that have a wrong box of another class on them, {at}.{none}"));
    let confusion = |&(truth, found, count): &(usize, usize, usize)| {
        let share = format!("{:.0}%", 100.0 * count as f64 / scores.classes[truth].truth as f64);
        vec![names[truth].clone(), names[found].clone(), count.to_string(), share]
    };
    if none.is_empty() {
        page.table(&Table::new(
            2,
            &["truth", "taken for", "times", "of its objects"],
            mistakes.confusions.iter().map(confusion),
        ));
    }
    latency_section(&mut page, std::slice::from_ref(&assessment.latency));
    page.finish()
}

fn agreement_section(page: &mut Page, comparison: &Comparison<'_>) {
    let kind = comparison.aligned.measure().kind;
    let (noun, overlap) = (kind.noun(), kind.overlap_name());
    let doubt = if comparison.is_one_model() { "" } else { " It is low for any two models, however good they are." };
    let explanation = format!(
        "Agreement is the share of {noun}, {MARGIN} or more above their threshold, that the other side has with the same class, \
         {overlap} of {MATCH_IOU} or more and a score within {MATCH_SCORE}.{doubt} The counts are of objects: the same class and \
         {overlap} of {SAME_OBJECT_IOU} or more."
    );
    page.section("Agreement", &explanation);
    page.table(&comparison.camera_table());
}

pub(crate) fn of_comparison(
    comparison: &Comparison<'_>,
    verdict: Option<&Verdict>,
    pictures: PictureSource<'_>,
) -> String {
    let scope = comparison.assessments.as_ref().map(|[a, _]| a.scope());
    let scope = scope.unwrap_or_else(|| format!("frames: {}", comparison.total.frames));
    let mut page = opening::open("Comparison", comparison, verdict, &scope);
    if comparison.is_one_model() {
        agreement_section(&mut page, comparison);
    }
    different_frames(&mut page, comparison, pictures);
    if let Some((both, change)) = comparison.assessments.as_ref().zip(comparison.change.as_ref()) {
        class_changes(&mut page, change);
        let (sides, overlap) =
            ([("A", BLUE, &both[0]), ("B", ORANGE, &both[1])], both[0].scores.measure.kind.overlap_name());
        let curves = sides
            .map(|(name, colour, side)| curve_line(&format!("{name}, {overlap} 0.5"), colour, &mean_curve(side, 0)));
        let sweeps =
            sides.map(|(name, colour, side)| sweep_line(&format!("{name}, F1"), colour, side, |point| point.f1));
        scores_section(&mut page, both, &curves, &sweeps);
    }
    if !comparison.is_one_model() {
        agreement_section(&mut page, comparison);
    }
    latency_section(&mut page, &comparison.latency);
    page.finish()
}

fn different_frames(page: &mut Page, comparison: &Comparison<'_>, pictures: PictureSource<'_>) {
    let (aligned, names) = (&comparison.aligned, &comparison.aligned.classes.names);
    let explanation = if comparison.worst.is_empty() {
        "No frame differs."
    } else {
        "By the objects that only one side reports, then by the boxes that do not agree."
    };
    page.section("Frames that differ most", explanation);
    page.legend([("only A", SKY), ("only B", ORANGE), ("both", GREEN)]);
    let to_show = |&(frame, _): &(usize, _)| {
        let (counts, [a, b]) = agree(&aligned.objects(frame), aligned.sets.map(|set| set.threshold), aligned.measure());
        let alone = |side: &[(Object, bool)], colour| {
            let alone = side.iter().filter(|(_, shared)| !shared);
            alone.map(|(one, _)| (one.clone(), scored_label(names, one), colour)).collect::<Vec<_>>()
        };
        let shared =
            a.iter().filter(|(_, shared)| *shared).map(|(one, _)| (one.clone(), String::new(), GREEN)).collect();
        let (only_a, only_b) = (alone(&a, SKY), alone(&b, ORANGE));
        let details = [("only A", &only_a), ("only B", &only_b)]
            .map(|(what, side)| by_class(what, names, side.iter().map(|one| &one.0)));
        let caption = format!("only A: {}, only B: {}, both: {}", counts.only[0], counts.only[1], counts.both);
        GalleryFrame { frame, caption, details: details.into(), boxes: [only_a, only_b, shared].concat() }
    };
    gallery(page, aligned, pictures, &comparison.worst.iter().map(to_show).collect::<Vec<_>>());
}
