//! Boxes on frames: the one form that truth and detections take, whatever they were read from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::coco_ids::CocoIds;
use super::findings::Source;
use super::latency::Latency;
use super::measure::{Kind, Measure};
use super::object::{Object, Rect};
use super::provenance::Provenance;
use super::shape::Shape;
use crate::base::limits;
use crate::io::media::{FrameKey, names};
use crate::replay::record::Record;
use crate::settings::Backend;
use crate::{Error, Result};

/// One stream of stamped messages.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct MessageStream {
    /// The bag's path, or its name where only that is known.
    pub source: Arc<str>,
    /// The bag's name as saved frames have it.
    pub bag: String,
    pub topic: Arc<str>,
    /// The header's, or empty where that is not known.
    pub frame_id: String,
    /// Whether `bag` and `topic` are those of the images, not of a topic of boxes.
    pub of_images: bool,
}

/// What identifies a frame. Each format fills in the fields that it knows.
#[derive(Debug, Clone, Default)]
pub(super) struct FrameIdentity {
    /// The folder, with `/` between its parts, the stem and the extension of the frame's file name.
    pub folder: String,
    pub stem: String,
    pub extension: String,
    pub key: Option<FrameKey>,
    pub stamp: Option<(MessageStream, i64)>,
    /// Its place in its sequence, from 0.
    pub number: Option<u64>,
    /// The COCO file that lists it, and its place there.
    pub listed: Option<(Arc<Path>, usize)>,
}

impl MessageStream {
    pub fn of_images(source: Arc<str>, topic: Arc<str>) -> Self {
        Self { bag: names::bag_name(&source), source, topic, frame_id: String::new(), of_images: true }
    }
}

impl FrameIdentity {
    /// A picture's path, or a saved frame's, from any system.
    pub fn of_file(path: &str) -> Self {
        let path = path.trim().replace('\\', "/");
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let is_picture = |(_, extension): &(&str, &str)| image::ImageFormat::from_extension(extension).is_some();
        let (stem, extension) = name.rsplit_once('.').filter(is_picture).unwrap_or((name, ""));
        let stamp = names::parse(undecorated(stem))
            .map(|saved| (MessageStream::of_images(saved.bag.into(), saved.topic.into()), saved.stamp_ns));
        Self { folder: folder.into(), stem: stem.into(), extension: extension.into(), stamp, ..Self::default() }
    }

    /// The frame that a file of labels is named after.
    pub fn of_label_file(file: &Path) -> Self {
        Self::of_file(&file.with_extension("").to_string_lossy())
    }

    pub fn of_key(key: &FrameKey) -> Self {
        let (stem, file) = (key.stem(), Self::of_file(&key.source));
        let own = match (&key.topic, key.stamp_ns) {
            (Some(topic), Some(stamp)) => {
                let stream = MessageStream::of_images(key.source.clone(), topic.clone());
                Self { stem, stamp: Some((stream, stamp)), ..Self::default() }
            }
            _ if file.extension.is_empty() && file.stem != stem => Self { stem, ..Self::default() },
            _ => file,
        };
        Self { key: Some(key.clone()), number: Some(key.frame), ..own }
    }

    /// Whether it is known to be of a bag, a video or a sequence of tracks.
    pub fn is_recorded(&self) -> bool {
        self.stamp.is_some() || (self.number.is_some() && self.extension.is_empty())
    }

    /// The frame's name in messages and reports.
    pub fn name(&self) -> String {
        match (&self.stamp, self.number) {
            _ if !self.extension.is_empty() => format!("{}.{}", self.stem, self.extension),
            _ if !self.stem.is_empty() => self.stem.clone(),
            (Some((stream, stamp)), _) => format!("{} at {stamp}", stream.topic),
            (_, number) => format!("frame {}", number.unwrap_or_default() + 1),
        }
    }

    /// The bag and topic, the video or the folder that it is from.
    pub fn camera(&self) -> (&str, Option<&str>) {
        match (&self.key, &self.stamp) {
            (Some(key), _) if self.extension.is_empty() => (&key.source, key.topic.as_deref()),
            (_, Some((stream, _))) => (&stream.source, Some(&stream.topic)),
            _ => (if self.folder.is_empty() { "." } else { &self.folder }, None),
        }
    }
}

/// A stem without what labelling tools add to it: Label Studio's `1a2b3c4d-` and Roboflow's `_jpg.rf.1a2b`.
pub(super) fn undecorated(stem: &str) -> &str {
    let stem = stem.split_once(".rf.").and_then(|(own, _)| own.rsplit_once('_')).map_or(stem, |(own, _)| own);
    let is_hash = |text: &str| {
        // Eight plain digits are more likely a date.
        text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) && text.parse::<u32>().is_err()
    };
    stem.split_once('-').filter(|(prefix, _)| is_hash(prefix)).map_or(stem, |(_, own)| own)
}

/// The boxes of one frame.
#[derive(Debug, Clone, Default)]
pub(super) struct FrameBoxes {
    pub identity: FrameIdentity,
    pub size: Option<[u32; 2]>,
    pub objects: Vec<Object>,
    /// How long the detector took, if it ran just now.
    pub milliseconds: Option<f64>,
}

impl FrameBoxes {
    pub fn new(identity: FrameIdentity) -> Self {
        Self { identity, ..Self::default() }
    }

    /// An empty frame that is known only by its place in its sequence.
    pub fn numbered(number: u64) -> Self {
        Self::new(FrameIdentity { number: Some(number), ..FrameIdentity::default() })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Class {
    pub name: String,
    /// Its index in a model or a list of names. COCO's category ids are not that.
    pub index: Option<u32>,
    /// The threshold that the robot has for it, if these are detections.
    pub threshold: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Model,
    JsonLines,
    Coco,
    /// COCO results with no COCO truth to list their frames.
    BareCocoResults,
    /// Boxes are fractions of the frame.
    Yolo,
    Kitti,
    Voc,
    Mot,
    Topic,
}

/// What ran a model.
#[derive(Debug, Clone)]
pub(super) struct RanOn {
    pub backend: Backend,
    /// The library, the precision and the hardware.
    pub description: String,
}

/// The truth, or what one detector found.
#[derive(Debug, Clone)]
pub(crate) struct BoxSet {
    /// The file or the model.
    pub(super) path: PathBuf,
    /// Its name in messages and reports.
    pub(crate) title: String,
    pub(super) format: Format,
    /// Every object has the shape that this scores.
    pub(super) measure: Measure,
    pub(super) ran_on: Option<RanOn>,
    pub(super) provenance: Provenance,
    /// The `score_threshold` that the robot runs at, if these are detections.
    pub(super) threshold: f64,
    pub(super) classes: Vec<Class>,
    /// Whether `classes` has all that could have occurred, not only those that did.
    pub(super) classes_complete: bool,
    /// Whether the user chose the classes.
    pub(super) classes_chosen: bool,
    pub(super) frames: Vec<FrameBoxes>,
    /// For a COCO file: what its image and category ids stand for, for reading results.
    pub(super) coco_ids: Option<CocoIds>,
    /// What the reader should know about how it was read.
    pub(super) notes: Vec<String>,
    /// The number of frames, messages and parts of files that could not be read.
    pub(crate) rejected: u64,
    by_name: HashMap<String, usize>,
}

impl BoxSet {
    pub(super) fn new(path: &Path, format: Format, measure: &Measure) -> Self {
        Self {
            path: path.to_owned(),
            title: path.display().to_string(),
            format,
            measure: measure.clone(),
            ran_on: None,
            provenance: Provenance::default(),
            threshold: 0.0,
            classes: Vec::new(),
            classes_complete: false,
            classes_chosen: false,
            frames: Vec::new(),
            coco_ids: None,
            notes: Vec::new(),
            rejected: 0,
            by_name: HashMap::new(),
        }
    }

    /// For KITTI's and Pascal VOC's labels. They have only boxes, so it is an error to score more.
    pub(super) fn of_boxes(path: &Path, format: Format, measure: &Measure) -> Result<Self> {
        match measure.kind {
            Kind::Bbox => Ok(Self::new(path, format, measure)),
            kind => Err(lacks_shapes(kind, "KITTI's and Pascal VOC's labels")),
        }
    }

    /// The place in `classes` of this name, which is added if it is new.
    pub(super) fn class(&mut self, name: &str, index: Option<u32>) -> Result<usize> {
        if let Some(&known) = self.by_name.get(name) {
            return Ok(known);
        }
        limits::CLASSES.check(self.classes.len() + 1)?;
        self.by_name.insert(name.to_owned(), self.classes.len());
        self.classes.push(Class { name: name.to_owned(), index, threshold: None });
        Ok(self.classes.len() - 1)
    }

    /// Renames each class, or with `None` removes it and its boxes. Classes that get one name merge.
    pub(super) fn rename_classes(&mut self, new_name: impl Fn(usize, &Class) -> Option<String>) -> Result<()> {
        self.by_name.clear();
        let mut places = Vec::new();
        for (at, class) in std::mem::take(&mut self.classes).iter().enumerate() {
            places.push(new_name(at, class).map(|name| self.class(&name, class.index)).transpose()?);
        }
        for frame in &mut self.frames {
            frame.objects.retain_mut(|object| places[object.class].map(|place| object.class = place).is_some());
        }
        Ok(())
    }

    /// Whether a frame with nothing in it leaves no trace in the file.
    pub(super) fn omits_empty_frames(&self) -> bool {
        matches!(self.format, Format::BareCocoResults | Format::Mot)
    }

    /// Whether these are tracks in MOT columns.
    pub(crate) fn is_tracks(&self) -> bool {
        self.format == Format::Mot
    }

    pub(crate) fn ran_on_cpu(&self) -> bool {
        self.ran_on.as_ref().is_some_and(|ran_on| ran_on.backend == Backend::Cpu)
    }

    /// The title, and for a model what ran it.
    pub(super) fn full_title(&self) -> String {
        match &self.ran_on {
            Some(ran_on) => format!("{} ({})", self.title, ran_on.description),
            None => self.title.clone(),
        }
    }

    pub(super) fn as_source(&self, role: &'static str) -> Source<'_> {
        Source { role, title: self.full_title(), provenance: &self.provenance }
    }

    pub(super) fn latency(&self) -> Option<Latency> {
        Latency::of(self.frames.iter().filter_map(|frame| frame.milliseconds))
    }

    pub(super) fn identities(&self) -> Vec<&FrameIdentity> {
        self.frames.iter().map(|frame| &frame.identity).collect()
    }

    /// The frame of `record`. Its classes are added to the set's.
    pub(super) fn frame_of(&mut self, record: &Record) -> Result<FrameBoxes> {
        let mut objects = Vec::with_capacity(record.detections.len());
        for found in &record.detections {
            let class = self.class(&found.class_name, Some(found.class_index))?;
            let object = Object::new(class, Rect::from_corners(found.corners), found.score);
            let object = Object { track: found.track_id, ..object };
            objects.push(match (self.measure.kind, &found.mask, &found.keypoints[..], found.rbox) {
                (Kind::Bbox, ..) => object,
                (Kind::Segm, Some(mask), ..) => object.with_shape(Shape::Mask(mask.clone())),
                (Kind::Keypoints, _, points @ [_, ..], _) => object.with_shape(Shape::Pose(points.into())),
                (Kind::Obb, .., Some(numbers)) => object.with_shape(Shape::turned(numbers)),
                (kind, ..) => {
                    return Err(lacks_shapes(kind, &format!("the detections of {}", record.key.source)));
                }
            });
        }
        let size = Some([record.width, record.height]);
        Ok(FrameBoxes { size, objects, ..FrameBoxes::new(FrameIdentity::of_key(&record.key)) })
    }
}

/// The error for `holder`, a plural, which has only boxes where more is to be scored.
pub(super) fn lacks_shapes(kind: Kind, holder: &str) -> Error {
    Error::Invalid(format!("{holder} have no {}, which `--kind {kind}` scores", kind.noun()))
}
