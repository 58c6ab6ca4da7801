//! The `locate` module.
