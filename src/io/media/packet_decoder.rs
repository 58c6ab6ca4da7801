//! Decodes numbered packets of video with `ffmpeg`, and tells which packet each picture came from.
//!
//! A decoder reorders pictures and leaves some out, and then ffmpeg guesses at their time stamps. So each packet's number
//! travels inside the stream as user data, and comes back in what ffmpeg logs of its picture.

use std::io::Write;
use std::process::Stdio;

use super::decoder::VideoDecoder;
use crate::base::threads;
use crate::data::frame::VideoCodec;
use crate::{Error, Image, Result};

/// Begins the UUID of our user data, whose other 12 bytes are the packet's number in decimal digits.
const MARK: &str = "trtd";
const MARK_IN_HEXADECIMAL: &str = "74727464";

pub(super) struct PacketDecoder(VideoDecoder);

impl PacketDecoder {
    /// Feeds `packets` to ffmpeg on another thread, as fast as the pictures are taken.
    pub fn start(
        codec: VideoCodec,
        mut packets: impl Iterator<Item = (u64, Vec<u8>)> + Send + 'static,
    ) -> Result<Self> {
        let mut decoder = VideoDecoder::start(|command| {
            // With more threads, a complaint could land inside the line that has a picture's number.
            command.args(["-threads", "1", "-f", if codec == VideoCodec::H264 { "h264" } else { "hevc" }]);
            command.args(["-i", "pipe:0"]).stdin(Stdio::piped())
        })?;
        let mut input = decoder.take_input().ok_or_else(|| Error::Invalid("ffmpeg has no pipes".into()))?;
        // A write fails only once ffmpeg has ended, which the reader of the pictures reports.
        threads::spawn("ffmpeg", move || {
            packets.try_for_each(|(number, packet)| input.write_all(&numbered(codec, number, &packet)))
        })?;
        Ok(Self(decoder))
    }

    /// The next picture to show, with its packet's number. `None` at the end.
    pub fn next_picture(&mut self) -> Result<Option<(u64, Image)>> {
        let Some((image, logged)) = self.0.next_picture()? else { return Ok(None) };
        // A picture may also carry the numbers of lost ones before it. The code of each digit is 3 and then that digit.
        let own = logged.uuids.iter().rev().find_map(|uuid| uuid.strip_prefix(MARK_IN_HEXADECIMAL));
        match own.and_then(|codes| codes.chars().skip(1).step_by(2).collect::<String>().parse().ok()) {
            Some(number) => Ok(Some((number, image))),
            None => Err(Error::Invalid(
                "a picture cannot be traced to its message\n  each message must hold at most one picture".into(),
            )),
        }
    }

    /// Once the pictures have ended, gives ffmpeg's first complaints, if it had any or failed.
    pub fn finish(self) -> Result<(), String> {
        self.0.finish()
    }
}

/// The packet, with its number in front of its picture.
fn numbered(codec: VideoCodec, number: u64, packet: &[u8]) -> Vec<u8> {
    let uuid = format!("{MARK}{number:012}");
    match (codec.picture_start(packet), uuid.as_bytes().try_into()) {
        (Some(at), Ok(uuid)) => [&packet[..at], &codec.user_data(uuid), &packet[at..]].concat(),
        _ => packet.to_vec(),
    }
}
