//! The robot's frames over the last seconds, as `/tf` and `/tf_static` give them.

use std::collections::HashMap;
use std::time::Duration;

use nalgebra::{Isometry3, Quaternion, UnitQuaternion};
use transforms::errors::RegistryError;
use transforms::time::{Stamp, Timestamp};
use transforms::{Registry, Transform, geometry};

use crate::base::limits;
use crate::io::messages::{TFMessage, TransformStamped};
use crate::{Error, Result};

/// How long each link's transforms are kept, as in tf2.
const HISTORY_NS: i64 = 10_000_000_000;
/// A stamp that is this much before the last one means that time has jumped back. Less is taken for disorder.
pub(super) const JUMP_NS: i64 = 500_000_000;
/// How far from 1 a quaternion's length may be, as when it was typed with two decimals.
const ROUNDING: f64 = 0.01;
/// The longest translation in metres, which is far beyond any on Earth. Sums of longer ones could overflow.
const FURTHEST: f64 = 1e9;

/// Which of the two topics a transform came on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TfTopic {
    Static,
    Moving,
}

impl TfTopic {
    pub const BOTH: [Self; 2] = [Self::Static, Self::Moving];

    pub fn name(self) -> &'static str {
        match self {
            Self::Static => "/tf_static",
            Self::Moving => "/tf",
        }
    }
}

/// What is known of the link from a frame to its parent.
#[derive(Debug)]
struct Link {
    parent: String,
    topic: TfTopic,
    newest_ns: i64,
    /// The number of its transforms since `counted_from_ns`.
    count: u64,
    counted_from_ns: i64,
}

/// The registry interpolates and chains. This adds what ROS needs of it: limits, jumps in time, and new parents.
#[derive(Debug)]
pub(crate) struct TransformTree {
    registry: Registry,
    /// By the child's name.
    links: HashMap<String, Link>,
}

impl Default for TransformTree {
    fn default() -> Self {
        Self { registry: Registry::with_max_age(Duration::from_nanos(HISTORY_NS as u64)), links: HashMap::new() }
    }
}

/// A frame's name without the leading slash of ROS 1, which tf2 drops too.
pub(super) fn frame_name(frame: &str) -> &str {
    frame.strip_prefix('/').unwrap_or(frame)
}

fn timestamp(ns: i64) -> Timestamp {
    Timestamp::from_nanos(ns.max(0) as u64)
}

impl TransformTree {
    /// Takes each transform that can be used. The error is that of the first that cannot.
    pub fn add(&mut self, message: &TFMessage, topic: TfTopic) -> Result<()> {
        let mut outcome = Ok(());
        for one in &message.transforms {
            let (parent, child) = (&one.header.frame_id, &one.child_frame_id);
            let refuse = |cause| Error::Invalid(format!("the transform from `{parent:.64}` to `{child:.64}`: {cause}"));
            outcome = outcome.and(self.add_one(one, topic).map_err(refuse));
        }
        outcome
    }

    fn add_one(&mut self, message: &TransformStamped, topic: TfTopic) -> Result<()> {
        let (parent, child) = (frame_name(&message.header.frame_id), frame_name(&message.child_frame_id));
        let (transform, stamp_ns) = (checked(message, parent, child, topic)?, message.header.stamp.ns());
        // This comes first, so that a refused transform leaves the child's present link in place.
        if self.ancestors(parent).any(|frame| frame == child) {
            return Err(Error::Invalid("it closes a cycle, in which a frame is its own parent or ancestor".into()));
        }
        if let Some(link) = self.links.get(child).filter(|link| link.topic == TfTopic::Moving) {
            self.follow_time(link.newest_ns, stamp_ns);
        }
        match self.links.get(child) {
            Some(link) if link.parent != parent || link.topic != topic => self.remove(child),
            Some(_) => {}
            None => self.make_room()?,
        }
        let mut count = (1, stamp_ns);
        if let Some(link) = self.links.get(child)
            && topic == TfTopic::Moving
            && stamp_ns - link.counted_from_ns < HISTORY_NS
        {
            // A repeated stamp replaces its transform, and so takes no room.
            count = (link.count + u64::from(stamp_ns != link.newest_ns), link.counted_from_ns);
            limits::TF_SAMPLES.check(count.0)?;
        }
        self.registry.add_transform(transform).map_err(|error| Error::Invalid(error.to_string()))?;
        let newest_ns = self.links.get(child).map_or(stamp_ns, |link| link.newest_ns.max(stamp_ns));
        let (count, counted_from_ns) = count;
        self.links.insert(child.into(), Link { parent: parent.into(), topic, newest_ns, count, counted_from_ns });
        Ok(())
    }

    /// Takes two stamps in a row of any one stream. If time has jumped back between them, it forgets the moving
    /// links that have not yet jumped too.
    pub fn follow_time(&mut self, last_ns: i64, now_ns: i64) {
        if now_ns >= last_ns - JUMP_NS {
            return;
        }
        self.links.retain(|child, link| {
            let is_outdated = link.topic == TfTopic::Moving && link.newest_ns > now_ns.midpoint(last_ns);
            !(is_outdated && self.registry.remove_frame(child))
        });
    }

    fn remove(&mut self, child: &str) {
        self.links.remove(child);
        self.registry.remove_frame(child);
    }

    /// Some nodes make a frame for each thing that they see, so a full tree forgets its stalest moving link.
    fn make_room(&mut self) -> Result<()> {
        let Err(full) = limits::TF_FRAMES.check(self.links.len() + 1) else { return Ok(()) };
        let moving = self.links.iter().filter(|(_, link)| link.topic == TfTopic::Moving);
        let (_, stalest) = moving.map(|(child, link)| (link.newest_ns, child)).min().ok_or(full)?;
        self.remove(&stalest.clone());
        Ok(())
    }

    /// The pose of the frame `source` in the frame `target` at this time, or which link is missing.
    pub fn lookup(&self, target: &str, source: &str, stamp_ns: i64) -> Result<Isometry3<f64>, String> {
        let (target, source) = (frame_name(target), frame_name(source));
        if target == source {
            return Ok(Isometry3::identity());
        }
        let found = self.registry.get_transform(target, source, timestamp(stamp_ns));
        let found = found.map_err(|error| {
            format!("no transform from `{source:.64}` to `{target:.64}`: {}", self.explain(&error, [source, target]))
        })?;
        let (geometry::Vector3 { x, y, z }, turn) = (found.translation(), found.rotation());
        let turn = UnitQuaternion::new_normalize(Quaternion::new(turn.w, turn.x, turn.y, turn.z));
        Ok(Isometry3::from_parts([x, y, z].into(), turn))
    }

    /// The text holds no stamp, so that the same fault in many frames is counted as one.
    fn explain(&self, error: &RegistryError, frames: [&str; 2]) -> String {
        let [source_root, target_root] = frames.map(|frame| self.root_of(frame));
        match error {
            _ if self.links.is_empty() => "nothing has come on /tf or /tf_static".into(),
            RegistryError::UnknownFrame(frame) => format!("TF has no frame `{frame:.64}`"),
            _ if source_root != target_root => {
                format!("no link joins the trees of `{source_root}` and `{target_root}`")
            }
            RegistryError::NotFoundAt { frame, requested, covered, .. } => {
                let parent = self.links.get(frame).map_or("", |link| &link.parent);
                let is_late = covered.is_some_and(|(_, newest)| newest < *requested);
                let when = if is_late { "ends before" } else { "begins after" };
                format!("the link from `{parent}` to `{frame}` {when} the sensor's stamp; check the two clocks")
            }
            other => other.to_string(),
        }
    }

    /// The top of the tree that `frame` is in.
    pub fn root_of<'a>(&'a self, frame: &'a str) -> &'a str {
        self.ancestors(frame).last().unwrap_or(frame)
    }

    /// The frame, its parent and so on. No link closes a cycle, so the walk ends.
    fn ancestors<'a>(&'a self, frame: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(frame), |frame| Some(self.links.get(*frame)?.parent.as_str()))
    }
}

fn checked(message: &TransformStamped, parent: &str, child: &str, topic: TfTopic) -> Result<Transform> {
    limits::TF_NAME_BYTES.check(parent.len().max(child.len()))?;
    if parent.is_empty() || child.is_empty() {
        return Err(Error::Invalid("a frame has no name".into()));
    }
    let (shift, turn) = (message.transform.translation, message.transform.rotation);
    if <[f64; 3]>::from(shift).iter().any(|metres| metres.abs() > FURTHEST) {
        return Err(Error::Invalid(format!("its translation is over {FURTHEST:e} m")));
    }
    let length = Quaternion::new(turn.w, turn.x, turn.y, turn.z).norm();
    let length = if (length - 1.0).abs() <= ROUNDING { length } else { 1.0 };
    let turn = geometry::Quaternion::from_wxyz(turn.w / length, turn.x / length, turn.y / length, turn.z / length);
    let stamp = match topic {
        TfTopic::Static => Stamp::Static,
        TfTopic::Moving => Stamp::At(timestamp(message.header.stamp.ns())),
    };
    Transform::new(parent, child, geometry::Vector3::new(shift.x, shift.y, shift.z), turn, stamp)
        .map_err(|error| Error::Invalid(error.to_string()))
}

/// Reads `data` as a `TFMessage` from each topic, and looks up each of its links.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_transforms(data: &[u8]) {
    let Ok(message) = crate::io::messages::decode::<TFMessage>(data) else { return };
    let mut tree = TransformTree::default();
    for topic in TfTopic::BOTH {
        let _ = tree.add(&message, topic);
        for one in &message.transforms {
            let target = &message.transforms[0].header;
            let _ = tree.lookup(&target.frame_id, &one.child_frame_id, target.stamp.ns());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::io::messages::{self, Header, Time};

    const MS: i64 = 1_000_000;

    /// `child` is `x` metres ahead of `parent`.
    fn link(parent: &str, child: &str, ns: i64, x: f64) -> TFMessage {
        TFMessage {
            transforms: vec![TransformStamped {
                header: Header { stamp: Time::from_ns(ns), frame_id: parent.into() },
                child_frame_id: child.into(),
                transform: messages::Transform { translation: [x, 0.0, 0.0].into(), ..Default::default() },
            }],
        }
    }

    /// A robot that drives at 1 m/s up to this time, with a camera 1 m ahead of its base.
    fn driven(until_ms: i64) -> TransformTree {
        let mut tree = TransformTree::default();
        tree.add(&link("/base", "camera", 0, 1.0), TfTopic::Static).unwrap();
        for ms in (0..=until_ms).step_by(100) {
            tree.add(&link("odom", "base", ms * MS, ms as f64 / 1000.0), TfTopic::Moving).unwrap();
        }
        tree
    }

    fn camera_x(tree: &TransformTree, ms: i64) -> Result<f64, String> {
        tree.lookup("odom", "camera", ms * MS).map(|pose| pose.translation.x)
    }

    #[test]
    fn only_the_last_ten_seconds_are_known_and_nothing_is_extrapolated() {
        let tree = driven(60_000);
        assert_eq!(camera_x(&tree, 55_250), Ok(56.25));
        assert!(camera_x(&tree, 49_000).unwrap_err().contains("from `odom` to `base` begins after"));
        assert!(camera_x(&tree, 60_001).unwrap_err().contains("from `odom` to `base` ends before"));
    }

    #[test]
    fn a_jump_back_forgets_the_moving_links_once_and_keeps_the_static_ones() {
        let mut tree = driven(5000);
        tree.add(&link("odom", "base", 1000 * MS, 7.0), TfTopic::Moving).unwrap();
        assert!(camera_x(&tree, 2000).is_err());
        // The camera's own jump comes later.
        tree.follow_time(5000 * MS, 1000 * MS);
        assert_eq!(camera_x(&tree, 1000), Ok(8.0));

        let mut tree = driven(5000);
        tree.follow_time(5000 * MS, 4900 * MS);
        assert_eq!(camera_x(&tree, 1000), Ok(2.0));
        tree.follow_time(5000 * MS, 1000 * MS);
        assert!(camera_x(&tree, 1000).unwrap_err().contains("no frame `odom`"));
    }

    #[test]
    fn a_missing_link_is_named_and_a_frame_may_change_its_parent() {
        let mut tree = driven(0);
        tree.add(&link("mast", "camera", 0, 2.0), TfTopic::Static).unwrap();
        assert!(camera_x(&tree, 0).unwrap_err().ends_with("no link joins the trees of `mast` and `odom`"));
        tree.add(&link("base", "mast", 0, 3.0), TfTopic::Moving).unwrap();
        assert_eq!(camera_x(&tree, 0), Ok(5.0));
    }

    #[test]
    fn a_bad_transform_is_refused_by_name_and_the_rest_of_its_message_is_taken() {
        let mut unturned = link("base", "a", 0, 0.0);
        unturned.transforms[0].transform.rotation.w = 0.0;
        for (mut message, cause) in [
            (unturned, "unit"),
            (link("base", "a", 0, f64::NAN), "finite"),
            (link("base", "a", 0, 1e308), "over 1e9 m"),
            (link("camera", "odom", 0, 0.0), "cycle"),
            (link("camera", "base", 0, 0.0), "cycle"),
            (link("a", "a", 0, 0.0), "own parent"),
            (link("base", "base", 0, 0.0), "own parent"),
            (link("", "a", 0, 0.0), "no name"),
            (link("base", &"a".repeat(300), 0, 0.0), "limit of 256"),
        ] {
            let mut tree = driven(0);
            message.transforms.extend(link("base", "camera", 0, 4.0).transforms);
            let error = tree.add(&message, TfTopic::Static).unwrap_err().to_string();
            assert!(error.starts_with("the transform from `") && error.contains(cause), "{error}");
            assert_eq!(camera_x(&tree, 0), Ok(4.0));
        }
    }

    #[test]
    fn floods_of_frames_and_of_transforms_are_bounded() {
        let mut tree = driven(100);
        for tag in 0..3000 {
            tree.add(&link("camera", &format!("tag{tag}"), tag, 0.0), TfTopic::Moving).unwrap();
        }
        assert_eq!((tree.links.len(), camera_x(&tree, 100)), (1000, Ok(1.1)));
        let taken = (0..30_000).filter(|&ns| tree.add(&link("base", "wheel", ns, 0.0), TfTopic::Moving).is_ok());
        assert_eq!(taken.count(), 20_000);
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(500))]

        #[test]
        fn a_damaged_message_never_panics(at: prop::sample::Index, byte: u8) {
            let transforms = [link("a", "b", 5, 1.0), link("b", "c", 5, 1.0), link("a", "b", 9, 2.0)];
            let mut cdr = messages::encode(&TFMessage { transforms: transforms.map(|one| one.transforms).concat() });
            *at.get_mut(&mut cdr) = byte;
            fuzz_transforms(&cdr);
        }
    }
}
