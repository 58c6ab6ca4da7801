//! `trt_detector eval`: a model, or stored detections, against the truth.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::flags::SettingsFlags;
use super::scoring::{OutputFlags, SCORED, SigmaFlag, TruthFlags, warn_of_idle_for_stored};
use super::selection::SelectionFlags;
use crate::Result;
use crate::base::choice::Choice;
use crate::base::terminal::Outcome;
use crate::eval::{self, Assessment, Kind, PictureSource, read, report, spatial};
use crate::settings::Subject;

#[derive(clap::Args)]
#[command(
    after_help = "With no --config, a model runs with --multi-label --score-threshold 0.005, as AP needs. \
                        With truth in MOT columns it runs with --tracking and the usual threshold."
)]
pub(super) struct Args {
    /// Pictures, folders, videos and bags to run the model on. With --detections, only for the report's pictures,
    /// or for TF with --kind 3d
    #[arg(value_name = "INPUT", required_unless_present = "detections")]
    inputs: Vec<PathBuf>,
    /// COCO JSON, a folder of YOLO text files, MOT columns, or a bag with a Detection2DArray topic. With
    /// --kind 3d, KITTI's labels or a bag with a Detection3DArray topic
    #[arg(long, value_name = "TRUTH")]
    truth: PathBuf,
    #[command(flatten)]
    truth_flags: TruthFlags,
    /// What is scored: boxes, masks, poses, oriented boxes or positions
    #[arg(long, default_value = "bbox", value_parser = kinds())]
    kind: Scored,
    #[command(flatten)]
    sigmas: SigmaFlag,
    /// Score these instead of a model: COCO results, the output of `detect`, MOT columns, or a bag
    #[arg(long, value_name = "FILE", conflicts_with = "model")]
    detections: Option<PathBuf>,
    /// The topic to score, where its bag has several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', requires = "detections")]
    detections_topic: Vec<String>,
    /// Exit with 4 if AP is below this, from 0 to 1
    #[arg(long, value_name = "AP", value_parser = fraction)]
    min_ap: Option<f64>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
}

#[derive(Clone, Copy)]
enum Scored {
    InPictures(Kind),
    InSpace,
}

fn kinds() -> impl TypedValueParser<Value = Scored> {
    PossibleValuesParser::new(Kind::names().into_iter().chain(["3d"])).try_map(|name| match name.as_str() {
        "3d" => Ok(Scored::InSpace),
        name => Kind::from_name(name).map(Scored::InPictures),
    })
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number from 0 to 1")
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.output.check(
        [&args.truth].into_iter().chain(&args.detections).chain(&args.inputs).chain(&args.settings.config),
    )?;
    let (ap, rejected) = match args.kind {
        Scored::InPictures(kind) => in_pictures(&args, kind)?,
        Scored::InSpace => in_space(&args)?,
    };
    if let Some(least) = args.min_ap.filter(|least| ap < *least) {
        tracing::error!("AP is {ap:.4}, below --min-ap {least}");
        return Ok(Outcome::BelowMinimumAp);
    }
    Ok(if rejected > 0 { Outcome::SomeInputRejected } else { Outcome::Done })
}

/// Delivers the results, and returns the AP and the number of inputs that were rejected.
fn in_pictures(args: &Args, kind: Kind) -> Result<(f64, u64)> {
    let (selection, configured) = (args.chosen.selection(), args.settings.config.is_some());
    let measure = &args.sigmas.measure(kind)?;
    let pictures = PictureSource::new(&args.inputs, &selection)?;
    let mut truth = args.truth_flags.read(&args.truth, &args.detections_topic, measure)?;
    let (found, settings) = match &args.detections {
        Some(path) => {
            warn_of_idle_for_stored(&args.settings);
            let settings = args.settings.over(eval::defaults_for_stored(configured))?;
            let options = read::Options {
                topics: &args.detections_topic,
                other_topics: &args.truth_flags.truth_topic,
                topic_flag: "--detections-topic",
                labels: settings.labels.as_deref(),
                measure,
            };
            let mut found = read::detections(path, &options, Some(&truth))?;
            eval::apply_settings(&mut found, &settings)?;
            (found, settings)
        }
        None => {
            let settings = args.settings.over(eval::defaults_for(Some(&truth), configured))?;
            args.settings.warn_of_idle("eval", SCORED, &settings)?;
            (eval::run_model(&settings, &args.inputs, &selection, measure)?, settings)
        }
    };
    eval::map_truth(&mut truth, &settings)?;

    let assessment = Assessment::new(&truth, &found, pictures)?;
    let report = || report::of_assessment(&assessment, pictures);
    args.output.deliver(assessment.notes(), &assessment, || assessment.json(), report)?;
    Ok((assessment.ap(), truth.rejected + found.rejected))
}

/// The same for `--kind 3d`. A model runs as it does on the robot, since weak boxes would disturb the tracks.
fn in_space(args: &Args) -> Result<(f64, u64)> {
    args.sigmas.measure(Kind::Bbox)?;
    if args.truth_flags.truth_labels.is_some() {
        tracing::warn!("--truth-labels does nothing with --kind 3d");
    }
    let (of_truth, of_detections) = (&args.truth_flags.truth_topic, &args.detections_topic);
    let choice = |wanted, others, flag| spatial::TopicChoice { wanted, others, flag };
    let mut truth = spatial::read(&args.truth, &choice(of_truth, of_detections, "--truth-topic"))?;
    let (selection, settings) = (args.chosen.selection(), args.settings.settings()?);
    let found = match &args.detections {
        Some(path) => {
            args.settings
                .warn_unless("to stored positions", |own| spatial::APPLIED_TO_STORED.contains(&own.name));
            if selection.every.is_some() || !selection.topics.is_empty() {
                tracing::warn!("--every and --topic do nothing to stored positions");
            }
            let mut found = spatial::read(path, &choice(of_detections, of_truth, "--detections-topic"))?;
            let has_threshold = args.settings.config.is_some() || args.settings.has("score_threshold");
            found.apply(&settings, has_threshold.then_some(settings.score_threshold));
            found
        }
        None => {
            args.settings.warn_of_idle(
                "eval",
                &[SCORED, &[Subject::Positions, Subject::Sweeps]].concat(),
                &settings,
            )?;
            spatial::run_model(&settings, &args.inputs, &selection)?
        }
    };
    truth.apply(&settings, None);

    let assessment = match args.detections {
        Some(_) => spatial::Assessment::new(&truth, &found, &args.inputs, false)?,
        None => spatial::Assessment::new(&truth, &found, &[], selection.every.is_some())?,
    };
    args.output.deliver(&assessment.notes, &assessment, || assessment.json(), || assessment.report())?;
    Ok((assessment.ap(), truth.rejected + found.rejected))
}
