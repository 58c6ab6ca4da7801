//! The ROS 2 node.

fn main() -> std::process::ExitCode {
    trt_detector::node::lifecycle::main()
}
