//! Plugin libraries, and plugins that run outside an engine.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::result::{attempt, c_string, create, shape_of};
use super::store::fingerprint;
use super::{Stream, Tensor, TensorRt, sys};
use crate::base::{files, limits};
use crate::gpu::runtime::{self, Library};
use crate::{Error, Result};

/// The fingerprint of each library of the user's that is loaded.
static LOADED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The fingerprints of the user's libraries that are loaded, in order.
pub(super) fn loaded_libraries() -> Vec<String> {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
}

/// The value of a plugin's field.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Field {
    /// One 32-bit integer.
    Int(i32),
    /// One 32-bit float.
    Float(f32),
    /// A list of 32-bit floats.
    Floats(Vec<f32>),
}

/// A plugin library, which stays loaded.
pub(crate) struct PluginLibrary {
    tensorrt: TensorRt,
    raw: sys::Handle,
}

impl TensorRt {
    /// Loads a shared library of plugins for the rest of the process, before building or loading an engine
    /// that has them. It may register its creators as it loads, or list them in `getCreators` (for
    /// TensorRT 8, `getPluginCreators`). Its content becomes part of the key of every cached engine.
    /// A library is code: load only those that you trust.
    pub fn load_plugin_library(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().canonicalize().map_err(Error::io("open", path.as_ref()))?;
        let version = fingerprint([&files::read(&path, limits::MODEL_BYTES)?[..]]);
        self.open_plugins(&path)?;
        LOADED.lock().unwrap_or_else(PoisonError::into_inner).insert(version);
        Ok(())
    }

    /// The library with our three plugins.
    pub(crate) fn own_plugins(&self) -> Result<PluginLibrary> {
        self.open_plugins(&runtime::find(Library::Plugins)?)
    }

    fn open_plugins(&self, path: &Path) -> Result<PluginLibrary> {
        let path = c_string(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a C string.
        let raw = create("load a plugin library", || unsafe { (self.bridge().td_plugins_load)(path.as_ptr()) })?;
        Ok(PluginLibrary { tensorrt: *self, raw })
    }
}

impl PluginLibrary {
    pub fn create(&self, (name, version): (&str, &str), fields: &[(&str, Field)]) -> Result<PluginRunner> {
        let names = fields.iter().map(|(name, _)| c_string(name)).collect::<Result<Vec<_>>>()?;
        let raw = |(name, (_, field)): (&std::ffi::CString, &(&str, Field))| {
            let (data, field_type, length) = match field {
                Field::Int(value) => (std::ptr::from_ref(value).cast(), sys::FIELD_INT32, 1),
                Field::Float(value) => (std::ptr::from_ref(value).cast(), sys::FIELD_FLOAT32, 1),
                Field::Floats(values) => (values.as_ptr().cast(), sys::FIELD_FLOAT32, values.len() as i32),
            };
            sys::Field { name: name.as_ptr(), data, field_type, length }
        };
        let fields: Vec<_> = names.iter().zip(fields).map(raw).collect();
        let (name, version, bridge) = (c_string(name)?, c_string(version)?, self.tensorrt.bridge());
        // SAFETY: each field points to its name and its values, which the plugin copies.
        let raw = create("create a plugin", || unsafe {
            (bridge.td_plugin_new)(self.raw, name.as_ptr(), version.as_ptr(), fields.as_ptr(), fields.len() as i32)
        })?;
        Ok(PluginRunner { bridge, raw, bindings: Vec::new() })
    }
}

/// A plugin whose `enqueue` we call ourselves.
pub(crate) struct PluginRunner {
    bridge: &'static sys::Bridge,
    raw: sys::Handle,
    /// The inputs, and then the output.
    bindings: Vec<sys::Binding>,
}

// SAFETY: a plugin may be used from any thread, by one at a time.
unsafe impl Send for PluginRunner {}

impl PluginRunner {
    /// Binds the first `batch` items of each tensor: the inputs, and then the output.
    pub fn bind(&mut self, tensors: &[(&str, &Tensor)], batch: usize) -> Result<()> {
        let binding = |&(name, tensor): &(&str, &Tensor)| {
            let mut shape = shape_of(name, tensor.shape())?;
            shape.axes[0] = shape.axes[0].min(batch as i64);
            Ok(sys::Binding { address: tensor.address(), data_type: tensor.data_type().code(), shape })
        };
        tensors.iter().map(binding).collect::<Result<_>>().map(|bindings| self.bindings = bindings)
    }

    /// # Safety
    /// The bound tensors must be alive, and not have grown, until the run has ended.
    pub unsafe fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        let (output, inputs) =
            self.bindings.split_last().ok_or_else(|| Error::Usage("a plugin has no tensors".into()))?;
        // SAFETY: the caller keeps the bound tensors alive, and the plugin checks the shapes.
        attempt("run a plugin", || unsafe {
            (self.bridge.td_plugin_enqueue)(self.raw, inputs.as_ptr(), inputs.len() as i32, output, stream.as_ptr())
        })
    }
}

impl Drop for PluginRunner {
    fn drop(&mut self) {
        // SAFETY: the plugin is ours, and a kernel that it launched has its own copy of all that it needs.
        unsafe { (self.bridge.td_plugin_free)(self.raw) };
    }
}
