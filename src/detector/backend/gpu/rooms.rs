//! The pinned memory in which keypoints, angles or masks come back: one room for each frame of a batch.

use crate::Result;
use crate::detector::reference::{Candidate, Kept, MaskPlace};
use crate::gpu::cuda::{Device, PinnedBuffer};
use crate::model::head::Meaning;

/// The kernel draws masks in chunks of this many words, and needs room for whole chunks.
pub(super) const MASK_CHUNK: usize = 256;
/// The words for each frame's masks at first: as many as four 1080p frames have pixels.
const FIRST_MASK_WORDS: usize = 1 << 18;

pub(super) struct Rooms {
    /// The numbers of each box, or `None` for masks.
    fields: Option<usize>,
    memory: PinnedBuffer,
    frames: usize,
    device: Device,
}

impl Rooms {
    pub fn new(device: &Device, frames: usize, meaning: &Meaning) -> Result<Self> {
        let is_masks = matches!(meaning, Meaning::MaskWeights(_));
        let memory = PinnedBuffer::on(device, frames * size_of::<u32>() * if is_masks { FIRST_MASK_WORDS } else { 1 })?;
        Ok(Self { fields: (!is_masks).then(|| meaning.fields()), memory, frames, device: device.clone() })
    }

    pub fn hold_masks(&self) -> bool {
        self.fields.is_none()
    }

    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// The size of one room.
    pub fn words(&self) -> usize {
        self.memory.len() / size_of::<u32>() / self.frames
    }

    /// Makes room for what is known before the GPU has run: the numbers or the masks' places of so many `boxes`.
    pub fn prepare_for(&mut self, boxes: usize) -> Result<()> {
        self.grow_to(boxes * self.fields.unwrap_or(size_of::<MaskPlace>() / size_of::<u32>()))
    }

    /// What the rooms held is lost if they grow. No work that uses them may be in flight.
    pub fn grow_to(&mut self, words: usize) -> Result<()> {
        if words > self.words() {
            self.memory = PinnedBuffer::on(&self.device, self.frames * size_of::<u32>() * (words + words / 2))?;
        }
        Ok(())
    }

    /// A frame's `boxes` with what its room holds for them.
    pub fn read<'a>(&'a self, frame: usize, boxes: &'a [Candidate]) -> Kept<'a> {
        let words: &[u32] = &bytemuck::cast_slice(&self.memory)[frame * self.words()..][..self.words()];
        let kept = Kept { boxes, ..Kept::default() };
        match self.fields {
            Some(fields) => Kept { numbers: bytemuck::cast_slice(&words[..boxes.len() * fields]), ..kept },
            None => {
                let places = &bytemuck::cast_slice::<_, u8>(words)[..boxes.len() * size_of::<MaskPlace>()];
                Kept { masks: bytemuck::cast_slice(places), words, ..kept }
            }
        }
    }
}

/// The size of room that these masks need. In a smaller one they were not drawn.
pub(super) fn words_needed(kept: Kept<'_>) -> usize {
    kept.masks.iter().map(|place| place.words().end.next_multiple_of(MASK_CHUNK)).max().unwrap_or(0)
}
