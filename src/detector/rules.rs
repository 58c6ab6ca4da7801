//! Turns the settings about classes and thresholds into one table that both back ends apply.

use std::sync::Arc;

use crate::base::choice::hint;
use crate::base::limits;
use crate::{Detection, Error, Result, Settings};

/// So many boxes can be dropped by an `ignore_mask` without taking the places of others under `max_detections`.
const IGNORED_BOXES: usize = 100;

/// What happens to one of the model's classes.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct ClassRule {
    /// A box must score above this to be a candidate. Infinite for a class that is filtered out.
    pub threshold: f32,
    /// The index that it is reported under.
    pub merged: u32,
}

/// Which boxes a detector keeps, and what it calls them.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules {
    /// One for each class, and a last one whose threshold serves any class beyond those.
    pub(crate) classes: Vec<ClassRule>,
    pub(crate) iou_threshold: f32,
    /// The most boxes that NMS keeps, and the most of those that are reported.
    pub(crate) max_detections: usize,
    pub(crate) max_reported: usize,
    pub(crate) class_agnostic: bool,
    pub(crate) makes_masks: bool,
    names: Vec<Arc<str>>,
    /// The thresholds that the user set, by reported index, before tracking lowers them.
    publishing: Vec<f32>,
}

impl Rules {
    /// The rules for a model with these labels. A class that `settings` names must exist.
    pub fn new(labels: &[String], settings: &Settings) -> Result<Self> {
        Self::with_threshold(labels, settings, settings.score_threshold as f32)
    }

    /// The same with another `threshold` for the classes that have none of their own.
    pub(crate) fn with_threshold(labels: &[String], settings: &Settings, threshold: f32) -> Result<Self> {
        settings.validate()?;
        let (names, mut merged) = map_classes(labels, &settings.class_map)?;
        let mut thresholds = vec![threshold; labels.len() + 1];
        set_class_thresholds(&mut thresholds, &settings.class_thresholds, labels, &names)?;
        filter_classes(&mut thresholds, &settings.classes, labels, &names)?;

        merged.push(labels.len());
        let mut publishing = vec![f32::INFINITY; thresholds.len()];
        let ceiling = if settings.tracking { settings.track_low_threshold as f32 } else { 1.0 };
        let rule = |(&threshold, merged): (&f32, usize)| {
            publishing[merged] = publishing[merged].min(threshold);
            let threshold = if threshold.is_finite() { threshold.min(ceiling) } else { threshold };
            ClassRule { threshold, merged: merged as u32 }
        };
        let ignored = if settings.ignore_mask.is_some() { IGNORED_BOXES } else { 0 };
        Ok(Self {
            classes: thresholds.iter().zip(merged).map(rule).collect(),
            iou_threshold: settings.iou_threshold as f32,
            max_detections: (settings.max_detections + ignored).min(limits::DETECTIONS.max() as usize),
            max_reported: settings.max_detections,
            class_agnostic: settings.class_agnostic_nms,
            makes_masks: true,
            names,
            publishing,
        })
    }

    /// Rules that keep the `most` best boxes above `threshold`, however much they overlap.
    pub(crate) fn above(threshold: f32, most: usize, classes: usize) -> Self {
        Self {
            classes: (0..=classes as u32).map(|merged| ClassRule { threshold, merged }).collect(),
            iou_threshold: f32::INFINITY,
            max_detections: most,
            max_reported: most,
            class_agnostic: false,
            makes_masks: false,
            names: vec!["".into(); classes],
            publishing: vec![threshold; classes + 1],
        }
    }

    /// Rules under which nothing is a candidate.
    pub(crate) fn none() -> Self {
        Self::above(f32::INFINITY, 0, 0)
    }

    /// The index and name of each class that can be reported, after `class_map`.
    pub fn labels(&self) -> impl Iterator<Item = (u32, &str)> {
        let own = (0..).zip(&self.names).filter(|&(index, _)| self.rule(index).merged == index);
        own.map(|(index, name)| (index, &**name))
    }

    /// Whether `detection` is above its class's threshold. With `tracking`, a detector also returns boxes
    /// that are not, down to `track_low_threshold`, for a tracker to keep or drop.
    pub fn publishes(&self, detection: &Detection) -> bool {
        detection.score > self.threshold(detection.class_index)
    }

    /// The threshold that the user set for the class of this reported index.
    pub(crate) fn threshold(&self, class: u32) -> f32 {
        self.publishing[(class as usize).min(self.names.len())]
    }

    pub(crate) fn rule(&self, class: u32) -> ClassRule {
        let beyond = ClassRule { merged: class, ..self.classes[self.names.len()] };
        self.classes[..self.names.len()].get(class as usize).copied().unwrap_or(beyond)
    }

    /// No box that scores this or less is a candidate.
    pub(crate) fn lowest_threshold(&self) -> f32 {
        self.classes.iter().map(|rule| rule.threshold).fold(f32::INFINITY, f32::min)
    }

    /// The threshold that `label_info` states. 0 where a lidar model's own hold, as those are several.
    pub(crate) fn stated_threshold(&self, settings: &Settings) -> f32 {
        if self.lowest_threshold() < 0.0 { 0.0 } else { settings.score_threshold as f32 }
    }

    pub(crate) fn name(&self, class: u32) -> Arc<str> {
        self.names.get(class as usize).cloned().unwrap_or_else(|| class.to_string().into())
    }
}

/// Each class's name after `class_map`, and the lowest index among the classes that were mapped to that name.
fn map_classes(labels: &[String], class_map: &[String]) -> Result<(Vec<Arc<str>>, Vec<usize>)> {
    let mut names: Vec<Arc<str>> = labels.iter().map(|label| label.as_str().into()).collect();
    let mut merged: Vec<usize> = (0..labels.len()).collect();
    let mut targets = Vec::new();
    for entry in class_map {
        let (class, target) = split("class_map", entry, "truck=vehicle")?;
        find("class_map", class, labels, &[])?.into_iter().for_each(|index| names[index] = target.into());
        targets.push(target);
    }
    for target in targets {
        let members: Vec<_> = (0..names.len()).filter(|&index| &*names[index] == target).collect();
        members.iter().for_each(|&index| merged[index] = members[0]);
    }
    Ok((names, merged))
}

fn set_class_thresholds(
    thresholds: &mut [f32],
    class_thresholds: &[String],
    labels: &[String],
    mapped: &[Arc<str>],
) -> Result<()> {
    for entry in class_thresholds {
        let (class, number) = split("class_thresholds", entry, "person=0.4")?;
        let threshold =
            number.parse().ok().filter(|number| (0.0..=1.0).contains(number)).ok_or_else(|| {
                Error::Usage(format!("class_thresholds: `{entry}` needs a number in the range 0 to 1"))
            })?;
        for index in find("class_thresholds", class, labels, mapped)? {
            thresholds[index] = threshold;
        }
    }
    Ok(())
}

/// Gives each class that is not among `classes` a threshold that no score reaches. An empty list keeps all.
fn filter_classes(thresholds: &mut [f32], classes: &[String], labels: &[String], mapped: &[Arc<str>]) -> Result<()> {
    let mut wanted = vec![classes.is_empty(); thresholds.len()];
    for class in classes {
        find("classes", class, labels, mapped)?.into_iter().for_each(|index| wanted[index] = true);
    }
    let unwanted = thresholds.iter_mut().zip(wanted).filter(|(_, wanted)| !wanted);
    unwanted.for_each(|(threshold, _)| *threshold = f32::INFINITY);
    Ok(())
}

fn split<'a>(setting: &str, entry: &'a str, example: &str) -> Result<(&'a str, &'a str)> {
    let halves = entry.rsplit_once('=').map(|(left, right)| (left.trim(), right.trim()));
    halves
        .filter(|(left, right)| !left.is_empty() && !right.is_empty())
        .ok_or_else(|| Error::Usage(format!("{setting}: `{entry}` is not of the form `{example}`")))
}

/// The indices that `class` means: a label or mapped name, else one in another letter case, else an index.
fn find(setting: &str, class: &str, labels: &[String], mapped: &[Arc<str>]) -> Result<Vec<usize>> {
    let names = || labels.iter().map(String::as_str).enumerate().chain(mapped.iter().map(|name| &**name).enumerate());
    let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        names().filter(|(_, name)| same(name, class)).map(|(index, _)| index).collect()
    };
    let by_index = class.parse().into_iter().filter(|&index| index < labels.len()).collect();
    let found =
        [matching(str::eq), matching(str::eq_ignore_ascii_case), by_index].into_iter().find(|all| !all.is_empty());
    found.ok_or_else(|| {
        Error::Usage(format!(
            "{setting}: the model has no class `{class}`{}",
            hint(class, names().map(|(_, name)| name))
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Value;

    fn rules(changes: &[(&str, &str)], tracking: bool) -> Result<Rules> {
        let mut settings = Settings { tracking, ..Settings::default() };
        changes.iter().try_for_each(|(name, text)| settings.set(name, &Value::Text(text.to_string())))?;
        Rules::new(&["person", "car", "dog", "truck"].map(String::from), &settings)
    }

    #[test]
    fn mapped_classes_share_the_lowest_index_and_answer_to_the_new_name() {
        let changes =
            [("class_map", "truck=vehicle, car=vehicle"), ("classes", "vehicle,0"), ("class_thresholds", "Person=0.5")];
        let rules = rules(&changes, false).unwrap();
        assert_eq!(rules.labels().collect::<Vec<_>>(), [(0, "person"), (1, "vehicle"), (2, "dog")]);
        let table: Vec<_> = (0..6).map(|class| rules.rule(class)).map(|rule| (rule.threshold, rule.merged)).collect();
        let never = f32::INFINITY;
        assert_eq!(table, [(0.5, 0), (0.25, 1), (never, 2), (0.25, 1), (never, 4), (never, 5)]);
    }

    #[test]
    fn tracking_lowers_the_candidates_threshold_but_not_the_published_one() {
        let rules = rules(&[], true).unwrap();
        let scoring = |score| Detection::new(0, "person", score, [0.0; 4].into());
        assert_eq!(rules.lowest_threshold(), 0.1);
        assert!(!rules.publishes(&scoring(0.2)) && rules.publishes(&scoring(0.3)));
    }

    #[test]
    fn wrong_entries_are_refused_with_the_cause() {
        for (change, cause) in [
            (("classes", "persn"), "did you mean `person`?"),
            (("classes", "4"), "no class `4`"),
            (("class_thresholds", "car=2"), "range 0 to 1"),
            (("class_map", "car"), "truck=vehicle"),
        ] {
            let error = rules(&[change], false).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
