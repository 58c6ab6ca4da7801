//! Pairs the frames of truth and detections, and lays both on the ground plane of the truth's frame.

use nalgebra::{Isometry3, Point3, Vector2};

use super::scenes::{Scene, Scenes, Solid};
use crate::io::bag::{self, Bag};
use crate::io::messages::{self, TFMessage};
use crate::perception::transforms::{TfTopic, TransformTree};
use crate::replay::tf_topics;
use crate::{Error, Result};

/// The furthest that the stamps of one frame's truth and detections may be apart.
const TOLERANCE_NS: i64 = 50_000_000;
/// How far beyond a stamp TF is read in search of its transform.
const READ_AHEAD_NS: i64 = 2_000_000_000;

/// An object's place on the ground, from the point that ranges are measured from.
pub(super) struct Footprint<'a> {
    pub class: &'a str,
    pub score: f64,
    /// To the right, and ahead.
    pub at: Vector2<f64>,
}

pub(super) struct Pair<'a> {
    /// The stamp or the number of the truth's frame.
    pub key: i64,
    pub truth: Vec<Footprint<'a>>,
    pub found: Vec<Footprint<'a>>,
}

/// A bag's transforms, which are read as far as each look-up needs. Stamps must be asked for in their order.
#[derive(Default)]
struct RecordedTf {
    tree: TransformTree,
    moving: Option<bag::Messages>,
    newest_ns: i64,
}

impl RecordedTf {
    /// That of the first of `bags` that has any. What cannot be read shows as a missing link.
    fn open<'a>(mut bags: impl Iterator<Item = &'a Bag>) -> Self {
        let mut recorded = Self::default();
        let Some(bag) = bags.find(|bag| !tf_topics(bag, "").is_empty()) else { return recorded };
        for (name, topic) in tf_topics(bag, "") {
            let messages = bag.read(&[name]);
            match topic {
                TfTopic::Static => messages.flatten().for_each(|message| recorded.add(&message, topic)),
                TfTopic::Moving => recorded.moving = Some(messages),
            }
        }
        recorded
    }

    fn add(&mut self, message: &bag::Message, topic: TfTopic) {
        let message: TFMessage = messages::decode(&message.data).unwrap_or_default();
        if let (Some(one), TfTopic::Moving) = (message.transforms.first(), topic) {
            self.newest_ns = one.header.stamp.ns();
        }
        let _ = self.tree.add(&message, topic);
    }

    fn lookup(&mut self, target: &str, source: &str, stamp_ns: i64) -> Result<Isometry3<f64>, String> {
        loop {
            let found = self.tree.lookup(target, source, stamp_ns);
            let is_worth_reading = found.is_err() && self.newest_ns < stamp_ns + READ_AHEAD_NS;
            match self.moving.as_mut().filter(|_| is_worth_reading).and_then(|messages| messages.flatten().next()) {
                Some(message) => self.add(&message, TfTopic::Moving),
                None => return found,
            }
        }
    }
}

/// For each frame of the truth, the key of its scene in `found`.
fn partners(truth: &Scenes, found: &Scenes) -> Vec<Option<i64>> {
    let in_order: Vec<i64> = found.scenes.keys().copied().collect();
    let partner = |(place, &key): (i64, &i64)| {
        let partner = match (truth.is_stamped, found.is_stamped, &found.camera) {
            (true, true, _) => {
                let near = found.scenes.range(key - TOLERANCE_NS..=key + TOLERANCE_NS);
                near.map(|(stamp_ns, _)| *stamp_ns).min_by_key(|stamp_ns| stamp_ns.abs_diff(key))?
            }
            (true, false, _) => place,
            (false, true, Some(camera)) => *camera.stamps.get(&key)?,
            (false, true, None) => *in_order.get(usize::try_from(key).ok()?)?,
            (false, false, _) => key,
        };
        found.scenes.contains_key(&partner).then_some(partner)
    };
    (0..).zip(truth.scenes.keys()).map(partner).collect()
}

struct Aligner<'a> {
    /// The optical frame of the camera that the detections come from.
    camera: Option<&'a str>,
    tf: RecordedTf,
}

impl Aligner<'_> {
    /// ROS ends the name of a frame whose z is forward with `optical`.
    fn is_optical(&self, scene: &Scene) -> bool {
        scene.frame_id.as_deref().is_none_or(|name| name.contains("optical") || Some(name) == self.camera)
    }

    fn pair<'a>(
        &mut self,
        (key, truth): (i64, &'a Scene),
        found: Option<&'a Scene>,
        stamp_ns: i64,
    ) -> Result<Pair<'a>, String> {
        let target = truth.frame_id.as_deref().or(self.camera);
        let to_truth = match (target, found.map_or(target, |found| found.frame_id.as_deref())) {
            (Some(target), Some(source)) => self.tf.lookup(target, source, stamp_ns)?,
            _ if self.is_optical(truth) && found.is_none_or(|found| self.is_optical(found)) => Isometry3::identity(),
            _ => {
                return Err("KITTI's places are in the camera's optical frame, and the other side's are not".into());
            }
        };
        let camera = target.zip(self.camera).and_then(|(target, camera)| self.tf.lookup(target, camera, stamp_ns).ok());
        let (origin, is_optical) = (camera.unwrap_or_default().translation.vector, self.is_optical(truth));
        let lay = |solids: &'a [Solid], pose: Isometry3<f64>| {
            let flat = |point: Point3<f64>| {
                if is_optical { point.xz().coords } else { Vector2::new(-point.y, point.x) }
            };
            let footprint = |Solid { class, score, centre }: &'a Solid| Footprint {
                class,
                score: *score,
                at: flat(pose * centre - origin),
            };
            solids.iter().map(footprint).collect()
        };
        let found = found.map_or(&[][..], |found| &found.solids);
        Ok(Pair { key, truth: lay(&truth.solids, Isometry3::identity()), found: lay(found, to_truth) })
    }
}

/// A pair for each frame of the truth, and notes. One with no detections counts as missed, unless frames were sampled.
/// TF comes from the first that has any of `bags`, the detections' bag and the truth's.
pub(super) fn align<'a>([truth, found]: [&'a Scenes; 2], bags: &[Bag]) -> Result<(Vec<Pair<'a>>, Vec<String>)> {
    let mut notes = [&truth.notes[..], &found.notes].concat();
    let tf = RecordedTf::open(bags.iter().chain(&found.bag).chain(&truth.bag));
    let mut aligner = Aligner { camera: found.camera.as_ref().map(|camera| camera.frame_id.as_str()), tf };
    let (mut pairs, mut paired, mut problem) = (Vec::new(), 0, None);
    for ((&key, scene), partner) in truth.scenes.iter().zip(partners(truth, found)) {
        let stamp_ns = partner.filter(|_| found.is_stamped).or(truth.is_stamped.then_some(key)).unwrap_or(0);
        match partner.map(|partner| aligner.pair((key, scene), found.scenes.get(&partner), stamp_ns)) {
            Some(Ok(pair)) => {
                pairs.push(pair);
                paired += 1;
                continue;
            }
            Some(Err(reason)) => problem = Some(reason),
            None if found.is_sampled => continue,
            None => {}
        }
        pairs.push(aligner.pair((key, scene), None, stamp_ns).map_err(Error::Invalid)?);
    }
    let (truth_title, found_title) = (&truth.title, &found.title);
    if paired == 0 {
        let why = match problem {
            Some(problem) => {
                format!("{problem}\n  give the bag that has /tf as INPUT, or make both in one frame")
            }
            None => "frames are paired by their stamps, within 50 ms, and KITTI's by their numbers, from 0".into(),
        };
        return Err(Error::Invalid(format!("no frame of {truth_title} can be compared with {found_title}\n  {why}")));
    }
    if paired < pairs.len() {
        let why = problem.map(|problem| format!("; {problem}")).unwrap_or_default();
        notes.push(format!(
            "{} frames of {truth_title} have no detections, and count as missed{why}",
            pairs.len() - paired
        ));
    }
    if paired < found.scenes.len() {
        notes.push(format!("{} frames of {found_title} are left out, for want of truth", found.scenes.len() - paired));
    }
    Ok((pairs, notes))
}
