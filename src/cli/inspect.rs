//! `trt_detector inspect`: shows what is understood of a model, exports it as ONNX, and tries inputs for it.

use std::io::{IsTerminal, stderr, stdout};
use std::path::{Path, PathBuf};

use super::flags::{SettingsFlags, listing_only};
use crate::base::files;
use crate::base::terminal::{self, Outcome};
use crate::detector::any::AnyModel;
use crate::eval::Sample;
use crate::eval::recipes::Ranking;
use crate::io::media::{Media, Selection};
use crate::settings::{Definition, Subject};
use crate::{Error, Model, Result, Settings};

/// The most frames that `--try` uses, spread over its inputs.
const TRIED_FRAMES: u64 = 24;

#[derive(clap::Args)]
#[command(mut_args = listing_only(acts_with_try))]
#[command(
    after_help = "Thresholds, and what is looked at, act only with --try.\n\nExamples:\n  trt_detector inspect yolov8n.onnx\n  trt_detector inspect gates.onnx --try photos/"
)]
pub(super) struct Args {
    /// The model, if it is not given by --model or --config
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    source: Option<PathBuf>,
    /// Write the network as ONNX, with a manifest beside it. --precision converts it, and a --max-batch above 1
    /// makes its batch dynamic
    #[arg(long, value_name = "OUT.onnx")]
    export: Option<PathBuf>,
    /// End the exported graph in the model's plugin nodes
    #[arg(long, requires = "export")]
    with_plugins: bool,
    /// Rank the plausible resizes, colour orders and scalings on these pictures, folders, videos or bags, and
    /// write the manifest for the best
    #[arg(long = "try", value_name = "PICTURES", num_args = 1.., conflicts_with = "export")]
    pictures: Vec<PathBuf>,
    /// Where --try writes the manifest [default: beside the model, under its name]
    #[arg(long, value_name = "OUT.yaml", requires = "pictures")]
    output: Option<PathBuf>,
    /// Replace existing files
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    settings: SettingsFlags,
}

fn acts_with_try(definition: &Definition) -> bool {
    matches!(definition.subject, Subject::Model | Subject::Engine | Subject::Framing | Subject::Boxes)
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let mut settings = args.settings.settings()?;
    settings.model = args.source.clone().unwrap_or(settings.model);
    let model = AnyModel::from_settings(&settings)?;
    args.settings.warn_unless("in `inspect`", |definition| match definition.name {
        _ if !args.pictures.is_empty() => acts_with_try(definition),
        "precision" | "max_batch" | "tiles" => args.export.is_some(),
        "device" | "engine_cache" | "plugin_libraries" => true,
        _ => definition.subject == Subject::Model,
    });
    let model = match model {
        AnyModel::Camera(model) => model,
        AnyModel::Lidar(model) if args.export.is_none() && args.pictures.is_empty() => {
            return print_summary(model.summary(&settings.model)).map(|()| Outcome::Done);
        }
        AnyModel::Lidar(_) => return Err(Error::Usage("--export and --try are for a camera's model".into())),
    };
    if !args.pictures.is_empty() {
        return try_recipes(&model, &args, &settings);
    }
    let exported = args.export.as_ref().map(|path| export(&model, path, &args, &settings)).transpose()?;
    print_summary(model.summary())?;
    terminal::print(model.details()?)?;
    exported.map(terminal::print).transpose()?;
    Ok(Outcome::Done)
}

/// On a terminal the log has just shown it.
fn print_summary(summary: impl std::fmt::Display) -> Result<()> {
    let is_shown = stdout().is_terminal() && stderr().is_terminal() && tracing::enabled!(tracing::Level::INFO);
    if is_shown { Ok(()) } else { terminal::print(summary) }
}

fn try_recipes(model: &Model, args: &Args, settings: &Settings) -> Result<Outcome> {
    let beside_the_model = || model.file.is_file().then(|| model.file.with_extension("yaml"));
    let path = args.output.clone().or_else(beside_the_model);
    let path = path.ok_or_else(|| Error::Usage("this model is not one local file, so --try needs --output".into()))?;
    if !path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
        return Err(Error::Usage(format!("--output {}: the name must end in .yaml", path.display())));
    }
    files::check_replaceable(&path, args.force)?;
    files::temporary_beside(&path)
        .map_err(|error| Error::Invalid(format!("{error}\n  name another place in --output")))?;

    let selection = Selection::default();
    let mut sample = Sample::new(Media::open(&args.pictures, &selection)?, &args.pictures, &selection, TRIED_FRAMES)?;
    let ranking = Ranking::new(model, &mut sample, settings)?;
    let printed = terminal::print(&ranking);
    let whole = std::path::absolute(&path).map_err(Error::io("find", &path))?;
    let manifest = ranking.best(model)?.manifest_with_input(whole.parent().unwrap_or(&whole))?;
    files::write_atomically(&path, &[manifest.as_bytes()])?;
    printed.and_then(|()| terminal::print(format_args!("wrote {}", path.display())))?;
    Ok(if sample.rejected > 0 { Outcome::SomeInputRejected } else { Outcome::Done })
}

/// Writes the graph and its manifest, and says so.
fn export(model: &Model, path: &Path, args: &Args, settings: &Settings) -> Result<String> {
    let manifest_path = path.with_extension("yaml");
    if manifest_path == path {
        return Err(Error::Usage("--export names the ONNX file; its manifest is written beside it".into()));
    }
    [path, &manifest_path].iter().try_for_each(|path| files::check_replaceable(path, args.force))?;
    let precision = args.settings.has("precision").then_some(settings.precision);
    let graph = model.export(precision, settings.engine_batch() > 1, args.with_plugins)?;
    let manifest = model.manifest_for(&path.file_name().unwrap_or_default().to_string_lossy())?;
    files::write_atomically(path, &[&graph.to_bytes()])?;
    files::write_atomically(&manifest_path, &[manifest.as_bytes()])?;
    Ok(format!("exported: {} with {}", path.display(), manifest_path.display()))
}
