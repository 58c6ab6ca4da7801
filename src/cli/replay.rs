//! `trt_detector replay`: every frame of a bag's cameras, to an MCAP file with the node's topics.

use std::path::PathBuf;

use super::flags::SettingsFlags;
use super::selection::SelectionFlags;
use crate::base::files;
use crate::base::terminal::{self, Outcome};
use crate::io::bag;
use crate::io::media::Media;
use crate::replay::recorder::Recorder;
use crate::replay::{Options, PositionsWanted, Replay, select_for_model};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trt_detector replay --model yolov8n.onnx drive/ --output detections.mcap")]
pub(super) struct Args {
    /// A rosbag2 folder, or an .mcap or .db3 file
    bag: PathBuf,
    /// The MCAP file to write
    #[arg(long, value_name = "OUT.mcap")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    chosen: SelectionFlags,
    #[command(flatten)]
    settings: SettingsFlags,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let settings = args.settings.settings()?;
    args.settings.warn_of_idle("replay", |_| true, &settings)?;
    files::check_replaceable(&args.output, args.force)?;

    let not_a_bag = || Error::file(&args.bag, "is not a bag\n  `detect` reads pictures and videos");
    if args.bag.exists() && !bag::is_bag(&args.bag) {
        return Err(not_a_bag());
    }
    let media = Media::open(std::slice::from_ref(&args.bag), &select_for_model(&args.chosen.selection(), &settings)?)?;
    let bag = media.sequences().first().and_then(|sequence| sequence.bag.clone()).ok_or_else(not_a_bag)?;
    if let Ok(output) = args.output.canonicalize()
        && bag.files().any(|file| file.canonicalize().is_ok_and(|file| file == output))
    {
        return Err(Error::file(&args.output, "is the bag itself, which is never replaced"));
    }

    let replay = Replay::new(media, &settings, PositionsWanted::Always)?;
    let mut recorder = Recorder::create(&args.output, replay.rig())?;
    let detector = replay.open_detector()?;
    let tally = replay.run(detector, &mut recorder, &Options::interruptible()?)?;
    recorder.finish(bag.path(), tally)?;
    if tally.interrupted {
        tracing::warn!("{} holds the frames so far, and is marked as partial", args.output.display());
    }
    terminal::print(args.output.display())?;
    Ok(tally.outcome())
}
