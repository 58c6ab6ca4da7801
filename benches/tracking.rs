//! Tracking speed.

fn main() {}
