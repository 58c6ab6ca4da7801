//! Decodes and detects in JPEGs that are in memory, one at a time, and prints the median milliseconds for one.
//!
//! usage: cargo run --release --example time_jpegs -- MODEL JPEG...

use std::time::Instant;

use trt_detector::{Detector, Model, Settings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let model = Model::open(arguments.next().ok_or("usage: time_jpegs MODEL JPEG...")?)?;
    let jpegs = arguments.map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let mut detector = Detector::new(model, &Settings::default())?;
    let (decoder, mut times) = (detector.decoder(), Vec::new());
    for jpeg in jpegs.iter().cycle().take(500) {
        let start = Instant::now();
        detector.detect(&decoder.decode(jpeg)?.frame())?;
        times.push(start.elapsed());
    }
    times.sort();
    let median = times.get(times.len() / 2).ok_or("name at least one JPEG")?;
    println!("{:.3} ms on {}", median.as_secs_f64() * 1e3, detector.description());
    Ok(())
}
