//! Runs frames of changing size and encoding through the GPU, 1% of them bad, and watches memory.
//!
//! usage: cargo bench --bench soak -- MODEL [FRAMES [JPEG...]]
//!
//! The JPEG files take turns with its own, which are all 4:4:4. A batch's JPEGs are decoded on threads, all at once.
//! It fails if host or GPU memory ends more than 2% above its warm level. Nothing else may use the GPU.

use std::error::Error;

use cudarc::driver::CudaContext;
use image::codecs::jpeg::JpegEncoder;
use rayon::prelude::*;
use trt_detector::settings::Backend;
use trt_detector::{Decoder, Detector, Encoding, Frame, Image, Model, Settings};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [(u32, u32); 6] = [(1920, 1080), (64, 48), (641, 479), (1280, 720), (320, 900), (752, 480)];
const WARM_FRAMES: usize = 10_000;
const TOLERANCE: f64 = 0.02;

/// The encoding of frame `number`, or `None` for a JPEG. Six frames in a row share it.
fn encoding(number: usize) -> Option<Encoding> {
    Encoding::ALL.get(number / SIZES.len() % (Encoding::ALL.len() + 6)).copied()
}

fn is_bad(number: usize) -> bool {
    number % 100 == 99
}

struct Camera {
    noise: Vec<u8>,
    jpegs: Vec<Vec<u8>>,
}

impl Camera {
    fn new(files: impl Iterator<Item = String>) -> Result<Self> {
        let noise: Vec<u8> = (0..20u32 << 20).map(|at| ((at / 97).wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let mut jpegs = vec![Vec::new(); SIZES.len()];
        for (jpeg, (width, height)) in jpegs.iter_mut().zip(SIZES) {
            let pixels = &noise[..(width * height * 3) as usize];
            JpegEncoder::new_with_quality(jpeg, 30).encode(pixels, width, height, image::ExtendedColorType::Rgb8)?;
        }
        jpegs.extend(files.map(std::fs::read).collect::<std::io::Result<Vec<_>>>()?);
        Ok(Self { noise, jpegs })
    }

    /// A bad JPEG has lost its second half, but not its end marker.
    fn decode(&self, number: usize, decoder: &Decoder) -> trt_detector::Result<Image> {
        let whole = &self.jpegs[number / 2 % self.jpegs.len()];
        match is_bad(number) {
            true => decoder.decode(&[&whole[..whole.len() / 2], &[0xff, 0xd9]].concat()),
            false => decoder.decode(whole),
        }
    }

    /// A bad frame is cut short.
    fn raw(&self, number: usize, encoding: Encoding) -> trt_detector::Result<Frame<'_>> {
        let (width, height) = SIZES[number % SIZES.len()];
        let bytes = if is_bad(number) { &self.noise[..300] } else { &self.noise };
        Frame::new(bytes, width, height, encoding.row_bytes(width) + number % 5, encoding)
    }
}

/// The process's resident memory and the GPU's used memory, in MiB.
fn memory(gpu: &CudaContext) -> Result<[f64; 2]> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    let (free, total) = gpu.mem_get_info()?;
    Ok([resident.ok_or("no VmRSS")?.trim().parse::<f64>()? / 1024.0, (total - free) as f64 / f64::from(1 << 20)])
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let model = arguments.next().ok_or("usage: soak MODEL [FRAMES [JPEG...]]")?;
    let total = arguments.next().map_or(Ok(200_000), |count| count.parse())?.max(WARM_FRAMES + 1);
    let mut settings = Settings::default();
    (settings.backends, settings.max_batch) = (vec![Backend::TensorRt], Some(4));
    let mut detector = Detector::new(Model::open(model)?, &settings)?;
    let (camera, decoder, gpu) = (Camera::new(arguments)?, detector.decoder(), CudaContext::new(0)?);

    // One for each frame of a batch, as the node has one for each camera. The C library keeps memory for each thread.
    rayon::ThreadPoolBuilder::new().num_threads(detector.max_batch()).build_global()?;

    let (mut next, mut rejected, mut processed, mut warm, mut found) = (0, 0, 0, None, Vec::new());
    for size in (1..=detector.max_batch()).cycle() {
        let decode = |number| encoding(number).is_none().then(|| camera.decode(number, &decoder));
        let decoded: Vec<_> = (next..total.min(next + size)).into_par_iter().map(decode).collect();
        let mut frames = Vec::new();
        for picture in &decoded {
            let raw = encoding(next).map(|encoding| camera.raw(next, encoding).ok());
            match (raw.unwrap_or_else(|| Some(picture.as_ref()?.as_ref().ok()?.frame())), is_bad(next)) {
                (Some(frame), false) => frames.push(frame),
                (None, true) => rejected += 1,
                (Some(_), true) => return Err(format!("the bad frame {next} was accepted").into()),
                (None, false) => return Err(format!("the frame {next} was rejected: {picture:?}").into()),
            }
            next += 1;
        }
        if !frames.is_empty() {
            detector.submit(&frames)?;
        }
        while detector.in_flight() > usize::from(next < total) {
            detector.collect(&mut found)?;
            processed += found.len();
        }
        if next >= WARM_FRAMES && warm.is_none() {
            warm = Some(memory(&gpu)?);
        }
        if next % (2 * WARM_FRAMES) < size {
            println!("{:.1?} MiB on the host and the GPU after {next} frames", memory(&gpu)?);
        }
        if next == total {
            break;
        }
    }

    println!("{}\n{processed} frames processed, {rejected} rejected", detector.description());
    let levels = warm.unwrap_or_default().into_iter().zip(memory(&gpu)?);
    let mut flat = processed + rejected == total;
    for (name, (warm, end)) in ["host", "GPU"].into_iter().zip(levels) {
        println!("{name} memory: {warm:.1} MiB warm, {end:.1} MiB at the end");
        flat &= end <= warm * (1.0 + TOLERANCE);
    }
    if flat { Ok(()) } else { Err("memory grew, or frames were lost".into()) }
}
