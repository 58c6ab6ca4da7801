//! `trt_detector replay`.

use super::flags::SettingsFlags;
use crate::terminal::Outcome;
use crate::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    settings: SettingsFlags,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    args.settings.settings()?;
    Err(Error::Usage("`replay` is not available".into()))
}
