//! Reads ROS parameter files.

use std::path::Path;

use super::Settings;
use crate::{Error, Result};

impl Settings {
    /// Applies the detector's parameters in a ROS parameter file.
    pub fn apply_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        Err(Error::file(path, "cannot be read"))
    }
}
