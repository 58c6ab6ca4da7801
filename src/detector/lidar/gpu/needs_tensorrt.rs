//! The layout of each struct against that of its twin in the kernels. It needs NVRTC, and no GPU.

use std::mem::offset_of;

use bytemuck::Zeroable;

use super::super::peaks::Peak;
use super::abi::*;
use super::kernels::UNIT;
use crate::data::cloud::{Field, Layout};
use crate::detector::backend::gpu::abi::needs_tensorrt::{assertions, compile_with, layout};
use crate::model::centerpoint::Grid;

#[test]
#[ignore = "needs NVRTC"]
fn every_struct_has_the_layout_of_its_twin_in_the_kernels() {
    let all = [
        layout!(Field { offset, kind }),
        layout!(Layout { count, width, step, row_step, fields, is_bigendian, unused }),
        layout!(Sweep { bytes, layout, pose, lag, first }),
        layout!(SweepJob { nms, rule, sweep_count, point_count, sweeps, scores }),
        layout!(Grid { min, max, pillar, cells, downsample, max_pillars, features }),
        layout!(Floats { values, data_type: "type", channels }),
        layout!(Pillars {
            points,
            point_cells,
            cell_counts,
            column_counts,
            cell_pillars,
            pillar_cells,
            listed,
            pillar_lists,
            listed_count,
            count
        }),
        layout!(Maps { of, bands, yaw_norms, band_count, has_variance }),
        layout!(Peak { score, class: "label", place, values, log_variances }),
        layout!(Counts { peaks, occupied_cells }),
    ];
    compile_with(UNIT, &all.concat()).unwrap_or_else(|error| panic!("{error}"));
}
