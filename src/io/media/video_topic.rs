//! Turns a bag's topic of H.264 or H.265 packets into pictures, each with the header of the message that held it.
//!
//! The decoder reads the topic by itself, ahead of the rest of the bag. So a picture is there when its message's turn comes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::packet_decoder::PacketDecoder;
use crate::data::frame::VideoCodec;
use crate::io::bag::{Bag, Message, Topic};
use crate::io::messages::{self, Header};
use crate::{Error, Image, Result};

/// Neither codec shows a picture later than this many packets after its own.
const MOST_REORDERED: u64 = 32;

/// The codec and the packet of a message of video.
pub(super) fn packet<'a>(message_type: &str, cdr: &'a [u8]) -> Result<(VideoCodec, &'a [u8])> {
    let (format, packet) = messages::video_packet(message_type, cdr)?;
    let other = || Error::Frame(format!("it holds `{format:.64}`, and not H.264 or H.265 in Annex B's form"));
    Ok((VideoCodec::of(packet).ok_or_else(other)?, packet))
}

pub(super) struct VideoTopic {
    bag: Bag,
    topic: Topic,
    /// The number of the first message from which the video can be decoded, and its codec.
    start: Option<(u64, VideoCodec)>,
    /// `None` once it has ended.
    decoder: Option<PacketDecoder>,
    /// A picture whose message has not had its turn.
    early: Option<(u64, Image)>,
    /// The header and the log time of each message whose picture has not come.
    waiting: BTreeMap<u64, (Header, u64)>,
    seen: u64,
}

impl VideoTopic {
    pub fn open(bag: &Bag, topic: &Topic) -> Result<Self> {
        let message_type = topic.message_type.clone();
        let messages = (0..).zip(bag.read(std::slice::from_ref(&topic.name)).flatten());
        let packets = messages.filter_map(move |(number, message)| {
            packet(&message_type, &message.data).ok().map(|(codec, packet)| (number, codec, packet.to_vec()))
        });
        let mut packets = packets.skip_while(|(_, codec, packet)| !codec.opens_a_stream(packet)).peekable();
        let start = packets.peek().map(|&(number, codec, _)| (number, codec));
        let packets = packets.map(|(number, _, packet)| (number, packet));
        let decoder = start.map(|(_, codec)| PacketDecoder::start(codec, packets)).transpose()?;
        Ok(Self {
            bag: bag.clone(),
            topic: topic.clone(),
            start,
            decoder,
            early: None,
            waiting: BTreeMap::new(),
            seen: 0,
        })
    }

    /// Takes the topic's next message, and gives the pictures that are then due, as messages of `sensor_msgs/Image`.
    pub fn push(&mut self, message: &Message) -> Vec<Result<Message>> {
        let (number, mut due) = (self.seen, Vec::new());
        self.seen += 1;
        if let Err(error) = self.expect(number, message) {
            due.push(Err(self.blame(number, &error)));
        }
        loop {
            let next = self.early.take().or_else(|| {
                self.decode().unwrap_or_else(|error| {
                    due.push(Err(error));
                    None
                })
            });
            let still_possible = next.as_ref().map_or(u64::MAX, |(own, _)| own.saturating_sub(MOST_REORDERED));
            let kept = self.waiting.split_off(&still_possible);
            for lost in std::mem::replace(&mut self.waiting, kept).into_keys() {
                due.push(Err(self.blame(lost, &"ffmpeg made no picture of it")));
            }
            match next {
                Some((own, picture)) if own <= number => {
                    due.push(self.as_message(own, picture).map_err(|error| self.blame(own, &error)));
                }
                later => {
                    self.early = later;
                    return due;
                }
            }
        }
    }

    /// Notes a message, if it must give a picture.
    fn expect(&mut self, number: u64, message: &Message) -> Result<()> {
        let (own_codec, packet) = packet(&self.topic.message_type, &message.data)?;
        let codec = self.start.map_or(own_codec, |(_, codec)| codec);
        match self.start {
            _ if codec.picture_start(packet).is_none() => {}
            Some((first, _)) if first <= number => {
                self.waiting.insert(number, (messages::decode(&message.data)?, message.log_time));
            }
            _ => {
                return Err(Error::Frame("no key frame with the video's parameters was recorded before it".into()));
            }
        }
        Ok(())
    }

    fn decode(&mut self) -> Result<Option<(u64, Image)>> {
        let Some(mut decoder) = self.decoder.take() else { return Ok(None) };
        let problem = match decoder.next_picture() {
            Ok(Some(picture)) => {
                self.decoder = Some(decoder);
                return Ok(Some(picture));
            }
            Ok(None) => decoder.finish().err().map(|cause| format!("the video is damaged; ffmpeg says: {cause}")),
            Err(problem) => Some(problem.to_string()),
        };
        problem.map_or(Ok(None), |problem| Err(Error::file(self.bag.path(), format!("{}: {problem}", self.topic.name))))
    }

    fn as_message(&mut self, number: u64, picture: Image) -> Result<Message> {
        let late = || Error::Frame("its picture came out of turn".into());
        let (header, log_time) = self.waiting.remove(&number).ok_or_else(late)?;
        let data = messages::encode(&messages::Image::of_frame(header, &picture.frame())?);
        Ok(Message { topic: Arc::clone(&self.topic.name), log_time, data })
    }

    fn blame(&self, number: u64, problem: &dyn std::fmt::Display) -> Error {
        Error::file(self.bag.path(), format!("{}, message {number}: {problem}", self.topic.name))
    }
}
