//! `trt_detector build`: builds the engine that the same settings will want.

use std::path::{Path, PathBuf};

use super::flags::{SettingsFlags, listing_only};
use crate::base::files;
use crate::base::terminal::{self, Outcome};
use crate::detector::any::AnyModel;
use crate::detector::build_engine;
use crate::gpu::tensorrt::TensorRt;
use crate::settings::{Backend, Definition, PluginPlacement, Subject};
use crate::{Error, Result, Settings};

#[derive(clap::Args)]
#[command(mut_args = listing_only(acts))]
#[command(after_help = "Example:\n  trt_detector build --config robot.yaml --engine-cache engines/")]
pub(super) struct Args {
    /// Also write the engine to this file, with a manifest beside it
    #[arg(long, value_name = "X.engine")]
    output: Option<PathBuf>,
    /// Replace the output and its manifest if they exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    settings: SettingsFlags,
}

fn acts(definition: &Definition) -> bool {
    match definition.subject {
        Subject::Model | Subject::Engine => definition.name != "backends",
        // Each tile takes a place in the engine's batch.
        _ => definition.name == "tiles",
    }
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let mut settings = args.settings.settings()?;
    let names_tensorrt =
        |definition: &Definition| definition.name == "backends" && settings.backends == [Backend::TensorRt];
    args.settings.warn_unless("in `build`", |definition| acts(definition) || names_tensorrt(definition));
    // `allow_build: false` in a parameter file is meant for the node, so here only the flag forbids a build.
    settings.allow_build |= !args.settings.has("allow_build");
    if let Some(output) = &args.output {
        check_output(output, &settings.model, args.force)?;
    }
    let model = match (AnyModel::from_settings(&settings)?, &args.output) {
        (AnyModel::Camera(model), _) => model,
        (lidar, None) => {
            return lidar
                .build(&settings, &|_| ())?
                .iter()
                .try_for_each(|path| terminal::print(path.display()))
                .map(|()| Outcome::Done);
        }
        (_, Some(_)) => {
            return Err(Error::Usage(
                "--output writes one engine, and a lidar model has two: copy the cache instead".into(),
            ));
        }
    };
    let is_an_engine = || Error::file(&model.source, "this is an engine already, so there is nothing to build");
    let build = |settings| build_engine(&model, settings, &|_| ())?.ok_or_else(is_an_engine);
    let cached = build(&settings)?;
    let Some(output) = args.output else {
        return terminal::print(cached.path?.display()).map(|()| Outcome::Done);
    };

    // An engine that has our plugins inside loads only with their library, so it is written only on request.
    let inside = model.plugin_stage(settings.multi_label).filter(|_| settings.plugins == PluginPlacement::Inside);
    let may_hold_plugins = model.plugins.is_some() && TensorRt::load()?.has_plugin_layers();
    let behind = Settings { plugins: PluginPlacement::Behind, ..settings.clone() };
    let plan = if may_hold_plugins && inside.is_none() { build(&behind)?.plan } else { cached.plan };
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let manifest = model.manifest_for_engine(&name, inside)?;
    files::write_atomically(&output, &[&plan])?;
    files::write_atomically(&manifest_of(&output), &[manifest.as_bytes()])?;
    tracing::info!("wrote {} and {}", output.display(), manifest_of(&output).display());
    terminal::print(cached.path.unwrap_or(output).display()).map(|()| Outcome::Done)
}

fn manifest_of(engine: &Path) -> PathBuf {
    engine.with_extension("yaml")
}

fn check_output(output: &Path, model: &Path, force: bool) -> Result<()> {
    if !output
        .extension()
        .is_some_and(|extension| ["engine", "plan"].iter().any(|own| extension.eq_ignore_ascii_case(own)))
    {
        return Err(Error::Usage(format!("--output {}: the name must end in .engine or .plan", output.display())));
    }
    [output, &manifest_of(output)].into_iter().try_for_each(|path| match (path.canonicalize(), model.canonicalize()) {
        (Ok(written), Ok(read)) if written == read => {
            Err(Error::file(path, "this is the model itself\n  give --output another name"))
        }
        _ => files::check_replaceable(path, force),
    })
}
