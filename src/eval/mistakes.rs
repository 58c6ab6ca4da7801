//! Misses, false alarms and confusions, at one threshold and IoU 0.5.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::findings::Counts;
use super::object::Object;
use super::precision::{Matcher, ScoredFrame, Scores, Verdict};
use crate::perception::track::Assignment;

#[derive(Debug, Default)]
pub(super) struct Mistakes<'a> {
    pub hits: Vec<&'a Object>,
    pub misses: Vec<&'a Object>,
    pub false_alarms: Vec<&'a Object>,
    /// Boxes of classes with no truth at all. They are not false alarms, but can be confusions.
    unscored: Vec<&'a Object>,
}

impl<'a> Mistakes<'a> {
    /// Of the boxes that are `kept`.
    pub fn new(frame: &'a ScoredFrame, scores: &Scores, kept: impl Fn(&Object) -> bool) -> Self {
        let (mut all, mut matcher) = (Self::default(), Matcher::default());
        for (class, [truth, mut found]) in frame.groups(scores.measure.kind) {
            found.retain(|found| kept(found));
            let mut missed: Vec<_> = truth.iter().map(|truth| (!truth.is_ignored()).then_some(*truth)).collect();
            matcher.load(&truth, &found, &scores.measure);
            matcher.judge_at_50(&truth, &found, |row, verdict| match verdict {
                Verdict::Hit(at) => {
                    missed[at] = None;
                    all.hits.push(found[row]);
                }
                Verdict::False if scores.classes[class].truth > 0 => all.false_alarms.push(found[row]),
                Verdict::False => all.unscored.push(found[row]),
                Verdict::Ignored => {}
            });
            all.misses.extend(missed.into_iter().flatten());
        }
        all
    }

    pub fn count(&self) -> usize {
        self.misses.len() + self.false_alarms.len()
    }
}

/// The mistakes of all frames together.
#[derive(Debug)]
pub(super) struct MistakeTotals {
    /// Of the boxes that the robot would publish.
    pub classes: Vec<Counts>,
    /// The frames in which those have mistakes, the worst first.
    pub worst: Vec<usize>,
    /// At the threshold with the best F1: the true class, the class that was found in its place, and how often. The
    /// commonest come first.
    pub confusions: Vec<(usize, usize, usize)>,
}

impl MistakeTotals {
    pub fn new(frames: &[ScoredFrame], scores: &Scores) -> Self {
        let (mut classes, mut worst) = (vec![Counts::default(); scores.classes.len()], Vec::new());
        for (at, frame) in frames.iter().enumerate() {
            let mistakes = Mistakes::new(frame, scores, |one| one.is_published);
            worst.extend((mistakes.count() > 0).then_some((Reverse(mistakes.count()), at)));
            mistakes.hits.iter().for_each(|object| classes[object.class].found += 1);
            mistakes.misses.iter().for_each(|object| classes[object.class].missed += 1);
            mistakes.false_alarms.iter().for_each(|object| classes[object.class].false_alarms += 1);
        }
        worst.sort();
        Self { classes, worst: worst.into_iter().map(|(_, at)| at).collect(), confusions: confusions(frames, scores) }
    }
}

fn confusions(frames: &[ScoredFrame], scores: &Scores) -> Vec<(usize, usize, usize)> {
    let threshold = scores.best.map_or(f64::NEG_INFINITY, |best| best.threshold);
    let (mut counts, mut assignment) = (HashMap::new(), Assignment::default());
    for frame in frames {
        let Mistakes { misses, false_alarms, unscored, .. } = Mistakes::new(frame, scores, |one| one.score > threshold);
        let wrong = [false_alarms, unscored].concat();
        let on_top = |row: usize| {
            let missed = misses[row];
            let overlaps = wrong.iter().map(move |found| scores.measure.overlap(found, missed));
            overlaps.enumerate().filter(|(_, iou)| *iou >= 0.5)
        };
        for (row, column) in assignment.solve(misses.len(), wrong.len(), on_top) {
            *counts.entry((misses[row].class, wrong[column].class)).or_insert(0) += 1;
        }
    }
    let mut confusions: Vec<_> = counts.into_iter().map(|((truth, found), count)| (truth, found, count)).collect();
    confusions.sort_by_key(|&(truth, found, count)| (Reverse(count), truth, found));
    confusions
}
