//! `detector_node`.

fn main() {}
