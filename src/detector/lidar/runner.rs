//! What each back end does with sweeps.

use super::peaks::Peak;
use crate::Result;
use crate::data::sweeps::PosedSweep;
use crate::detector::backend::Stages;

/// Both loaded networks, with the steps before, between and after them.
pub(super) trait SweepRunner: Send {
    /// The library and hardware in use, for people.
    fn description(&self) -> String;

    /// Gives the number of cells that have a point, and the peaks. `scores` are those of `LidarRules`.
    fn run(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<(usize, &[Peak])>;

    /// Times each stage.
    fn stages(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<Stages>;
}
