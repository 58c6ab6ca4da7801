//! What must be true of a head's scores and classes. Each test gives a clause that says what is wrong.

use std::ops::Range;

use super::column::{Column, median, share};
use super::frames;
use super::rows::Rows;
use crate::detector::reference::activate;
use crate::model::head::{Activation, Part, Scores, View};

/// After an objectness, a box's class probabilities add up to about 1, and to 0.01 in an untrained YOLOX.
/// Scores that stand alone add up to far less than this wherever there is no object.
const LEAST_SUM: f32 = 0.004;
/// A trained objectness is below this in most cells.
const QUIET: f32 = 0.002;
/// An untrained network's values can grow from layer to layer, until hardly a score lies in this range.
const UNSATURATED: Range<f32> = 1e-9..0.999;

pub(super) fn scores(part: &Part) -> Option<&View> {
    Some(part.scores.view())
}

pub(super) fn objectness(part: &Part) -> Option<&View> {
    part.objectness.as_ref().map(|(view, _)| view)
}

/// Why the scores cannot be right.
pub(super) fn fault(rows: &Rows<'_>) -> Option<String> {
    let (part, count) = (rows.part(), rows.head.classes.max(1));
    let all = Column::of((0..frames::COUNT).flat_map(|frame| rows.fields(frame, count, scores).flatten()));
    let are_logits = matches!(part.scores, Scores::PerClass(_, Activation::Sigmoid) | Scores::Softmax { .. });
    if !are_logits && !all.is_probability() {
        return Some(format!("its scores run from {all}"));
    }
    if are_logits && all.is_probability() && !all.is_constant() {
        return Some("what it takes for logits lies between 0 and 1 already".into());
    }
    let weights = Column::of(rows.column(0, objectness));
    if matches!(part.objectness, Some((_, Activation::None))) && !weights.is_probability() {
        return Some(format!("its objectness runs from {weights}"));
    }
    let classes = Column::of(rows.column(0, |part| part.scores.class_view()));
    match part.scores {
        Scores::Labelled { .. } if !classes.is_whole() => Some("its classes are not whole numbers".into()),
        Scores::PerClass(_, Activation::None) if count > 1 => {
            [0, count - 1].into_iter().find_map(|class| odd_column(rows, class))
        }
        _ => None,
    }
}

/// Whether the scores are possible, but on the photo nearly all are 0 or 1, and most boxes are certain.
pub(super) fn are_saturated(rows: &Rows<'_>) -> bool {
    let all = rows.fields(frames::FILLED, rows.head.classes.max(1), scores).flatten();
    let certain = rows.frames[frames::FILLED].iter().map(|row| row.score >= UNSATURATED.end);
    fault(rows).is_none() && share(all.map(|score| UNSATURATED.contains(&score))) < 0.1 && share(certain) > 0.5
}

/// Why the first or the last of the scores is no class.
fn odd_column(rows: &Rows<'_>, class: usize) -> Option<String> {
    let (count, column) = (rows.head.classes, |class| Column::of(rows.column(class, scores)));
    let own = column(class);
    let mut others = (0..count).filter(|&other| other != class).map(|other| column(other).is_constant());
    // The rare classes of a quantised network never rise above 0, but then there are several.
    let stands_out = match own.most {
        _ if !own.is_constant() => false,
        0.5.. => others.any(|is_constant| !is_constant),
        _ => count > 8 && others.all(|is_constant| !is_constant),
    };
    if stands_out {
        return Some(format!("the score of class {class} is {own}"));
    }
    let pairs = || rows.fields(frames::FILLED, count, scores).map(|row| against_the_rest(row, class));
    let repeats = share(pairs().map(|(own, best)| (own - best).abs() <= 0.01 * best)) > 0.99;
    (repeats && rows.part().objectness.is_none() && count > 2 && own.most > 0.05 && own.least < own.most / 2.0)
        .then(|| format!("class {class} repeats the best of the other scores"))
}

/// The score of `class`, and the best of the others.
fn against_the_rest(row: impl Iterator<Item = f32>, class: usize) -> (f32, f32) {
    let sort = |(own, best): (f32, f32), (index, score)| {
        if index == class { (score, best) } else { (own, best.max(score)) }
    };
    row.enumerate().fold((0.0, 0.0), sort)
}

/// Why the head is unlikely to be right about having an objectness. It holds for a network that gives a box for
/// each cell, since most cells are empty.
pub(super) fn doubt(rows: &Rows<'_>) -> Option<String> {
    let (part, count) = (rows.part(), rows.head.classes);
    let Scores::PerClass(_, activation) = part.scores else { return None };
    let probabilities = |count, pick: fn(&Part) -> Option<&View>| {
        rows.fields(frames::SEEDED, count, pick).map(move |row| row.map(move |raw| activate(activation, raw)))
    };
    let pairs = |class| probabilities(count, scores).map(move |row| against_the_rest(row, class));
    let is_quiet = |&class: &usize| {
        let high = share(rows.column(class, scores).map(|raw| activate(activation, raw) > 0.5));
        median(pairs(class).map(|(own, _)| own)) < QUIET && high < 0.1
    };
    let mut quiet_edges = [0, count.checked_sub(1)?].into_iter().filter(is_quiet);
    let acting = if part.objectness.is_none() {
        quiet_edges.find(|&class| median(pairs(class).map(|(_, best)| best)) > 0.05)
    } else if Column::of(rows.column(0, objectness)).is_constant() {
        None
    } else if median(probabilities(count, scores).map(Iterator::sum)) < LEAST_SUM {
        return Some("its class scores are near 0 in most cells, so no objectness comes with them".into());
    } else {
        quiet_edges.find(|_| median(probabilities(1, objectness).flatten()) > 5.0 * QUIET)
    };
    acting.map(|class| format!("most cells have a high score, and class {class} acts as their objectness"))
}
