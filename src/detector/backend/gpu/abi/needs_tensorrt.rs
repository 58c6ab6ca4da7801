//! The layout of each struct against that of its twin in the kernels. It needs NVRTC, and no GPU.

use std::mem::offset_of;

use super::*;
use crate::base::limits;
use crate::data::detection::Window;
use crate::detector::backend::gpu::kernels;
use crate::detector::backend::gpu::rooms::MASK_CHUNK;
use crate::detector::reference::{Candidate, MaskPlace};
use crate::detector::rules::ClassRule;
use crate::gpu::cuda::nvrtc;
use crate::gpu::runtime::{self, Library};
use crate::model::head::Prior;

/// A `static_assert` for the struct's size, and one for the offset and size of each field. A field that has
/// another name in the kernels is written `ours: "theirs"`. Leaving a field out does not compile.
macro_rules! layout {
    (@name $ours:ident) => { stringify!($ours) };
    (@name $ours:ident $theirs:literal) => { $theirs };
    ($type:ident { $($field:ident $(: $theirs:literal)?),* }) => {{
        let $type { $($field),* } = $type::zeroed();
        let fields = [$((layout!(@name $field $($theirs)?), offset_of!($type, $field), size_of_val(&$field))),*];
        assertions(stringify!($type), size_of::<$type>(), &fields)
    }};
}

pub(crate) use layout;

pub(crate) fn assertions(name: &str, size: usize, fields: &[(&str, usize, usize)]) -> String {
    let fields = fields.iter().map(|(field, offset, size)| {
        // NVRTC has no `offsetof`, and this is how NVIDIA's compiler spells it.
        let own_offset = format!("__INTADDR__(&(({name}*)0)->{field})");
        let condition = format!("{own_offset} == {offset} && sizeof({name}::{field}) == {size}");
        format!("static_assert({condition}, \"{name}::{field} differs\");\n")
    });
    fields.chain([format!("static_assert(sizeof({name}) == {size}, \"{name} differs\");\n")]).collect()
}

pub(crate) fn compile_with(unit: kernels::Unit, assertions: &str) -> Result<Vec<u8>> {
    nvrtc::compile(&runtime::find(Library::Nvrtc)?, &(kernels::source(unit) + assertions), (8, 7))
}

#[test]
#[ignore = "needs NVRTC"]
#[rustfmt::skip]
fn every_struct_has_the_layout_of_its_twin_in_the_kernels() {
    let all = [
        layout!(Job {
            frames, max_detections, class_agnostic, classes, iou_threshold, lowest_threshold, rules_offset, makes_masks,
            rooms, room_words
        }),
        layout!(Frame {
            pixels, rows, stride, row_step, chroma_offset, chroma_stride, whole, source, size, offset, first_pixel,
            step, sideways, unused, arrangement, detail, wide, scale
        }),
        layout!(Recipe {
            input, data_type: "type", width, height, channels, channels_last, pad, weights, mean, gain, unused
        }),
        layout!(ClassRule { threshold, merged }),
        layout!(Candidate { bounds: "corners", score, class: "label", row }),
        layout!(Candidates { keys, counts, boxes, box_count, fan }),
        layout!(Suppression {
            kept, results, result_counts, kept_counts, decoded_counts, capacity, max_candidates, needs_nms, only_sorts
        }),
        layout!(Rivalry { angles, max_candidates, needs_nms }),
        layout!(Extras { numbers, prototypes, kept, kept_counts, places, ends, capacity, fields, grid, density }),
        layout!(Window { left, top, width, height }),
        layout!(MaskPlace { window, offset }),
        format!("static_assert(CHUNK == {MASK_CHUNK} && MOST_PROTOTYPES == {}, \"a constant differs\");", limits::PROTOTYPES.max()),
        layout!(Prior { origin, gain, size }),
        layout!(View {
            values, data_type: "type", frame_stride, offset, group_size, group_stride, box_stride, field_stride,
            activation
        }),
        layout!(Part {
            boxes, objectness, scores, labels, valid, priors, first_box, count, coding, y_first, scale,
            softmax_fields, label_shift, bins, objectness_power
        }),
    ];
    compile_with(kernels::CAMERA, &all.concat()).unwrap_or_else(|error| panic!("{error}"));
}

#[test]
#[ignore = "needs NVRTC"]
fn structs_of_the_jpeg_check_have_the_layout_of_their_twins() {
    use crate::detector::backend::gpu::jpeg::check::{Code, Piece, Scan, UNIT};
    let all = [
        layout!(Code { limits, offsets, quick, symbols }),
        layout!(Piece { start, end, run_end, run_blocks, entered, left, blocks, has_fault }),
        layout!(Scan { is_whole, pieces_offset, piece_count, unit_blocks, components, codes }),
    ];
    compile_with(UNIT, &all.concat()).unwrap_or_else(|error| panic!("{error}"));
}

#[test]
#[ignore = "needs NVRTC"]
fn fields_in_another_order_do_not_compile() {
    let swapped = assertions("ClassRule", 8, &[("merged", 0, 4), ("threshold", 4, 4)]);
    let error = compile_with(kernels::CAMERA, &swapped).unwrap_err().to_string();
    let failed = |name| error.contains(&format!("failed with \"{name} differs\""));
    assert!(failed("ClassRule::merged") && failed("ClassRule::threshold") && !failed("ClassRule"), "{error}");
}
