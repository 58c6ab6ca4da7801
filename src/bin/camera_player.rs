//! `camera_player`.

fn main() {}
