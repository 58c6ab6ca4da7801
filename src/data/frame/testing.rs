//! Seeded frames and numbers for tests.

use proptest::test_runner::{Config, RngSeed};

use super::{Encoding, Frame, Memory};
use crate::base::seeded::Random;

/// Property tests that try the same `cases` on every run.
pub(crate) fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A frame of noise that owns exactly the bytes it needs. Odd seeds are big-endian.
pub(crate) struct Seeded {
    pub bytes: Vec<u8>,
    shape: Frame<'static>,
}

impl Seeded {
    pub fn new(encoding: Encoding, width: u32, height: u32, padding: usize, seed: u64) -> Self {
        let stride = encoding.row_bytes(width) + padding;
        let shape =
            Frame { memory: Memory::Host(&[]), width, height, stride, encoding, big_endian: seed % 2 == 1, gpu: None };
        Self { bytes: Random::new(seed).bytes(shape.byte_length()), shape }
    }

    pub fn frame(&self) -> Frame<'_> {
        self.over(Memory::Host(&self.bytes))
    }

    /// The same frame, where a copy of its bytes is.
    pub fn over<'a>(&self, memory: Memory<'a>) -> Frame<'a> {
        Frame { memory, ..self.shape }
    }
}
