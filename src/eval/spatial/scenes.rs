//! Objects in 3D, frame by frame, as every source of truth or detections gives them.

use std::collections::{BTreeMap, BTreeSet};

use nalgebra::Point3;

use super::super::classes::{canonical, mapping};
use super::super::findings::Source;
use super::super::provenance::Provenance;
use crate::Settings;
use crate::data::road_user::RoadUser;
use crate::io::bag::Bag;

/// What is the same for two names of one class, such as COCO's `person` and KITTI's `Pedestrian`.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum ClassKey {
    RoadUser(RoadUser),
    Other(String),
}

impl ClassKey {
    pub fn of(class: &str) -> Self {
        RoadUser::of(class).map_or_else(|| Self::Other(canonical(class)), Self::RoadUser)
    }
}

pub(super) struct Solid {
    pub class: String,
    pub score: f64,
    pub centre: Point3<f64>,
}

/// The objects at one time.
#[derive(Default)]
pub(super) struct Scene {
    /// The frame that they are in. KITTI names none: it is the camera's optical frame.
    pub frame_id: Option<String>,
    pub solids: Vec<Solid>,
}

/// The frames of the one camera that detections come from.
#[derive(Default)]
pub(super) struct CameraFrames {
    pub frame_id: String,
    /// The stamp of each frame, by its number.
    pub stamps: BTreeMap<i64, i64>,
}

#[derive(Default)]
pub(crate) struct Scenes {
    pub title: String,
    /// By their stamps, or else by their frames' numbers.
    pub(super) scenes: BTreeMap<i64, Scene>,
    pub(super) is_stamped: bool,
    pub(super) camera: Option<CameraFrames>,
    /// The bag that they are from, which may hold TF.
    pub(super) bag: Option<Bag>,
    pub(super) provenance: Provenance,
    /// A model's time for each frame.
    pub(super) milliseconds: Vec<f64>,
    /// Whether `--every` left frames out.
    pub(super) is_sampled: bool,
    /// The classes that had objects, and that `classes` does not choose.
    pub(super) unchosen: BTreeSet<String>,
    pub(super) notes: Vec<String>,
    /// The number of messages and frames that could not be read.
    pub rejected: u64,
}

/// The settings that [`Scenes::apply`] heeds.
pub(crate) const APPLIED_TO_STORED: [&str; 3] = ["score_threshold", "classes", "class_map"];

impl Scenes {
    /// Renames and chooses classes as a detector would have.
    pub fn choose_classes(&mut self, settings: &Settings) {
        let renamed: BTreeMap<_, _> = mapping(settings).map(|(from, to)| (canonical(from), to)).collect();
        let chosen: Vec<_> = settings.classes.iter().map(|class| ClassKey::of(class)).collect();
        for scene in self.scenes.values_mut() {
            let unchosen = scene.solids.extract_if(.., |Solid { class, .. }| {
                let was_chosen = chosen.contains(&ClassKey::of(class));
                if let Some(to) = renamed.get(&canonical(class)) {
                    *class = (*to).into();
                }
                !(chosen.is_empty() || was_chosen || chosen.contains(&ClassKey::of(class)))
            });
            self.unchosen.extend(unchosen.map(|solid| solid.class));
        }
    }

    /// Filters stored results. A threshold of 0 keeps all, since KITTI's scores may be negative.
    pub fn apply(&mut self, settings: &Settings) {
        self.choose_classes(settings);
        self.provenance.settings = settings.changed();
        let is_kept = |solid: &Solid| settings.score_threshold == 0.0 || solid.score > settings.score_threshold;
        self.scenes.values_mut().for_each(|scene| scene.solids.retain(is_kept));
    }

    pub(super) fn as_source(&self, role: &'static str) -> Source<'_> {
        Source { role, title: self.title.clone(), provenance: &self.provenance }
    }
}
