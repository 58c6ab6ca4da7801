//! Each kernel against its plain Rust twin, on seeded inputs, with no engine between them.

use nalgebra::{Isometry3, Vector3};

use super::super::peaks;
use super::super::pillars::Pillars;
use super::kernels::{LidarKernels, Tensors};
use crate::Result;
use crate::base::seeded::Random;
use crate::data::cloud::{Cloud, Field, Layout, kind};
use crate::data::sweeps::PosedSweep;
use crate::gpu::cuda::Stream;
use crate::gpu::tensorrt::{DataType, EngineCache, Tensor};
use crate::model::centerpoint::{Decoding, Grid, MAPS};

const CHANNELS: usize = 5;
const MAX_POINTS: u32 = 50_000;

fn grid(features: u32, max_pillars: u32) -> Grid {
    let (min, max) = ([-12.8, -48.0, -2.0], [19.2, 48.0, 4.0]);
    Grid { min, max, pillar: [0.32, 0.32, 6.0], cells: [100, 300], downsample: 2, max_pillars, features }
}

fn decoding(has_variance: bool) -> Decoding {
    Decoding {
        bands: vec![20.0, 45.0],
        scores: Vec::new(),
        yaw_norms: vec![0.3, 1.0, 0.0],
        circle_radius: 0.9,
        iou_threshold: 0.1,
        iou_reach: 10.0,
        remappings: Vec::new(),
        has_variance,
        has_twist: true,
    }
}

fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Random::new(seed);
    // Each is exact in fp16.
    (0..count).map(|_| (random.between(-2.0, 2.0) * 256.0).round() / 256.0).collect()
}

/// The kernels, and the seeded values of the head's maps.
fn harness(
    stream: &Stream,
    grid: Grid,
    decoding: &Decoding,
    data_type: DataType,
) -> Result<(LidarKernels, Vec<Vec<f32>>)> {
    let ([columns, rows], pillars) = (grid.cells.map(i64::from), i64::from(grid.max_pillars));
    let holding = |values: &[f32]| {
        let mut tensor = Tensor::zeros(stream, data_type, &[values.len() as i64])?;
        tensor.write_bytes(&data_type.narrow(values)).map(|()| tensor)
    };
    let channels = [3].into_iter().chain(MAPS.map(|(_, count)| count << usize::from(decoding.has_variance)));
    let maps: Vec<_> =
        channels.zip(1..).map(|(count, seed)| noise(count * (columns * rows / 4) as usize, seed)).collect();
    let tensors = Tensors {
        features: Tensor::zeros(stream, DataType::F32, &[pillars, 32, grid.features.into()])?,
        encoded: holding(&noise(pillars as usize * CHANNELS, 0))?,
        canvas: Tensor::zeros(stream, data_type, &[1, CHANNELS as i64, rows, columns])?,
        maps: maps.iter().map(|values| holding(values)).collect::<Result<_>>()?,
    };
    Ok((LidarKernels::new(stream, &EngineCache::default(), tensors, (grid, MAX_POINTS), decoding)?, maps))
}

/// Padded rows of unaligned points. Some are no returns, some are out of range, and many crowd near the origin.
fn sweep(count: u32, seed: u64) -> PosedSweep {
    let (mut random, is_bigendian, width) = (Random::new(seed), seed % 2 == 1, 100);
    let kinds = [kind::F32, kind::F64, kind::F32, kind::I8 + seed as u32 % 8];
    let fields = [0, 1, 2, 3].map(|at| Field { offset: [1, 5, 13, 17][at], kind: kinds[at] });
    let layout = Layout {
        count,
        width,
        step: 27,
        row_step: 27 * width + 5,
        fields,
        is_bigendian: is_bigendian.into(),
        unused: 0,
    };
    let mut bytes = random.bytes(layout.byte_length());
    for (index, point) in
        bytes.chunks_mut(layout.row_step as usize).flat_map(|row| row.chunks_exact_mut(27)).enumerate()
    {
        let reach = [60.0, 1.0, 10.0][index % 3];
        let [x, y, z] = match index % 101 {
            0 => [0.0; 3],
            1 => [1.0, f32::NAN, 1.0],
            2 => [f32::INFINITY, 1.0, 1.0],
            3 => [19.2f32.next_down(), 48.0f32.next_down(), 0.0],
            _ => [reach, reach, 3.0].map(|reach| random.between(-reach, reach)),
        };
        for (field, own) in fields.iter().zip([&x.to_le_bytes()[..], &f64::from(y).to_le_bytes(), &z.to_le_bytes()]) {
            let place = &mut point[field.offset as usize..][..own.len()];
            place.copy_from_slice(own);
            if is_bigendian {
                place.reverse();
            }
        }
    }
    let pose = Isometry3::new(Vector3::new(0.3, -0.2, 0.1), Vector3::new(0.01, 0.02, 0.5));
    let pose = if is_bigendian { pose } else { Isometry3::identity() };
    PosedSweep { cloud: Cloud::new(bytes, layout).unwrap().into(), pose, lag: seed as f32 / 10.0 }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.data_type().widen(&tensor.to_bytes()?))
}

#[test]
#[ignore = "needs a GPU"]
fn pillars_and_their_canvas_equal_the_twins_to_the_bit() -> Result<()> {
    let stream = Stream::new(0)?;
    for (features, max_pillars, data_type) in
        [(9, 20_000, DataType::F32), (10, 900, DataType::F16), (11, 20_000, DataType::F16)]
    {
        let (grid, mut twin) = (grid(features, max_pillars), Pillars::default());
        let (mut kernels, _) = harness(&stream, grid, &decoding(false), data_type)?;
        let many: Vec<_> = (0..16).map(|seed| sweep(3500, seed)).collect();
        for sweeps in [&many[..], &[], &[sweep(0, 0), sweep(30_000, 6)], &many[3..4]] {
            kernels.post(sweeps, &[])?;
            kernels.pillars().and(kernels.scatter()).and(kernels.peaks()).and(stream.synchronize())?;
            assert_eq!(kernels.results().0, twin.fill(sweeps, &grid, MAX_POINTS));
            assert!(values(&kernels.tensors.features)?[..twin.features.len()] == twin.features, "{features} features");
            let mut canvas = vec![f32::NAN; CHANNELS * 100 * 300];
            twin.scatter(&values(&kernels.tensors.encoded)?, &grid, &mut canvas);
            assert!(values(&kernels.tensors.canvas)? == canvas, "{features} features");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn peaks_equal_the_twins() -> Result<()> {
    let (stream, grid) = (Stream::new(0)?, grid(9, 100));
    for (has_variance, data_type) in [(false, DataType::F16), (true, DataType::F32)] {
        let decoding = decoding(has_variance);
        let (mut kernels, maps) = harness(&stream, grid, &decoding, data_type)?;
        for scores in [[0.0; 6], [0.87, 0.86, f32::INFINITY, 0.8, 0.875, 0.85]] {
            kernels.post(&[], &scores)?;
            kernels.pillars().and(kernels.peaks()).and(stream.synchronize())?;
            let expected = peaks::find(&maps.iter().map(Vec::as_slice).collect::<Vec<_>>(), &grid, &decoding, &scores);
            let found = kernels.results().1;
            assert!(expected.len() > 100 && found.len() == expected.len(), "{} and {}", found.len(), expected.len());
            for (found, expected) in found.iter().zip(&expected) {
                let rest = |peak: &peaks::Peak| (peak.class, peak.place, peak.values, peak.log_variances);
                assert!(
                    (found.score - expected.score).abs() < 1e-6 && rest(found) == rest(expected),
                    "{found:?}, {expected:?}"
                );
            }
        }
    }
    Ok(())
}
