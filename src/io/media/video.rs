//! Reads and writes video files.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use image::RgbImage;
use tempfile::NamedTempFile;

use super::decoder::VideoDecoder;
use super::ffmpeg::{self, Process};
use crate::base::files;
use crate::data::frame::{NOMINAL_PERIOD_NS, check_size};
use crate::io::bag::extension_is;
use crate::{Error, Image, Result};

const EXTENSIONS: &[&str] = &[
    "mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "ts", "mts", "m2ts", "wmv", "flv", "ogv", "3gp", "h264",
    "264", "h265", "265", "hevc", "mjpg", "mjpeg", "y4m", "gif",
];
/// The extensions that can be written, with ffmpeg's name for each container.
const CONTAINERS: &[(&str, &str)] =
    &[("mp4", "mp4"), ("m4v", "mp4"), ("mov", "mov"), ("mkv", "matroska"), ("webm", "webm"), ("avi", "avi")];

pub(crate) fn is_video(path: &Path) -> bool {
    extension_is(path, EXTENSIONS)
}

/// With this prefix, no file name is taken for an option or a network address.
fn url(path: &Path) -> OsString {
    [OsString::from("file:"), path.into()].into_iter().collect()
}

/// A video file that ffmpeg can open.
pub(super) struct Video {
    path: PathBuf,
    pub rate: Option<f64>,
    pub frames: Option<u64>,
}

impl Video {
    pub fn probe(path: &Path) -> Result<Self> {
        if let Some(kind) = files::failed_download(&files::peek(path)?.0) {
            return Err(Error::file(path, kind));
        }
        let (report, complaints) = ffmpeg::probe(|command| {
            command.args(["-protocol_whitelist", "file", "-select_streams", "V:0", "-show_streams"]).arg(url(path))
        })?;
        let stream = &report["streams"][0];
        let side = |name: &str| stream[name].as_u64().filter(|&side| side > 0);
        let (Some(width), Some(height)) = (side("width"), side("height")) else {
            let cause = complaints.unwrap_or_else(|| "it has no video stream".into());
            return Err(Error::file(path, format!("ffmpeg cannot read it as a video: {cause}")));
        };
        check_size(width, height).map_err(|error| error.in_file(path))?;

        let rate = |name: &str| {
            let (frames, seconds) = stream[name].as_str()?.split_once('/')?;
            Some(frames.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?).filter(|rate| rate.is_normal())
        };
        Ok(Self {
            path: path.to_owned(),
            rate: rate("avg_frame_rate").or_else(|| rate("r_frame_rate")),
            frames: stream["nb_frames"].as_str().and_then(|count| count.parse().ok()),
        })
    }

    /// Each frame once, upright, with its time in nanoseconds. An error comes last, where the video was cut off or damaged.
    pub fn frames(self) -> impl Iterator<Item = Result<(Image, i64)>> + Send {
        let mut state = Some(VideoDecoder::start(|command| {
            command.args(["-nostdin", "-protocol_whitelist", "file", "-i"]).arg(url(&self.path))
        }));
        let (period_ns, mut last_ns) = (self.rate.map_or(NOMINAL_PERIOD_NS, |rate| (1e9 / rate) as i64), None);
        std::iter::from_fn(move || {
            let mut decoder = match state.take()? {
                Ok(running) => running,
                Err(error) => return Some(Err(error)),
            };
            match decoder.next_picture() {
                Ok(Some((image, logged))) => {
                    state = Some(Ok(decoder));
                    // A frame with no time, or none after the last, follows that at the video's rate.
                    let next_ns = last_ns.map_or(0, |last: i64| last.saturating_add(period_ns));
                    let time_ns = logged.time_ns.filter(|&own| Some(own) > last_ns).unwrap_or(next_ns);
                    Some(Ok((image, *last_ns.insert(time_ns))))
                }
                Ok(None) => {
                    let problem = format!("the video is cut off or damaged; ffmpeg says: {}", decoder.finish().err()?);
                    Some(Err(Error::file(&self.path, problem)))
                }
                Err(error) => Some(Err(error.in_file(&self.path))),
            }
        })
    }
}

/// Writes a video, which appears under its name once it is finished.
pub(crate) struct VideoWriter {
    process: Process,
    file: NamedTempFile,
    path: PathBuf,
    frames: u64,
}

impl VideoWriter {
    pub fn create(path: &Path, rate: f64) -> Result<Self> {
        let Some((_, container)) = CONTAINERS.iter().find(|(extension, _)| extension_is(path, &[extension])) else {
            let known: Vec<&str> = CONTAINERS.iter().map(|(extension, _)| *extension).collect();
            return Err(Error::Usage(format!("{}: a video is written as {}", path.display(), known.join(", "))));
        };
        let file = files::temporary_beside(path)?;
        let process = Process::start("ffmpeg", |command| {
            command.args(["-f", "image2pipe", "-c:v", "ppm", "-framerate", &rate.to_string(), "-i", "pipe:0"]);
            // Players want 4:2:0, which needs even sides.
            command.args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-q:v", "2"]);
            command.args(["-f", container, "-y"]).arg(url(file.path())).stdin(Stdio::piped()).stdout(Stdio::null())
        })?;
        Ok(Self { process, file, path: path.to_owned(), frames: 0 })
    }

    /// Adds a frame. One of another size is scaled to that of the first.
    pub fn write(&mut self, picture: &RgbImage) -> Result<()> {
        let header = format!("P6\n{} {}\n255\n", picture.width(), picture.height());
        let mut pipe = self.process.child.stdin.iter();
        self.frames += 1;
        pipe.try_for_each(|mut pipe| pipe.write_all(header.as_bytes()).and_then(|()| pipe.write_all(picture)))
            .or_else(|cause| self.end().and(Err(Error::io("write", &self.path)(cause))))
    }

    fn end(&mut self) -> Result<()> {
        self.process.finish().map_err(|cause| Error::file(&self.path, format!("ffmpeg cannot write it: {cause}")))
    }

    pub fn finish(mut self) -> Result<()> {
        if self.frames == 0 {
            tracing::warn!("{} is not written: there is no frame for it", self.path.display());
            return Ok(());
        }
        self.end()?;
        files::commit(self.file, &self.path)
    }
}
