//! Takes the pictures of a video from `ffmpeg`, each at its own size and with what the stream says of it.
//!
//! Bare pixels come over a pipe. Their size and time come from what the filter `showinfo` logs.

use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::ffmpeg::{self, Process};
use crate::base::{files, limits, size, threads};
use crate::data::frame::check_size;
use crate::{Encoding, Error, Image, Result};

/// A picture is logged before it is written, so this only guards against a log that we cannot read.
const PATIENCE: Duration = Duration::from_secs(10);
const COMPLAINTS_KEPT: usize = 3;

/// What the log says of one picture.
#[derive(Default)]
pub(super) struct Logged {
    size: Option<[u32; 2]>,
    /// Since the video's start.
    pub time_ns: Option<i64>,
    /// That of each piece of user data that came with it, in hexadecimal.
    pub uuids: Vec<String>,
}

pub(super) struct VideoDecoder {
    process: Process,
    pixels: BufReader<ChildStdout>,
    logged: Receiver<Logged>,
    complaints: JoinHandle<Vec<String>>,
}

impl VideoDecoder {
    /// `input` adds the arguments up to and with `-i`.
    pub fn start(input: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        // Each picture comes once. The packets are numbered anew, since ffmpeg complains of stamps that repeat.
        let output = format!(
            "-map 0:V:0 -map_metadata -1 -map_chapters -1 {} passthrough -noautoscale -vf settb=AVTB,showinfo=checksum=0 \
             -bsf:v setts=ts=N -f rawvideo -pix_fmt rgb24 pipe:1",
            ffmpeg::sync_option()?
        );
        let mut process = Process::start("ffmpeg", |command| {
            command.args(["-hide_banner", "-nostats", "-v", "repeat+level+info"]);
            command.arg("-max_pixels").arg(limits::IMAGE_PIXELS.max().to_string());
            input(command).args(output.split(' ')).stderr(Stdio::piped())
        })?;
        let (Some(pixels), Some(log)) = (process.child.stdout.take(), process.child.stderr.take()) else {
            return Err(Error::Invalid("ffmpeg has no pipes".into()));
        };
        let (sender, logged) = mpsc::channel();
        let complaints = threads::spawn("ffmpeg", move || read_log(log, &sender))?;
        Ok(Self { process, pixels: BufReader::new(pixels), logged, complaints })
    }

    /// The way into ffmpeg, if `input` asked for a pipe.
    pub fn take_input(&mut self) -> Option<ChildStdin> {
        self.process.child.stdin.take()
    }

    /// The next picture to show, or `None` at the end. None follows an error.
    pub fn next_picture(&mut self) -> Result<Option<(Image, Logged)>> {
        let broken = |cause| Error::Invalid(format!("ffmpeg stopped inside a picture: {cause}"));
        if self.pixels.fill_buf().map_err(broken)?.is_empty() {
            return Ok(None);
        }
        let Ok(logged @ Logged { size: Some([width, height]), .. }) = self.logged.recv_timeout(PATIENCE) else {
            return Err(Error::Invalid("ffmpeg does not log a picture's size\n  it must be 4.4 or later".into()));
        };
        check_size(width, height)?;
        let stride = Encoding::Rgb8.row_bytes(width);
        let mut pixels = vec![0; stride * height as usize];
        self.pixels.read_exact(&mut pixels).map_err(broken)?;
        Ok(Some((Image::new(pixels, width, height, stride, Encoding::Rgb8)?, logged)))
    }

    /// Once the pictures have ended, gives ffmpeg's first complaints, if it had any or failed.
    pub fn finish(mut self) -> Result<(), String> {
        let ended = self.process.finish();
        let complaints = self.complaints.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if complaints.is_empty() { ended } else { Err(complaints.join("\n  ")) }
    }
}

/// Sends on what is logged of each picture, and returns the first errors.
fn read_log(log: impl Read, pictures: &Sender<Logged>) -> Vec<String> {
    let (mut picture, mut complaints, mut is_past_the_tags) = (Logged::default(), Vec::new(), false);
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = files::decode_text(&line);
        // The log begins with the file's own tags, which may say anything.
        is_past_the_tags |= line == "[info] Stream mapping:";
        if !is_past_the_tags && (line.starts_with("[info]") || line.starts_with(' ')) {
            continue;
        }
        let word_after = |key: &str| line.split_once(key)?.1.split_whitespace().next();
        if let Some((_, complaint)) = line.split_once("[error] ").or_else(|| line.split_once("[fatal] ")) {
            complaints.extend((complaints.len() < COMPLAINTS_KEPT).then(|| complaint.to_owned()));
        }
        if let Some(size) = word_after(" s:").and_then(size::parse) {
            let time_ns = word_after(" pts:").and_then(|micros| micros.parse::<i64>().ok()?.checked_mul(1000));
            picture = Logged { size: Some(size), time_ns, uuids: Vec::new() };
        } else if let Some(uuid) = word_after("UUID=") {
            picture.uuids.push(uuid.replace('-', ""));
        } else if line.contains("color_range:") && picture.size.is_some() {
            // This is the last line for each picture. Nobody listens once the run has been stopped.
            let _ = pictures.send(std::mem::take(&mut picture));
        }
    }
    complaints
}
