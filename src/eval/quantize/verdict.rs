//! How well the quantised model agrees with the original, on frames that it was not calibrated on.

use std::fmt;

use crate::Detection;
use crate::eval::agreement::{self, Agreement, MARGIN, MATCH_IOU, MATCH_SCORE};
use crate::eval::measure::Measure;
use crate::eval::object::{Object, Rect};

/// With fewer frames or boxes, the shares are mostly chance.
const ENOUGH_FRAMES: usize = 5;
const ENOUGH_BOXES: usize = 20;
/// The agreement is poor below these shares of boxes that are found at all, and that match closely. In int8, a
/// model that keeps its AP matches closely on only about half of its boxes.
const POOR_FOUND: f64 = 0.9;
const POOR_MATCHED: f64 = 0.25;

pub(super) struct Verdict {
    threshold: f64,
    agreement: Agreement,
    /// Those of `agreement.clear` whose object the other side reports too.
    found: usize,
}

impl Verdict {
    pub fn new(threshold: f64) -> Self {
        Self { threshold, agreement: Agreement::default(), found: 0 }
    }

    /// Takes in what each of the two models finds in one frame.
    pub fn add(&mut self, sides: [Vec<Detection>; 2]) {
        let object = |one: &Detection| {
            let rect = Rect::from_corners(one.bounds.corners().map(f64::from));
            Object::new(one.class_index as usize, rect, one.score.into())
        };
        let sides = sides.map(|side| side.iter().map(object).collect());
        let (agreement, reported) = agreement::agree(&sides, [self.threshold; 2], &Measure::default());
        self.agreement += agreement;
        let clear = reported.iter().flatten().filter(|(one, _)| one.score >= self.threshold + MARGIN);
        self.found += clear.filter(|(_, is_on_both_sides)| *is_on_both_sides).count();
    }

    fn found_share(&self) -> f64 {
        self.found as f64 / self.agreement.clear as f64
    }

    /// Each reason not to trust the quantised model.
    pub fn warnings(&self) -> Vec<String> {
        let Agreement { frames, clear, .. } = self.agreement;
        let mut warnings = Vec::new();
        if clear > 0 && (self.found_share() < POOR_FOUND || self.agreement.share() < POOR_MATCHED) {
            warnings.push(
                "the int8 model agrees poorly with the original\n  give more frames of the robot's own scenes, or a \
                 lower --tolerance, and score it with `eval` before you use it"
                    .into(),
            );
        }
        if frames < ENOUGH_FRAMES {
            warnings.push(format!("too few frames were compared to tell the agreement: {frames}\n  give more frames"));
        } else if clear < ENOUGH_BOXES {
            warnings.push(format!(
                "too few boxes were compared to tell the agreement: {clear}\n  give frames that show the objects"
            ));
        }
        warnings
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Agreement { frames, clear, .. } = self.agreement;
        write!(f, "agreement with the original, on {frames} frames that it was not calibrated on: ")?;
        if clear == 0 {
            return f.write_str("unknown, as there are no boxes");
        }
        write!(
            f,
            "of {clear} boxes, {:.1}% are found by both and {:.1}% match (IoU {MATCH_IOU}, score within {MATCH_SCORE})",
            100.0 * self.found_share(),
            100.0 * self.agreement.share()
        )
    }
}
