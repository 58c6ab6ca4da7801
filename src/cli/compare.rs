//! `trt_detector compare`: two models, configurations or stored results on the same frames.

use std::path::{Path, PathBuf};

use clap::{Args as _, FromArgMatches};

use super::flags::SettingsFlags;
use super::scoring::{OutputFlags, SCORED, SigmaFlag, TruthFlags, kinds, warn_of_idle_for_stored};
use super::selection::SelectionFlags;
use crate::base::terminal::Outcome;
use crate::base::{files, limits};
use crate::eval::{self, BoxSet, Comparison, Kind, Measure, PictureSource, read, report};
use crate::io::bag;
use crate::settings::Definition;
use crate::{Error, Result, Settings};

#[derive(clap::Args)]
#[command(after_help = "The settings apply to both sides. To compare two precisions:\n  \
                        trt_detector compare m.onnx m.onnx photos/ --set-a precision=fp32 --set-b precision=fp16")]
pub(super) struct Args {
    /// A model, a ROS parameter file, or stored detections
    a: PathBuf,
    /// The same, for the other side
    b: PathBuf,
    /// Pictures, folders, videos and bags. With stored detections on both sides, only for the report's pictures
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Also score both sides against this truth, as `eval` does
    #[arg(long, value_name = "TRUTH")]
    truth: Option<PathBuf>,
    #[command(flatten)]
    truth_flags: TruthFlags,
    /// What is compared: boxes, masks, poses or oriented boxes
    #[arg(long, default_value = "bbox", value_parser = kinds())]
    kind: Kind,
    #[command(flatten)]
    sigmas: SigmaFlag,
    /// A setting for A alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set_a: Vec<String>,
    /// A setting for B alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set_b: Vec<String>,
    /// A's Detection2DArray topic, where it is a bag with several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topic_a: Vec<String>,
    /// The same, for B
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topic_b: Vec<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
}

struct Side<'a> {
    path: &'a Path,
    stored: bool,
    topics: &'a [String],
    topic_flag: &'static str,
    settings: Settings,
    /// Its own parameter file and assignments, which tell it from the other side.
    own_settings: Vec<String>,
    /// The threshold that a robot would run at. A side that is scored also keeps the boxes below it.
    threshold: f64,
}

/// Tells a parameter file from a model's manifest.
fn is_parameter_file(path: &Path) -> Result<bool> {
    Ok(bag::extension_is(path, &["yaml", "yml"])
        && files::decode_text(&files::read(path, limits::TEXT_BYTES)?).contains("ros__parameters"))
}

/// Reads each `name=value` as the flag `--name=value` is read.
fn as_flags(assignments: &[String]) -> Result<SettingsFlags> {
    let mut words = Vec::new();
    for assignment in assignments {
        let (name, value) = (assignment.split_once('='))
            .ok_or_else(|| Error::Usage(format!("`{assignment}` is not of the form precision=fp32")))?;
        let (definition, _) = Definition::find(&name.trim().replace('-', "_"))?;
        words.push(format!("--{}={value}", definition.name.replace('_', "-")));
    }
    let command = SettingsFlags::augment_args(
        clap::Command::new("compare").no_binary_name(true).args_override_self(true),
    );
    let flags =
        command.try_get_matches_from(words).and_then(|matches| SettingsFlags::from_arg_matches(&matches));
    flags.map_err(|error| {
        Error::Usage(error.to_string().lines().next().unwrap_or_default().replace("error: ", ""))
    })
}

impl Args {
    /// A side's settings are `--config`, then its own file, then the flags, then its own assignments.
    fn side(&self, which: usize, truth: Option<&BoxSet>) -> Result<Side<'_>> {
        let (path, assignments, topics, topic_flag) = [
            (&self.a, &self.set_a, &self.topic_a, "--topic-a"),
            (&self.b, &self.set_b, &self.topic_b, "--topic-b"),
        ][which];
        let stored = read::is_stored(path);
        if !stored && self.inputs.is_empty() {
            return Err(Error::Usage(format!(
                "{} is not stored detections, so it needs an INPUT to run on",
                path.display()
            )));
        }
        let (configured, mut flags) = (!stored && is_parameter_file(path)?, self.settings.clone());
        let shared = if configured { flags.config.replace(path.clone()) } else { None };
        let own = as_flags(assignments)?;
        let over = |mut settings: Settings| {
            shared.iter().try_for_each(|file| settings.apply_file(file))?;
            let mut settings = flags.over(settings)?;
            if !configured {
                settings.model = path.clone();
            }
            own.over(settings)
        };
        let defaults = match stored {
            true => eval::defaults_for_stored(flags.config.is_some()),
            false => eval::defaults_for(truth, flags.config.is_some()),
        };
        let (settings, threshold) = (over(defaults)?, over(Settings::default())?.score_threshold);
        if stored {
            warn_of_idle_for_stored(&own);
        } else {
            own.warn_of_idle("compare", SCORED, &settings)?;
        }
        let file = configured.then(|| path.display().to_string());
        let own_settings = file.into_iter().chain(assignments.iter().cloned()).collect();
        Ok(Side { path, stored, topics, topic_flag, settings, own_settings, threshold })
    }

    fn detections(&self, side: &Side<'_>, truth: Option<&BoxSet>, measure: &Measure) -> Result<BoxSet> {
        let mut found = if side.stored {
            let (other_topics, labels) = (&self.truth_flags.truth_topic, side.settings.labels.as_deref());
            let options = read::Options {
                topics: side.topics,
                other_topics,
                topic_flag: side.topic_flag,
                labels,
                measure,
            };
            let mut found = read::detections(side.path, &options, truth)?;
            eval::apply_settings(&mut found, &side.settings)?;
            found
        } else {
            eval::run_model(&side.settings, &self.inputs, &self.chosen.selection(), measure)?
        };
        if !side.own_settings.is_empty() {
            found.title += &format!(" with {}", side.own_settings.join(", "));
        }
        Ok(found)
    }
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.output.check(
        [&args.a, &args.b].into_iter().chain(&args.truth).chain(&args.inputs).chain(&args.settings.config),
    )?;
    if args.settings.has("model") {
        return Err(Error::Usage("`compare` takes no --model: A and B are the models".into()));
    }
    let (selection, measure) = (args.chosen.selection(), &args.sigmas.measure(args.kind)?);
    let pictures = PictureSource::new(&args.inputs, &selection)?;
    let taken = [&args.topic_a[..], &args.topic_b].concat();
    let mut truth =
        args.truth.as_ref().map(|path| args.truth_flags.read(path, &taken, measure)).transpose()?;
    let sides = [args.side(0, truth.as_ref())?, args.side(1, truth.as_ref())?];
    match sides.iter().filter(|side| !side.stored).max_by_key(|side| side.settings.tracking) {
        Some(side) => args.settings.warn_of_idle("compare", SCORED, &side.settings)?,
        None => warn_of_idle_for_stored(&args.settings),
    }
    let [a, b] = [
        args.detections(&sides[0], truth.as_ref(), measure)?,
        args.detections(&sides[1], truth.as_ref(), measure)?,
    ];
    if sides[0].settings.precision != sides[1].settings.precision && a.ran_on_cpu() && b.ran_on_cpu() {
        tracing::warn!(
            "both sides ran on the CPU, which always computes in fp32: the precisions are not compared"
        );
    }
    for side in &sides {
        truth.iter_mut().try_for_each(|truth| eval::map_truth(truth, &side.settings))?;
    }

    let comparison = Comparison::new([&a, &b], sides.map(|side| side.threshold), truth.as_ref(), pictures)?;
    let report = || report::of_comparison(&comparison, pictures);
    args.output.deliver(comparison.notes(), &comparison, || comparison.json(), report)?;
    let rejected = [&a, &b].into_iter().chain(&truth).any(|set| set.rejected > 0);
    Ok(if rejected { Outcome::SomeInputRejected } else { Outcome::Done })
}
