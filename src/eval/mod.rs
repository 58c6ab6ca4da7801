//! Scores detections against truth, compares two sets of them, and reports on both.
//!
//! Every source becomes a [`BoxSet`]. `alignment` lines two sets up by `pairing` and `classes`, and says what is left
//! over. `measure` and `shape` say how two objects overlap. `precision`, `tracks`, `mistakes` and `agreement` count,
//! and `change` says by a `bootstrap` whether a difference is real. All end in [`Findings`], which a [`Gate`] judges, and
//! which `summary` and `report` present. `spatial` makes them for positions.

mod agreement;
mod alignment;
mod assessment;
mod bootstrap;
mod change;
mod classes;
mod coco_ids;
mod comparison;
mod figures;
mod findings;
mod fractions;
mod gate;
mod latency;
mod measure;
mod mistakes;
mod notes;
mod object;
mod pairing;
mod pictures;
mod precision;
mod progress;
mod provenance;
pub(crate) mod quantize;
pub(crate) mod read;
pub(crate) mod recipes;
mod recorded;
pub(crate) mod report;
mod run;
mod sample;
mod set;
mod shape;
pub(crate) mod spatial;
mod summary;
mod table;
mod tracks;

pub(crate) use assessment::Assessment;
pub(crate) use classes::{APPLIED_TO_STORED, apply_settings, map_truth};
pub(crate) use comparison::Comparison;
pub(crate) use findings::Findings;
pub(crate) use gate::{Condition, Gate, Verdict};
pub(crate) use measure::{Kind, Measure};
pub(crate) use pictures::PictureSource;
pub(crate) use progress::without_log;
#[cfg(fuzzing)]
pub(crate) use read::{fuzz_box_file, fuzz_yolo_labels};
pub(crate) use run::{defaults, run_model};
pub(crate) use sample::Sample;
pub(crate) use set::BoxSet;
