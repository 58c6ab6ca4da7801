//! Matches the classes of two sets by name, and applies the settings about classes to stored boxes.

use std::collections::HashMap;

use super::notes::listing;
use super::object::Object;
use super::set::{BoxSet, Class, Format};
use crate::{Detection, Result, Rules, Settings};

/// Darknet's own spellings of COCO's classes. `pottedplant` and `diningtable` differ only by a space.
const SPELLINGS: [(&str, &str); 4] =
    [("motorbike", "motorcycle"), ("aeroplane", "airplane"), ("sofa", "couch"), ("tvmonitor", "tv")];

/// A name in lower case and COCO's spelling, without spaces, `_` and `-`.
pub(super) fn canonical(name: &str) -> String {
    let plain = name.to_lowercase().replace([' ', '_', '-'], "");
    SPELLINGS.iter().find(|(darknet, _)| *darknet == plain).map_or(plain, |(_, coco)| (*coco).to_owned())
}

impl Class {
    /// Its index, if it has no other name.
    pub fn number(&self) -> Option<u32> {
        self.index.filter(|index| index.to_string() == self.name)
    }
}

/// The classes that two sets are measured on.
pub(super) struct SharedClasses {
    pub names: Vec<String>,
    /// For each side and each of its classes, the place in `names`.
    pub places: [Vec<Option<usize>>; 2],
    /// For each side, the classes that have boxes and are left out.
    pub left_out: [Vec<String>; 2],
    pub notes: Vec<String>,
}

impl SharedClasses {
    /// A class is left out if the other side lists all its classes and has no such one. Where the other
    /// side shows only those that occur, it counts, with a note. With `left_is_truth`,
    /// a class that the left side lacks is always left out.
    pub fn new(sides: [&BoxSet; 2], left_is_truth: bool) -> Self {
        let [left, right] = sides;
        let mut notes = Vec::new();
        let partner = partners(left, right, &mut notes);
        let (mut names, mut left_out) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut places = sides.map(|side| vec![None; side.classes.len()]);
        let tracks = sides.iter().any(|side| side.is_tracks());
        for (side, set) in sides.into_iter().enumerate() {
            let (other, mut used, mut alone) = (sides[1 - side], vec![false; set.classes.len()], Vec::new());
            set.frames.iter().flat_map(|frame| &frame.objects).for_each(|object| used[object.class] = true);
            for (at, class) in set.classes.iter().enumerate() {
                let mut partners = partner.iter().filter(|pair| pair[side] == at).map(|pair| pair[1 - side]);
                let first = partners.next();
                if let (1, Some(left)) = (side, first) {
                    places[1][at] = places[0][left];
                } else if first.is_some() || !(other.classes_complete || tracks || (left_is_truth && side == 1)) {
                    places[side][at] = Some(names.len());
                    let named = first.filter(|_| class.number().is_some()).map_or(class, |at| &other.classes[at]);
                    names.push(named.name.clone());
                    alone.extend((first.is_none() && used[at]).then_some(&class.name));
                } else if used[at] {
                    left_out[side].push(class.name.clone());
                }
            }
            if !left_out[side].is_empty() {
                notes.push(listing(
                    &format!("classes of {} that {} lacks are left out", set.title, other.title),
                    &left_out[side],
                ));
            }
            if !alone.is_empty() {
                notes.push(listing(
                    &format!("classes of {} that never occur in {} count as missed", set.title, other.title),
                    &alone,
                ));
            }
        }
        if partner.is_empty() && sides.iter().all(|side| !side.classes.is_empty()) {
            names.clear();
        }
        Self { names, places, left_out, notes }
    }

    /// The `objects` of one side that are of shared classes, renumbered.
    pub fn renumber(&self, side: usize, objects: &[Object]) -> Vec<Object> {
        objects
            .iter()
            .filter_map(|object| Some(Object { class: self.places[side][object.class]?, ..object.clone() }))
            .collect()
    }
}

/// The pairs of classes that are the same, each as its places on the left and on the right.
fn partners(left: &BoxSet, right: &BoxSet, notes: &mut Vec<String>) -> Vec<[usize; 2]> {
    if left.is_tracks() || right.is_tracks() {
        // MOT columns name no class, and are nearly always of people.
        let tracked = |set: &BoxSet| match set.classes.iter().position(|class| canonical(&class.name) == "person") {
            Some(person) if !set.classes_chosen => vec![person],
            _ => (0..set.classes.len()).collect(),
        };
        let (left, right) = (tracked(left), tracked(right));
        return left.iter().flat_map(|&left| right.iter().map(move |&right| [left, right])).collect();
    }
    let table = |key: fn(&Class) -> Option<String>| -> HashMap<String, usize> {
        left.classes.iter().enumerate().rev().filter_map(|(at, class)| Some((key(class)?, at))).collect()
    };
    let (exact, spelt) = (table(|class| Some(class.name.clone())), table(|class| Some(canonical(&class.name))));
    let indexed = table(|class| Some(class.index?.to_string()));
    let (mut pairs, mut by_index) = (Vec::new(), Vec::new());
    for (at, class) in right.classes.iter().enumerate() {
        let by_name = exact.get(&class.name).or_else(|| spelt.get(&canonical(&class.name)));
        // KITTI's own name for COCO's person.
        let is_pedestrian = left.format == Format::Kitti && canonical(&class.name) == "person";
        let by_name = by_name.or_else(|| spelt.get("pedestrian").filter(|_| is_pedestrian));
        let unnamed = |other: &&usize| class.number().or(left.classes[**other].number()).is_some();
        let by_number = class.index.and_then(|index| indexed.get(&index.to_string())).filter(unnamed);
        if let (None, Some(&other)) = (by_name, by_number) {
            by_index.push(format!("{} is {}", left.classes[other].name, class.name));
        }
        pairs.extend(by_name.or(by_number).map(|&other| [other, at]));
    }
    if !by_index.is_empty() {
        notes.push(listing("classes that have no name are matched by index", &by_index));
    }
    pairs
}

/// Whether a box of this reported class can get through `rules` at all.
pub(super) fn is_reported(rules: &Rules, index: u32) -> bool {
    rules.publishes(&Detection::new(index, "", f32::MAX, Default::default()))
}

/// The pairs of `class_map`. An entry with no `=` is skipped here, and refused by `Rules`.
pub(super) fn mapping(settings: &Settings) -> impl Iterator<Item = (&str, &str)> {
    settings.class_map.iter().filter_map(|entry| entry.rsplit_once('=')).map(|(from, to)| (from.trim(), to.trim()))
}

/// Merges the truth's classes as `class_map` merges the detector's.
pub(crate) fn map_truth(truth: &mut BoxSet, settings: &Settings) -> Result<()> {
    let targets: HashMap<String, &str> = mapping(settings).map(|(from, to)| (canonical(from), to)).collect();
    truth.rename_classes(|_, class| Some(targets.get(&canonical(&class.name)).map_or(&*class.name, |to| to).to_owned()))
}

/// The settings that [`apply_settings`] and the reading of stored detections heed.
pub(crate) const APPLIED_TO_STORED: [&str; 8] = [
    "labels",
    "score_threshold",
    "class_thresholds",
    "classes",
    "class_map",
    "max_detections",
    "tracking",
    "track_low_threshold",
];

/// Filters and renames stored detections as a detector would have. NMS and tracking are not run again.
/// The robot runs at `threshold`.
pub(crate) fn apply_settings(set: &mut BoxSet, settings: &Settings, threshold: f64) -> Result<()> {
    set.provenance.settings = settings.changed();
    // A class that the settings name may have been merged before it was stored, or never been found.
    let has = |set: &BoxSet, name: &str| set.classes.iter().any(|class| class.name.eq_ignore_ascii_case(name));
    let merged = mapping(settings).filter(|(_, to)| !set.classes_complete || has(set, to));
    let mut named: Vec<&str> = merged.map(|(from, _)| from).collect();
    if !set.classes_complete {
        named.extend(settings.class_thresholds.iter().filter_map(|one| Some(one.rsplit_once('=')?.0.trim())));
        named.extend(settings.classes.iter().map(String::as_str));
    }
    for name in named {
        if !has(set, name) && name.parse::<u32>().is_err() {
            set.class(name, None)?;
        }
    }
    // `Rules` takes a number for a place in its list, which here is not the class's index.
    let by_name = |entry: &String| {
        let (class, rest) = entry.split_at(entry.rfind('=').unwrap_or(entry.len()));
        let found = set.classes.iter().find(|known| known.index.is_some() && known.index == class.trim().parse().ok());
        found.map_or_else(|| entry.clone(), |found| format!("{}{rest}", found.name))
    };
    let mut settings = settings.clone();
    for list in [&mut settings.classes, &mut settings.class_map, &mut settings.class_thresholds] {
        *list = list.iter().map(by_name).collect();
    }
    let names: Vec<String> = set.classes.iter().map(|class| class.name.clone()).collect();
    let for_tracks = Rules::new(&names, &settings)?;
    let rules = Rules::new(&names, &Settings { tracking: false, ..settings.clone() })?;
    for frame in &mut set.frames {
        frame.objects.retain(|object| {
            let rules = if object.track.is_some() { &for_tracks } else { &rules };
            let threshold = rules.rule(object.class as u32).threshold;
            threshold == 0.0 || object.score as f32 > threshold
        });
        if frame.objects.len() > settings.max_detections {
            frame.objects.sort_by(|a, b| b.score.total_cmp(&a.score));
            frame.objects.truncate(settings.max_detections);
        }
    }
    set.classes_chosen = !settings.classes.is_empty();
    set.classes_complete |= set.classes_chosen;
    set.rename_classes(|at, _| rules.rule(at as u32).threshold.is_finite().then(|| rules.name(at as u32).to_string()))?;
    mark_published(set, &names, &settings, threshold)
}

/// Notes which boxes a robot would publish whose `settings` have `threshold` in place of their own. `labels` are the
/// names before `class_map`.
pub(super) fn mark_published(set: &mut BoxSet, labels: &[String], settings: &Settings, threshold: f64) -> Result<()> {
    let rules = Rules::with_threshold(labels, settings, threshold as f32)?;
    let by_name: HashMap<&str, f32> = rules.labels().map(|(index, name)| (name, rules.threshold(index))).collect();
    let thresholds: Vec<f32> =
        set.classes.iter().map(|class| by_name.get(&*class.name).copied().unwrap_or(threshold as f32)).collect();
    // Through text, 0.4 does not become 0.4000000059.
    set.classes.iter_mut().zip(&thresholds).for_each(|(class, own)| class.threshold = own.to_string().parse().ok());
    set.threshold = threshold;
    // At the robot's own threshold every box is one that it would publish, whatever threshold its camera has.
    let weak =
        set.frames.iter_mut().filter(|_| settings.score_threshold < threshold).flat_map(|frame| &mut frame.objects);
    weak.for_each(|one| one.is_published = one.track.is_some() || one.score as f32 > thresholds[one.class]);
    Ok(())
}
