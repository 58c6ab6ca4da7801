//! The `trt_detector` command: one module for each subcommand.

mod bench;
mod build;
mod cache;
mod compare;
mod detect;
mod doctor;
mod eval;
mod flags;
mod inspect;
mod quantize;
mod replay;
mod scoring;
mod selection;
mod setup;
mod side;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::base::terminal;

/// Object detection on TensorRT: for pictures, videos and ROS 2 bags, with no ROS needed.
#[derive(Parser)]
#[command(name = "trt_detector", version, args_override_self = true, max_term_width = 110)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 usage, 3 done but some input was rejected, 4 a gate failed")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Detect in pictures, folders, videos and bags, and print JSON Lines
    Detect(detect::Args),
    /// Run every frame of a bag, and write the node's topics to an MCAP file
    Replay(replay::Args),
    /// Score detections against truth
    Eval(eval::Args),
    /// Run two models or configurations on the same frames
    Compare(compare::Args),
    /// Build the TensorRT engine into the cache, and print its path
    Build(build::Args),
    /// Make an int8 model, calibrated on your own pictures, videos or bags
    Quantize(quantize::Args),
    /// Show what is understood of a model
    Inspect(inspect::Args),
    /// Measure the time from a frame to its boxes, and its stages
    Bench(bench::Args),
    /// Install the run-time libraries
    Setup(setup::Args),
    /// Say what is found on this machine, run each back end, and say how to mend what fails
    Doctor(doctor::Args),
    /// List the cached engines, and remove those that are no longer used
    Cache(cache::Args),
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    terminal::start_logging();
    terminal::exit_code(match command {
        Command::Detect(args) => detect::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Build(args) => build::run(args),
        Command::Quantize(args) => quantize::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Setup(args) => setup::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Cache(args) => cache::run(args),
    })
}
