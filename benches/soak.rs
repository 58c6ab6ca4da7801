//! Runs frames of changing size and encoding through the GPU, 1% of them bad, and watches memory.
//!
//! usage: cargo bench --bench soak -- MODEL [FRAMES]
//!
//! It fails if host or GPU memory ends more than 2% above its warm level. Nothing else may use the GPU.

use std::error::Error;

use cudarc::driver::CudaContext;
use image::codecs::jpeg::JpegEncoder;
use trt_detector::settings::Backend;
use trt_detector::{Decoder, Detector, Encoding, Frame, Image, Model, Settings};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [(u32, u32); 6] = [(1920, 1080), (64, 48), (641, 479), (1280, 720), (320, 900), (752, 480)];
const WARM_FRAMES: usize = 10_000;
const TOLERANCE: f64 = 0.02;

/// Frame `number` as an index into the sizes and into the encodings. One past those is a JPEG.
fn kind(number: usize) -> (usize, usize) {
    (number % SIZES.len(), number / SIZES.len() % (Encoding::ALL.len() + 1))
}

fn is_bad(number: usize) -> bool {
    number % 100 == 99
}

struct Camera {
    noise: Vec<u8>,
    jpegs: Vec<Vec<u8>>,
}

impl Camera {
    fn new() -> Result<Self> {
        let noise: Vec<u8> =
            (0..20u32 << 20).map(|at| ((at / 97).wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let mut jpegs = vec![Vec::new(); SIZES.len()];
        for (jpeg, (width, height)) in jpegs.iter_mut().zip(SIZES) {
            let pixels = &noise[..(width * height * 3) as usize];
            JpegEncoder::new_with_quality(jpeg, 30).encode(
                pixels,
                width,
                height,
                image::ExtendedColorType::Rgb8,
            )?;
        }
        Ok(Self { noise, jpegs })
    }

    /// A bad frame is cut short.
    fn frame<'a>(
        &'a self,
        number: usize,
        decoder: &Decoder,
        decoded: &'a mut Option<Image>,
    ) -> Result<Frame<'a>> {
        let (size, encoding) = kind(number);
        let cut = |bytes: &'a [u8]| if is_bad(number) { &bytes[..300] } else { bytes };
        let Some(&encoding) = Encoding::ALL.get(encoding) else {
            return Ok(decoded.insert(decoder.decode(cut(&self.jpegs[size]))?).frame());
        };
        let (width, height) = SIZES[size];
        Ok(Frame::new(cut(&self.noise), width, height, encoding.row_bytes(width) + number % 5, encoding)?)
    }
}

/// The process's resident memory and the GPU's used memory, in MiB.
fn memory(gpu: &CudaContext) -> Result<[f64; 2]> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    let (free, total) = gpu.mem_get_info()?;
    Ok([
        resident.ok_or("no VmRSS")?.trim().parse::<f64>()? / 1024.0,
        (total - free) as f64 / f64::from(1 << 20),
    ])
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let model = arguments.next().ok_or("usage: soak MODEL [FRAMES]")?;
    let total = arguments.next().map_or(Ok(200_000), |count| count.parse())?.max(WARM_FRAMES + 1);
    let mut settings = Settings::default();
    (settings.backends, settings.max_batch) = (vec![Backend::TensorRt], Some(4));
    let mut detector = Detector::new(Model::open(model)?, &settings)?;
    let (camera, decoder, gpu) = (Camera::new()?, detector.decoder(), CudaContext::new(0)?);

    let (mut next, mut rejected, mut processed, mut warm, mut found) = (0, 0, 0, None, Vec::new());
    for size in (1..=detector.max_batch()).cycle() {
        let mut decoded: Vec<_> = (next..total).take(size).map(|_| None).collect();
        let mut frames = Vec::new();
        for slot in &mut decoded {
            match (camera.frame(next, &decoder, slot), is_bad(next)) {
                (Ok(frame), false) => frames.push(frame),
                (Err(_), true) => rejected += 1,
                (Ok(_), true) => return Err(format!("the bad frame {next} was accepted").into()),
                (Err(error), false) => return Err(error),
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
