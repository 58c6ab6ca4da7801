//! Writes frames out: with their boxes for `--annotate`, and untouched for `--save-frames`.

use std::collections::HashSet;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::time::Duration;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageFormat, RgbImage};
use rayon::prelude::*;

use crate::base::{files, limits};
use crate::io::bag::extension_is;
use crate::io::media::video::{self, VideoWriter};
use crate::io::media::{Media, Origin, names};
use crate::io::picture::Picture;
use crate::perception::sink::{Detected, Scanned};
use crate::perception::{draw, track};
use crate::{Error, Result};

const JPEG_QUALITY: u8 = 92;
/// The extensions that a picture can be written with.
const WRITABLE: &[&str] = &["jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp"];

/// Hands out paths that nothing else in this run has, and that may be written.
struct OutputPaths {
    taken: HashSet<PathBuf>,
    /// The real paths of the pictures and videos that are read.
    inputs: HashSet<PathBuf>,
    force: bool,
}

impl OutputPaths {
    /// `wanted`, or if two frames have one name, `<stem>__2` and so on.
    fn claim(&mut self, wanted: PathBuf) -> Result<PathBuf> {
        let mut path = wanted.clone();
        for number in 2.. {
            if self.taken.insert(path.clone()) {
                break;
            }
            path = with_suffix(&wanted, &number.to_string());
        }
        if path != wanted {
            tracing::warn!("two frames are named {}: one is written as {}", wanted.display(), path.display());
        }
        if path.canonicalize().is_ok_and(|real| self.inputs.contains(&real)) {
            return Err(Error::file(path, "is an input, and is never replaced\n  write to another place"));
        }
        files::check_replaceable(&path, self.force)?;
        Ok(path)
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("__{suffix}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}

enum Annotated {
    Nowhere,
    File(PathBuf),
    Folder(PathBuf),
    /// One for each sequence.
    Videos(Vec<VideoWriter>),
}

impl Annotated {
    fn at(path: &Path, media: &Media, paths: &mut OutputPaths) -> Result<Self> {
        if path.is_dir() {
            Ok(Self::Folder(path.to_owned()))
        } else if video::is_video(path) {
            let writers = media.sequences().iter().map(|sequence| {
                let name = names::sequence_name(&sequence.source, sequence.topic.as_deref());
                let path = if media.sequences().len() == 1 { path.to_owned() } else { with_suffix(path, &name) };
                let rate = sequence.rate().unwrap_or(1e9 / track::NOMINAL_PERIOD_NS as f64).min(1000.0);
                VideoWriter::create(&paths.claim(path)?, rate / media.every() as f64)
            });
            writers.collect::<Result<_>>().map(Self::Videos)
        } else if !extension_is(path, WRITABLE) {
            Ok(Self::Folder(path.to_owned()))
        } else if media.total() == Some(1) {
            paths.claim(path.to_owned()).map(Self::File)
        } else {
            let problem = "names one picture, and the input has more frames: give a folder or a video";
            Err(Error::Usage(format!("--annotate {} {problem}", path.display())))
        }
    }
}

/// A frame, and the files that it goes to.
struct WriteJob {
    frame: Detected<Origin>,
    /// Those of its detections, once they have come.
    ranges: Option<Vec<Option<f64>>>,
    annotated: Option<PathBuf>,
    saved: Option<PathBuf>,
}

/// Collects frames, and draws and encodes them on all cores.
pub(crate) struct PictureWriter {
    annotated: Annotated,
    saved: Option<PathBuf>,
    paths: OutputPaths,
    /// Those whose ranges are still to come, in order.
    waiting: Vec<WriteJob>,
    jobs: Vec<WriteJob>,
}

impl PictureWriter {
    pub fn new(media: &Media, annotate: Option<&Path>, save: Option<&Path>, force: bool) -> Result<Self> {
        let writes = annotate.is_some() || save.is_some();
        let inputs = media.files().iter().filter(|_| writes).filter_map(|file| file.canonicalize().ok()).collect();
        let mut paths = OutputPaths { taken: HashSet::new(), inputs, force };
        let annotated = annotate.map_or(Ok(Annotated::Nowhere), |path| Annotated::at(path, media, &mut paths))?;
        Ok(Self { annotated, saved: save.map(Path::to_owned), paths, waiting: Vec::new(), jobs: Vec::new() })
    }

    pub fn writes_files(&self) -> bool {
        !matches!(self.annotated, Annotated::Nowhere) || self.saved.is_some()
    }

    pub fn add(&mut self, frame: Detected<Origin>) -> Result<()> {
        if !self.writes_files() {
            return Ok(());
        }
        let stem = frame.input.tag.key.stem();
        let (annotated_name, saved_name) = match &frame.input.reading {
            Picture::File(_, file) => {
                let own = PathBuf::from(file.file_name().unwrap_or_default());
                (if extension_is(file, WRITABLE) { own.clone() } else { format!("{stem}.jpg").into() }, own)
            }
            picture => {
                let format = picture.compressed().and_then(|bytes| image::guess_format(bytes).ok());
                let extension = format.and_then(|format| format.extensions_str().first()).unwrap_or(&"png");
                (format!("{stem}.jpg").into(), format!("{stem}.{extension}").into())
            }
        };
        let annotated = match &self.annotated {
            Annotated::File(path) => Some(path.clone()),
            Annotated::Folder(folder) => Some(self.paths.claim(folder.join(annotated_name))?),
            Annotated::Nowhere | Annotated::Videos(_) => None,
        };
        let saved = self.saved.as_ref().map(|folder| self.paths.claim(folder.join(saved_name))).transpose()?;
        self.waiting.push(WriteJob { frame, ranges: None, annotated, saved });
        self.take_placed();
        if self.jobs.len() >= rayon::current_num_threads() { self.flush() } else { Ok(()) }
    }

    /// Draws a lidar's sweep from above.
    pub fn add_sweep(&mut self, sweep: &Scanned<Origin>) -> Result<()> {
        match &mut self.annotated {
            Annotated::Nowhere => Ok(()),
            Annotated::File(path) => save(&draw::from_above(sweep).into(), path),
            Annotated::Folder(folder) => {
                let path = self.paths.claim(folder.join(format!("{}.png", sweep.input.tag.key.stem())))?;
                save(&draw::from_above(sweep).into(), &path)
            }
            Annotated::Videos(videos) => videos[sweep.input.sensor].write(&draw::from_above(sweep)),
        }
    }

    /// Moves on the frames that wait no longer. A camera's frames are placed in order, and so stay in order.
    fn take_placed(&mut self) {
        self.waiting.iter_mut().for_each(|job| job.ranges = job.frame.take_ranges(Duration::ZERO));
        self.jobs.extend(self.waiting.extract_if(.., |job| job.ranges.is_some()));
    }

    fn flush(&mut self) -> Result<()> {
        let to_video = matches!(self.annotated, Annotated::Videos(_));
        let drawn: Vec<_> = self.jobs.par_iter().map(|job| job.write(to_video)).collect::<Result<_>>()?;
        for (job, picture) in self.jobs.drain(..).zip(drawn) {
            if let (Annotated::Videos(videos), Some(picture)) = (&mut self.annotated, picture) {
                videos[job.frame.input.sensor].write(&picture)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.take_placed();
        self.flush()?;
        match self.annotated {
            Annotated::Videos(videos) => videos.into_iter().try_for_each(VideoWriter::finish),
            _ => Ok(()),
        }
    }
}

impl WriteJob {
    /// Writes the frame's files, and returns its annotated picture if one was needed.
    fn write(&self, to_video: bool) -> Result<Option<RgbImage>> {
        let picture = &self.frame.input.reading;
        if let Some(path) = &self.saved {
            match (picture, picture.compressed()) {
                (Picture::File(_, file), _) => {
                    files::write_atomically(path, &[&files::read(file, limits::MESSAGE_BYTES)?])?;
                }
                (_, Some(bytes)) => files::write_atomically(path, &[bytes])?,
                _ => save(&picture.frame()?.to_picture()?, path)?,
            }
        }
        if !to_video && self.annotated.is_none() {
            return Ok(None);
        }
        let mut drawn = picture.to_rgb()?;
        draw::annotate(&mut drawn, &self.frame.detections, self.ranges.as_deref().unwrap_or_default());
        let drawn = DynamicImage::from(drawn);
        self.annotated.iter().try_for_each(|path| save(&drawn, path))?;
        Ok(Some(drawn.into_rgb8()))
    }
}

/// Encodes `picture` in the format that the extension names.
fn save(picture: &DynamicImage, path: &Path) -> Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    let encoded = ImageFormat::from_path(path).and_then(|format| match format {
        ImageFormat::Jpeg => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)),
        format => picture.write_to(&mut bytes, format),
    });
    encoded.map_err(|error| Error::file(path, format!("cannot encode the picture: {error}")))?;
    files::write_atomically(path, &[bytes.get_ref()])
}
