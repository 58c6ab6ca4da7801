//! Greedy non-maximum suppression. `kernels/nms.cu` is its twin.

use super::Candidate;
use crate::Rules;
use crate::data::detection::iou;

/// Only this many of the best candidates are looked at, which bounds the time for any frame.
pub(crate) const MAX_CANDIDATES: usize = 32_768;

/// Whether one of two boxes may suppress the other.
///
/// A head that needs no NMS has already judged the boxes of each class against each other, so there only
/// classes that the rules bring together compete.
pub(super) fn compete(rules: &Rules, needs_nms: bool, a: &Candidate, b: &Candidate) -> bool {
    (rules.class_agnostic || rules.rule(a.class).merged == rules.rule(b.class).merged)
        && (needs_nms || a.class != b.class)
}

/// Leaves the best candidates, best first; of equal scores, the earlier comes first.
pub(super) fn suppress(candidates: &mut Vec<Candidate>, rules: &Rules, needs_nms: bool) {
    keep_best(candidates, rules.max_detections, |better, next| {
        compete(rules, needs_nms, better, next) && iou(better.bounds.0, next.bounds.0) > rules.iou_threshold
    });
}

/// Leaves at most the `most` best that no better one that is left `beats`.
pub(crate) fn keep_best(candidates: &mut Vec<Candidate>, most: usize, beats: impl Fn(&Candidate, &Candidate) -> bool) {
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept = 0;
    for index in 0..candidates.len().min(MAX_CANDIDATES) {
        let next = candidates[index];
        if kept == most {
            break;
        } else if !candidates[..kept].iter().any(|better| beats(better, &next)) {
            candidates[kept] = next;
            kept += 1;
        }
    }
    candidates.truncate(kept);
}
