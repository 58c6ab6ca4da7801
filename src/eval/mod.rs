//! Scores detections against truth, compares two sets of them, and reports on both.
//!
//! Every source becomes a [`BoxSet`]. `alignment` lines two sets up by `pairing` and `classes`, and says what is left
//! over. `measure` and `shape` say how two objects overlap. `precision`, `tracks`, `mistakes` and `agreement` count,
//! and `summary` and `report` present.

mod agreement;
mod alignment;
mod assessment;
mod classes;
mod coco_ids;
mod comparison;
mod fractions;
mod measure;
mod mistakes;
mod notes;
mod object;
mod pairing;
mod pictures;
mod precision;
mod progress;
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
pub(crate) use measure::{Kind, Measure};
pub(crate) use pictures::PictureSource;
pub(crate) use progress::without_log;
#[cfg(fuzzing)]
pub(crate) use read::{fuzz_box_file, fuzz_yolo_labels};
pub(crate) use run::{defaults_for, defaults_for_stored, run_model};
pub(crate) use sample::Sample;
pub(crate) use set::BoxSet;
