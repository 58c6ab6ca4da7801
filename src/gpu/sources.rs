//! The C++ and CUDA sources that the binary carries, to be compiled on the machine that runs it.

/// Pairs each path under `kernels/` with that file's text.
macro_rules! carried {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $path)))),*] };
}
pub(crate) use carried;

/// The sources of the bridge and the plugins, by their path under `kernels/`.
pub(crate) const SOURCES: &[(&str, &str)] = carried![
    "bridge/bridge.h",
    "bridge/builder.cpp",
    "bridge/engine.cpp",
    "bridge/kernel_cache.h",
    "bridge/library.cpp",
    "bridge/parser.cpp",
    "bridge/parser.h",
    "bridge/plugins.cpp",
    "bridge/precision.cpp",
    "bridge/precision.h",
    "bridge/support.h",
    "flavour.h",
    "numbers.cuh",
    "plugins/arguments.h",
    "plugins/face_v2.h",
    "plugins/face_v3.h",
    "plugins/fields.cpp",
    "plugins/fields.h",
    "plugins/flatten_concat.cpp",
    "plugins/launch.cpp",
    "plugins/launch.h",
    "plugins/layer.h",
    "plugins/layers.cu",
    "plugins/library.cpp",
    "plugins/plugin.h",
    "plugins/yolo.cpp",
];
