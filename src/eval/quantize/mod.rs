//! Quantises a model to int8 on the user's own frames, and checks the result against the original.
//!
//! `sample` picks the frames and `calibrate` finds each activation's range. `search` then keeps in float the layers
//! that do the most `damage`, and `verdict` compares the two models on the frames that were set aside. The graph
//! itself is rewritten by `onnx::int8`.

mod calibrate;
mod damage;
#[cfg(test)]
mod needs_onnxruntime;
mod search;
mod trial;
mod verdict;

use std::fmt;

use crate::eval::sample::{Purpose, Sample};
use crate::model::Network;
use crate::onnx::Graph;
use crate::onnx::int8::{Layer, Plan};
use crate::{Error, Model, Result, Settings};
use calibrate::Calibrator;
use damage::Yardstick;
use trial::on_cpu;
use verdict::Verdict;

/// With less of the work in int8, the conversions may cost all that it gains.
const WORTHWHILE_SHARE: f64 = 0.5;

/// An int8 graph, and what was measured of it. Its `Display` is the report.
pub(crate) struct Quantised {
    pub graph: Graph,
    calibration_frames: usize,
    layers: usize,
    in_float: Vec<String>,
    /// The share of the multiplications that are in int8.
    int8_share: f64,
    /// `None` where the original found nothing to measure it on.
    damage: Option<f64>,
    tolerance: f64,
    verdict: Verdict,
}

/// Layers stay in float until the damage to the boxes is at most `tolerance`.
pub(crate) fn quantise(model: &Model, sample: &mut Sample<'_>, tolerance: f64) -> Result<Quantised> {
    let Network::Graph(original) = &model.network else {
        return Err(engine_refusal(model.source.as_ref()));
    };
    let plan = Plan::new(original).map_err(|error| error.in_file(&model.source))?;
    let mut yardstick = Yardstick::new(model, sample.count(Purpose::Calibrating))?;
    let (mut calibrator, mut calibration_frames) = (Calibrator::new(&plan.probe(), &model.preprocess)?, 0);
    sample.read(Purpose::Calibrating, |picture| {
        calibrator.add(&picture.frame()?)?;
        calibration_frames += 1;
        yardstick.offer(picture)
    })?;
    if calibration_frames == 0 {
        return Err(Error::Invalid("no frame could be read, so there is nothing to calibrate on".into()));
    }
    let ranges = calibrator.ranges().map_err(|error| error.in_file(&model.source))?;

    let layers = plan.layers();
    let whole_work: f64 = layers.iter().map(|layer| layer.work).sum();
    let shares: Vec<f64> = layers.iter().map(|layer| layer.work / whole_work).collect();
    let measure = |is_int8: &[bool]| yardstick.damage(plan.quantise(&ranges, is_int8));
    let choice = yardstick.has_boxes().then(|| search::choose(&shares, tolerance, measure)).transpose()?;
    drop(yardstick);
    let (is_int8, damage) = choice.map_or((vec![true; layers.len()], None), |one| (one.is_int8, Some(one.damage)));
    let in_float: Vec<&Layer> = layers.iter().zip(&is_int8).filter(|(_, int8)| !**int8).map(|(one, _)| one).collect();

    let graph = plan.quantise(&ranges, &is_int8);
    Ok(Quantised {
        verdict: compare(model, &graph, sample)?,
        graph,
        calibration_frames,
        layers: layers.len(),
        int8_share: 1.0 - in_float.iter().map(|layer| layer.work).sum::<f64>() / whole_work,
        in_float: in_float.iter().map(|layer| layer.name.clone()).collect(),
        damage,
        tolerance,
    })
}

pub(crate) fn engine_refusal(path: &std::path::Path) -> Error {
    Error::file(path, "an engine cannot be quantised\n  give the model that it was built from")
}

fn compare(model: &Model, graph: &Graph, sample: &mut Sample<'_>) -> Result<Verdict> {
    let mut original = on_cpu(model, None, Settings::default())?;
    let mut quantised = on_cpu(model, Some(graph.clone()), Settings::default())?;
    let mut verdict = Verdict::new(Settings::default().score_threshold);
    sample.read(Purpose::Comparing, |picture| {
        let frame = picture.frame()?;
        verdict.add([original.detect(&frame)?, quantised.detect(&frame)?]);
        Ok(())
    })?;
    Ok(verdict)
}

impl Quantised {
    /// Each reason not to trust the result, or not to expect much of it.
    pub fn warnings(&self) -> Vec<String> {
        let unsound = match self.damage {
            None => Some(
                "the model finds no boxes in the calibration frames, so no layer could be tested and all are in int8\n  \
                 give frames that show the objects"
                    .into(),
            ),
            Some(damage) if damage > self.tolerance => {
                Some(format!("the box error is {damage:.3} with the fewest layers in int8, which is above --tolerance"))
            }
            Some(_) => None,
        };
        let slow = (self.int8_share < WORTHWHILE_SHARE).then(|| {
            "most of the work stays in float, so this model may be no faster than in fp16\n  measure both with \
             `bench`, or give a higher --tolerance"
                .into()
        });
        unsound.into_iter().chain(slow).chain(self.verdict.warnings()).collect()
    }
}

impl fmt::Display for Quantised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "calibrated on: {} frames", self.calibration_frames)?;
        let (int8, percent) = (self.layers - self.in_float.len(), 100.0 * self.int8_share);
        writeln!(f, "in int8: {int8} of {} layers, {percent:.1}% of the multiplications", self.layers)?;
        if !self.in_float.is_empty() {
            writeln!(f, "{}", super::notes::listing("kept in float", &self.in_float))?;
        }
        if let Some(damage) = self.damage {
            writeln!(f, "box error: {damage:.3}, with a tolerance of {}", self.tolerance)?;
        }
        self.verdict.fmt(f)
    }
}
