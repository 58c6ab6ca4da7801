//! The ROS 2 node.

use trt_detector::node::{lifecycle, pinned};

fn main() -> std::process::ExitCode {
    lifecycle::main()
}

/// ROS's libraries call this in place of rcutils' own, for the reason that `pinned` gives.
#[unsafe(no_mangle)]
extern "C" fn rcutils_get_default_allocator() -> pinned::Allocator {
    pinned::allocator()
}
