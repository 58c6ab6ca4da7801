//! Finds the picture of a frame again: for the report, and for the size that YOLO's fractions need.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use image::RgbImage;

use super::pairing::pair;
use super::set::{BoxSet, Format, FrameIdentity};
use crate::io::media::{Media, Selection};
use crate::{Error, Image, Result};

/// Where pictures are looked for: the inputs of the command line, of which there may be none.
#[derive(Clone, Copy)]
pub(crate) struct PictureSource<'a> {
    inputs: &'a [PathBuf],
    selection: &'a Selection,
}

/// One frame as each set knows it.
pub(super) type KnownFrame<'a> = Vec<(&'a BoxSet, &'a FrameIdentity)>;

/// Where a picture file may be: as named, or in the usual places beside its labels.
fn places(set: &BoxSet, frame: &FrameIdentity) -> Vec<PathBuf> {
    let named = Path::new(&frame.folder).join(frame.name());
    let beside = set.path.parent().unwrap_or(Path::new(""));
    match set.format {
        Format::Yolo | Format::Kitti | Format::Voc => {
            let own = &frame.folder;
            let swapped = own.rsplit_once("labels").map(|(before, after)| format!("{before}images{after}"));
            let siblings = ["images", "JPEGImages", "image_2"].map(|name| format!("{own}/../{name}"));
            let files = |folder: String| {
                ["jpg", "png", "jpeg", "JPG", "bmp"].map(|end| Path::new(&folder).join(format!("{}.{end}", frame.stem)))
            };
            [own.clone()].into_iter().chain(swapped).chain(siblings).flat_map(files).collect()
        }
        _ if frame.extension.is_empty() => Vec::new(),
        Format::Coco => ["", "images", "data", "../images"].map(|folder| beside.join(folder).join(&named)).into(),
        _ => vec![named.clone(), beside.join(&named)],
    }
}

impl<'a> PictureSource<'a> {
    pub fn new(inputs: &'a [PathBuf], selection: &'a Selection) -> Result<Self> {
        if inputs.is_empty() && (!selection.topics.is_empty() || selection.every.is_some()) {
            let advice = "topics of boxes are chosen by --truth-topic, --detections-topic, --topic-a and --topic-b";
            return Err(Error::Usage(format!("--topic and --every choose frames of an INPUT\n  {advice}")));
        }
        inputs.iter().try_for_each(|input| input.metadata().map(drop).map_err(Error::io("open", input)))?;
        Ok(Self { inputs, selection })
    }

    /// Gives `each` the picture of every `wanted` frame that can be found.
    ///
    /// It looks in the inputs and beside the labels. With no inputs, it also looks in the videos and bags that the
    /// frames came from.
    pub(super) fn visit(&self, wanted: &[KnownFrame<'_>], mut each: impl FnMut(usize, RgbImage)) {
        let mut found = vec![false; wanted.len()];
        if !self.inputs.is_empty() {
            search(self.inputs, self.selection, wanted, &mut found, &mut each);
        }
        let mut sources = BTreeSet::new();
        for (at, known) in wanted.iter().enumerate().filter(|(at, _)| !found[*at]).collect::<Vec<_>>() {
            let mut files = known.iter().flat_map(|(set, frame)| places(set, frame)).filter(|file| file.is_file());
            if let Some(picture) = files.find_map(|file| Image::open(file).ok()?.frame().to_rgb().ok()) {
                found[at] = true;
                each(at, picture);
            } else if self.inputs.is_empty() {
                let recorded = known.iter().filter(|(_, frame)| frame.key.is_some() || frame.stamp.is_some());
                sources.extend(recorded.map(|(_, frame)| PathBuf::from(frame.camera().0)).filter(|path| path.exists()));
            }
        }
        for source in sources {
            search(&[source], &Selection::default(), wanted, &mut found, &mut each);
        }
    }
}

/// Reads the inputs twice: to learn which frames they have, and to decode those that are wanted.
fn search(
    inputs: &[PathBuf],
    selection: &Selection,
    wanted: &[KnownFrame<'_>],
    found: &mut [bool],
    each: &mut impl FnMut(usize, RgbImage),
) {
    // Errors are dropped: scoring has reported them already, and here they only leave a picture out.
    let frames = || Media::open(inputs, selection).into_iter().flatten().flatten();
    let all: Vec<FrameIdentity> = frames().map(|input| FrameIdentity::of_key(&input.origin.key)).collect();
    let (all, mut chosen) = (all.iter().collect::<Vec<_>>(), HashMap::new());
    for side in 0..wanted.first().map_or(0, Vec::len) {
        let known: Vec<&FrameIdentity> = wanted.iter().map(|known| known[side].1).collect();
        for (at, place) in pair(&known, &all).pairs() {
            if !found[at] && !chosen.contains_key(&place) {
                found[at] = true;
                chosen.insert(place, at);
            }
        }
    }
    let count = chosen.keys().max().map_or(0, |last| last + 1);
    for (place, input) in frames().take(count).enumerate() {
        if let Some(&at) = chosen.get(&place)
            && let Ok(picture) = input.decode(crate::Image::decode).and_then(|(_, picture)| picture.to_rgb())
        {
            each(at, picture);
        }
    }
}
