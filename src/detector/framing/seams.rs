//! Makes one list of what the tiles and the whole frame found, with each object once and whole.
//!
//! Two detections are one object if they agree in the part of the frame that both their crops show. Of the two, a
//! whole one is kept before one that a seam cuts, and two that are cut are joined. What is still cut
//! in the end is dropped if it lies in a whole object of its class.

use super::pieces;
use crate::data::crop::Crop;
use crate::{Detection, Rules, SourceBox};

/// The least IoU of one object's two boxes, in the part that both crops show.
const SAME_OBJECT: f32 = 0.5;
/// The least share of a part that lies in its whole.
const PART_SHARE: f32 = 0.8;

/// An object, as far as it is known.
struct Seen {
    found: Detection,
    /// The part of the frame that `found` was seen in.
    window: SourceBox,
    /// A bit for each crop that has seen it.
    crops: u64,
    /// Whether it is made of pieces that seams cut.
    is_pieced: bool,
}

/// A bit for each edge of `window` that cuts `bounds` and is a seam, which the edges of the `region` are not.
fn seams(bounds: &SourceBox, window: &SourceBox, region: &SourceBox) -> u8 {
    let cut = bounds.cut_edges(window);
    (0..4).map(|edge| u8::from(cut[edge] && window.corners()[edge] != region.corners()[edge]) << edge).sum()
}

impl Seen {
    fn is_cut(&self, region: &SourceBox) -> bool {
        seams(&self.found.bounds, &self.window, region) != 0
    }

    /// Whether another tile shows all of it and what lies beyond a seam. That tile is the better judge.
    fn is_better_shown(&self, tiles: &[SourceBox], region: &SourceBox) -> bool {
        let shown = self.found.bounds.intersection(&self.window);
        let own = seams(&shown, &self.window, region);
        let has_fewer = |others: u8| others & own == others && others != own;
        tiles.iter().any(|tile| shown.intersection(tile) == shown && has_fewer(seams(&shown, tile, region)))
    }

    fn has_class_of(&self, other: &Self, rules: &Rules) -> bool {
        rules.class_agnostic || self.found.class_index == other.found.class_index
    }

    /// `None` unless the two can be one object. Within one crop, NMS has told the objects apart.
    fn likeness(&self, other: &Self, rules: &Rules) -> Option<f32> {
        if self.crops & other.crops != 0 || !self.has_class_of(other, rules) {
            return None;
        }
        let (shared, mut boxes) = (self.window.intersection(&other.window), [self.found.bounds, other.found.bounds]);
        if self.is_pieced || other.is_pieced {
            boxes = boxes.map(|bounds| bounds.intersection(&shared));
        }
        Some(boxes[0].iou(&boxes[1])).filter(|&iou| iou > SAME_OBJECT)
    }

    /// Whether it is a part of `whole`, as a tile may take an animal's legs for an animal.
    fn is_part_of(&self, whole: &Self, rules: &Rules) -> bool {
        let inside = self.found.bounds.intersection(&whole.found.bounds);
        self.has_class_of(whole, rules)
            && whole.found.score > self.found.score / 2.0
            && inside.iou(&self.found.bounds) > PART_SHARE
    }

    /// The object has the class and the score of the better one.
    fn join(self, other: Self, region: &SourceBox) -> Self {
        let (mut best, other) = if self.found.score >= other.found.score { (self, other) } else { (other, self) };
        best.crops |= other.crops;
        if best.is_cut(region) && !other.is_pieced {
            let Detection { class_index, class, score, .. } = best.found;
            return Self { found: Detection { class_index, class, score, ..other.found }, crops: best.crops, ..other };
        }
        if best.is_pieced && other.is_pieced {
            pieces::join(&mut best.found, &other.found);
            best.window = best.window.union(&other.window);
        }
        best
    }
}

/// It keeps its memory from frame to frame.
#[derive(Default)]
pub(crate) struct Joiner {
    windows: Vec<SourceBox>,
    /// The score of each detection, and its place among those that were given.
    order: Vec<(f32, usize)>,
    given: Vec<Option<Seen>>,
    objects: Vec<Seen>,
}

impl Joiner {
    /// `found` holds the detections of each of `crops` in turn, with the `counts` of each. The first crop is the
    /// whole. It leaves the objects there, best first.
    pub fn join(
        &mut self,
        found: &mut Vec<Detection>,
        crops: impl Iterator<Item = Crop>,
        counts: &[usize],
        rules: &Rules,
    ) {
        self.windows.clear();
        self.windows.extend(crops.map(|crop| crop.window.bounds()));
        let [region, tiles @ ..] = &self.windows[..] else { return };
        let origins = counts.iter().enumerate().flat_map(|(crop, &count)| std::iter::repeat_n(crop, count));
        self.order.clear();
        self.given.clear();
        for (found, crop) in found.drain(..).zip(origins) {
            let window = self.windows[crop];
            let is_pieced = seams(&found.bounds, &window, region) != 0;
            let seen = Seen { found, window, crops: 1 << crop, is_pieced };
            if !(is_pieced && seen.is_better_shown(tiles, region)) {
                self.order.push((seen.found.score, self.given.len()));
                self.given.push(Some(seen));
            }
        }
        self.order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));

        for mut seen in self.order.iter().filter_map(|&(_, place)| self.given[place].take()) {
            // An object that has grown may reach another of its own pieces.
            while let Some((at, _)) = (self.objects.iter().enumerate())
                .filter_map(|(at, object)| Some((at, object.likeness(&seen, rules)?)))
                .max_by(|a, b| a.1.total_cmp(&b.1))
            {
                seen = self.objects.remove(at).join(seen, region);
            }
            let place = self.objects.partition_point(|object| object.found.score >= seen.found.score);
            self.objects.insert(place, seen);
            // The rest can be reported only if most of these turn out to be pieces.
            self.objects.truncate(2 * rules.max_detections);
        }
        for at in (0..self.objects.len()).rev() {
            let (piece, mut wholes) = (&self.objects[at], self.objects.iter().filter(|object| !object.is_cut(region)));
            if piece.is_cut(region) && wholes.any(|whole| piece.is_part_of(whole, rules)) {
                self.objects.remove(at);
            }
        }
        found.extend(self.objects.drain(..).map(|object| object.found));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;
    use crate::detector::framing::Framing;
    use crate::detector::reference::testing::rules;

    /// Joins the scores and the left and right edges that each crop gives. The three tiles span 0 to 100, 80 to 180,
    /// and 160 to 260.
    fn joined(crops: [&[(f32, f32, f32)]; 4]) -> Vec<(f32, f32, f32)> {
        let framing = Framing::new(&Settings { tiles: Some([3, 1]), ..Settings::default() }, &[]).unwrap();
        let detection = |&(score, left, right)| Detection::new(0, "", score, [left, 20.0, right, 60.0].into());
        let mut found = crops.concat().iter().map(detection).collect();
        let (windows, counts) = (framing.crops(Crop::whole([260, 100])), crops.map(<[_]>::len));
        Joiner::default().join(&mut found, windows, &counts, &rules(1, &[]));
        found.iter().map(|one| (one.score, one.bounds.left, one.bounds.right)).collect()
    }

    #[test]
    fn pieces_in_three_tiles_make_one_object_in_any_order_of_score() {
        for [a, b, c] in [[0.9, 0.5, 0.8], [0.5, 0.9, 0.8], [0.5, 0.8, 0.9]] {
            let pieces: [&[_]; 4] = [&[], &[(a, 30.0, 100.0)], &[(b, 80.0, 180.0)], &[(c, 160.0, 230.0)]];
            assert_eq!(joined(pieces), [(0.9, 30.0, 230.0)]);
        }
    }

    #[test]
    fn whole_box_takes_the_place_and_the_score_of_a_better_piece() {
        assert_eq!(joined([&[(0.4, 32.0, 228.0)], &[(0.9, 30.0, 100.0)], &[], &[]]), [(0.9, 32.0, 228.0)]);
    }

    #[test]
    fn part_of_a_whole_object_goes_but_a_smaller_object_inside_it_stays() {
        let (large, small, part) = ((0.6, 10.0, 250.0), (0.9, 170.0, 240.0), (0.7, 70.0, 100.0));
        assert_eq!(joined([&[large], &[part], &[], &[small]]), [small, large]);
    }

    #[test]
    fn neighbours_at_a_seam_stay_two() {
        let (left, right) = ((0.9, 60.0, 89.0), (0.8, 91.0, 120.0));
        let found = joined([&[], &[left, (0.8, 91.0, 100.0)], &[(0.9, 80.0, 89.0), right], &[]]);
        assert_eq!(found, [left, right]);
    }
}
