//! A loaded engine, and what it says of its tensors.

use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, MutexGuard};

use super::result::{attempt, create, receive, tensor_error};
use super::store::{Entry, fingerprint};
use super::{DataType, Profile, Stream, TensorInfo, TensorRt, sys};
use crate::Result;
use crate::base::threads::lock;
use crate::gpu::cuda::Device;
use crate::onnx::tensor::Signature;

/// An engine on a GPU. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<Loaded>);

pub(super) struct Loaded {
    pub tensorrt: TensorRt,
    pub device: Device,
    pub raw: sys::Handle,
    signature: Signature,
    /// The name of each input, and then of each output.
    pub names: Vec<CString>,
    profiles: Vec<Profile>,
    /// Held while TensorRT may compile kernels or save them.
    kernels: Mutex<Kernels>,
}

/// Where run-time kernels are kept, and the fingerprint of what is there.
#[derive(Default)]
pub(super) struct Kernels {
    entry: Option<Entry>,
    saved: String,
}

// SAFETY: TensorRT allows an engine to be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: its queries only read, and the calls that change it hold `kernels`.
unsafe impl Sync for Loaded {}

impl TensorRt {
    /// Loads a plan onto the GPU of `stream`. A plan is code: load only those that you trust.
    pub fn load_engine(&self, plan: &[u8], stream: &Stream) -> Result<Engine> {
        Engine::load(*self, plan, stream.device(), None)
    }
}

impl Engine {
    pub(super) fn load(tensorrt: TensorRt, plan: &[u8], device: &Device, kernels: Option<Entry>) -> Result<Self> {
        device.bind()?;
        // SAFETY: the plan outlives the call, and TensorRT keeps no pointer into it.
        let raw =
            create("load the engine", || unsafe { (tensorrt.bridge().td_engine_load)(plan.as_ptr(), plan.len()) })?;
        let (signature, names, profiles, device) = (Signature::default(), Vec::new(), Vec::new(), device.clone());
        let mut loaded = Loaded { tensorrt, device, raw, signature, names, profiles, kernels: Mutex::default() };
        loaded.read_tensors()?;
        loaded.read_profiles();
        if let Some(entry) = kernels {
            let saved = loaded
                .load_kernels(&entry)
                .inspect_err(|error| tracing::warn!("compiling the engine's kernels again: {error}"));
            loaded.kernels = Mutex::new(Kernels { entry: Some(entry), saved: saved.unwrap_or_default() });
        }
        Ok(Self(Arc::new(loaded)))
    }

    /// Its inputs.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.0.signature.inputs
    }

    /// Its outputs.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.signature.outputs
    }

    /// Its optimisation profiles. There is at least one, and each has a range for every input.
    pub fn profiles(&self) -> &[Profile] {
        &self.0.profiles
    }

    /// Saves the kernels that TensorRT for RTX has compiled so far, for an engine from an
    /// [`EngineCache`](super::EngineCache). Dropping the engine does the same. A failure is only a warning.
    pub fn save_kernels(&self) {
        self.0.save_kernels();
    }
}

impl Loaded {
    fn read_tensors(&mut self) -> Result<()> {
        let mut output_names = Vec::new();
        for index in 0.. {
            let mut tensor = sys::Tensor::default();
            // SAFETY: the engine is loaded.
            if !unsafe { (self.tensorrt.bridge().td_engine_tensor)(self.raw, index, &mut tensor) } {
                break;
            }
            // SAFETY: the name belongs to the engine.
            let c_name = unsafe { CStr::from_ptr(tensor.name) };
            let name = c_name.to_string_lossy().into_owned();
            let data_type = DataType::from_code(tensor.data_type).filter(|_| tensor.plain).ok_or_else(|| {
                tensor_error(&name, "it must be a row-major tensor on the GPU, of f32, f16, u8, i8, i32, i64 or bool")
            })?;
            let (infos, names) = match tensor.input {
                true => (&mut self.signature.inputs, &mut self.names),
                false => (&mut self.signature.outputs, &mut output_names),
            };
            infos.push(TensorInfo { name, data_type, shape: tensor.shape.axes().into() });
            names.push(c_name.into());
        }
        self.names.append(&mut output_names);
        Ok(())
    }

    fn read_profiles(&mut self) {
        let bridge = self.tensorrt.bridge();
        let range = |profile, (input, name): (&TensorInfo, &CString)| {
            let mut range = sys::Range { input: name.as_ptr(), profile, shapes: Default::default() };
            if !input.shape.contains(&-1) {
                return (input.name.clone(), [(); 3].map(|()| input.shape.clone()));
            }
            // SAFETY: the engine is loaded, and has this input and this profile.
            unsafe { (bridge.td_engine_range)(self.raw, &mut range) };
            (input.name.clone(), range.shapes.map(|shape| shape.axes().into()))
        };
        // SAFETY: the engine is loaded.
        let count = unsafe { (bridge.td_engine_profiles)(self.raw) }.max(1);
        let profile =
            |index| Profile(self.signature.inputs.iter().zip(&self.names).map(|input| range(index, input)).collect());
        self.profiles = (0..count).map(profile).collect();
    }

    /// Returns their fingerprint.
    fn load_kernels(&self, entry: &Entry) -> Result<String> {
        let Some(saved) = entry.read()? else { return Ok(String::new()) };
        // SAFETY: the engine is loaded, and the bytes outlive the call.
        attempt("load its kernels", || unsafe {
            (self.tensorrt.bridge().td_engine_load_kernels)(self.raw, saved.as_ptr(), saved.len())
        })?;
        Ok(fingerprint([&saved[..]]))
    }

    pub fn lock_kernels(&self) -> MutexGuard<'_, Kernels> {
        lock(&self.kernels)
    }

    fn save_kernels(&self) {
        let Kernels { entry: Some(entry), saved } = &mut *self.lock_kernels() else { return };
        // SAFETY: the engine is loaded.
        let kernels = receive("save its kernels", |sink, user| unsafe {
            (self.tensorrt.bridge().td_engine_save_kernels)(self.raw, sink, user)
        });
        let written = kernels.and_then(|kernels| {
            let current = fingerprint([&kernels[..]]);
            if std::mem::replace(saved, current) == *saved { Ok(()) } else { entry.write(&kernels) }
        });
        written.unwrap_or_else(|error| {
            tracing::warn!("the engine's kernels will be compiled again at the next start: {error}")
        });
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.device.release(|| {
            self.save_kernels();
            // SAFETY: the engine is ours, and its contexts, which each hold it, are gone.
            unsafe { (self.tensorrt.bridge().td_engine_free)(self.raw) };
        });
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}
