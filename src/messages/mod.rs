//! The `messages` module.
