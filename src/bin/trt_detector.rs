//! The command line.

fn main() -> std::process::ExitCode {
    trt_detector::cli::main()
}
