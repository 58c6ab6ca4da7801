//! Measures how far quantisation moves a model's boxes and scores, in a way that is steady on a few frames.
//!
//! NMS is off and every class of a box is kept, since a near tie would otherwise count as a large change. Weak boxes
//! take part, each with the weight of its score.

use super::trial::on_cpu;
use crate::io::picture::Picture;
use crate::onnx::Graph;
use crate::{Detection, Detector, Model, Result, Settings};

/// The frames that each trial runs on.
const FRAMES: usize = 6;
/// A box counts if it is among the best of its frame and scores this much.
const COUNTED_BOXES: usize = 100;
const COUNTED_SCORE: f32 = 0.1;

/// Some calibration frames, and what the original finds in them.
pub(super) struct Yardstick<'a> {
    model: &'a Model,
    original: Detector,
    /// How many of the frames that are offered lie between two that are kept.
    spacing: usize,
    offered: usize,
    frames: Vec<(Picture, Vec<Detection>)>,
}

/// The threshold and the limit leave room for the partner of each box that counts.
fn settings() -> Settings {
    Settings {
        multi_label: true,
        score_threshold: 0.02,
        iou_threshold: 1.0,
        max_detections: 500,
        ..Settings::default()
    }
}

impl<'a> Yardstick<'a> {
    /// About `expected` frames will be offered.
    pub fn new(model: &'a Model, expected: usize) -> Result<Self> {
        let original = on_cpu(model, None, settings())?;
        Ok(Self { model, original, spacing: (expected / FRAMES).max(1), offered: 0, frames: Vec::new() })
    }

    /// Keeps a frame if one is due and the original finds something in it.
    pub fn offer(&mut self, picture: Picture) -> Result<()> {
        if self.frames.len() < FRAMES && self.offered >= self.frames.len() * self.spacing {
            let found = self.original.detect(&picture.frame()?)?;
            if counted(&found).next().is_some() {
                self.frames.push((picture, found));
            }
        }
        self.offered += 1;
        Ok(())
    }

    pub fn has_boxes(&self) -> bool {
        !self.frames.is_empty()
    }

    /// The root mean square change of the boxes with `graph` as the network, from 0 (none) to 1 (all are lost).
    pub fn damage(&self, graph: Graph) -> Result<f64> {
        let mut detector = on_cpu(self.model, Some(graph), settings())?;
        let (mut changed, mut whole) = (0.0, 0.0);
        for (picture, original) in &self.frames {
            let found = detector.detect(&picture.frame()?)?;
            for (own, others) in [(original, &found), (&found, original)] {
                for one in counted(own) {
                    changed += f64::from(squared_change(one, others));
                    whole += f64::from(one.score.powi(2));
                }
            }
        }
        Ok((changed / whole).sqrt())
    }
}

fn counted(found: &[Detection]) -> impl Iterator<Item = &Detection> {
    found.iter().take(COUNTED_BOXES).filter(|one| one.score >= COUNTED_SCORE)
}

/// The distance to the most similar of `others`, in units of score. A box that has no partner loses its whole score.
fn squared_change(one: &Detection, others: &[Detection]) -> f32 {
    let change = |other: &Detection| {
        (one.score - other.score).powi(2) + (one.score * (1.0 - one.bounds.iou(&other.bounds))).powi(2)
    };
    others.iter().filter(|other| other.class_index == one.class_index).map(change).fold(one.score.powi(2), f32::min)
}
