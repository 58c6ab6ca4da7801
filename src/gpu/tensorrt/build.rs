//! Builds a plan from an ONNX graph.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use super::result::{c_string, receive, shape_of, tensor_error};
use super::timings::Timings;
use super::{Listener, Precision, Stream, TensorRt, sys, with_heartbeat};
use crate::gpu::cuda::{Device, Gpu};
use crate::onnx::Graph;
use crate::{Error, Result};

/// An ONNX model in memory, with all of its weights.
#[derive(Debug, Clone)]
pub struct Onnx {
    pub(crate) graph: Graph,
    /// Whether inputs and outputs may take the precision's type, for a caller that asks the engine for them.
    pub(crate) flexible_types: bool,
}

impl Onnx {
    /// Reads an ONNX file, and any external data beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { graph: Graph::open(path.as_ref())?, flexible_types: false })
    }

    /// Reads the bytes of an ONNX file that has no external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { graph: Graph::parse(bytes)?, flexible_types: false })
    }

    /// The graph in words that this TensorRT's parser understands. The cache names an engine after it, so
    /// only an engine whose graph was misread before gets a new name.
    pub(super) fn as_read_by(&self, tensorrt: &TensorRt) -> Cow<'_, Graph> {
        match tensorrt.0.library.knows_opset_20_sampling_modes() {
            true => Cow::Borrowed(&self.graph),
            false => Cow::Owned(self.graph.without_default_grid_sample_mode()),
        }
    }

    /// The bytes to build from.
    fn for_parser(&self, tensorrt: &TensorRt, precision: Option<Precision>) -> Result<Vec<u8>> {
        let graph = self.as_read_by(tensorrt);
        let converted = match precision {
            None => graph.into_owned(),
            Some(precision) if self.flexible_types => graph.to_precision_with_boundary(precision)?,
            Some(precision) => graph.to_precision(precision)?,
        };
        Ok(converted.with_kernel_shapes().to_bytes())
    }
}

/// The shapes that an engine is built for, for each input that has a dynamic axis.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Profile(pub(super) Vec<(String, [Vec<i64>; 3])>);

impl Profile {
    /// A profile with no inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the input `name` have any shape from `min` to `max`. The engine is tuned for `optimum`.
    #[must_use]
    pub fn input(mut self, name: &str, min: &[i64], optimum: &[i64], max: &[i64]) -> Self {
        self.0.push((name.into(), [min.into(), optimum.into(), max.into()]));
        self
    }

    /// The least, the optimal and the greatest shape of the input `name`.
    pub fn range(&self, name: &str) -> Option<[&[i64]; 3]> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, shapes)| shapes.each_ref().map(Vec::as_slice))
    }

    /// Whether `shape` is within the range of the input `name`.
    pub(super) fn admits(&self, name: &str, shape: &[i64]) -> bool {
        self.range(name).is_some_and(|[min, _, max]| ordered(min, shape) && ordered(shape, max))
    }
}

fn ordered(low: &[i64], high: &[i64]) -> bool {
    low.len() == high.len() && low.iter().zip(high).all(|(low, high)| low <= high)
}

/// How an engine is built.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BuildOptions {
    pub(super) precision: Option<Precision>,
    pub(super) workspace_mb: Option<usize>,
    pub(super) profiles: Vec<Profile>,
}

impl BuildOptions {
    /// The graph's own precision, the default workspace limit, and no profiles.
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts the graph to `precision` first. Its inputs and outputs keep their types.
    /// `Fp32` also turns TF32 off, except in TensorRT for RTX, which needs `NVIDIA_TF32_OVERRIDE=0`.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Limits the scratch memory of any one layer, in MiB. The default is all of the GPU's memory, or an eighth
    /// of it where the system shares that memory, as on a Jetson.
    #[must_use]
    pub fn workspace_mb(self, limit: usize) -> Self {
        Self { workspace_mb: Some(limit), ..self }
    }

    /// Adds an optimisation profile. They are numbered from 0, in the order of these calls.
    #[must_use]
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profiles.push(profile);
        self
    }

    /// `None` leaves the limit to TensorRT, which times kernels with as much as the GPU has.
    fn workspace_bytes(&self, gpu: Option<&Gpu>) -> Option<usize> {
        let shared = gpu.filter(|gpu| gpu.integrated).map(|gpu| gpu.memory_bytes / 8);
        self.workspace_mb.map(|limit| limit.saturating_mul(1 << 20)).or(shared)
    }

    /// Catches what TensorRT would ignore, or report without the tensor's name.
    fn check(&self, onnx: &Onnx) -> Result<()> {
        let inputs = onnx.graph.signature()?.inputs;
        for (name, [min, optimum, max]) in self.profiles.iter().flat_map(|profile| &profile.0) {
            let input = inputs.iter().find(|input| input.name == *name);
            let shape = &input.ok_or_else(|| tensor_error(name, "a profile names it, but it is not an input"))?.shape;
            let fits = |own: &[i64]| {
                own.len() == shape.len()
                    && own.iter().zip(shape).all(|(&own, &axis)| own >= 0 && (axis < 0 || own == axis))
            };
            if !(fits(min) && fits(max) && ordered(min, optimum) && ordered(optimum, max)) {
                let problem =
                    format!("a profile needs rising shapes that fit {shape:?}, not {min:?}, {optimum:?}, {max:?}");
                return Err(tensor_error(name, problem));
            }
        }
        let covered =
            |name| !self.profiles.is_empty() && self.profiles.iter().all(|profile| profile.range(name).is_some());
        match inputs.iter().find(|input| input.shape.contains(&-1) && !covered(&input.name)) {
            Some(input) => Err(tensor_error(
                &input.name,
                format!("its shape is {:?}, so each profile must give its range", input.shape),
            )),
            None => Ok(()),
        }
    }
}

impl TensorRt {
    /// Builds a plan: the bytes of an `.engine` file, for [`TensorRt::load_engine`].
    ///
    /// The plan is for the GPU of `stream`. TensorRT for RTX also builds with `None`, on a machine that has
    /// no GPU, a plan for every GPU from Ampere on.
    pub fn build(&self, onnx: &Onnx, options: &BuildOptions, stream: Option<&Stream>) -> Result<Vec<u8>> {
        self.build_on(onnx, options, stream.map(Stream::device), None, &|_| ())
    }

    /// Whether a plan that is built on `device` serves only that kind of GPU.
    pub(super) fn builds_for_one_gpu(&self, device: Option<&Device>) -> bool {
        !self.is_rtx() || device.is_some_and(|device| device.gpu().capability < (8, 0))
    }

    pub(super) fn build_on(
        &self,
        onnx: &Onnx,
        options: &BuildOptions,
        device: Option<&Device>,
        timing_cache: Option<&Path>,
        listener: Listener<'_>,
    ) -> Result<Vec<u8>> {
        options.check(onnx)?;
        if device.is_none() && !self.is_rtx() {
            return Err(Error::Usage(format!("{} builds only on the GPU that will run the engine", self.version())));
        }
        device.map(Device::bind).transpose()?;
        let (mut names, mut ranges) = (Vec::new(), Vec::new());
        for (profile, (name, shapes)) in
            (0..).zip(&options.profiles).flat_map(|(index, all)| all.0.iter().map(move |one| (index, one)))
        {
            let shapes = [shape_of(name, &shapes[0])?, shape_of(name, &shapes[1])?, shape_of(name, &shapes[2])?];
            let name = c_string(name)?;
            ranges.push(sys::Range { input: name.as_ptr(), profile, shapes });
            names.push(name);
        }

        let (start, task) = (Instant::now(), "building the engine");
        tracing::info!("{task} with {}{}", self.version(), if self.is_rtx() { "" } else { ", which can take minutes" });
        let plan = with_heartbeat(task, listener, |step| {
            let graph = onnx.for_parser(self, options.precision)?;
            let mut timings = timing_cache.map(Timings::new);
            let timings = timings.as_mut().map(Timings::callbacks);
            let build = sys::Build {
                onnx: graph.as_ptr(),
                onnx_size: graph.len(),
                workspace: options.workspace_bytes(device.map(Device::gpu)).unwrap_or(0),
                ranges: ranges.as_ptr(),
                range_count: ranges.len() as i32,
                profile_count: options.profiles.len() as i32,
                for_this_gpu: self.builds_for_one_gpu(device),
                precision: match options.precision {
                    None => sys::Precision::AsStated,
                    Some(Precision::Fp32) => sys::Precision::Fp32,
                    Some(Precision::Fp16) => sys::Precision::Fp16,
                },
                timings: timings.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
                progress: note_step,
                progress_user: std::ptr::from_ref(step).cast(),
            };
            // SAFETY: all that `build` points to outlives the call.
            receive("build the engine", |sink, user| unsafe { (self.bridge().td_build)(&build, sink, user) })
        })?;
        tracing::info!("built the engine in {:.1} s", start.elapsed().as_secs_f64());
        Ok(plan)
    }
}

/// # Safety
/// `step` must point to a `Mutex<String>`, and `phase` to a C string.
unsafe extern "C" fn note_step(step: *const c_void, phase: *const c_char, done: i32, steps: i32) {
    // SAFETY: the bridge hands back the `progress_user` that `build_on` gave it, with TensorRT's name for the phase.
    let (step, phase) = unsafe { (&*step.cast::<Mutex<String>>(), CStr::from_ptr(phase).to_string_lossy()) };
    _ = step.lock().map(|mut step| *step = format!("{phase}, step {done} of {steps}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workspace_is_limited_unasked_only_where_the_system_shares_the_memory() {
        let orin = Gpu { name: "Orin".into(), capability: (8, 7), memory_bytes: 8 << 30, driver: 0, integrated: true };
        let card = Gpu { integrated: false, ..orin.clone() };
        assert_eq!(BuildOptions::new().workspace_bytes(Some(&orin)), Some(1 << 30));
        assert_eq!(BuildOptions::new().workspace_bytes(Some(&card)), None);
        assert_eq!(BuildOptions::new().workspace_mb(4096).workspace_bytes(Some(&orin)), Some(4 << 30));
    }
}
