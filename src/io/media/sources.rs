//! Tells what kind of input a path is, and makes a source of frames from it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cameras::Content;
use super::video_topic::VideoTopic;
use super::{Frames, Payload, Selection, Sequence, SequenceKind, cameras, lidars, video};
use crate::base::files;
use crate::io::bag::{self, Bag, Topic};
use crate::io::cloud_file::{NOT_A_CLOUD, is_cloud_file};
use crate::{Error, Result};

const PICTURE_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "bmp", "pbm", "pgm", "ppm", "pnm", "tif", "tiff", "webp"];

/// Collects the sequences of a list of inputs.
pub(super) struct Finder<'a> {
    sequences: Vec<Sequence>,
    /// Every picture and video.
    pub files: Vec<PathBuf>,
    topics: &'a [String],
    lidars: Option<&'a [String]>,
    /// The `topics` that no bag has had so far.
    unmatched: BTreeSet<&'a str>,
    /// The sequence of the pictures that are named one by one.
    loose: Option<usize>,
}

fn is_picture_inside(path: &Path) -> bool {
    path.is_file() && files::peek(path).is_ok_and(|(start, _)| image::guess_format(&start).is_ok())
}

fn is_picture(path: &Path) -> bool {
    bag::extension_is(path, PICTURE_EXTENSIONS) || (path.extension().is_none() && is_picture_inside(path))
}

/// Makes an iterator only when its first item is asked for.
fn lazily<I: Iterator>(start: impl FnOnce() -> I) -> impl Iterator<Item = I::Item> {
    std::iter::once_with(start).flatten()
}

impl<'a> Finder<'a> {
    pub fn new(Selection { topics, lidars, .. }: &'a Selection) -> Self {
        Self {
            sequences: Vec::new(),
            files: Vec::new(),
            topics,
            lidars: lidars.as_deref(),
            unmatched: topics.iter().map(String::as_str).collect(),
            loose: None,
        }
    }

    pub fn finish(self) -> Result<Vec<Sequence>> {
        match (self.unmatched.first(), self.sequences.iter().find_map(|sequence| sequence.bag.as_ref())) {
            (None, _) => Ok(self.sequences),
            (Some(topic), Some(bag)) => Err(bag.lacks(&format!("topic {topic}"))),
            (Some(_), None) => Err(Error::Usage("--topic is for bags, and no input is one".into())),
        }
    }

    pub fn add(&mut self, path: &Path) -> Result<Vec<Frames>> {
        if bag::is_bag(path) {
            Ok(vec![self.add_bag(path)?])
        } else if path.is_dir() {
            self.add_folder(path)
        } else if is_cloud_file(path) && self.lidars.is_none() && !is_picture_inside(path) {
            Err(Error::file(path, "is a point cloud, and the model is a camera's"))
        } else if !is_cloud_file(path) && self.lidars.is_some() {
            Err(Error::file(path, NOT_A_CLOUD))
        } else if video::is_video(path) {
            Ok(vec![self.add_video(path)?])
        } else {
            let index = self.loose.unwrap_or_else(|| self.push(path, SequenceKind::Images, Some(0)));
            self.loose = Some(index);
            self.sequences[index].count.iter_mut().for_each(|count| *count += 1);
            Ok(vec![self.pictures(index, vec![path.to_owned()])])
        }
    }

    fn push(&mut self, path: &Path, kind: SequenceKind, count: Option<u64>) -> usize {
        self.sequences.push(Sequence {
            source: path.to_string_lossy().into(),
            topic: None,
            kind,
            compressed: false,
            bag: None,
            siblings: self.sequences.len()..self.sequences.len() + 1,
            count,
            video_rate: None,
            seen: 0,
        });
        self.sequences.len() - 1
    }

    fn pictures(&mut self, index: usize, files: Vec<PathBuf>) -> Frames {
        self.files.extend_from_slice(&files);
        Box::new(files.into_iter().map(move |file| Ok((index, Payload::File(file), None))))
    }

    /// A folder's pictures or point clouds; or its videos, if it has no picture.
    fn add_folder(&mut self, folder: &Path) -> Result<Vec<Frames>> {
        let is_wanted = if self.lidars.is_some() { is_cloud_file } else { is_picture };
        let (pictures, mut others): (Vec<_>, Vec<_>) =
            bag::files_in(folder)?.into_iter().partition(|file| is_wanted(file));
        let (mut found, is_camera) = (Vec::new(), self.lidars.is_none());
        if pictures.is_empty() {
            for file in others.extract_if(.., |file| is_camera && video::is_video(file)) {
                found.push(match self.add_video(&file) {
                    Err(error @ Error::Missing { .. }) => return Err(error),
                    Err(error) => Box::new(std::iter::once(Err(error))),
                    Ok(frames) => frames,
                });
            }
        } else {
            if let Some([first, second]) = pictures.windows(2).find(|pair| misnumbered(&pair[0], &pair[1])) {
                let (first, second) = (first.display(), second.display());
                tracing::warn!("{first} is read before {second}: pad the numbers with zeros if order matters");
            }
            let index = self.push(folder, SequenceKind::Images, Some(pictures.len() as u64));
            found.push(self.pictures(index, pictures));
        }
        if found.is_empty() {
            let what = if is_camera { "picture, video" } else { "point cloud" };
            let advice = "the folders inside it are not searched: name them, as in FOLDER/*";
            return Err(Error::file(folder, format!("holds no {what} or bag\n  {advice}")));
        }
        if let Some(example) = others.first() {
            tracing::info!("skipping {} other files, such as {}", others.len(), example.display());
        }
        Ok(found)
    }

    fn add_video(&mut self, path: &Path) -> Result<Frames> {
        let video = video::Video::probe(path)?;
        let index = self.push(path, SequenceKind::Video, video.frames);
        self.files.push(path.to_owned());
        self.sequences[index].video_rate = video.rate;
        let stored = move |(image, time_ns)| (index, Payload::Pixels(image, time_ns), None);
        Ok(Box::new(lazily(|| video.frames()).map(move |frame| frame.map(stored))))
    }

    fn add_bag(&mut self, path: &Path) -> Result<Frames> {
        let bag = Bag::open(path)?;
        self.unmatched.retain(|topic| bag.find(topic).is_none());
        let first = self.sequences.len();
        let cameras = match self.lidars {
            Some(configured) => {
                lidars::choose(&bag, self.topics, configured)?.into_iter().map(|topic| (topic, Content::Raw)).collect()
            }
            None => cameras::choose(&bag, self.topics)?,
        };
        for (topic, content) in &cameras {
            let index = self.push(path, SequenceKind::Bag, Some(topic.count));
            let sequence = &mut self.sequences[index];
            (sequence.topic, sequence.bag) = (Some(topic.name.clone()), Some(bag.clone()));
            sequence.compressed = *content == Content::Compressed;
        }
        let siblings = first..self.sequences.len();
        self.sequences[first..].iter_mut().for_each(|sequence| sequence.siblings = siblings.clone());
        Ok(Box::new(lazily(move || {
            bag_frames(&bag, cameras, first).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }
}

/// The frames of a bag's `cameras`, whose sequences begin at `first`.
fn bag_frames(bag: &Bag, cameras: Vec<(Topic, Content)>, first: usize) -> Result<Frames> {
    let names: Vec<Arc<str>> = cameras.iter().map(|(topic, _)| topic.name.clone()).collect();
    let open = |(topic, content): &(Topic, Content)| (*content == Content::Video).then(|| VideoTopic::open(bag, topic));
    let mut videos: Vec<_> = cameras.iter().map(|camera| open(camera).transpose()).collect::<Result<_>>()?;
    let places: HashMap<Arc<str>, usize> = names.iter().cloned().zip(0..).collect();
    Ok(Box::new(bag.read(&names).flat_map(move |message| {
        let at = message.as_ref().ok().and_then(|message| places.get(&message.topic)).copied().unwrap_or(0);
        let due = match (message, &mut videos[at]) {
            (Ok(packet), Some(video)) => video.push(&packet),
            (other, _) => vec![other],
        };
        let payload = if cameras[at].1 == Content::Compressed { Payload::Compressed } else { Payload::Raw };
        due.into_iter().map(move |frame| frame.map(|frame| (first + at, payload(frame.data), Some(frame.log_time))))
    })))
}

/// Whether name order puts these against the order of their numbers, as with `10.jpg` and `2.jpg`.
fn misnumbered(first: &Path, second: &Path) -> bool {
    let [first, second] = [first, second].map(|file| bag::numbered_order(&file.with_extension("")));
    first.0 == second.0 && first.1 > second.1
}
