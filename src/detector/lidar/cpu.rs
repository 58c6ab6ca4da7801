//! The CPU back end: the plain Rust twins around ONNX Runtime.

use std::sync::Arc;
use std::time::Instant;

use ort::session::Session;

use super::peaks::{self, Peak};
use super::pillars::Pillars;
use super::runner::SweepRunner;
use crate::Result;
use crate::data::sweeps::PosedSweep;
use crate::detector::backend::Stages;
use crate::detector::backend::cpu::{builder, environment, failed, session, tensor, values};
use crate::model::centerpoint::{CenterPoint, Expected};
use crate::onnx::Graph;
use crate::onnx::tensor::Precision;

pub(super) struct CpuSweepRunner {
    model: Arc<CenterPoint>,
    encoder: Session,
    head: Session,
    /// Whether the encoder takes any number of pillars, and so need not compute empty ones.
    takes_fewer: bool,
    pillars: Pillars,
    canvas: Vec<f32>,
    peaks: Vec<Peak>,
    /// Those of the last run.
    stages: Stages,
}

/// The values of `output`, which must have the `expected` shape but for its first axis.
fn checked<'a>(
    outputs: &'a ort::session::SessionOutputs<'_>,
    expected: &Expected,
    first_axis: i64,
) -> Result<std::borrow::Cow<'a, [f32]>> {
    let output = outputs.get(&expected.name);
    let mut shape = output.map_or(vec![0], |output| output.shape().to_vec());
    match shape.first_mut() {
        Some(first) if *first == first_axis => *first = -1,
        _ => shape.push(0),
    }
    expected.check(&shape).and_then(|()| values(&expected.name, output))
}

impl CpuSweepRunner {
    /// It runs once, so that a network that does not fit is refused now.
    pub fn new(model: Arc<CenterPoint>) -> Result<Self> {
        // One network's threads must not spin while the other's work.
        let open = |graph: &Graph| {
            let builder = builder(environment()?)?.with_intra_op_spinning(false).map_err(failed("start"))?;
            session(builder, &graph.to_precision_with_boundary(Precision::Fp32)?)
        };
        let mut runner = Self {
            encoder: open(&model.encoder)?,
            head: open(&model.head)?,
            takes_fewer: model.encoder.inputs()?.iter().all(|input| input.shape.first() == Some(&-1)),
            pillars: Pillars::default(),
            canvas: vec![0.0; model.shapes.canvas.shape().iter().product::<i64>() as usize],
            peaks: Vec::new(),
            stages: Vec::new(),
            model,
        };
        let none = vec![f32::INFINITY; runner.model.decoding.scores.concat().len()];
        runner.run(&[], &none)?;
        Ok(runner)
    }
}

impl SweepRunner for CpuSweepRunner {
    fn description(&self) -> String {
        "ONNX Runtime, fp32".into()
    }

    fn run(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<(usize, &[Peak])> {
        let (CenterPoint { grid, shapes, decoding, max_points, .. }, mut last) = (&*self.model, Instant::now());
        self.stages.clear();
        let mut lap = |name| self.stages.push((name, std::mem::replace(&mut last, Instant::now()).elapsed()));
        let occupied = self.pillars.fill(sweeps, grid, *max_points);
        let mut shape = shapes.features.shape();
        if self.takes_fewer {
            shape[0] = self.pillars.len().max(1) as i64;
        }
        self.pillars.features.resize(shape.iter().product::<i64>() as usize, 0.0);
        lap("pillars");
        let input = tensor(&self.encoder, &shapes.features.name, &shape, &self.pillars.features)?;
        let encoded = self.encoder.run(vec![input]).map_err(failed("run the encoder"))?;
        lap("encoder");
        self.pillars.scatter(&checked(&encoded, &shapes.encoded, shape[0])?, grid, &mut self.canvas);
        lap("scatter");
        let input = tensor(&self.head, &shapes.canvas.name, &shapes.canvas.shape(), &self.canvas)?;
        let outputs = self.head.run(vec![input]).map_err(failed("run the head"))?;
        lap("head");
        let maps = shapes.maps.iter().map(|map| checked(&outputs, map, 1)).collect::<Result<Vec<_>>>()?;
        self.peaks = peaks::find(&maps.iter().map(|map| &**map).collect::<Vec<_>>(), grid, decoding, scores);
        lap("decode and NMS");
        Ok((occupied, &self.peaks))
    }

    fn stages(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<Stages> {
        self.run(sweeps, scores)?;
        Ok(self.stages.clone())
    }
}
