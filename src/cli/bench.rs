//! `trt_detector bench`: the time from one frame to its boxes, and its stages.

mod frames;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::flags::SettingsFlags;
use crate::base::statistics::percentile;
use crate::base::terminal::{self, Outcome};
use crate::data::frame::jpeg;
use crate::detector::backend::{IN_FLIGHT, Stages, median_time};
use crate::settings::{Backend, Subject};
use crate::{Detection, Detector, Encoding, Error, Frame, Image, Model, Result};
use frames::{FrameBuffers, Memory};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Pictures, which are scaled to the frame size and used in turn. Without any, seeded noise
    #[arg(value_name = "PICTURE")]
    pictures: Vec<PathBuf>,
    /// The frame's width and height
    #[arg(long, value_name = "WxH", default_value = "1920x1080", value_parser = frames::parse_size)]
    frame_size: [u32; 2],
    /// The frame's encoding: rgb8, bgr8, mono8, yuyv, uyvy or an 8-bit Bayer pattern
    #[arg(long, default_value = "rgb8")]
    encoding: Encoding,
    /// Where the frame is at the start
    #[arg(long, value_enum, default_value = "host")]
    memory: Memory,
    /// The number of timed frames [default: 1000 on the GPU, 30 on the CPU]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    frames: Option<u32>,
    /// Rest this long before each frame, as between a camera's frames
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pause_ms: u64,
    /// Also time the decoding of the first frame as a JPEG
    #[arg(long)]
    jpeg: bool,
    /// Print one JSON object, which also has each picture's boxes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsFlags,
}

#[derive(Serialize)]
struct Report {
    backend: String,
    description: String,
    frame: String,
    frames: usize,
    p50_ms: f64,
    p99_ms: f64,
    /// With full batches, and two in flight.
    frames_per_second: f64,
    max_batch: usize,
    /// Each timed on its own.
    stages_ms: Vec<(&'static str, f64)>,
    /// For each picture: class index, score, and corners.
    boxes: Vec<Vec<(u32, f32, [f32; 4])>>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let settings = args.settings.settings()?;
    // Tracking lowers the detector's threshold, and so gives it more to do.
    let subjects = [Subject::Model, Subject::Engine, Subject::Framing, Subject::Boxes, Subject::Tracks];
    args.settings.warn_of_idle("bench", &subjects, &settings)?;
    let images = frames::make(&args.pictures, args.frame_size, args.encoding)?;
    let mut detector = Detector::new(Model::from_settings(&settings)?, &settings)?;
    let on_gpu = detector.backend() == Backend::TensorRt;
    if args.memory != Memory::Host && !on_gpu {
        return Err(Error::Usage("--memory pinned and device need the tensorrt back end".into()));
    }
    let jpeg_stages = if args.jpeg { jpeg_stages(&images[0], &detector)? } else { Vec::new() };
    let buffers = FrameBuffers::new(images, args.memory, settings.device)?;
    let frames = buffers.frames()?;
    let count = args.frames.unwrap_or(if on_gpu { 1000 } else { 30 }) as usize;

    let boxes = frames.iter().map(|frame| detector.detect(frame)).collect::<Result<Vec<_>>>()?;
    let mut timed = |frame| {
        std::thread::sleep(Duration::from_millis(args.pause_ms));
        let start = Instant::now();
        detector.detect(frame).map(|_| start.elapsed())
    };
    let mut times = frames
        .iter()
        .cycle()
        .take(count + count / 10)
        .map(&mut timed)
        .collect::<Result<Vec<_>>>()?
        .split_off(count / 10);
    let [p50_ms, p99_ms] =
        [50, 99].map(|percent| percentile(&mut times, percent).map_or(f64::NAN, milliseconds));
    let summary = |found: &Detection| (found.class_index, found.score, found.bounds.corners());
    let [width, height] = args.frame_size;
    let report = Report {
        backend: detector.backend().to_string(),
        description: detector.description(),
        frame: format!("{width}x{height} {} in {} memory", args.encoding, args.memory),
        frames: count,
        p50_ms,
        p99_ms,
        frames_per_second: throughput(&mut detector, &frames, count)?,
        max_batch: detector.max_batch(),
        stages_ms: detector
            .stages(&frames[0])?
            .into_iter()
            .chain(jpeg_stages)
            .map(|(name, time)| (name, milliseconds(time)))
            .collect(),
        boxes: boxes.iter().map(|found| found.iter().map(summary).collect()).collect(),
    };
    let text = if args.json {
        serde_json::to_string(&report).map_err(|error| Error::Invalid(error.to_string()))?
    } else {
        report.table()
    };
    terminal::print(text).map(|()| Outcome::Done)
}

fn jpeg_stages(image: &Image, detector: &Detector) -> Result<Stages> {
    let (jpeg, decoder) = (jpeg::encode(&image.frame().to_rgb()?, 80)?, detector.decoder());
    let time = |decode: &dyn Fn(&[u8]) -> Result<Image>| {
        decode(&jpeg)?;
        median_time(|| {
            let start = Instant::now();
            decode(&jpeg).map(|_| start.elapsed())
        })
    };
    Ok(vec![("JPEG", time(&|jpeg| decoder.decode(jpeg))?), ("JPEG on the CPU", time(&Image::decode)?)])
}

fn throughput(detector: &mut Detector, frames: &[Frame<'_>], count: usize) -> Result<f64> {
    let size = detector.max_batch();
    let stream: Vec<_> = frames.iter().cycle().take(count.next_multiple_of(size)).copied().collect();
    let (start, mut found) = (Instant::now(), Vec::new());
    for batch in stream.chunks(size) {
        detector.submit(batch)?;
        if detector.in_flight() == IN_FLIGHT {
            detector.collect(&mut found)?;
        }
    }
    detector.collect(&mut found)?;
    Ok(stream.len() as f64 / start.elapsed().as_secs_f64())
}

impl Report {
    fn table(&self) -> String {
        let stages: String =
            self.stages_ms.iter().map(|(name, time)| format!("\n  {name:<16}{time:8.3} ms")).collect();
        format!(
            "back end    {} ({})\nframe       {}\nlatency     p50 {:.3} ms, p99 {:.3} ms, over {} frames\n\
             throughput  {:.1} frames a second, in batches of {}\nstages, each timed on its own{stages}",
            self.backend,
            self.description,
            self.frame,
            self.p50_ms,
            self.p99_ms,
            self.frames,
            self.frames_per_second,
            self.max_batch
        )
    }
}
