//! Publishes pictures, a video or a bag's cameras.

fn main() -> std::process::ExitCode {
    trt_detector::node::player::main()
}
