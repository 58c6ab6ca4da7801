//! `trt_detector compare`: two models, configurations or stored results on the same frames.

use std::path::{Path, PathBuf};

use clap::{Args as _, FromArgMatches};

use super::flags::{SettingsFlags, listing_only};
use super::scoring::{KindFlags, OutputFlags, TRUTH, TruthFlags};
use super::selection::SelectionFlags;
use super::side::{Common, Side, acts_in_space};
use crate::base::terminal::Outcome;
use crate::base::{files, limits};
use crate::eval::{self, BoxSet, Comparison, Gate, Measure, PictureSource, read, report, spatial};
use crate::io::bag::{self, Bag};
use crate::settings::Definition;
use crate::{Error, Result, Settings};

const ONE_SIDE: &str = "One side alone";

#[derive(clap::Args)]
#[command(mut_args = listing_only(|own| acts_in_space(own) && own.name != "model"))]
#[command(
    after_help = "The settings apply to both sides. Positions and lidar models need --kind 3d and --truth.\n\nExamples:\n  \
                        trt_detector compare old.onnx new.onnx photos/ --truth truth.json \\\n    --require 'AP_change>=-0.01'\n  \
                        trt_detector compare m.onnx m.onnx photos/ \\\n    --set-a precision=fp32 --set-b precision=fp16"
)]
pub(super) struct Args {
    /// A model, a ROS parameter file, or stored detections
    a: PathBuf,
    /// The same, for the other side
    b: PathBuf,
    /// Pictures, folders, videos and bags. With stored detections on both sides, only for the report's pictures
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Also score both sides against this truth, as `eval` does
    #[arg(long, value_name = "TRUTH", help_heading = TRUTH)]
    truth: Option<PathBuf>,
    #[command(flatten)]
    truth_flags: TruthFlags,
    #[command(flatten)]
    kind: KindFlags,
    /// A setting for A alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = ONE_SIDE)]
    set_a: Vec<String>,
    /// A setting for B alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = ONE_SIDE)]
    set_b: Vec<String>,
    /// A's topic, where it is a bag with several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', help_heading = ONE_SIDE)]
    topic_a: Vec<String>,
    /// The same, for B
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', help_heading = ONE_SIDE)]
    topic_b: Vec<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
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
    let command =
        SettingsFlags::augment_args(clap::Command::new("compare").no_binary_name(true).args_override_self(true));
    let flags = command.try_get_matches_from(words).and_then(|matches| SettingsFlags::from_arg_matches(&matches));
    flags.map_err(|error| Error::Usage(error.to_string().lines().next().unwrap_or_default().replace("error: ", "")))
}

impl Args {
    /// A side's settings are `--config`, then its own file, then the flags, then its own assignments.
    fn side(&self, which: usize, truth: Option<&BoxSet>, is_in_space: bool) -> Result<Side<'_>> {
        let (path, assignments, topics, topic_flag) =
            [(&self.a, &self.set_a, &self.topic_a, "--topic-a"), (&self.b, &self.set_b, &self.topic_b, "--topic-b")]
                [which];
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
            if !configured && !stored {
                settings.model = path.clone();
            }
            own.over(settings)
        };
        let settings = over(eval::defaults(stored, truth, flags.config.is_some()))?;
        let (stored, threshold) = (stored.then_some(&**path), over(Settings::default())?.score_threshold);
        let file = configured.then(|| path.display().to_string());
        let marks: Vec<_> = file.into_iter().chain(assignments.iter().cloned()).collect();
        let title_suffix = if marks.is_empty() { String::new() } else { format!(" with {}", marks.join(", ")) };
        let side = Side { stored, topics, topic_flag, settings, threshold, title_suffix };
        side.warn_of_idle(&own, "compare", is_in_space).map(|()| side)
    }

    fn sides(&self, truth: Option<&BoxSet>, is_in_space: bool) -> Result<[Side<'_>; 2]> {
        let sides = [self.side(0, truth, is_in_space)?, self.side(1, truth, is_in_space)?];
        // A shared flag is idle only if it is so for the side that heeds the most.
        let heeds = |side: usize| (sides[side].stored.is_none(), sides[side].settings.tracking);
        sides[usize::from(heeds(1) > heeds(0))].warn_of_idle(&self.settings, "compare", is_in_space)?;
        Ok(sides)
    }
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.output
        .check([&args.a, &args.b].into_iter().chain(&args.truth).chain(&args.inputs).chain(&args.settings.config))?;
    if args.settings.has("model") {
        return Err(Error::Usage("`compare` takes no --model: A and B are the models".into()));
    }
    let (gate, taken) = (args.output.gate(None)?, [&args.topic_a[..], &args.topic_b].concat());
    let common = Common {
        inputs: &args.inputs,
        selection: args.chosen.selection(),
        truth_topics: &args.truth_flags.truth_topic,
    };
    match args.kind.measure()? {
        Some(measure) => in_pictures(&args, &common, &taken, gate.as_ref(), &measure),
        None => in_space(&args, &common, &taken, gate.as_ref()),
    }
}

/// `taken` are the topics that hold the sides, and so not the truth.
fn in_pictures(
    args: &Args,
    common: &Common<'_>,
    taken: &[String],
    gate: Option<&Gate>,
    measure: &Measure,
) -> Result<Outcome> {
    let pictures = PictureSource::new(&args.inputs, &common.selection)?;
    let mut truth = args.truth.as_ref().map(|path| args.truth_flags.read(path, taken, measure)).transpose()?;
    let sides = args.sides(truth.as_ref(), false)?;
    let [a, b] = [sides[0].boxes(common, truth.as_ref(), measure)?, sides[1].boxes(common, truth.as_ref(), measure)?];
    if sides[0].settings.precision != sides[1].settings.precision && a.ran_on_cpu() && b.ran_on_cpu() {
        tracing::warn!("both sides ran on the CPU, which always computes in fp32: the precisions are not compared");
    }
    for side in &sides {
        truth.iter_mut().try_for_each(|truth| eval::map_truth(truth, &side.settings))?;
    }
    let comparison = Comparison::new([&a, &b], truth.as_ref(), pictures)?;
    let rejected = [&a, &b].into_iter().chain(&truth).map(|set| set.rejected).sum();
    args.output.deliver(&comparison, gate, rejected, |verdict| report::of_comparison(&comparison, verdict, pictures))
}

fn in_space(args: &Args, common: &Common<'_>, taken: &[String], gate: Option<&Gate>) -> Result<Outcome> {
    let path = args.truth.as_ref().ok_or_else(|| Error::Usage("`compare --kind 3d` needs --truth".into()))?;
    let (mut truth, sides) = (args.truth_flags.read_positions(path, taken)?, args.sides(None, true)?);
    let [of_a, of_b] = sides.each_ref().map(|side| &side.settings);
    truth.choose_classes(of_a);
    if (&of_a.classes, &of_a.class_map) != (&of_b.classes, &of_b.class_map) {
        truth.choose_classes(of_b);
    }
    let [a, b] = [sides[0].positions(common)?, sides[1].positions(common)?];
    let with_tf = args.inputs.iter().filter(|path| bag::is_bag(path)).map(|path| Bag::open(path));
    let comparison = spatial::Comparison::new(&truth, [&a, &b], &with_tf.collect::<Result<Vec<_>>>()?)?;
    let rejected = truth.rejected + a.rejected + b.rejected;
    args.output.deliver(&comparison, gate, rejected, |verdict| report::of_compared_positions(&comparison, verdict))
}
