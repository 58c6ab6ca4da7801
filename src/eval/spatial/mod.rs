//! Scores positions in 3D. Every source becomes [`Scenes`], `align` lays two of them on one ground plane, `score`
//! measures, and `assessment` and `comparison` hold the findings.

mod align;
mod assessment;
mod comparison;
mod kitti;
mod scenes;
mod score;
mod topic;
mod velodyne;

use std::path::Path;

use crate::io::bag;
use crate::{Error, Result};
pub(crate) use assessment::Assessment;
pub(super) use assessment::{FrameFates, Placed};
pub(crate) use comparison::Comparison;
#[cfg(fuzzing)]
pub(crate) use kitti::fuzz_kitti;
pub(crate) use scenes::{APPLIED_TO_STORED, Scenes};
pub(super) use score::Fate;
pub(crate) use topic::{TopicChoice, run_model};

/// Reads a bag's `Detection3DArray` topic, or KITTI's labels.
pub(crate) fn read(path: &Path, choice: &TopicChoice<'_>) -> Result<Scenes> {
    match choice.wanted {
        _ if bag::is_bag(path) => topic::read(path, choice),
        [] => kitti::read(path),
        _ => Err(Error::Usage(format!("{} names a topic, and {} is not a bag", choice.flag, path.display()))),
    }
}
