//! The names of cached engines.
//!
//! A name is made of fingerprints of the texts below, so those texts are a stored format: any change strands
//! each robot that has `allow_build: false`. A new field must add nothing to its text at its default value.

use super::build::{BuildOptions, Onnx, Profile};
use super::store::fingerprint;
use super::{TensorRt, plugin};
use crate::gpu::cuda::Gpu;
use crate::onnx::Graph;
use crate::onnx::tensor::Precision;

/// Stands for our own plugins. Change it only if engines that hold the older ones are wrong, or no longer load.
const OWN_PLUGINS: &str = "00a0081aa9f26895";

/// All that an engine depends on, as three fingerprints.
pub(super) struct Key {
    /// The graph with its weights.
    pub graph: String,
    /// The build options and the plugins.
    pub settings: String,
    /// TensorRT's flavour and version, and the GPU where the plan depends on it.
    platform: String,
}

impl Key {
    /// `gpu` is `None` for a plan that serves every GPU.
    pub fn new(tensorrt: &TensorRt, onnx: &Onnx, options: &BuildOptions, gpu: Option<&Gpu>) -> Self {
        let libraries = plugin::loaded_libraries();
        let settings = settings_text(options, tensorrt.forbids_tf32(), onnx.flexible_types, &libraries);
        Self {
            graph: fingerprint([&onnx.as_read_by(tensorrt).to_bytes()[..]]),
            settings: fingerprint([settings.as_bytes()]),
            platform: fingerprint([platform_text(&tensorrt.version(), gpu).as_bytes()]),
        }
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}-{}.engine", self.graph, self.settings, self.platform)
    }
}

/// The name of the timing cache of this TensorRT on this kind of GPU.
pub(super) fn timings_file_name(tensorrt: &TensorRt, gpu: &Gpu) -> String {
    fingerprint([platform_text(&tensorrt.version(), Some(gpu)).as_bytes()]) + ".timing"
}

/// The name of the file with the kernels that TensorRT for RTX compiles for `plan` on `gpu`.
pub(super) fn kernels_file_name(tensorrt: &TensorRt, plan: &[u8], gpu: &Gpu) -> String {
    let platform = format!("{} {} {}", tensorrt.version(), tensorrt.forbids_tf32(), gpu_text(gpu));
    fingerprint([plan, platform.as_bytes()]) + ".kernels"
}

fn settings_text(options: &BuildOptions, no_tf32: bool, flexible_types: bool, libraries: &[String]) -> String {
    // With no `..`, a new option does not compile until it has its place here.
    let BuildOptions { precision, workspace_mb, profiles } = options;
    let precision = optional(precision.map(|precision| match precision {
        Precision::Fp32 => "Fp32",
        Precision::Fp16 => "Fp16",
    }));
    format!(
        "BuildOptions {{ precision: {precision}, workspace_mb: {}, profiles: [{}] }} {no_tf32} {flexible_types} \
         {} {OWN_PLUGINS} {{{}}}",
        optional(*workspace_mb),
        joined(profiles.iter().map(profile_text)),
        Graph::CONVERSION_VERSION,
        joined(libraries.iter().map(|library| quoted(library))),
    )
}

fn profile_text(Profile(inputs): &Profile) -> String {
    let input = |(name, shapes): &(String, [Vec<i64>; 3])| {
        let shapes = shapes.iter().map(|shape| format!("[{}]", joined(shape)));
        format!("({}, [{}])", quoted(name), joined(shapes))
    };
    format!("Profile([{}])", joined(inputs.iter().map(input)))
}

fn platform_text(version: &str, gpu: Option<&Gpu>) -> String {
    let kind = |Gpu { name, capability: (major, minor), .. }: &Gpu| format!("({}, ({major}, {minor}))", quoted(name));
    format!("{version} {}", optional(gpu.map(kind)))
}

fn gpu_text(Gpu { name, capability: (major, minor), memory_bytes, driver, integrated, .. }: &Gpu) -> String {
    format!(
        "Gpu {{ name: {}, capability: ({major}, {minor}), memory_bytes: {memory_bytes}, driver: {driver}, \
         integrated: {integrated} }}",
        quoted(name)
    )
}

fn optional(value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(|| "None".into(), |value| format!("Some({value})"))
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `text` as a Rust string literal.
fn quoted(text: &str) -> String {
    let escape = |letter: char| if letter == '\'' { letter.into() } else { letter.escape_debug().to_string() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_spelt_as_release_0_1_0_spelt_them() {
        let profile = Profile::new().input("it's \"é\"", &[1, 3], &[2, 3], &[4, 3]).input("b", &[], &[], &[]);
        let options = BuildOptions::new().precision(Precision::Fp32).workspace_mb(64).profile(profile);
        assert_eq!(
            settings_text(&options, true, false, &["ab".into(), "cd".into()]),
            r#"BuildOptions { precision: Some(Fp32), workspace_mb: Some(64), profiles: [Profile([("it's \"é\"", "#
                .to_owned()
                + r#"[[1, 3], [2, 3], [4, 3]]), ("b", [[], [], []])])] } true false 1 00a0081aa9f26895 {"ab", "cd"}"#
        );
    }

    #[test]
    fn gpu_is_spelt_as_release_0_1_0_spelt_it() {
        let gpu = Gpu { name: "Orin".into(), capability: (8, 7), memory_bytes: 64, driver: 12060, integrated: true };
        assert_eq!(platform_text("TensorRT 10.3.0.30", Some(&gpu)), r#"TensorRT 10.3.0.30 Some(("Orin", (8, 7)))"#);
        assert_eq!(
            gpu_text(&gpu),
            r#"Gpu { name: "Orin", capability: (8, 7), memory_bytes: 64, driver: 12060, integrated: true }"#
        );
    }
}
