//! The `node` module.
