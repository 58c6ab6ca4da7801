//! `trt_detector eval`: a model, or stored detections, against the truth.

use std::path::PathBuf;

use super::flags::SettingsFlags;
use super::scoring::{OutputFlags, SCORED, SigmaFlag, TruthFlags, kinds, warn_of_idle_for_stored};
use super::selection::SelectionFlags;
use crate::Result;
use crate::base::terminal::Outcome;
use crate::eval::{self, Assessment, Kind, PictureSource, read, report};

#[derive(clap::Args)]
#[command(
    after_help = "With no --config, a model runs with --multi-label --score-threshold 0.005, as AP needs. \
                        With truth in MOT columns it runs with --tracking and the usual threshold."
)]
pub(super) struct Args {
    /// Pictures, folders, videos and bags to run the model on. With --detections, only for the report's pictures
    #[arg(value_name = "INPUT", required_unless_present = "detections")]
    inputs: Vec<PathBuf>,
    /// COCO JSON, a folder of YOLO text files, MOT columns, or a bag with a Detection2DArray topic
    #[arg(long, value_name = "TRUTH")]
    truth: PathBuf,
    #[command(flatten)]
    truth_flags: TruthFlags,
    /// What is scored: boxes, masks, poses or oriented boxes
    #[arg(long, default_value = "bbox", value_parser = kinds())]
    kind: Kind,
    #[command(flatten)]
    sigmas: SigmaFlag,
    /// Score these instead of a model: COCO results, the output of `detect`, MOT columns, or a bag
    #[arg(long, value_name = "FILE", conflicts_with = "model")]
    detections: Option<PathBuf>,
    /// The Detection2DArray topic to score, where its bag has several; may be repeated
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

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number from 0 to 1")
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.output.check(
        [&args.truth].into_iter().chain(&args.detections).chain(&args.inputs).chain(&args.settings.config),
    )?;
    let (selection, configured) = (args.chosen.selection(), args.settings.config.is_some());
    let measure = &args.sigmas.measure(args.kind)?;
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
    if let Some(least) = args.min_ap.filter(|least| assessment.ap() < *least) {
        tracing::error!("AP is {:.4}, below --min-ap {least}", assessment.ap());
        return Ok(Outcome::BelowMinimumAp);
    }
    Ok(if truth.rejected + found.rejected > 0 { Outcome::SomeInputRejected } else { Outcome::Done })
}
