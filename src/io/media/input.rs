//! One frame of an input: where it came from, its bytes, and its decoding.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Sequence;
use crate::data::cloud::Cloud;
use crate::data::frame::NOMINAL_PERIOD_NS;
use crate::io::cloud_file;
use crate::io::messages::{self, CompressedImage, Header, PointCloud2, Time};
use crate::io::picture::{CompressedMessage, Picture, RawMessage};
use crate::{Error, Frame, Image, Result};

/// What names a frame in `detect`'s output.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FrameKey {
    /// The picture's own path, or the video's or the bag's.
    pub source: Arc<str>,
    /// Its place in its sequence, from 0. Sampling and rejected frames leave gaps.
    pub frame: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Arc<str>>,
    /// The header's stamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp_ns: Option<i64>,
}

impl FrameKey {
    /// Says which frame an error about its data belongs to.
    pub fn blame(&self, error: Error) -> Error {
        match (&self.topic, &error) {
            (Some(topic), Error::Invalid(_) | Error::Limit { .. } | Error::Frame(_)) => {
                Error::file(&*self.source, format!("{topic}, frame {}: {error}", self.frame))
            }
            _ => error.in_file(&*self.source),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub key: FrameKey,
    /// An index into `Media::sequences`.
    pub sequence: usize,
    pub frame_id: String,
    /// When a bag's recorder received it.
    pub log_time: Option<u64>,
    /// What tracking steps by: the stamp, a video's own time, or else the frame's number at a nominal rate.
    pub time_ns: i64,
}

impl Origin {
    /// The header of a bag's message. Other frames have an empty one.
    pub fn header(&self) -> Header {
        Header { stamp: Time::from_ns(self.key.stamp_ns.unwrap_or(0)), frame_id: self.frame_id.clone() }
    }
}

pub(crate) enum Payload {
    /// A picture or a point cloud in a file that has not been read.
    File(PathBuf),
    /// A video's frame, and its time in nanoseconds.
    Pixels(Image, i64),
    /// A `sensor_msgs/Image` or a lidar's `PointCloud2`, as CDR.
    Raw(Vec<u8>),
    /// A `sensor_msgs/CompressedImage`, as CDR.
    Compressed(Vec<u8>),
}

/// A frame as it was read, not yet decoded.
pub(crate) struct StoredFrame {
    pub origin: Origin,
    pub payload: Payload,
}

impl StoredFrame {
    pub(super) fn new(
        index: usize,
        sequence: &Sequence,
        frame: u64,
        payload: Payload,
        log_time: Option<u64>,
    ) -> Result<Self> {
        let key = FrameKey { source: sequence.source.clone(), frame, topic: sequence.topic.clone(), stamp_ns: None };
        let time_ns = (frame as i64).saturating_mul(NOMINAL_PERIOD_NS);
        let mut origin = Origin { key, sequence: index, frame_id: String::new(), log_time, time_ns };
        match &payload {
            Payload::File(path) => origin.key.source = path.to_string_lossy().into(),
            Payload::Pixels(_, time_ns) => origin.time_ns = *time_ns,
            Payload::Raw(cdr) | Payload::Compressed(cdr) => {
                let header: Header = messages::decode(cdr).map_err(|error| origin.key.blame(error))?;
                origin.time_ns = header.stamp.ns();
                (origin.key.stamp_ns, origin.frame_id) = (Some(origin.time_ns), header.frame_id);
            }
        }
        Ok(Self { origin, payload })
    }

    /// Decodes the frame and checks that it is whole. `decompress` reads JPEG files, and the data of a `CompressedImage`.
    pub fn decode(self, decompress: impl Fn(&[u8]) -> Result<Image>) -> Result<(Origin, Picture)> {
        let Self { origin, payload } = self;
        let picture = match payload {
            Payload::File(path) => Image::open_with(&path, decompress).map(|image| Picture::File(image, path)),
            Payload::Pixels(image, _) => Ok(Picture::Pixels(image)),
            Payload::Raw(cdr) => Picture::raw(Cdr(cdr)),
            Payload::Compressed(cdr) => Picture::decompressed(Box::new(Cdr(cdr)), decompress),
        };
        let picture = picture.map_err(|error| origin.key.blame(error))?;
        Ok((origin, picture))
    }

    /// The same for a lidar's sweep.
    pub fn into_cloud(self) -> Result<(Origin, Cloud)> {
        let Self { origin, payload } = self;
        let cloud = match payload {
            Payload::File(path) => cloud_file::open(&path),
            Payload::Raw(cdr) => messages::decode::<PointCloud2>(&cdr)
                .and_then(|cloud| Cloud::new(cloud.data.to_vec(), cloud.whole_layout()?)),
            Payload::Pixels(..) | Payload::Compressed(_) => {
                Err(Error::Frame("this is a picture, and no point cloud".into()))
            }
        };
        let cloud = cloud.map_err(|error| origin.key.blame(error))?;
        Ok((origin, cloud))
    }
}

/// A message as a bag stores it.
struct Cdr(Vec<u8>);

impl RawMessage for Cdr {
    fn frame(&self) -> Result<Frame<'_>> {
        messages::decode::<messages::Image>(&self.0)?.frame()
    }
}

impl CompressedMessage for Cdr {
    fn bytes(&self) -> Result<&[u8]> {
        messages::decode::<CompressedImage>(&self.0)?.picture()
    }
}
