//! The `bag` module.
