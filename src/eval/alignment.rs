//! Two sets of boxes, lined up frame by frame and class by class, and what is left out of each.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::classes::SharedClasses;
use super::measure::{Kind, Measure};
use super::notes::listing;
use super::object::Object;
use super::pairing::pair;
use super::pictures::KnownFrame;
use super::set::{BoxSet, Format, FrameBoxes};
use super::shape::pose;
use crate::{Error, Result};

/// A frame of two sets. A set that omits empty frames may lack it.
pub(super) type FramePair<'a> = [Option<&'a FrameBoxes>; 2];

/// Two sets, lined up.
pub(super) struct Alignment<'a> {
    pub sets: [&'a BoxSet; 2],
    pub frames: Vec<FramePair<'a>>,
    pub classes: SharedClasses,
    /// The names of each side's frames that are left out.
    pub unpaired: [Vec<String>; 2],
    pub notes: Vec<String>,
}

impl<'a> Alignment<'a> {
    /// With `truth`, the left side is the truth. Fails if the sets share no frame or no class.
    pub fn new(sets: [&'a BoxSet; 2], truth: bool) -> Result<Self> {
        let identities = sets.map(BoxSet::identities);
        let pairing = pair(&identities[0], &identities[1]);
        let (mut frames, mut unpaired) = (Vec::new(), [Vec::new(), Vec::new()]);
        let left = sets[0]
            .frames
            .iter()
            .zip(&pairing.partner)
            .map(|(frame, at)| [Some(frame), at.map(|at| &sets[1].frames[at])]);
        let right = sets[1]
            .frames
            .iter()
            .zip(&pairing.taken)
            .filter(|(_, taken)| !**taken)
            .map(|(frame, _)| [None, Some(frame)]);
        for paired in left.chain(right) {
            match paired {
                [Some(frame), None] if !sets[1].omits_empty_frames() => unpaired[0].push(frame.identity.name()),
                [None, Some(frame)] if truth || !sets[0].omits_empty_frames() => {
                    unpaired[1].push(frame.identity.name())
                }
                _ => frames.push(paired),
            }
        }
        let refuse = |what: &str, lists: [Vec<String>; 2], advice: &str| {
            let [a, b] = [0, 1].map(|side| listing(&sets[side].title, &lists[side]));
            Err(Error::Invalid(format!("no {what} is in both of\n  {a}\n  {b}\n  {advice}")))
        };
        if pairing.pairs().next().is_none() && (frames.is_empty() || !sets[1].frames.is_empty()) {
            let names = identities.each_ref().map(|side| side.iter().map(|frame| frame.name()).collect());
            let advice = "frames are matched by file name, or by topic and stamp, or for MOT columns by number; \
                          where several cameras would fit, give just one";
            return refuse("frame", names, advice);
        }
        let classes = SharedClasses::new(sets, truth);
        if classes.names.is_empty() && sets.iter().any(|set| !set.classes.is_empty()) {
            let advice = match sets.iter().any(|set| set.format == Format::BareCocoResults) {
                true => "COCO results have only category ids, which a COCO file given to --truth must name",
                false => "classes are matched by name: --labels names numbered ones, and --class-map renames them",
            };
            return refuse(
                "class",
                sets.map(|set| set.classes.iter().map(|class| class.name.clone()).collect()),
                advice,
            );
        }

        let mut notes = [&sets[0].notes[..], &sets[1].notes, &pairing.notes, &classes.notes].concat();
        for set in sets.iter().filter(|set| set.rejected > 0) {
            notes.push(format!("damaged frames or parts are left out for {} ({})", set.title, set.rejected));
        }
        for side in (0..2).filter(|&side| !unpaired[side].is_empty()) {
            let (own, other) = (sets[side], sets[1 - side]);
            let hint =
                if other.format == Format::Yolo { "; an empty .txt marks a frame with nothing in it" } else { "" };
            let what = format!("frames of {} that fit no one frame of {} are left out", own.title, other.title);
            notes.push(listing(&what, &unpaired[side]) + hint);
        }
        let resized = frames.iter().filter_map(|frame| frame[0].zip(frame[1])).filter_map(|(a, b)| {
            let ([a_width, a_height], [b_width, b_height]) = a.size.zip(b.size).filter(|(a, b)| a != b)?;
            Some(format!("{} ({a_width}x{a_height} and {b_width}x{b_height})", a.identity.name()))
        });
        let resized: Vec<String> = resized.collect();
        if !resized.is_empty() {
            notes.push(listing("frames have another size on each side, so their boxes will not fit", &resized));
        }
        if truth && sets[0].title == sets[1].title {
            notes.push("the truth and the detections are the same boxes".into());
        }
        if sets.iter().any(|set| set.is_tracks()) && sets.iter().any(|set| set.format == Format::Topic) {
            notes.push(
                "a topic's messages are taken as frames 1, 2, 3 and so on: a dropped frame shifts the rest".into(),
            );
        }
        let mut aligned = Self { sets, frames, classes, unpaired, notes };
        aligned.check_keypoints()?;
        Ok(aligned)
    }

    /// Both sets were read for it.
    pub fn measure(&self) -> &'a Measure {
        &self.sets[0].measure
    }

    /// Refuses poses that cannot be compared point by point, and notes sigmas that are assumed.
    fn check_keypoints(&mut self) -> Result<()> {
        let (sigmas, mut counts) = (self.measure().sigmas.len(), BTreeMap::new());
        let is_pose = self.measure().kind == Kind::Keypoints;
        for frame in (0..self.frames.len()).filter(|_| is_pose) {
            for (set, objects) in self.sets.iter().zip(self.objects(frame)) {
                for (class, count) in objects.iter().map(|object| (object.class, object.keypoints().len())) {
                    let first = if sigmas > 0 { (sigmas, "--sigmas") } else { (count, &*set.title) };
                    let &mut (expected, source) = counts.entry(class).or_insert(first);
                    if count != expected {
                        let (name, title) = (&self.classes.names[class], &set.title);
                        return Err(Error::Invalid(format!(
                            "{name} has {expected} keypoints in {source}, and {count} in {title}"
                        )));
                    }
                }
            }
        }
        if let Some((count, _)) = counts.into_values().find(|&(count, _)| sigmas == 0 && !pose::are_cocos(count)) {
            self.notes
                .push(format!("each of the {count} keypoints is given a sigma of 1/{count}: --sigmas gives others"));
        }
        Ok(())
    }

    /// Each side's boxes in a frame, in the shared classes.
    pub fn objects(&self, frame: usize) -> [Vec<Object>; 2] {
        [0, 1].map(|side| self.classes.renumber(side, self.frames[frame][side].map_or(&[], |own| &own.objects)))
    }

    /// The frame from the side that knows more about where it came from.
    pub fn best_known(&self, frame: usize) -> &'a FrameBoxes {
        let sides = self.frames[frame].into_iter().flatten().rev();
        let best = sides.max_by_key(|side| (side.identity.key.is_some(), !side.identity.stem.is_empty()));
        best.expect("a frame is on at least one side")
    }

    /// The frame as each side knows it, the right side first.
    pub fn identities(&self, frame: usize) -> KnownFrame<'a> {
        [1, 0]
            .map(|side| (self.sets[side], &self.frames[frame][side].unwrap_or(self.best_known(frame)).identity))
            .into()
    }

    pub fn size(&self, frame: usize) -> Option<[u32; 2]> {
        self.frames[frame].iter().rev().flatten().find_map(|side| side.size)
    }

    /// What is left out, for `--json`.
    pub fn left_out(&self, keys: [&str; 2]) -> Value {
        let side = |side: usize| json!({"frames": self.unpaired[side], "classes": self.classes.left_out[side]});
        json!({keys[0]: side(0), keys[1]: side(1)})
    }
}
