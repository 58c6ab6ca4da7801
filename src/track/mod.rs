//! The `track` module.
