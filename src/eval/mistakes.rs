//! The misses, false alarms and confusions of a frame, at one threshold and IoU 0.5.

use std::collections::HashMap;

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
    /// At the threshold with the best F1, or where nothing was found, with every box.
    pub fn new(frame: &'a ScoredFrame, scores: &Scores) -> Self {
        let threshold = scores.best.map_or(f64::NEG_INFINITY, |best| best.threshold);
        let (mut all, mut matcher) = (Self::default(), Matcher::default());
        for (class, [truth, mut found]) in frame.groups(scores.measure.kind) {
            found.retain(|found| found.score > threshold);
            let mut missed: Vec<_> =
                truth.iter().map(|truth| (!truth.is_ignored()).then_some(*truth)).collect();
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

/// One class's counts over all frames.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub hits: usize,
    pub misses: usize,
    pub false_alarms: usize,
}

/// The mistakes of all frames together.
#[derive(Debug)]
pub(super) struct MistakeTotals {
    pub classes: Vec<Counts>,
    /// The true class, the class that was found in its place, and how often; the commonest first.
    pub confusions: Vec<(usize, usize, usize)>,
    /// The frames that have mistakes, the worst first.
    pub worst: Vec<usize>,
}

impl MistakeTotals {
    pub fn new(frames: &[ScoredFrame], scores: &Scores) -> Self {
        let mut classes = vec![Counts::default(); scores.classes.len()];
        let (mut confusions, mut worst, mut assignment) = (HashMap::new(), Vec::new(), Assignment::default());
        for (at, frame) in frames.iter().enumerate() {
            let mistakes = Mistakes::new(frame, scores);
            worst.extend((mistakes.count() > 0).then_some((std::cmp::Reverse(mistakes.count()), at)));
            let Mistakes { hits, misses, false_alarms: mut wrong, unscored } = mistakes;
            hits.iter().for_each(|object| classes[object.class].hits += 1);
            misses.iter().for_each(|object| classes[object.class].misses += 1);
            wrong.iter().for_each(|object| classes[object.class].false_alarms += 1);
            wrong.extend(unscored);
            let on_top = |row: usize| {
                let missed = misses[row];
                wrong
                    .iter()
                    .map(move |found| scores.measure.overlap(found, missed))
                    .enumerate()
                    .filter(|(_, iou)| *iou >= 0.5)
            };
            for (row, column) in assignment.solve(misses.len(), wrong.len(), on_top) {
                *confusions.entry((misses[row].class, wrong[column].class)).or_insert(0) += 1;
            }
        }
        let mut confusions: Vec<_> =
            confusions.into_iter().map(|((truth, found), count)| (truth, found, count)).collect();
        confusions.sort_by_key(|&(truth, found, count)| (std::cmp::Reverse(count), truth, found));
        worst.sort();
        Self { classes, confusions, worst: worst.into_iter().map(|(_, at)| at).collect() }
    }
}
