//! Times the placing of 50 boxes in a sweep of 130,000 points, on one thread.
//!
//! `cargo bench --bench lidar`

use std::f32::consts::TAU;
use std::hint::black_box;
use std::time::Instant;

use trt_detector::Detection;
use trt_detector::locate::{Calibration, Camera, Distortion, Sweep, View};
use trt_detector::settings::ClassSizes;

const BEAMS: usize = 65;
const COLUMNS: usize = 2000;
const RUNS: usize = 1000;
/// The height of the lidar and of the camera, and the distance of the walls all round, in metres.
const HEIGHT: f32 = 1.7;
const WALLS: f32 = 70.0;
const FOCAL: f32 = 1000.0;
const TO_CAMERA: [[f64; 4]; 3] = [[0.0, -1.0, 0.0, 0.0], [0.0, 0.0, -1.0, 0.0], [1.0, 0.0, 0.0, 0.0]];

/// An upright board that faces the robot.
struct Board {
    class: &'static str,
    ahead: f32,
    left: f32,
    width: f32,
    height: f32,
}

/// Cars and people from 6 to 55 m, the nearest first. Many hide a part of another.
fn boards() -> Vec<Board> {
    let board = |index: u8| {
        let (class, width, height) = if index.is_multiple_of(2) { ("person", 0.6, 1.7) } else { ("car", 1.8, 1.5) };
        let ahead = 6.0 + f32::from(index);
        Board { class, ahead, left: ahead * ((f32::from(index) * 0.618).fract() - 0.5) * 1.6, width, height }
    };
    (0..50).map(board).collect()
}

fn detection(Board { class, ahead, left, width, height }: &Board) -> Detection {
    let (x, scale) = (960.0 - FOCAL * left / ahead, FOCAL / ahead);
    let (half, bottom) = (scale * width / 2.0, 540.0 + scale * HEIGHT);
    Detection::new(0, *class, 0.9, [x - half, bottom - scale * height, x + half, bottom].into())
}

/// What a lidar sees that spreads its columns over this angle.
fn sweep(boards: &[Board], field: f32) -> Vec<[f32; 3]> {
    let point = |index: usize| {
        let (y, x) = (((index / BEAMS) as f32 / COLUMNS as f32 - 0.5) * field).sin_cos();
        let z = (2.0 - 27.0 * (index % BEAMS) as f32 / BEAMS as f32).to_radians().tan();
        let hit = boards.iter().find_map(|board| {
            let reach = board.ahead / x;
            let is_within = (reach * y - board.left).abs() < board.width / 2.0 && reach * z + HEIGHT < board.height;
            (reach > 0.0 && is_within).then_some(reach)
        });
        let reach = hit.unwrap_or(WALLS).min(if z < 0.0 { -HEIGHT / z } else { WALLS });
        [x * reach, y * reach, z * reach]
    };
    (0..BEAMS * COLUMNS).map(point).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let k = [FOCAL.into(), 0.0, 960.0, 0.0, FOCAL.into(), 540.0, 0.0, 0.0, 1.0];
    let calibration = Calibration::new((1920, 1080), k, Distortion::PlumbBob([-0.001, 0.0, 0.0, 0.0, 0.0]));
    let (camera, boards) = (Camera::new(&calibration, View::Raw, (1920, 1080))?, boards());
    let (detections, sizes) = (boards.iter().map(detection).collect::<Vec<_>>(), ClassSizes::default());
    for (name, field) in [("all round", TAU), ("all in view", 1.5)] {
        let points = sweep(&boards, field);
        let place = || camera.locate_in_sweep(&detections, &Sweep::new(black_box(&points), TO_CAMERA), &sizes);
        let time = |_| {
            let start = Instant::now();
            black_box(place());
            start.elapsed().as_secs_f64() * 1e3
        };
        let mut times: Vec<f64> = (0..RUNS).map(time).collect();
        times.sort_by(f64::total_cmp);
        let placed = place().into_iter().flatten().count();
        let (p50, p99) = (times[RUNS / 2], times[RUNS * 99 / 100]);
        println!("{} points {name}, {placed} of 50 boxes placed: p50 {p50:.2} ms, p99 {p99:.2} ms", points.len());
    }
    Ok(())
}
