//! Binds tensors to an engine, and runs it.

use std::sync::Arc;

use super::result::{attempt, create, shape_of, tensor_error};
use super::{Engine, Stream, Tensor, TensorInfo, sys};
use crate::base::choice::hint;
use crate::gpu::cuda::Buffer;
use crate::{Error, Result};

/// One way to run an [`Engine`]: on one stream, within one profile, with scratch memory of its own.
pub struct Context {
    raw: sys::Handle,
    engine: Engine,
    stream: Stream,
    profile: usize,
    scratch: Arc<Buffer>,
    /// The shape that each input was last given.
    shapes: Vec<Option<Vec<i64>>>,
}

// SAFETY: TensorRT allows a context to be used from any thread, by one at a time.
unsafe impl Send for Context {}

impl Engine {
    /// A context for the first profile.
    pub fn context(&self, stream: &Stream) -> Result<Context> {
        self.context_for_profile(0, stream)
    }

    /// A context for the profile with the index `profile`.
    pub fn context_for_profile(&self, profile: usize, stream: &Stream) -> Result<Context> {
        self.context_with_scratch(profile, stream, self.scratch(stream)?)
    }

    /// Enough scratch memory for any of its contexts.
    pub(crate) fn scratch(&self, stream: &Stream) -> Result<Arc<Buffer>> {
        // SAFETY: the engine is loaded.
        let bytes = unsafe { (self.0.tensorrt.bridge().td_engine_scratch)(self.0.raw) };
        Ok(Arc::new(Buffer::new(stream, bytes.max(0) as usize)?))
    }

    /// Contexts that one thread uses on one stream may share their `scratch`.
    pub(crate) fn context_with_scratch(
        &self,
        profile: usize,
        stream: &Stream,
        scratch: Arc<Buffer>,
    ) -> Result<Context> {
        if profile >= self.profiles().len() {
            return Err(Error::Usage(format!(
                "there is no profile {profile}: the engine has {}",
                self.profiles().len()
            )));
        }
        if *stream.device() != self.0.device {
            return Err(Error::Usage("the stream is on another GPU than the engine".into()));
        }
        self.0.device.bind()?;
        let _compiling = self.0.lock_kernels();
        // SAFETY: the context holds the engine and the scratch memory for as long as it lives.
        let raw = create("create a context", || unsafe {
            (self.0.tensorrt.bridge().td_context_new)(
                self.0.raw,
                profile as i32,
                scratch.address(),
                scratch.len() as i64,
                stream.as_ptr(),
            )
        })?;
        let shapes = vec![None; self.inputs().len()];
        Ok(Context { raw, engine: self.clone(), stream: stream.clone(), profile, scratch, shapes })
    }
}

impl Context {
    /// Puts one run on the stream, and returns without waiting for it.
    ///
    /// Every input and output must be bound, by name, to a tensor of its type on this context's stream.
    /// Each output is given the shape that the inputs call for.
    pub fn enqueue(&mut self, inputs: &[(&str, &Tensor)], outputs: &mut [(&str, &mut Tensor)]) -> Result<()> {
        let engine = self.engine.clone();
        self.check("input", engine.inputs(), inputs.iter().map(|(name, tensor)| (*name, *tensor)))?;
        self.check("output", engine.outputs(), outputs.iter().map(|(name, tensor)| (*name, &**tensor)))?;
        for (name, tensor) in inputs {
            self.set_shape(name, tensor.shape())?;
        }
        for (name, tensor) in outputs.iter_mut() {
            tensor.resize(self.output_shape(name)?.axes())?;
        }
        let outputs = outputs.iter().map(|(name, tensor)| (*name, &**tensor));
        inputs.iter().copied().chain(outputs).try_for_each(|(name, tensor)| self.bind(name, tensor.address()))?;
        // SAFETY: each tensor is large enough, and waits for the device before it frees its memory.
        unsafe { self.run() }
    }

    fn check<'a>(
        &self,
        role: &str,
        wanted: &[TensorInfo],
        given: impl Iterator<Item = (&'a str, &'a Tensor)> + Clone,
    ) -> Result<()> {
        for (name, tensor) in given.clone() {
            let info = wanted.iter().find(|info| info.name == name).ok_or_else(|| {
                tensor_error(
                    name,
                    format!("the engine has no such {role}{}", hint(name, wanted.iter().map(|info| &*info.name))),
                )
            })?;
            if tensor.data_type() != info.data_type {
                return Err(tensor_error(
                    name,
                    format!("the engine has {}, and the tensor holds {}", info.data_type, tensor.data_type()),
                ));
            }
            if tensor.stream != self.stream {
                return Err(tensor_error(name, "the tensor belongs to another stream than the context"));
            }
        }
        wanted.iter().try_for_each(|info| match given.clone().filter(|(name, _)| *name == info.name).count() {
            0 => Err(tensor_error(&info.name, format!("this {role} is not bound"))),
            1 => Ok(()),
            _ => Err(tensor_error(&info.name, format!("this {role} is bound more than once"))),
        })
    }

    /// The tensor's place among the inputs and then the outputs.
    fn position(&self, name: &str) -> Result<usize> {
        let mut all = self.engine.inputs().iter().chain(self.engine.outputs());
        all.position(|info| info.name == name).ok_or_else(|| tensor_error(name, "the engine has no such tensor"))
    }

    fn bridge(&self) -> &'static sys::Bridge {
        self.engine.0.tensorrt.bridge()
    }

    pub(crate) fn set_shape(&mut self, input: &str, shape: &[i64]) -> Result<()> {
        let (position, profile) = (self.position(input)?, &self.engine.profiles()[self.profile]);
        if !profile.admits(input, shape) {
            let [min, _, max] = profile.range(input).unwrap_or_default();
            let range = if min == max {
                format!("is not {min:?}")
            } else {
                format!("is outside the profile, {min:?} to {max:?}")
            };
            return Err(tensor_error(input, format!("the shape {shape:?} {range}")));
        }
        if self.shapes[position].as_deref() != Some(shape) {
            self.stream.device().bind()?;
            let (name, axes) = (self.engine.0.names[position].as_ptr(), shape_of(input, shape)?);
            // SAFETY: the context is alive, and the pointers are valid.
            let set =
                attempt("take its shape", || unsafe { (self.bridge().td_context_set_shape)(self.raw, name, &axes) });
            set.map_err(|error| tensor_error(input, error.to_string()))?;
            shape.clone_into(self.shapes[position].get_or_insert_default());
        }
        Ok(())
    }

    fn output_shape(&self, output: &str) -> Result<sys::Shape> {
        let (name, mut shape) = (self.engine.0.names[self.position(output)?].as_ptr(), sys::Shape::default());
        // SAFETY: the context is alive, and the pointers are valid.
        let known =
            attempt("work out its shape", || unsafe { (self.bridge().td_context_shape)(self.raw, name, &mut shape) });
        known.map_err(|error| tensor_error(output, error.to_string()))?;
        match shape.axes().contains(&-1) {
            true => Err(tensor_error(output, "its shape depends on the data, which is not supported")),
            false => Ok(shape),
        }
    }

    /// The shape of an output, once every input has one.
    pub(crate) fn shape(&self, output: &str) -> Result<Vec<i64>> {
        Ok(self.output_shape(output)?.axes().into())
    }

    pub(crate) fn bind(&mut self, name: &str, address: u64) -> Result<()> {
        let c_name = self.engine.0.names[self.position(name)?].as_ptr();
        // SAFETY: the context is alive, and the address is only noted.
        let bound = attempt("bind it", || unsafe { (self.bridge().td_context_bind)(self.raw, c_name, address) });
        bound.map_err(|error| tensor_error(name, error.to_string()))
    }

    /// Enqueues with the shapes and addresses that are set.
    ///
    /// # Safety
    /// Each address must have room for its tensor until the run has ended.
    pub(crate) unsafe fn run(&mut self) -> Result<()> {
        self.stream.device().bind()?;
        let _compiling = self.engine.0.lock_kernels();
        // SAFETY: the context is alive, and the caller vouches for the bound addresses.
        attempt("run the engine", || unsafe { (self.bridge().td_context_enqueue)(self.raw, self.stream.as_ptr()) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and its work has ended.
        self.stream.device().release(|| unsafe { (self.bridge().td_context_free)(self.raw) });
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Context(profile {}, {} bytes of scratch)", self.profile, self.scratch.len())
    }
}
