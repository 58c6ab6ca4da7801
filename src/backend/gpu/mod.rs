//! The GPU back end.

use super::{Request, Runner};
use crate::{Error, Image, Result};

/// One CUDA device.
pub(crate) struct Gpu {
    pub name: String,
    pub capability: (i32, i32),
    pub memory_bytes: usize,
    /// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
    pub driver: i32,
}

/// Every CUDA device, or why there is none.
pub(crate) fn gpus() -> Result<Vec<Gpu>> {
    Err(Error::Missing { what: "no GPU".into(), remedy: "use --backends cpu".into() })
}

#[derive(Clone)]
pub(crate) struct JpegDecoder;

impl JpegDecoder {
    pub fn decode(&self, _bytes: &[u8]) -> Result<Option<Image>> {
        Ok(None)
    }
}

pub(super) fn open(_: &Request<'_>, _: &mut Vec<String>) -> Result<(Box<dyn Runner>, Option<JpegDecoder>)> {
    Err(Error::Missing { what: "no GPU".into(), remedy: "use --backends cpu".into() })
}

pub(crate) fn load_tensorrt(_: &crate::Settings) -> Result<crate::tensorrt::TensorRt> {
    crate::tensorrt::TensorRt::load()
}
