//! Runs frames through the float network, and finds the range that each activation needs.

use ort::session::Session;

use crate::data::crop::Crop;
use crate::detector::backend::cpu;
use crate::detector::reference;
use crate::model::preprocess::Preprocess;
use crate::onnx::Graph;
use crate::{Error, Frame, Result};

/// The share of an activation's values that may lie beyond its range. A rare outlier would coarsen all the others.
const CLIPPED_SHARE: f64 = 1e-5;

pub(super) struct Calibrator<'a> {
    session: Session,
    recipe: &'a Preprocess,
    /// The frames that the graph takes at once. Each run repeats one frame that often.
    batch: usize,
    /// One for each output of the graph, with its name.
    histograms: Vec<(String, Histogram)>,
}

impl<'a> Calibrator<'a> {
    /// The outputs of `probe` are the activations.
    pub fn new(probe: &Graph, recipe: &'a Preprocess) -> Result<Self> {
        let signature = probe.signature()?;
        let image = signature.inputs.iter().find(|input| input.name == recipe.input);
        Ok(Self {
            session: cpu::session(cpu::builder(cpu::environment()?)?, probe)?,
            recipe,
            batch: image.and_then(|image| image.shape.first()).map_or(1, |&batch| batch.max(1) as usize),
            histograms: signature.outputs.into_iter().map(|output| (output.name, Histogram::new())).collect(),
        })
    }

    pub fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let (recipe, batch) = (self.recipe, self.batch);
        let mut image = vec![0.0; recipe.elements()];
        reference::preprocess(frame, Crop::whole(frame.size()), recipe, &mut image)?;
        let (images, sizes) = (image.repeat(batch), [recipe.width as f32, recipe.height as f32].repeat(batch));
        let mut inputs = vec![cpu::tensor(&self.session, &recipe.input, &recipe.shape(batch), &images)?];
        if let Some(name) = &recipe.size_input {
            inputs.push(cpu::tensor(&self.session, name, &[batch as i64, 2], &sizes)?);
        }
        let outputs = self.session.run(inputs).map_err(cpu::failed("run the model"))?;
        for (name, histogram) in &mut self.histograms {
            histogram.add(&cpu::values(name, outputs.get(name.as_str()))?);
        }
        Ok(())
    }

    /// The largest magnitude that each activation must keep.
    pub fn ranges(self) -> Result<Vec<f32>> {
        let range = |(name, histogram): &(String, Histogram)| {
            Some(histogram.range()).filter(|range| range.is_finite()).ok_or_else(|| {
                Error::Invalid(format!("`{name}` holds numbers that are not finite, so it has no range"))
            })
        };
        self.histograms.iter().map(range).collect()
    }
}

/// Counts magnitudes by the leading bits of their floats. Every bin is then under 1% wide, whatever the range.
struct Histogram(Vec<u64>);

impl Histogram {
    const DROPPED_BITS: u32 = 16;

    fn new() -> Self {
        Self(vec![0; 1 << (31 - Self::DROPPED_BITS)])
    }

    fn add(&mut self, values: &[f32]) {
        for value in values {
            self.0[(value.abs().to_bits() >> Self::DROPPED_BITS) as usize] += 1;
        }
    }

    /// The top of the lowest bin that leaves at most [`CLIPPED_SHARE`] of the values above it.
    fn range(&self) -> f32 {
        let (allowed, mut above) = (self.0.iter().sum::<u64>() as f64 * CLIPPED_SHARE, 0);
        let bin = self.0.iter().rposition(|count| {
            above += count;
            above as f64 > allowed
        });
        bin.map_or(0.0, |bin| f32::from_bits(((bin as u32 + 1) << Self::DROPPED_BITS) - 1))
    }
}
