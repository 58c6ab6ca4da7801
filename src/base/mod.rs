//! What every other module may use: errors, limits, files, YAML and the terminal.

pub(crate) mod choice;
pub(crate) mod dynamic;
pub(crate) mod error;
pub(crate) mod files;
pub mod limits;
pub(crate) mod seeded;
pub(crate) mod size;
pub(crate) mod statistics;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
pub(crate) mod threads;
pub(crate) mod yaml;
