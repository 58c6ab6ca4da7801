//! How far apart two lists of boxes are, whatever their order.

use crate::detector::reference::Candidate;

/// The best boxes of each list that need a partner in the other.
const COMPARED: usize = 20;
/// Added to scores before their ratio is taken. A GPU's quick sigmoid is not exact near 0.
const SCORE_FLOOR: f32 = 0.005;
/// Added to a box's sides, in network pixels, before an edge's shift is divided by them. In fp16, an edge can
/// be half a pixel off.
const SIDE_FLOOR: f32 = 8.0;

/// The mean gap between each of the best boxes and its nearest partner, both ways, from 0 to 1. Each side has
/// one list for each picture, best first.
pub(super) fn distance(one: &[Vec<Candidate>], other: &[Vec<Candidate>]) -> f32 {
    let both_ways = one.iter().zip(other).flat_map(|(one, other)| [(one, other), (other, one)]);
    let gaps: Vec<_> = both_ways
        .flat_map(|(own, partners)| own.iter().take(COMPARED).map(|own| gap_to_nearest(own, partners)))
        .collect();
    // A network with a threshold of its own may give very few boxes, and one of them must not decide.
    gaps.iter().sum::<f32>() / gaps.len().max(2 * COMPARED) as f32
}

fn gap_to_nearest(own: &Candidate, partners: &[Candidate]) -> f32 {
    // The true partner may have just missed the list, with a score no higher than the list's last.
    let last_score = partners.last().map_or(0.0, |last| last.score);
    let to_unlisted = log_ratio(own.score, last_score).clamp(0.0, 1.0);
    partners.iter().map(|partner| gap(own, partner)).fold(to_unlisted, f32::min)
}

/// About 1 - IoU, plus the relative difference of the scores, plus 1 for another class.
fn gap(own: &Candidate, partner: &Candidate) -> f32 {
    let (edges, partner_edges) = (own.bounds.0, partner.bounds.0);
    let side = |axis: usize| (edges[axis + 2] - edges[axis]).abs() + SIDE_FLOOR;
    let shifts: f32 = (0..4).map(|edge| (edges[edge] - partner_edges[edge]).abs() / side(edge % 2)).sum();
    shifts / 2.0 + log_ratio(own.score, partner.score).abs() + f32::from(own.class != partner.class)
}

fn log_ratio(score: f32, other: f32) -> f32 {
    ((score + SCORE_FLOOR) / (other + SCORE_FLOOR)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::reference::NetworkBox;

    /// A hundred boxes of 32 pixels in a line, whose scores fall from 0.9 to nearly 0.
    fn boxes(change: impl Fn(&mut Candidate)) -> Vec<Vec<Candidate>> {
        let make = |row: u32| {
            let (left, score) = (row as f32 * 100.0, 0.9 * 0.95f32.powi(row as i32));
            let mut made = Candidate { bounds: NetworkBox([left, 0.0, left + 32.0, 32.0]), score, class: 0, row };
            change(&mut made);
            made
        };
        let mut all: Vec<_> = (0..100).map(make).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        vec![all]
    }

    fn distance_after(change: impl Fn(&mut Candidate)) -> f32 {
        distance(&boxes(|_| ()), &boxes(change))
    }

    #[test]
    fn shifted_boxes_are_as_far_as_their_shift() {
        assert_eq!(distance_after(|_| ()), 0.0);
        let shifted = distance_after(|one| one.bounds.0 = one.bounds.0.map(|edge| edge + 2.0));
        assert!((shifted - 0.1).abs() < 1e-5, "{shifted}");
    }

    #[test]
    fn other_classes_other_places_and_no_boxes_have_nothing_in_common() {
        assert_eq!(distance_after(|one| one.class = 1), 1.0);
        assert_eq!(distance_after(|one| one.bounds.0 = one.bounds.0.map(|edge| edge + 50.0)), 1.0);
        let (four, none) = (vec![boxes(|_| ()).remove(0); 4], vec![Vec::new(); 4]);
        assert_eq!([distance(&four, &none), distance(&none, &four), distance(&none, &none)], [1.0, 1.0, 0.0]);
    }

    #[test]
    fn near_ties_may_be_reordered_and_cut_off_anywhere() {
        let tied = |sign: f32| {
            let mut all = boxes(|one| one.score = 0.5 + sign * one.row as f32 * 1e-5);
            all[0].truncate(30);
            all
        };
        assert!(tied(1.0)[0].iter().all(|one| tied(-1.0)[0].iter().all(|other| one.row != other.row)));
        assert!(distance(&tied(1.0), &tied(-1.0)) < 0.01);
    }

    #[test]
    fn one_box_that_crosses_the_networks_own_threshold_counts_little() {
        assert_eq!(distance(&[boxes(|_| ())[0][..1].to_vec()], &[Vec::new()]), 0.025);
    }
}
