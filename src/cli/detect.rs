//! `trt_detector detect`: one line of JSON for each frame of pictures, videos and bags.

use std::io::IsTerminal;
use std::path::PathBuf;

use super::flags::{SettingsFlags, listing_only};
use super::selection::SelectionFlags;
use crate::base::terminal::Outcome;
use crate::io::media::Media;
use crate::replay::pictures::PictureWriter;
use crate::replay::printer::Printer;
use crate::replay::{Options, PositionsWanted, Replay, select_for_model};
use crate::settings::{Definition, Subject};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(mut_args = listing_only(acts))]
#[command(after_help = "Example:\n  trt_detector detect --model yolov8n.onnx photos/ --annotate drawn/")]
pub(super) struct Args {
    /// Pictures, folders of pictures, videos and ROS 2 bags. For a lidar model: .pcd and .bin files, folders of them and bags
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Draw the boxes, a lidar's from above: into a folder, a picture, or a video such as out.mp4
    #[arg(long, value_name = "OUT")]
    annotate: Option<PathBuf>,
    /// Write the frames untouched, for labelling, under names that `eval` matches back
    #[arg(long, value_name = "DIR")]
    save_frames: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
}

fn acts(definition: &Definition) -> bool {
    definition.subject != Subject::Messages
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let settings = args.settings.settings()?;
    args.settings.warn_of_idle("detect", acts, &settings)?;
    let selection = select_for_model(&args.chosen.selection(), &settings)?;
    if selection.lidars.is_some() && args.save_frames.is_some() {
        return Err(Error::Usage("--save-frames writes pictures, and a lidar model reads none".into()));
    }
    let media = Media::open(&args.inputs, &selection)?;
    let pictures = PictureWriter::new(&media, args.annotate.as_deref(), args.save_frames.as_deref(), args.force)?;
    // A robot's parameter file is also used on photos, which have no calibration.
    let positions = if args.settings.has("locate") { PositionsWanted::Always } else { PositionsWanted::WherePossible };
    let replay = Replay::new(media, &settings, positions)?;
    let mut printer = Printer::new(replay.rig(), pictures);
    let detector = replay.open_detector()?;
    let options = Options { no_bar: std::io::stdout().is_terminal(), ..Options::interruptible()? };
    let tally = replay.run(detector, &mut printer, &options)?;
    printer.finish()?;
    Ok(tally.outcome())
}
