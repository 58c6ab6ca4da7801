//! The reports on positions in 3D.

use std::cmp::Reverse;

use super::super::comparison::WORST;
use super::super::gate::Verdict;
use super::super::spatial::{Assessment, Comparison, Fate, FrameFates, Placed};
use super::html::{Escaped, Page, css};
use super::{BLUE, GREEN, RED, class_changes, latency_section, opening};

const FATES: [(Fate, &str, [u8; 3]); 3] =
    [(Fate::Missed, "missed", BLUE), (Fate::FalseAlarm, "false alarm", RED), (Fate::Found, "found", GREEN)];
const ERRORS: &str = "The distance between centres, in metres. Here a detection is paired with an object even if its range is \
                      far off.";

/// The metres that a view must reach from the origin: ahead or to a side, and behind. Each is a multiple of ten.
fn reach<'a>(frames: impl IntoIterator<Item = &'a FrameFates>) -> [f64; 2] {
    let places: Vec<_> = frames.into_iter().flat_map(|frame| &frame.placed).map(|one| one.at).collect();
    let furthest = |along: fn(&[f64; 2]) -> f64| (places.iter().map(along).fold(0.0, f64::max) / 10.0).ceil() * 10.0;
    [furthest(|at| at[0].abs().max(at[1].abs())).max(10.0), furthest(|at| -at[1])]
}

/// A frame from above, with the sensor looking up the page. Its view reaches `ahead` to the front and to each side.
fn from_above(page: &mut Page, title: &str, frame: &FrameFates, [ahead, behind]: [f64; 2]) {
    let scale = 200.0 / ahead;
    page.markup(format_args!(
        "<figure><svg role=\"img\" aria-label=\"{}\" viewBox=\"-220 -210 440 {:.0}\">",
        Escaped(title),
        225.0 + behind * scale
    ));
    for radius in [40.0, 80.0, 120.0, 160.0, 200.0] {
        page.markup(format_args!(
            "<path d=\"M-{radius} 0a{radius} {radius} 0 1 0 0 -.01\"/><text x=\"-{radius}\" y=\"12\">{:.0} m</text>",
            radius / scale
        ));
    }
    page.markup("<text y=\"4\">▲</text>");
    for (fate, _, colour) in FATES.into_iter().rev() {
        for Placed { class, at: [right, forward], .. } in frame.placed.iter().filter(|one| one.fate == fate) {
            // A missed object is a ring, so that a detection beside it stays in sight.
            let paint =
                if fate == Fate::Missed { "r=\"5\" fill=\"none\" stroke-width=\"2\" stroke" } else { "r=\"3\" fill" };
            page.markup(format_args!(
                "<circle cx=\"{:.1}\" cy=\"{:.1}\" {paint}=\"{}\"><title>{}</title></circle>",
                right * scale,
                -forward * scale,
                css(colour),
                Escaped(class)
            ));
        }
    }
    let [missed, false_alarms, found] = FATES.map(|(fate, ..)| frame.count(fate));
    page.markup(format_args!(
        "</svg><figcaption><b>{}</b> missed: {missed}, false alarms: {false_alarms}, found: {found}</figcaption></figure>",
        Escaped(title)
    ));
}

/// Shows the frames with the greatest `badness` above 0, on each of the named `sides`.
fn worst_frames(page: &mut Page, sides: &[(&str, &Assessment<'_>)], badness: impl Fn(usize) -> usize) {
    let mut worst: Vec<_> = (0..sides[0].1.frames.len()).filter(|&at| badness(at) > 0).collect();
    worst.sort_by_key(|&at| Reverse(badness(at)));
    page.legend(FATES.map(|(_, name, colour)| (name, colour)));
    page.group("gallery", |page| {
        for &at in worst.iter().take(WORST / sides.len()) {
            let reach = reach(sides.iter().map(|(_, side)| &side.frames[at]));
            for (name, side) in sides {
                from_above(page, &format!("{name}{}", side.frames[at].name), &side.frames[at], reach);
            }
        }
    });
}

pub(crate) fn of_positions(assessment: &Assessment<'_>, verdict: Option<&Verdict>) -> String {
    let frames = &assessment.frames;
    let mut page = opening::open("Evaluation in 3D", assessment, verdict, &format!("frames: {}", frames.len()));
    page.section("Worst frames", "Those with the most misses and false alarms, from above.");
    worst_frames(&mut page, &[("", assessment)], |at| frames[at].mistakes());
    page.section(
        "Classes",
        "nuScenes' AP, by the distance between centres. An object is found by a detection within 2 m.",
    );
    page.table(&assessment.class_table());
    page.section("Errors", ERRORS);
    page.table(&assessment.error_table());
    latency_section(&mut page, std::slice::from_ref(&assessment.latency));
    page.finish()
}

pub(crate) fn of_compared_positions(comparison: &Comparison<'_>, verdict: Option<&Verdict>) -> String {
    let [a, b] = &comparison.sides;
    let mut page = opening::open("Comparison in 3D", comparison, verdict, &format!("frames: {}", a.frames.len()));
    page.section("Frames that got worse", "Those in which B has the most mistakes beyond A's, from above.");
    worst_frames(&mut page, &[("A, ", a), ("B, ", b)], |at| {
        b.frames[at].mistakes().saturating_sub(a.frames[at].mistakes())
    });
    class_changes(&mut page, &comparison.change);
    for (name, side) in [("A", a), ("B", b)] {
        page.section(&format!("Scores and errors of {name}"), ERRORS);
        page.table(&side.error_table());
        page.table(&side.class_table());
    }
    latency_section(&mut page, &[a.latency.clone(), b.latency.clone()]);
    page.finish()
}
