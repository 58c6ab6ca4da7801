//! How well one head fits what a network put out.

use std::cmp::Reverse;

use super::column::{Column, mean, share};
use super::rows::{Rows, are_twins, lie_on_the_photo};
use super::samples::Samples;
use super::{boxes, frames, picked, scores};
use crate::data::detection::iou;
use crate::detector::reference::Candidate;
use crate::model::head::Head;
use crate::model::heads::Evidence;

/// The score above which a box counts as found.
const CONFIDENT: f32 = 0.25;
/// The boxes of a frame that are compared with each other, at most.
const MOST_COMPARED: usize = 300;
/// A graph with this many convolutions is a real detector, trained or not, and no stand-in for one.
const DEEP: usize = 20;

/// What speaks for a head. Its order is that of its fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Merit {
    pub has_boxes: bool,
    /// Its confident boxes lie on the photo, wherever that is. A model for other objects cannot show this.
    pub finds_the_photo: bool,
    pub is_beyond_doubt: bool,
    pub follows_a_grid: bool,
    /// Its rows come best first, as a network that picks them gives them.
    pub is_sorted: bool,
    /// The best of the rows that it picks lie on the photo, however low they score.
    pub begins_on_the_photo: bool,
    /// It is a real network's list of boxes, which neither the photo nor a grid confirms, and they reach far over
    /// the input's edge. That counts against it.
    pub overshoots: Reverse<bool>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Fit {
    pub merit: Merit,
    /// The mean IoU of the photo's person with the nearest of the best boxes.
    pub person: f32,
    /// The best score on the frame that the photo fills.
    pub photo_score: f32,
    /// The network picks its best boxes, and read this way they come in no order.
    pub is_unsorted_pick: bool,
}

impl Fit {
    /// How `head` fits, or a clause that says why it does not.
    pub fn of(head: &Head, samples: &Samples, evidence: &Evidence<'_>) -> Result<Self, String> {
        let rows = Rows::read(head, samples, evidence.size).map_err(|error| error.to_string())?;
        if rows.all().next().is_none() {
            return Ok(Self::default());
        }
        scores::fault(&rows).or_else(|| boxes::fault(&rows)).map_or(Ok(()), Err)?;
        let is_deep = evidence.flow.as_ref().is_some_and(|flow| flow.products() >= DEEP);
        // A network that ignores the picture, or picks among equal scores, shows nothing by where its boxes lie.
        let covers_the_input = samples.respond() && (head.needs_nms || !picked::is_tied(&rows));
        let grid = match covers_the_input {
            true => boxes::follow_a_grid(&rows, is_deep && head.needs_nms && evidence.is_grid_count(head.boxes())),
            false => Ok(false),
        };
        let follows_a_grid = grid == Ok(true);
        let (finds_the_photo, is_sorted) = (finds_the_photo(&rows), picked::is_sorted(&rows));
        let is_unsorted_pick =
            is_deep && grid == Ok(false) && evidence.picks_its_best_boxes() && picked::is_unsorted(&rows);
        let begins_on_the_photo = (is_sorted && is_deep || is_unsorted_pick) && picked::begins_on_the_photo(&rows);
        let repeats_itself = || match finds_the_photo {
            true => has_duplicates(&rows),
            false => begins_on_the_photo && !evidence.gives_each_object_once() && picked::repeats_its_best_box(&rows),
        };
        if !head.needs_nms && repeats_itself() {
            return Err("it gives each object several times, and has no NMS".into());
        }
        if let Some(fault) = boxes::huddle(&rows).filter(|_| is_deep && covers_the_input) {
            return Err(fault);
        }
        if is_unsorted_pick && let Some(fault) = picked::fault_of_unsorted(&rows) {
            return Err(fault);
        }
        // The number of labels shows whether a column is left over for an objectness.
        let is_open = follows_a_grid && is_deep && evidence.named != Some(head.classes);
        let doubt = grid.err().or_else(|| scores::doubt(&rows).filter(|_| is_open));
        // Finding the photo outweighs what is only usually true.
        let merit = match doubt {
            Some(doubt) if !finds_the_photo => return Err(doubt),
            _ => Merit {
                has_boxes: true,
                finds_the_photo,
                is_beyond_doubt: doubt.is_none(),
                follows_a_grid,
                is_sorted,
                begins_on_the_photo,
                overshoots: Reverse(is_deep && !finds_the_photo && !follows_a_grid && !boxes::stay_inside(&rows)),
            },
        };
        let photo_score = Column::of(rows.frames[frames::FILLED].iter().map(|row| row.score)).most.max(0.0);
        Ok(Self {
            merit,
            person: if finds_the_photo { overlap_with_the_person(&rows) } else { 0.0 },
            photo_score,
            is_unsorted_pick,
        })
    }

    /// What was seen, for the log.
    pub fn describe(&self) -> String {
        let Merit { has_boxes, finds_the_photo, follows_a_grid, .. } = self.merit;
        let seen = [
            (!has_boxes, "it gave no box that could be checked"),
            (has_boxes, "its scores and boxes are possible"),
            (follows_a_grid, "they follow its grid"),
            (finds_the_photo, "it finds the photo wherever that is put"),
        ];
        seen.into_iter().filter_map(|(is_so, clause)| is_so.then_some(clause)).collect::<Vec<_>>().join("; ")
    }
}

fn confident<'a>(rows: &'a Rows<'_>, frame: usize) -> impl Iterator<Item = &'a Candidate> + Clone {
    rows.frames[frame].iter().filter(|row| row.score > CONFIDENT)
}

fn finds_the_photo(rows: &Rows<'_>) -> bool {
    frames::ON_GREY.into_iter().all(|frame| {
        // A network that lists its best few hundred boxes puts them all on the photo, whatever their scores are.
        let (found, listed) = (confident(rows, frame).count(), rows.frames[frame].len());
        (found < listed || listed < picked::LONG_LIST) && lie_on_the_photo(confident(rows, frame), frame, rows.size)
    })
}

fn overlap_with_the_person(rows: &Rows<'_>) -> f32 {
    let overlap = |frame: usize| {
        let (person, best) =
            (frames::person_in(frame, rows.size), Column::of(confident(rows, frame).map(|row| row.score)));
        let leading = confident(rows, frame).filter(|row| row.score > 0.8 * best.most);
        leading.map(|row| iou(row.bounds.0, person)).fold(0.0, f32::max)
    };
    mean(&frames::ON_GREY.map(overlap))
}

/// Whether most of the confident boxes have a better twin.
fn has_duplicates(rows: &Rows<'_>) -> bool {
    share((0..frames::PLACES.len()).flat_map(|frame| {
        let found = confident(rows, frame).take(MOST_COMPARED);
        let beats = |other: &Candidate, own: &Candidate| {
            (other.score, other.row) > (own.score, own.row) && are_twins(other, own)
        };
        found.clone().map(move |own| found.clone().any(|other| beats(other, own)))
    })) > 0.5
}
