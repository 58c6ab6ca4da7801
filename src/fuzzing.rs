//! The parsers that `fuzz/run` feeds, by the name of their folder of seeds.

/// Parses bytes in memory, and ignores the result.
pub type Parser = fn(&[u8]);

/// Every fuzz target that is written in Rust.
pub const TARGETS: &[(&str, Parser)] = &[
    ("bag_metadata", crate::bag::fuzz_bag_metadata),
    ("cdr", crate::messages::fuzz_cdr),
    ("mcap", crate::bag::fuzz_mcap),
    ("parameter_file", crate::settings::file::fuzz_parameter_file),
];
