//! `trt_detector eval`: a model, or stored detections, against the truth.

use std::path::PathBuf;

use super::flags::{SettingsFlags, fraction, listing_only};
use super::scoring::{GATE, KindFlags, OutputFlags, TRUTH, TruthFlags};
use super::selection::SelectionFlags;
use super::side::{Common, Side, acts_in_space};
use crate::Result;
use crate::base::terminal::Outcome;
use crate::eval::{self, Assessment, BoxSet, Condition, PictureSource, report, spatial};
use crate::io::bag::Bag;

#[derive(clap::Args)]
#[command(mut_args = listing_only(acts_in_space))]
#[command(
    after_help = "With no --config, a model runs with --multi-label --score-threshold 0.005, as AP needs. With truth in \
                        MOT columns it runs with --tracking and the usual threshold. Positions and lidar models need --kind 3d.\n\n\
                        Example:\n  trt_detector eval --truth truth.json --model yolov8n.onnx photos/ \\\n    --require 'AP>=0.3,person.recall>=0.6'"
)]
pub(super) struct Args {
    /// Pictures, folders, videos and bags to run the model on. With --detections, only for the report's pictures,
    /// or for TF with --kind 3d
    #[arg(value_name = "INPUT", required_unless_present = "detections")]
    inputs: Vec<PathBuf>,
    /// COCO JSON; YOLO's, KITTI's or Pascal VOC's files; MOT columns; or a bag with a Detection2DArray topic. With
    /// --kind 3d, KITTI's labels or a bag with a Detection3DArray topic
    #[arg(long, value_name = "TRUTH", help_heading = TRUTH)]
    truth: PathBuf,
    #[command(flatten)]
    truth_flags: TruthFlags,
    #[command(flatten)]
    kind: KindFlags,
    /// Score these instead of a model: COCO results, the output of `detect`, KITTI's files, MOT columns, or a bag
    #[arg(long, value_name = "FILE", conflicts_with = "model", help_heading = TRUTH)]
    detections: Option<PathBuf>,
    /// The topic to score, where its bag has several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', requires = "detections", help_heading = TRUTH)]
    detections_topic: Vec<String>,
    #[command(flatten)]
    output: OutputFlags,
    /// The same as --require 'AP>=N', from 0 to 1
    #[arg(long, value_name = "N", value_parser = fraction, help_heading = GATE)]
    min_ap: Option<f64>,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
}

impl Args {
    /// With no `truth` of boxes, positions are scored. A model then runs as it does on the robot, since weak boxes would
    /// disturb the tracks.
    fn side(&self, truth: Option<&BoxSet>) -> Result<Side<'_>> {
        let defaults = eval::defaults(self.detections.is_some(), truth, self.settings.config.is_some());
        let side = Side {
            stored: self.detections.as_deref(),
            topics: &self.detections_topic,
            topic_flag: "--detections-topic",
            settings: self.settings.over(defaults)?,
            threshold: self.settings.settings()?.score_threshold,
            title_suffix: String::new(),
        };
        side.warn_of_idle(&self.settings, "eval", truth.is_none()).map(|()| side)
    }
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.output
        .check([&args.truth].into_iter().chain(&args.detections).chain(&args.inputs).chain(&args.settings.config))?;
    let gate = args.output.gate(args.min_ap.map(Condition::min_ap))?;
    let common = Common {
        inputs: &args.inputs,
        selection: args.chosen.selection(),
        truth_topics: &args.truth_flags.truth_topic,
    };
    let Some(measure) = &args.kind.measure()? else {
        let (mut truth, side) =
            (args.truth_flags.read_positions(&args.truth, &args.detections_topic)?, args.side(None)?);
        let found = side.positions(&common)?;
        truth.choose_classes(&side.settings);
        let with_tf = args.inputs.iter().filter(|_| side.stored.is_some()).map(|path| Bag::open(path));
        let assessment = spatial::Assessment::new(&truth, &found, &with_tf.collect::<Result<Vec<_>>>()?)?;
        let report = |verdict: Option<&_>| report::of_positions(&assessment, verdict);
        return args.output.deliver(&assessment, gate.as_ref(), truth.rejected + found.rejected, report);
    };
    let pictures = PictureSource::new(&args.inputs, &common.selection)?;
    let mut truth = args.truth_flags.read(&args.truth, &args.detections_topic, measure)?;
    let side = args.side(Some(&truth))?;
    let found = side.boxes(&common, Some(&truth), measure)?;
    eval::map_truth(&mut truth, &side.settings)?;
    let assessment = Assessment::new(&truth, &found, pictures)?;
    let report = |verdict: Option<&_>| report::of_assessment(&assessment, verdict, pictures);
    args.output.deliver(&assessment, gate.as_ref(), truth.rejected + found.rejected, report)
}
