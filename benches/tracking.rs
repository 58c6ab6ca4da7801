//! Times the tracker on 100 objects, and watches the process's memory, over a million frames.
//!
//! `cargo bench --bench tracking [-- FRAMES]`

use std::time::Instant;

use trt_detector::Detection;
use trt_detector::track::{TrackIds, Tracker};

const OBJECTS: u64 = 100;
const PERIOD_NS: i64 = 33_333_333;
/// Each object is replaced after this many frames.
const LIFE: u64 = 300;

/// A repeatable number from 0 to 1 for each pair of inputs.
fn noise(a: u64, b: u64) -> f32 {
    ((a as f64 * 12.9898 + b as f64 * 78.233).sin() * 43_758.545).rem_euclid(1.0) as f32
}

/// People who cross each other in a 1080p frame, with jitter. One box in ten is weak.
fn scene(frame: u64) -> Vec<Detection> {
    let object = |slot: u64| {
        let clock = frame + slot * LIFE / OBJECTS;
        let (who, age) = (clock / LIFE * OBJECTS + slot, (clock % LIFE) as f32);
        let x = 300.0 + 1260.0 * noise(who, 1) + (2.0 * noise(who, 2) - 1.0) * age + 3.0 * noise(frame, slot);
        let y = 150.0 + 640.0 * noise(who, 3) + (noise(who, 4) - 0.5) * age;
        let width = 30.0 + 30.0 * noise(who, 5);
        let score = if noise(slot, frame) < 0.1 { 0.2 } else { 0.8 };
        Detection::new(0, "person", score, [x, y, x + width, y + 2.3 * width].into())
    };
    (0..OBJECTS).map(object).collect()
}

fn resident_kib() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap_or("unknown").trim().to_owned()
}

fn main() {
    let frames = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1_000_000u64).max(100);
    let mut tracker = Tracker::new(&TrackIds::default());
    // A histogram in microseconds, so that the benchmark's own memory does not grow.
    let mut counts = [0u64; 5000];
    let (mut with_id, mut warm) = (0, String::new());
    for frame in 0..frames {
        let mut found = scene(frame);
        let start = Instant::now();
        tracker.update(frame as i64 * PERIOD_NS, &mut found, |found| found.score > 0.25);
        counts[(start.elapsed().as_micros() as usize).min(counts.len() - 1)] += 1;
        with_id += found.iter().filter(|found| found.track_id.is_some()).count();
        if frame == frames / 100 {
            warm = resident_kib();
        }
    }
    let last = resident_kib();
    let percentile = |percent: u64| {
        let mut below = 0;
        let reached = counts.iter().position(|count| {
            below += count;
            below * 100 >= frames * percent
        });
        (reached.unwrap_or(counts.len()) + 1) as f64 / 1000.0
    };
    println!("{frames} frames of {OBJECTS} objects, {:.1} with an id", with_id as f64 / frames as f64);
    println!("time a frame: p50 {:.3} ms, p99 {:.3} ms", percentile(50), percentile(99));
    println!("memory: {warm} after {} frames, {last} at the end", frames / 100);
}
