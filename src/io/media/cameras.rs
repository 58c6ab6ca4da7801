//! Chooses which of a bag's topics are cameras.

use std::collections::HashSet;
use std::sync::Arc;

use super::{ffmpeg, video_topic};
use crate::base::limits;
use crate::io::bag::{Bag, Topic};
use crate::io::messages::{self, CompressedImage, Image, Message};
use crate::io::transport_base;
use crate::{Error, Result};

/// What a camera's messages hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Raw,
    /// JPEGs or PNGs.
    Compressed,
    Video,
}

impl Content {
    /// `first` is the topic's first message.
    fn of(topic: &Topic, first: Option<&[u8]>) -> Self {
        let is_packet = |cdr| video_topic::packet(&topic.message_type, cdr).is_ok();
        match &*topic.message_type {
            Image::TYPE => Self::Raw,
            CompressedImage::TYPE if !first.is_some_and(is_packet) => Self::Compressed,
            _ => Self::Video,
        }
    }
}

fn is_compressed(topic: &Topic) -> bool {
    topic.message_type == CompressedImage::TYPE
}

fn is_image(topic: &Topic) -> bool {
    topic.message_type == Image::TYPE || is_compressed(topic) || messages::is_video(&topic.message_type)
}

/// The topics that were `asked` for, or with none, every camera. Logs each image topic that it skips.
pub(super) fn choose(bag: &Bag, asked: &[String]) -> Result<Vec<(Topic, Content)>> {
    let named: HashSet<_> = asked.iter().filter_map(|name| bag.find(name)).map(|topic| &topic.name).collect();
    let mut chosen: Vec<&Topic> = bag
        .topics()
        .iter()
        .filter(|topic| if asked.is_empty() { is_image(topic) } else { named.contains(&topic.name) })
        .collect();
    if let Some(Topic { name, message_type, .. }) = chosen.iter().find(|topic| !is_image(topic)) {
        return Err(Error::file(bag.path(), format!("{name} holds {message_type}, not images")));
    }
    let names: Vec<Arc<str>> = chosen.iter().map(|topic| topic.name.clone()).collect();
    let first_messages = bag.first_messages(&names);
    let first = |topic: &Topic| first_messages.get(&topic.name).map(|message| &message.data[..]);
    if asked.is_empty() {
        chosen.retain(|topic| {
            let reason = reason_to_skip(bag, topic, first(topic));
            reason.inspect(|reason| tracing::info!("skipping {}: {reason}", topic.name)).is_none()
        });
    }
    // A name that was recorded with two types is one camera, whose odd messages are rejected.
    chosen.dedup_by_key(|topic| topic.name.clone());
    if chosen.iter().all(|topic| topic.count == 0) {
        let what = if asked.is_empty() { "camera images".into() } else { format!("images on {}", asked.join(" or ")) };
        return Err(bag.lacks(&what));
    }
    let cameras: Vec<_> = chosen.into_iter().map(|topic| (topic.clone(), Content::of(topic, first(topic)))).collect();
    let videos = cameras.iter().filter(|(_, content)| *content == Content::Video).count();
    let too_many = |error| Error::file(bag.path(), format!("{error}\n  choose some with --topic"));
    limits::VIDEO_TOPICS.check(videos).map(|()| cameras).map_err(too_many)
}

fn reason_to_skip(bag: &Bag, topic: &Topic, first: Option<&[u8]>) -> Option<String> {
    let is_depth = |cdr| match &*topic.message_type {
        CompressedImage::TYPE => messages::decode::<CompressedImage>(cdr).is_ok_and(|image| image.is_depth()),
        Image::TYPE => messages::decode::<Image>(cdr).is_ok_and(|image| image.is_depth()),
        _ => false,
    };
    if topic.count == 0 {
        Some("it has no messages".into())
    } else if topic.name.ends_with("/compressedDepth") || first.is_some_and(is_depth) {
        Some("it holds depth, not pictures".into())
    } else if let Some(twin) = better_twin(bag, topic) {
        Some(format!("it is the compressed twin of {}; --topic selects it", twin.name))
    } else if Content::of(topic, first) == Content::Video {
        let other_codec = first.and_then(|cdr| video_topic::packet(&topic.message_type, cdr).err());
        other_codec.or_else(|| ffmpeg::sync_option().err()).map(|error| error.to_string())
    } else {
        None
    }
}

/// The topic on which the same camera's pictures are raw, or for a topic of video, compressed one by one.
fn better_twin<'a>(bag: &'a Bag, topic: &Topic) -> Option<&'a Topic> {
    let base = transport_base(&topic.name);
    let holding = |name: &str, message_type: &str| {
        bag.find(name).filter(|twin| twin.message_type == message_type && twin.count > 0)
    };
    match &*topic.message_type {
        Image::TYPE => None,
        CompressedImage::TYPE => holding(base, Image::TYPE),
        _ => holding(base, Image::TYPE).or_else(|| holding(&format!("{base}/compressed"), CompressedImage::TYPE)),
    }
}
