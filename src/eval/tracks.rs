//! MOTA, IDF1 and identity switches at IoU 0.5, as motmetrics defines them.

use std::collections::{BTreeMap, HashMap};

use super::object::Object;
use super::precision::ScoredFrame;
use crate::perception::track::Assignment;

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub(super) struct TrackScores {
    #[serde(rename = "MOTA")]
    pub mota: f64,
    #[serde(rename = "IDF1")]
    pub idf1: f64,
    pub switches: usize,
    pub misses: usize,
    pub false_positives: usize,
}

fn with_ids(objects: &[Object]) -> Vec<(u64, &Object)> {
    objects.iter().filter_map(|object| Some((object.track?, object))).collect()
}

/// Scores one sequence, in order. Only boxes with an id count. `None` if the truth has none.
pub(super) fn score(frames: &[ScoredFrame]) -> Option<TrackScores> {
    let (mut scores, mut assignment) = (TrackScores::default(), Assignment::default());
    let (mut objects, mut hypotheses) = (0, 0);
    let mut last_match: HashMap<u64, u64> = HashMap::new();
    // For each object, and each track, the frames in which they could be the same.
    let mut together: BTreeMap<u64, BTreeMap<usize, f64>> = BTreeMap::new();
    let mut columns: HashMap<u64, usize> = HashMap::new();
    for frame in frames {
        let (truth, found) = (with_ids(&frame.truth), with_ids(&frame.found));
        let overlap = |row: usize, column: usize| {
            Some(truth[row].1.rect.iou(&found[column].1.rect)).filter(|iou| 1.0 - iou <= 0.5)
        };
        let (mut placed, mut taken) = (vec![false; truth.len()], vec![false; found.len()]);
        for (row, (id, _)) in truth.iter().enumerate() {
            for column in (0..found.len()).filter(|&column| overlap(row, column).is_some()) {
                let (track, next) = (found[column].0, columns.len());
                *together.entry(*id).or_default().entry(*columns.entry(track).or_insert(next)).or_default() += 1.0;
                // A pair that still holds is kept, even where another track now fits better.
                if !placed[row] && !taken[column] && last_match.get(id) == Some(&track) {
                    (placed[row], taken[column]) = (true, true);
                }
            }
        }
        let mut matched = placed.iter().filter(|placed| **placed).count();
        // As many pairs as can be, and of those the closest.
        let gain = |row: usize, column: usize| {
            Some((column, truth.len() as f64 + overlap(row, column).filter(|_| !placed[row] && !taken[column])?))
        };
        let gains = |row| (0..found.len()).filter_map(move |column| gain(row, column));
        for (row, column) in assignment.solve(truth.len(), found.len(), gains) {
            let before = last_match.insert(truth[row].0, found[column].0);
            scores.switches += usize::from(before.is_some_and(|before| before != found[column].0));
            matched += 1;
        }
        (objects, hypotheses) = (objects + truth.len(), hypotheses + found.len());
        scores.misses += truth.len() - matched;
        scores.false_positives += found.len() - matched;
    }

    let rows: Vec<_> = together.into_values().collect();
    let best =
        assignment.solve(rows.len(), columns.len(), |row| rows[row].iter().map(|(column, frames)| (*column, *frames)));
    let right = best.fold(0.0, |sum, (row, column)| sum + rows[row][&column]);
    scores.idf1 = 2.0 * right / (objects + hypotheses) as f64;
    scores.mota = 1.0 - (scores.misses + scores.false_positives + scores.switches) as f64 / objects as f64;
    (objects > 0).then_some(scores)
}
