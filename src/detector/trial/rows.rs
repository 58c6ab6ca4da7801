//! Every box that a head reads from the trial's frames, with its best class.

use super::frames;
use super::samples::Samples;
use crate::data::detection::iou;
use crate::detector::reference::{self, Candidate, Fields, Labelling};
use crate::model::head::{Head, Part, Scores, View};
use crate::{Result, Rules};

pub(super) struct Rows<'a> {
    pub head: &'a Head,
    /// The network's width and height.
    pub size: [u32; 2],
    /// For each frame, in the head's order, without the rows that only fill a list up.
    pub frames: Vec<Vec<Candidate>>,
    outputs: Vec<Vec<(&'a str, &'a [f32])>>,
}

impl<'a> Rows<'a> {
    pub fn read(head: &'a Head, samples: &'a Samples, size: [u32; 2]) -> Result<Self> {
        let outputs: Vec<_> = (0..frames::COUNT).map(|frame| samples.of_frame(frame)).collect();
        let is_list = is_labelled(head);
        let is_filler = |row: &Candidate| row.bounds.0 == [0.0; 4] || is_list && [0.0, -1.0].contains(&row.score);
        let rules = Rules::above(f32::NEG_INFINITY, usize::MAX, head.classes);
        let read = |outputs: &Vec<_>| {
            let mut rows = Vec::new();
            reference::decode(head, outputs, &rules, Labelling::Best, &mut rows)?;
            rows.retain(|row| !is_filler(row));
            Ok(rows)
        };
        Ok(Self { head, size, frames: outputs.iter().map(read).collect::<Result<_>>()?, outputs })
    }

    pub fn all(&self) -> impl Iterator<Item = &Candidate> + Clone {
        self.frames.iter().flatten()
    }

    /// What each part of the head is like.
    pub fn part(&self) -> &'a Part {
        &self.head.parts[0]
    }

    /// For each box of `frame`, the first `count` fields of the view that `pick` takes from its part.
    pub fn fields(
        &self,
        frame: usize,
        count: usize,
        pick: impl Fn(&'a Part) -> Option<&'a View> + Copy,
    ) -> impl Iterator<Item = impl Iterator<Item = f32> + Clone> {
        let (mut rest, mut first) = (&self.frames[frame][..], 0);
        self.head.parts.iter().flat_map(move |part| {
            let own = rest.split_off(..rest.partition_point(|row| (row.row as usize) < first + part.count));
            let (start, fields) = (first, pick(part).and_then(|view| Fields::new(view, &self.outputs[frame]).ok()));
            first += part.count;
            own.into_iter().flatten().filter_map(move |row| Some(fields?.of(row.row as usize - start, count)))
        })
    }

    /// The field `index` of that view, for each box of every frame.
    pub fn column(
        &self,
        index: usize,
        pick: impl Fn(&'a Part) -> Option<&'a View> + Copy,
    ) -> impl Iterator<Item = f32> {
        let of_frame = move |frame| self.fields(frame, index + 1, pick).filter_map(move |mut fields| fields.nth(index));
        (0..frames::COUNT).flat_map(of_frame)
    }
}

/// Whether each row has a class number and one score, and not a score for each class.
pub(super) fn is_labelled(head: &Head) -> bool {
    head.parts.iter().any(|part| matches!(part.scores, Scores::Labelled { .. }))
}

/// The box's centre along an axis.
pub(super) fn centre(row: &Candidate, axis: usize) -> f32 {
    (row.bounds.0[axis] + row.bounds.0[axis + 2]) / 2.0
}

/// Its width or its height.
pub(super) fn extent(row: &Candidate, axis: usize) -> f32 {
    row.bounds.0[axis + 2] - row.bounds.0[axis]
}

/// Whether `found` lie on the photo in `frame`, each counting as much as it scores.
pub(super) fn lie_on_the_photo<'a>(found: impl Iterator<Item = &'a Candidate>, frame: usize, size: [u32; 2]) -> bool {
    let photo = frames::photo_in(frame, size);
    let share_inside = |row: &Candidate| {
        let edges = row.bounds.0;
        let along = |axis: usize| edges[axis + 2].min(photo[axis + 2]) - edges[axis].max(photo[axis]);
        [0, 1].map(|axis| (along(axis).max(0.0) / extent(row, axis)).max(0.0)).iter().product::<f32>()
    };
    let (inside, all) =
        found.fold((0.0, 0.0), |(inside, all), row| (inside + row.score * share_inside(row), all + row.score));
    all > 0.0 && inside > 0.85 * all
}

/// Whether two boxes of one class nearly coincide.
pub(super) fn are_twins(one: &Candidate, other: &Candidate) -> bool {
    one.class == other.class && iou(one.bounds.0, other.bounds.0) > 0.7
}
