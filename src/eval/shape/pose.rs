//! COCO's object keypoint similarity (OKS), which plays the part of IoU for poses.

/// COCO's standard deviations for the 17 points of a person, in tenths of the object's size.
const COCO_SIGMAS: [f64; 17] =
    [0.26, 0.25, 0.25, 0.35, 0.35, 0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89, 0.89];

/// The share of its box that an object with no stated area is taken to fill, as in Ultralytics and MMPose.
pub const SHARE_OF_BOX: f64 = 0.53;

/// Whether poses of so many points have sigmas that are known without being given.
pub fn are_cocos(count: usize) -> bool {
    count == COCO_SIGMAS.len()
}

/// From 0 to 1: how near the points that were `found` lie to those of the `truth`, whose box and area are given.
///
/// With no `sigmas`, 17 points have COCO's, and any other number n has 1/n each. Where no point of the truth is
/// labelled, a point counts as right within one box's width and height of the box.
pub fn similarity(found: &[[f64; 3]], truth: &[[f64; 3]], rect: [f64; 4], area: f64, sigmas: &[f64]) -> f64 {
    let is_labelled = truth.iter().any(|point| point[2] > 0.0);
    let pairs = found.iter().zip(truth).enumerate().filter(|(_, (_, truth))| !is_labelled || truth[2] > 0.0);
    let (mut sum, mut count) = (0.0, 0.0);
    for (at, (point, labelled)) in pairs {
        let [x, y] = [0, 1].map(|axis| match is_labelled {
            true => point[axis] - labelled[axis],
            false => {
                let (low, high) = (rect[axis] - rect[axis + 2], rect[axis] + rect[axis + 2] * 2.0);
                (low - point[axis]).max(0.0) + (point[axis] - high).max(0.0)
            }
        });
        let usual = if are_cocos(truth.len()) { COCO_SIGMAS[at] / 10.0 } else { 1.0 / truth.len() as f64 };
        let variance = (sigmas.get(at).unwrap_or(&usual) * 2.0).powi(2);
        sum += (-(x * x + y * y) / variance / (area.max(0.0) + f64::EPSILON) / 2.0).exp();
        count += 1.0;
    }
    if count > 0.0 { sum / count } else { 0.0 }
}
