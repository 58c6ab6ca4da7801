//! Feeds libFuzzer's inputs to the parser that `FUZZ_TARGET` names. `fuzz/run` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use trt_detector::fuzzing::{Parser, TARGETS};

static PARSE: LazyLock<Parser> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    match TARGETS.iter().find(|(name, _)| *name == wanted) {
        Some((_, parse)) => *parse,
        None => {
            eprintln!("error: FUZZ_TARGET is `{wanted}`, which is not in src/fuzzing.rs");
            std::process::exit(2)
        }
    }
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&PARSE); }, |data: &[u8]| PARSE(data));
