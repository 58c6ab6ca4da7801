//! The lidar detector: CenterPoint, from sweeps to boxes in 3D.
//!
//! ```text
//! sweeps ► pillars ► encoder ► scatter ► head ► candidates ► circle NMS │ sizes, IoU NMS, remapping
//!                  a back end, and on the GPU one CUDA graph            │ the host
//! ```

mod boxes;
mod cpu;
mod gpu;
mod peaks;
mod pillars;
mod runner;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::backend::gpu::GpuOptions;
use super::backend::{self, Refusal, Stages, median_time};
use crate::data::object::Box3d;
use crate::data::sweeps::PosedSweep;
use crate::gpu::cuda::Priority;
use crate::gpu::tensorrt::Listener;
use crate::model::centerpoint::{CenterPoint, Grid};
use crate::settings::Backend;
use crate::{Error, Result, Rules, Settings};
use boxes::LidarRules;
use peaks::MOST_PEAKS;
use runner::SweepRunner;

pub(crate) struct LidarDetector {
    runner: Box<dyn SweepRunner>,
    pub model: Arc<CenterPoint>,
    pub backend: Backend,
    /// Each back end that was passed over, and why.
    pub fallbacks: Vec<String>,
    /// The shared rules under an empty name, and then those of each entry in `cameras`.
    rules: Vec<(String, LidarRules)>,
}

/// What was made of one set of sweeps.
pub(crate) struct Found {
    /// In the model's frame, best first.
    pub boxes: Vec<Box3d>,
    pub pillars: usize,
    pub left_out: LeftOut,
}

/// What did not fit within the model's limits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LeftOut {
    pub points: u64,
    pub pillars: u64,
    /// Whether there were so many candidates that the weakest were not looked at.
    pub candidates: bool,
}

impl std::ops::AddAssign for LeftOut {
    fn add_assign(&mut self, more: Self) {
        (self.points, self.pillars) = (self.points + more.points, self.pillars + more.pillars);
        self.candidates |= more.candidates;
    }
}

impl LeftOut {
    /// The texts hold no counts, so that the same fault in many sweeps is one.
    pub fn warnings(&self, model: &CenterPoint) -> impl Iterator<Item = String> + use<> {
        let (points, pillars) = (model.max_points, model.grid.max_pillars);
        [
            (self.points > 0).then(|| format!("the points beyond the model's cloud_capacity of {points} are left out")),
            (self.pillars > 0)
                .then(|| format!("the rearmost pillars, beyond the model's max_voxel_size of {pillars}, are left out")),
            self.candidates
                .then(|| format!("only the best {MOST_PEAKS} candidates are looked at; raise score_threshold")),
        ]
        .into_iter()
        .flatten()
    }
}

fn all_rules(model: &CenterPoint, settings: &Settings) -> Result<Vec<(String, LidarRules)>> {
    let names = [String::new()].into_iter().chain(settings.cameras.iter().cloned());
    names.map(|name| LidarRules::new(model, &settings.for_camera(&name)?).map(|rules| (name, rules))).collect()
}

impl LidarDetector {
    /// Loads `model` on the first of `settings.backends` that can run it, building its engines if need be.
    pub fn open(model: CenterPoint, settings: &Settings, priority: Priority, progress: Listener<'_>) -> Result<Self> {
        let (rules, model) = (all_rules(&model, settings)?, Arc::new(model));
        let (backend, runner, fallbacks) = backend::first_that_opens(&settings.backends, |backend| {
            Ok::<Box<dyn SweepRunner>, _>(match backend {
                Backend::TensorRt => Box::new(gpu::open(&model, &GpuOptions::from(settings), priority, progress)?),
                Backend::Cpu => Box::new(cpu::CpuSweepRunner::new(model.clone()).map_err(Refusal::Backend)?),
            })
        })?;
        tracing::info!("back end: {backend} ({})", runner.description());
        Ok(Self { runner, model, backend, fallbacks, rules })
    }

    /// Puts both engines into the cache, and gives their paths. It refuses the settings that `open` would refuse.
    pub fn build(model: &CenterPoint, settings: &Settings, progress: Listener<'_>) -> Result<Vec<PathBuf>> {
        all_rules(model, settings)?;
        gpu::build(model, &GpuOptions::from(settings), progress).map_err(Refusal::into_error)
    }

    /// Takes the thresholds and class rules of `settings` from now on.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        all_rules(&self.model, settings).map(|rules| self.rules = rules)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules[0].1.rules
    }

    pub fn grid(&self) -> &Grid {
        &self.model.grid
    }

    pub fn description(&self) -> String {
        self.runner.description()
    }

    /// Refuses sweeps that the model cannot take. Later ones are not affected.
    pub fn check(&self, sweeps: &[PosedSweep]) -> Result<()> {
        let lacks_intensity = |sweep: &PosedSweep| sweep.count() > 0 && !sweep.cloud.has_intensity();
        match self.grid().uses_intensity() && sweeps.iter().any(lacks_intensity) {
            true => {
                Err(Error::Frame("the point cloud has no field `intensity`, which a model of 11 features needs".into()))
            }
            false => Ok(()),
        }
    }

    /// The objects in `sweeps`, the newest first, under the settings of the `sensor` with this name in `cameras`.
    pub fn detect(&mut self, sweeps: &[PosedSweep], sensor: &str) -> Result<Found> {
        self.check(sweeps)?;
        let (_, rules) = self.rules.iter().find(|(name, _)| name == sensor).unwrap_or(&self.rules[0]);
        let (occupied, peaks) = self.runner.run(sweeps, &rules.scores)?;
        let pillars = occupied.min(self.model.grid.max_pillars as usize);
        // A network may well have a bias that finds things in a cloud of no points.
        let peaks = if pillars == 0 { &[] } else { peaks };
        let (boxes, points) = (rules.boxes(peaks, &self.model), sweeps.iter().map(|sweep| u64::from(sweep.count())));
        let left_out = LeftOut {
            points: points.sum::<u64>().saturating_sub(self.model.max_points.into()),
            pillars: (occupied - pillars) as u64,
            candidates: peaks.len() == MOST_PEAKS && boxes.len() < rules.rules.max_reported,
        };
        Ok(Found { boxes, pillars, left_out })
    }

    pub fn stages(&mut self, sweeps: &[PosedSweep]) -> Result<Stages> {
        let (_, rules) = &self.rules[0];
        let stages = self.runner.stages(sweeps, &rules.scores)?;
        let (_, peaks) = self.runner.run(sweeps, &rules.scores)?;
        let boxes = median_time(|| {
            let start = Instant::now();
            std::hint::black_box(rules.boxes(peaks, &self.model));
            Ok(start.elapsed())
        })?;
        Ok([stages, vec![("boxes", boxes)]].concat())
    }
}
