//! The C++ and CUDA sources that the binary carries, to be compiled on the machine that runs it.

macro_rules! carried {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../kernels/", $path)))),*] };
}

/// The sources of the bridge and the plugins, by their path under `kernels/`.
pub(crate) const SOURCES: &[(&str, &str)] = carried![
    "bridge/bridge.h",
    "bridge/builder.cpp",
    "bridge/engine.cpp",
    "bridge/library.cpp",
    "bridge/plugins.cpp",
    "bridge/support.h",
    "numbers.cuh",
    "plugins/arguments.h",
    "plugins/fields.cpp",
    "plugins/fields.h",
    "plugins/flatten_concat.cpp",
    "plugins/launch.cpp",
    "plugins/launch.h",
    "plugins/layers.cu",
    "plugins/library.cpp",
    "plugins/plugin.h",
    "plugins/yolo.cpp",
];

/// The detector's own kernels. In this order they make one translation unit.
pub(crate) const KERNELS: &[(&str, &str)] =
    carried!["numbers.cuh", "job.cuh", "preprocess.cu", "decode.cu", "nms.cu"];
