//! `trt_detector bench`: the time from one frame to its boxes, and its stages.

mod frames;
mod sweeps;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::flags::{SettingsFlags, listing_only};
use crate::base::statistics::percentile;
use crate::base::terminal::{self, Outcome};
use crate::data::frame::jpeg;
use crate::data::object::Box3d;
use crate::detector::any::AnyModel;
use crate::detector::backend::{IN_FLIGHT, Stages, median_time};
use crate::detector::lidar::LidarDetector;
use crate::gpu::cuda::Priority;
use crate::model::centerpoint::CenterPoint;
use crate::settings::{Backend, Definition, Subject};
use crate::{Detection, Detector, Encoding, Error, Frame, Image, Model, Result, Settings};
use frames::{FrameBuffers, Memory};

#[derive(clap::Args)]
#[command(mut_args = listing_only(acts))]
#[command(after_help = "Example:\n  trt_detector bench --model yolov8n.onnx --frame-size 1280x720 photo.jpg")]
pub(super) struct Args {
    /// Pictures, which are scaled to the frame size and used in turn, or point clouds for a lidar model. Without any, seeded noise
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

#[derive(Default, Serialize)]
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
    /// For each picture: class index, score, and corners. For a sweep, the last is `box_3d` with the ground at z = 0.
    boxes: Vec<Vec<(u32, f32, Vec<f32>)>>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Tracking lowers the detector's threshold, and so gives it more to do.
fn acts(definition: &Definition) -> bool {
    [Subject::Model, Subject::Engine, Subject::Framing, Subject::Boxes, Subject::Tracks].contains(&definition.subject)
        || definition.name == "lidar_height"
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let settings = args.settings.settings()?;
    args.settings.warn_of_idle("bench", acts, &settings)?;
    let report = match AnyModel::from_settings(&settings)? {
        AnyModel::Camera(model) => of_camera(&args, *model, &settings)?,
        AnyModel::Lidar(model) => of_lidar(&args, *model, &settings)?,
    };
    let text = if args.json {
        serde_json::to_string(&report).map_err(|error| Error::Invalid(error.to_string()))?
    } else {
        report.table()
    };
    terminal::print(text).map(|()| Outcome::Done)
}

impl Args {
    /// A report with the latency of `detect` on each of `inputs` in turn, and nothing more.
    fn time<T>(&self, backend: Backend, inputs: &[T], mut detect: impl FnMut(&T) -> Result<()>) -> Result<Report> {
        let frames = self.frames.unwrap_or(if backend == Backend::TensorRt { 1000 } else { 30 }) as usize;
        let timed = |input| {
            std::thread::sleep(Duration::from_millis(self.pause_ms));
            let start = Instant::now();
            detect(input).map(|()| start.elapsed())
        };
        let mut times = inputs
            .iter()
            .cycle()
            .take(frames + frames / 10)
            .map(timed)
            .collect::<Result<Vec<_>>>()?
            .split_off(frames / 10);
        let frames_per_second = frames as f64 / times.iter().sum::<Duration>().as_secs_f64();
        let [p50_ms, p99_ms] = [50, 99].map(|percent| percentile(&mut times, percent).map_or(f64::NAN, milliseconds));
        Ok(Report {
            backend: backend.to_string(),
            frames,
            p50_ms,
            p99_ms,
            frames_per_second,
            max_batch: 1,
            ..Report::default()
        })
    }
}

fn in_milliseconds(stages: Stages) -> Vec<(&'static str, f64)> {
    stages.into_iter().map(|(name, time)| (name, milliseconds(time))).collect()
}

fn of_camera(args: &Args, model: Model, settings: &Settings) -> Result<Report> {
    let images = frames::make(&args.pictures, args.frame_size, args.encoding)?;
    let mut detector = Detector::new(model, settings)?;
    if args.memory != Memory::Host && detector.backend() != Backend::TensorRt {
        return Err(Error::Usage("--memory pinned and device need the tensorrt back end".into()));
    }
    let jpeg_stages = if args.jpeg { jpeg_stages(&images[0], &detector)? } else { Vec::new() };
    let buffers = FrameBuffers::new(images, args.memory, settings.device)?;
    let frames = buffers.frames()?;
    let boxes = frames.iter().map(|frame| detector.detect(frame)).collect::<Result<Vec<_>>>()?;
    let timed = args.time(detector.backend(), &frames, |frame| detector.detect(frame).map(drop))?;
    let summary = |found: &Detection| (found.class_index, found.score, found.bounds.corners().into());
    let [width, height] = args.frame_size;
    Ok(Report {
        description: detector.description(),
        frame: format!("{width}x{height} {} in {} memory", args.encoding, args.memory),
        frames_per_second: throughput(&mut detector, &frames, timed.frames)?,
        max_batch: detector.max_batch(),
        stages_ms: in_milliseconds([detector.stages(&frames[0])?, jpeg_stages].concat()),
        boxes: boxes.iter().map(|found| found.iter().map(summary).collect()).collect(),
        ..timed
    })
}

fn of_lidar(args: &Args, model: CenterPoint, settings: &Settings) -> Result<Report> {
    if args.jpeg || args.memory != Memory::Host || args.encoding != Encoding::Rgb8 || args.frame_size != [1920, 1080] {
        return Err(Error::Usage("--frame-size, --encoding, --memory and --jpeg are for a camera's model".into()));
    }
    let sweeps = sweeps::make(&args.pictures, settings.lidar_height)?;
    let mut detector = LidarDetector::open(model, settings, Priority::Latency, &|_| ())?;
    let backend = detector.backend;
    let mut detect = |sweep: &_| detector.detect(std::slice::from_ref(sweep), "");
    let found = sweeps.iter().map(&mut detect).collect::<Result<Vec<_>>>()?;
    let timed = args.time(backend, &sweeps, |sweep| detect(sweep).map(drop))?;
    let summary = |Box3d { cuboid, .. }: &Box3d| {
        (cuboid.label.class_index, cuboid.label.score, cuboid.numbers().map(|number| number as f32).into())
    };
    Ok(Report {
        description: detector.description(),
        frame: format!("{} points in {} pillars, in host memory", sweeps[0].count(), found[0].pillars),
        stages_ms: in_milliseconds(detector.stages(&sweeps[..1])?),
        boxes: found.iter().map(|found| found.boxes.iter().map(summary).collect()).collect(),
        ..timed
    })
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
        let stages: String = self.stages_ms.iter().map(|(name, time)| format!("\n  {name:<16}{time:8.3} ms")).collect();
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
