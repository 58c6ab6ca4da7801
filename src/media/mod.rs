//! The `media` module.
