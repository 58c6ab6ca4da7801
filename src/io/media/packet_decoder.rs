//! Decodes numbered packets of video with `ffmpeg`, and tells which packet each picture came from.
//!
//! A decoder reorders pictures and leaves some out, and then ffmpeg guesses at their time stamps. So each packet's number
//! travels inside the stream as user data, and comes back in what the filter `showinfo` logs of its picture.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::ffmpeg::{self, Process};
use crate::base::{files, limits, size, threads};
use crate::data::frame::VideoCodec;
use crate::{Error, Image, Result};

/// Begins the UUID of our user data, whose other 12 bytes are the packet's number in decimal digits.
const MARK: &str = "trtd";
const MARK_IN_THE_LOG: &str = "UUID=74727464-";
/// A picture is logged before it is written, so this only guards against a log that we cannot read.
const PATIENCE: Duration = Duration::from_secs(10);
const COMPLAINTS_KEPT: usize = 3;

/// What the log says of one picture.
#[derive(Default)]
struct Logged {
    number: Option<u64>,
    /// Its size in the stream. ffmpeg scales every picture to the size of the first.
    size: Option<[u32; 2]>,
}

pub(super) struct PacketDecoder {
    process: Process,
    pictures: BufReader<ChildStdout>,
    logged: Receiver<Logged>,
    complaints: JoinHandle<Vec<String>>,
}

impl PacketDecoder {
    /// Feeds `packets` to ffmpeg on another thread, as fast as the pictures are taken.
    pub fn start(
        codec: VideoCodec,
        mut packets: impl Iterator<Item = (u64, Vec<u8>)> + Send + 'static,
    ) -> Result<Self> {
        let output = ffmpeg::picture_output("showinfo=checksum=0")?;
        let mut process = Process::start("ffmpeg", |command| {
            command.args(["-hide_banner", "-nostats", "-v", "repeat+level+info"]);
            command.arg("-max_pixels").arg(limits::IMAGE_PIXELS.max().to_string());
            // With more threads, a complaint could land inside the line that has a picture's number.
            command.args(["-threads", "1", "-f", if codec == VideoCodec::H264 { "h264" } else { "hevc" }]);
            command.args(["-i", "pipe:0"]).args(output).stdin(Stdio::piped()).stderr(Stdio::piped())
        })?;
        let child = &mut process.child;
        let (Some(mut input), Some(pictures), Some(log)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::Invalid("ffmpeg has no pipes".into()));
        };
        // A write fails only once ffmpeg has ended, which the reader of the pictures reports.
        threads::spawn("ffmpeg", move || {
            packets.try_for_each(|(number, packet)| input.write_all(&numbered(codec, number, &packet)))
        })?;
        let (sender, logged) = mpsc::channel();
        let complaints = threads::spawn("ffmpeg", move || read_log(log, &sender))?;
        Ok(Self { process, pictures: BufReader::new(pictures), logged, complaints })
    }

    /// The next picture to show, or why it is of no use, with its packet's number. `None` at the end.
    pub fn next_picture(&mut self) -> Result<Option<(u64, Result<Image>)>, String> {
        let Some(image) = ffmpeg::read_ppm(&mut self.pictures).map_err(|error| error.to_string())? else {
            return Ok(None);
        };
        let Ok(Logged { number: Some(number), size: Some(size) }) = self.logged.recv_timeout(PATIENCE) else {
            return Err("a picture cannot be traced to its message\n  each message must hold at most one picture, and \
                        ffmpeg must be 4.4 or later"
                .into());
        };
        let ([width, height], [first_width, first_height]) = (size, image.frame().size());
        let is_unscaled = size == image.frame().size();
        let changed = || {
            Error::Frame(format!("its size changes from {first_width}x{first_height} to {width}x{height}"))
        };
        Ok(Some((number, is_unscaled.then_some(image).ok_or_else(changed))))
    }

    /// Once the pictures have ended, gives ffmpeg's first complaints, if it had any or failed.
    pub fn finish(mut self) -> Result<(), String> {
        let ended = self.process.finish();
        let complaints = self.complaints.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if complaints.is_empty() { ended } else { Err(complaints.join("\n  ")) }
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

/// Sends on what is logged of each picture, and returns the first errors.
fn read_log(log: impl Read, pictures: &Sender<Logged>) -> Vec<String> {
    let (mut picture, mut complaints) = (Logged::default(), Vec::new());
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = files::decode_text(&line);
        let word_after = |key: &str| line.split_once(key)?.1.split_whitespace().next();
        if let Some((_, complaint)) = line.split_once("[error] ").or_else(|| line.split_once("[fatal] ")) {
            complaints.extend((complaints.len() < COMPLAINTS_KEPT).then(|| complaint.to_owned()));
        }
        if let Some(size) = word_after(" s:").and_then(size::parse) {
            picture = Logged { number: None, size: Some(size) };
        } else if let Some(hexadecimal) = word_after(MARK_IN_THE_LOG) {
            // The code of each digit is 3 and then that digit. A picture may also carry the numbers of lost ones before it.
            let digits = hexadecimal.chars().filter(|&letter| letter != '-').skip(1).step_by(2);
            picture.number = digits.collect::<String>().parse().ok();
        } else if line.contains("color_range:") {
            // This is the last line for each picture. Nobody listens once the run has been stopped.
            let _ = pictures.send(std::mem::take(&mut picture));
        }
    }
    complaints
}
