//! libFuzzer's way into the parsers. `fuzz/run` builds the crate as a library and links it to the fuzzer.

use std::ffi::c_int;
use std::sync::LazyLock;

use crate::data::frame::jpeg::baseline;
use crate::gpu::tensorrt;
use crate::io::{bag, cloud_file, messages};
use crate::perception::{locate, transforms};
use crate::{eval, model, settings};

/// Parses bytes in memory, and ignores the result.
type Parser = fn(&[u8]);

/// Each has a function of its name in `fuzz/seeds.py`.
const TARGETS: &[(&str, Parser)] = &[
    ("bag_metadata", bag::fuzz_bag_metadata),
    ("box_file", eval::fuzz_box_file),
    ("cache_entry", tensorrt::fuzz_cache_entry),
    ("cdr", messages::fuzz_cdr),
    ("cfg", model::fuzz_cfg),
    ("cloud_file", cloud_file::fuzz_cloud_file),
    ("db3", bag::fuzz_db3),
    ("graphdef", model::fuzz_graphdef),
    ("jpeg", baseline::fuzz_jpeg),
    ("kitti", eval::spatial::fuzz_kitti),
    ("labels", model::fuzz_labels),
    ("manifest", model::fuzz_manifest),
    ("mcap", bag::fuzz_mcap),
    ("onnx", model::fuzz_onnx),
    ("parameter_file", settings::file::fuzz_parameter_file),
    ("positions", locate::fuzz_positions),
    ("tflite", model::fuzz_tflite),
    ("transforms", transforms::fuzz_transforms),
    ("weights", model::fuzz_weights),
    ("yolo_labels", eval::fuzz_yolo_labels),
];

static CHOSEN: LazyLock<Parser> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.unwrap_or_else(|| panic!("FUZZ_TARGET is `{wanted}`, which is no target")).1
});

/// Gives one input to the parser that `FUZZ_TARGET` names. A panic aborts, which is a finding.
///
/// # Safety
/// `data` points to `size` bytes.
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer passes `size` readable bytes, and a pointer that is not null even for an empty input.
    CHOSEN(unsafe { std::slice::from_raw_parts(data, size) });
    0
}
