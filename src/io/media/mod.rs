//! One stream of frames from pictures, folders, videos and bags, or of a lidar's sweeps from files and bags.

mod cameras;
mod decoder;
mod ffmpeg;
mod input;
pub(crate) mod lidars;
pub(crate) mod names;
mod packet_decoder;
mod sources;
pub(crate) mod video;
mod video_topic;

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use super::transport_base;
use crate::io::bag::Bag;
use crate::{Error, Result};
pub(crate) use input::{FrameKey, Origin, Payload, StoredFrame};

/// Which frames of the inputs are wanted.
#[derive(Debug, Default, Clone)]
pub(crate) struct Selection {
    /// The image topics of bags. With none, all are read but depth and compressed twins.
    pub topics: Vec<String>,
    /// Takes every Nth frame of each camera, from the first.
    pub every: Option<NonZeroU64>,
    /// Set for a lidar model, which reads point clouds in place of pictures: the topics that its settings name.
    pub lidars: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SequenceKind {
    Images,
    Video,
    Bag,
}

/// One camera's frames: a folder, all the pictures that were named one by one, a video, or a bag's topic.
#[derive(Clone)]
pub(crate) struct Sequence {
    pub source: Arc<str>,
    pub topic: Option<Arc<str>>,
    pub kind: SequenceKind,
    /// Whether its frames are `CompressedImage`. Those of a topic of video come decoded.
    pub compressed: bool,
    pub bag: Option<Bag>,
    /// The sequences that are read together with it, as a bag's topics are. It is one of them.
    pub siblings: Range<usize>,
    /// How many frames it has, before sampling, if that is known.
    count: Option<u64>,
    video_rate: Option<f64>,
    /// How many have been read, sampled or not.
    seen: u64,
}

impl Sequence {
    /// Frames a second, before sampling. For a bag this reads the topic's first messages.
    pub fn rate(&self) -> Option<f64> {
        let (Some(bag), Some(topic)) = (&self.bag, &self.topic) else { return self.video_rate };
        let messages = bag.read(std::slice::from_ref(topic)).flatten();
        let times: Vec<u64> = messages.take(200).map(|message| message.log_time).collect();
        let span = times.last()?.checked_sub(times[0]).filter(|&span| span > 0)?;
        Some((times.len() - 1) as f64 * 1e9 / span as f64)
    }
}

/// A frame's sequence and its bytes, or the reason why part of the input was rejected.
type Frames = Box<dyn Iterator<Item = Result<(usize, Payload, Option<u64>)>> + Send>;

/// The frames of some inputs, in order and not yet decoded. After an error, more frames may follow.
pub(crate) struct Media {
    sequences: Vec<Sequence>,
    files: Vec<PathBuf>,
    /// Each starts to read when it is first asked for a frame.
    sources: VecDeque<Frames>,
    every: u64,
}

impl Media {
    /// Looks at every input. One that cannot be read is an error here if no other can be read either,
    /// and else an error in the stream.
    pub fn open(inputs: &[PathBuf], selection: &Selection) -> Result<Self> {
        for input in inputs {
            input.metadata().map_err(Error::io("open", input))?;
        }
        let mut finder = sources::Finder::new(selection);
        let mut sources = VecDeque::<Frames>::new();
        let mut failures = Vec::new();
        for input in inputs {
            match finder.add(input) {
                Ok(found) => sources.extend(found),
                Err(error @ Error::Missing { .. }) => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        if sources.is_empty() && !failures.is_empty() {
            failures.drain(1..).for_each(|error| tracing::warn!("{error}"));
            return Err(failures.remove(0));
        }
        sources.push_front(Box::new(failures.into_iter().map(Err)));
        Ok(Self {
            files: std::mem::take(&mut finder.files),
            sequences: finder.finish()?,
            sources,
            every: selection.every.map_or(1, NonZeroU64::get),
        })
    }

    pub fn sequences(&self) -> &[Sequence] {
        &self.sequences
    }

    /// Every picture and video that will be read.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The number of frames to expect, where every input states its own.
    pub fn total(&self) -> Option<u64> {
        let add = |sum: u64, sequence: &Sequence| sum.checked_add(sequence.count?.div_ceil(self.every));
        self.sequences.iter().try_fold(0, add)
    }

    /// One frame in this many is taken.
    pub fn every(&self) -> u64 {
        self.every
    }
}

impl Iterator for Media {
    type Item = Result<StoredFrame>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.sources.front_mut()?.next() {
                None => drop(self.sources.pop_front()),
                Some(Err(error)) => return Some(Err(error)),
                Some(Ok((index, payload, log_time))) => {
                    let sequence = &mut self.sequences[index];
                    let frame = sequence.seen;
                    sequence.seen += 1;
                    if frame.is_multiple_of(self.every) {
                        return Some(StoredFrame::new(index, sequence, frame, payload, log_time));
                    }
                }
            }
        }
    }
}
