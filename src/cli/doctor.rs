//! `trt_detector doctor`: what is found on this machine, whether each back end runs, and how to mend the rest.

use std::path::PathBuf;

use tracing::subscriber::NoSubscriber;

use crate::base::terminal::{Outcome, print};
use crate::detector::backend::gpus;
use crate::detector::sample;
use crate::gpu::runtime::{self, Library};
use crate::gpu::tensorrt::TensorRt;
use crate::settings::Backend;
use crate::{Error, Result, Settings};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trt_detector doctor --require tensorrt")]
pub(super) struct Args {
    /// Exit with 1 unless this back end runs: `tensorrt`, `cpu`, or both
    #[arg(long, value_name = "BACKEND", value_delimiter = ',')]
    require: Vec<Backend>,
}

/// A piece's name, and its description or what is wrong with it.
type Finding = (&'static str, Result<String>);

pub(super) fn run(args: Args) -> Result<Outcome> {
    // A report that cannot be printed must not keep `--require` from failing, so its error waits.
    let mut printed = Ok(());
    let mut say = |text: String| printed = std::mem::replace(&mut printed, Ok(())).and_then(|()| print(text));

    say(format!("trt_detector {}, with libraries in {}\n", env!("CARGO_PKG_VERSION"), home()));
    let mut for_cpu = vec![("ONNX Runtime", runtime::describe(Library::OnnxRuntime))];
    let mut for_gpu =
        vec![("GPU", describe_gpus()), ("TensorRT", describe_tensorrt()), ("NVRTC", runtime::describe(Library::Nvrtc))];
    let mut optional = vec![
        ("plugins", runtime::describe(Library::Plugins)),
        ("nvJPEG", runtime::describe(Library::NvJpeg)),
        ("ffmpeg", describe_ffmpeg()),
        ("ROS 2", describe_ros()),
    ];
    optional.extend(sourced_ros().map(|ros| ("MCAP plugin", describe_mcap_plugin(&ros))));
    for (piece, finding) in for_cpu.iter().chain(&for_gpu).chain(&optional) {
        say(line(piece, finding));
    }

    for (backend, name, pieces) in [(Backend::Cpu, "cpu", &mut for_cpu), (Backend::TensorRt, "tensorrt", &mut for_gpu)]
    {
        if lacking(pieces).is_empty() {
            let ran = run_sample(backend);
            say(line(name, &ran));
            pieces.push(("a test run that succeeds", ran));
        }
    }
    let (cpu, gpu) = (lacking(&for_cpu), lacking(&for_gpu));
    say(match (&*cpu, &*gpu) {
        ("", "") => "\nBoth back ends are available: tensorrt and cpu.".to_owned(),
        ("", gpu) => format!("\nOnly the CPU is available. The tensorrt back end lacks: {gpu}."),
        (cpu, "") => format!("\nOnly the GPU is available. The cpu back end lacks: {cpu}."),
        (cpu, gpu) => format!("\nNo back end is available. cpu lacks: {cpu}. tensorrt lacks: {gpu}."),
    });

    for (backend, lacks) in [(Backend::TensorRt, gpu), (Backend::Cpu, cpu)] {
        if args.require.contains(&backend) && !lacks.is_empty() {
            return Err(Error::Invalid(format!("the {backend} back end is required, and lacks: {lacks}")));
        }
    }
    printed.map(|()| Outcome::Done)
}

fn lacking(pieces: &[Finding]) -> String {
    let failed = pieces.iter().filter(|(_, finding)| finding.is_err());
    failed.map(|(piece, _)| *piece).collect::<Vec<_>>().join(", ")
}

/// The sample's engine goes into the default cache, so that only the first run has to build it.
fn run_sample(backend: Backend) -> Result<String> {
    let prove = || sample::prove(&Settings { backends: vec![backend], ..Settings::default() });
    // The log of a detector's start would break up the report.
    let description = match tracing::enabled!(tracing::Level::DEBUG) {
        true => prove(),
        false => tracing::subscriber::with_default(NoSubscriber::new(), prove),
    };
    Ok(format!("a test model gives the right boxes on {}", description?))
}

fn line(piece: &str, finding: &Result<String>) -> String {
    let (state, text) = match finding {
        Ok(found) => ("ok", found.clone()),
        Err(error @ Error::Missing { .. }) => ("missing", error.to_string()),
        Err(error @ Error::File { .. }) => {
            ("broken", format!("{error}\nreplace it; if set-up installed it, delete it and run `trt_detector setup`"))
        }
        Err(error) => ("broken", error.to_string()),
    };
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join(&format!("\n{:23}", ""));
    format!("{state:9}{piece:14}{text}")
}

fn home() -> String {
    runtime::home().map_or_else(|_| "no folder".to_owned(), |home| home.display().to_string())
}

fn describe_gpus() -> Result<String> {
    let lines = gpus()?.into_iter().enumerate().map(|(device, gpu)| {
        let ((major, minor), memory) = (gpu.capability, gpu.memory_bytes >> 20);
        let cuda = format!("{}.{}", gpu.driver / 1000, gpu.driver % 1000 / 10);
        format!("{device}: {}, sm_{major}{minor}, {memory} MiB, driver for CUDA {cuda}", gpu.name)
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn describe_tensorrt() -> Result<String> {
    let bridge = runtime::find(Library::Bridge)?;
    Ok(format!("{}, through {}", TensorRt::load()?.version(), bridge.display()))
}

fn describe_ffmpeg() -> Result<String> {
    let find = |program| {
        runtime::on_path(program).ok_or_else(|| Error::Missing {
            what: format!("{program} is not on PATH; only videos need it"),
            remedy: "install it: the Debian package is ffmpeg".to_owned(),
        })
    };
    let ffmpeg = find("ffmpeg")?;
    find("ffprobe")?;
    Ok(ffmpeg.display().to_string())
}

/// The ROS 2 that the environment names.
struct Ros {
    distro: String,
    prefixes: Vec<PathBuf>,
}

impl Ros {
    fn prefix_of(&self, package: &str) -> Option<&PathBuf> {
        self.prefixes.iter().find(|prefix| prefix.join("share").join(package).is_dir())
    }
}

fn sourced_ros() -> Option<Ros> {
    let prefixes = std::env::split_paths(&runtime::variable("AMENT_PREFIX_PATH")?).collect();
    Some(Ros { distro: std::env::var("ROS_DISTRO").ok()?, prefixes })
}

fn describe_ros() -> Result<String> {
    let missing = |what: &str, remedy| Error::Missing { what: format!("{what}; only the node needs it"), remedy };
    let Some(ros) = sourced_ros() else {
        let remedy = "source your ROS 2's setup.bash, or run scripts/setup and source .deps/env.sh";
        return Err(missing("no ROS 2 is sourced", remedy.to_owned()));
    };
    let distro = &ros.distro;
    match ros.prefix_of("vision_msgs") {
        Some(prefix) => Ok(format!("{distro}, with vision_msgs in {}", prefix.display())),
        None => Err(missing(
            &format!("{distro} has no vision_msgs"),
            format!("install it: the Debian package is ros-{distro}-vision-msgs"),
        )),
    }
}

/// Humble's `ros2 bag` comes without it.
fn describe_mcap_plugin(ros: &Ros) -> Result<String> {
    let distro = &ros.distro;
    let prefix = ros.prefix_of("rosbag2_storage_mcap").ok_or_else(|| Error::Missing {
        what: format!(
            "{distro} has no rosbag2_storage_mcap; only `ros2 bag` needs it, for the bags that replay writes"
        ),
        remedy: format!("install it: the Debian package is ros-{distro}-rosbag2-storage-mcap"),
    })?;
    Ok(format!("rosbag2_storage_mcap in {}", prefix.display()))
}
