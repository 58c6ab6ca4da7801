//! `trt_detector setup`: installs the run-time libraries.

use crate::Result;
use crate::base::terminal::Outcome;
use crate::gpu::runtime;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trt_detector setup --cpu-only")]
pub(super) struct Args {
    /// Install only ONNX Runtime, and nothing for the GPU
    #[arg(long)]
    cpu_only: bool,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    runtime::install(args.cpu_only)?;
    tracing::info!("set up in {}; `trt_detector doctor` checks it", runtime::home()?.display());
    Ok(Outcome::Done)
}
