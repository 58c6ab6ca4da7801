//! The `draw` module.
