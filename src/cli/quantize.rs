//! `trt_detector quantize`: writes an int8 model and its manifest, calibrated on the user's own frames.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::value_parser;

use super::flags::fraction;
use super::selection::SelectionFlags;
use crate::base::files;
use crate::base::terminal::{self, Outcome};
use crate::detector::backend::gpu::GpuOptions;
use crate::detector::trial;
use crate::eval::{Sample, quantize, without_log};
use crate::io::media::Media;
use crate::model::draft::Draft;
use crate::model::{Network, Options};
use crate::onnx::Graph;
use crate::settings::Value;
use crate::{Error, Model, Result, Settings};

const MAX_FRAMES: u64 = 100_000;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trt_detector quantize --model yolov8n.onnx drive/ --output int8.onnx")]
pub(super) struct Args {
    /// Pictures, folders of pictures, videos and ROS 2 bags, of the scenes that the model will see
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The float model, in any format but an engine
    #[arg(long)]
    model: PathBuf,
    /// Where to write the int8 model. Its manifest is written beside it
    #[arg(long, value_name = "Q.onnx")]
    output: PathBuf,
    /// Replace the output and its manifest if they exist
    #[arg(long)]
    force: bool,
    /// The most frames to use, spread evenly over the inputs. A fifth of them are set aside to check the result
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u64).range(1..=MAX_FRAMES))]
    frames: u64,
    /// Layers stay in float until boxes and scores change by at most this share. 1 puts every layer in int8
    #[arg(long, value_name = "SHARE", default_value_t = 0.15, value_parser = fraction)]
    tolerance: f64,
    /// A file of class names, if the model's own are missing or wrong
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The network's width and height, for Darknet models and dynamic axes
    #[arg(long, value_name = "W,H")]
    input_size: Option<String>,
    #[command(flatten)]
    chosen: SelectionFlags,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let manifest_path = args.output.with_extension("yaml");
    let name = args.output.file_name().and_then(|name| name.to_str());
    let Some(name) = name.filter(|name| name.to_lowercase().ends_with(".onnx")) else {
        let output = args.output.display();
        return Err(Error::Usage(format!("--output {output}: the name must be Unicode and end in .onnx")));
    };
    let model = open_model(&args)?;
    let selection = args.chosen.selection();
    let media = Media::open(&args.inputs, &selection)?;
    for path in [&args.output, &manifest_path] {
        refuse_input(path, &args, &model, &media)?;
        files::check_replaceable(path, args.force)?;
    }
    // A folder that cannot be written to shows now, and not after the calibration.
    files::temporary_beside(&args.output)?;
    let manifest = model.manifest_for(name)?;

    let mut sample = Sample::new(media, &args.inputs, &selection, args.frames)?;
    let mut quantised = quantize::quantise(&model, &mut sample, args.tolerance)?;
    if !is_understood_alone(&quantised.graph, &model, &args.output)? {
        quantised.graph.require_manifest();
    }
    files::write_atomically(&manifest_path, &[manifest.as_bytes()])?;
    files::write_atomically(&args.output, &[&quantised.graph.to_bytes()])?;

    quantised.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    if sample.rejected > 0 {
        tracing::warn!("{} frames or inputs were rejected", sample.rejected);
    }
    terminal::print(format!("wrote: {} with {}\n{quantised}", args.output.display(), manifest_path.display()))?;
    Ok(if sample.rejected > 0 { Outcome::SomeInputRejected } else { Outcome::Done })
}

fn open_model(args: &Args) -> Result<Model> {
    let mut settings = Settings::default();
    if let Some(size) = &args.input_size {
        settings.set("input_size", &Value::Text(size.clone()))?;
    }
    // An engine is refused for what it is, also where there is no TensorRT to read it.
    let is_engine = std::cell::Cell::new(false);
    let read_engine = |_: &[u8]| {
        is_engine.set(true);
        Err(quantize::engine_refusal(&args.model))
    };
    let judge = |draft: &Draft| trial::judge(draft, &GpuOptions::from(&settings));
    let (labels, input_size) = (args.labels.clone(), settings.input_size);
    let options = Options { labels, input_size, read_engine: &read_engine, judge: &judge };
    Model::load(&args.model, &options)
        .map_err(|error| if is_engine.get() { quantize::engine_refusal(&args.model) } else { error })
}

/// Refuses to write over a file that the command reads, under any of its names.
fn refuse_input(written: &Path, args: &Args, model: &Model, media: &Media) -> Result<()> {
    let Some(own) = identity(written) else { return Ok(()) };
    let mut read = [&args.model].into_iter().chain(&args.labels).chain(&args.inputs).chain(media.files());
    if written.is_dir() {
        Err(Error::file(written, "this is a folder\n  give --output another name"))
    } else if read.any(|path| identity(path) == Some(own)) || is_part_of(model, written) {
        Err(Error::file(written, "this is one of the inputs\n  give --output another name"))
    } else {
        Ok(())
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Whether the existing file `path` is one that `--model` leads to: its graph, its manifest or its labels.
fn is_part_of(model: &Model, path: &Path) -> bool {
    let is_its_graph = matches!((&model.network, Graph::open(path)),
        (Network::Graph(own), Ok(stored)) if !stored.is_quantised() && stored.has_weights_of(own));
    // The summary ends a line with each file that was taken.
    let ends_in_it =
        |line: &str| line.match_indices(' ').any(|(at, _)| identity(Path::new(&line[at + 1..])) == identity(path));
    is_its_graph || model.summary().lines().any(ends_in_it)
}

/// Whether `graph`, as a file with no manifest beside it, is taken for the same model as `original`.
fn is_understood_alone(graph: &Graph, original: &Model, output: &Path) -> Result<bool> {
    let file = files::temporary_beside(output)?;
    std::fs::write(&file, graph.to_bytes()).map_err(Error::io("write", output))?;
    Ok(without_log(|| Model::open(&file)).is_ok_and(|alone| {
        (&alone.preprocess, &alone.head, &alone.plugins, &alone.labels)
            == (&original.preprocess, &original.head, &original.plugins, &original.labels)
    }))
}
