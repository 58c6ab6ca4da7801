//! Heads whose outputs are tables of finished boxes and their scores, laid out as a manifest says.
//! A family of this kind is just such a manifest.

use super::evidence::Evidence;
use super::table::Table;
use crate::base::yaml;
use crate::model::family::Family;
use crate::model::head::{Activation, Axes, Coding, Head, Part, Scores, View};
use crate::model::input::describe_all;
use crate::model::layout::{BackgroundColumn, BoxForm, ScoreActivation};
use crate::model::manifest::Manifest;
use crate::onnx::tensor::TensorInfo;
use crate::{Error, Result};

/// The layout of a family that is read here.
pub(super) fn layout_of(family: Family) -> Option<&'static str> {
    Some(match family {
        Family::Deepstream => "{box_form: corners, columns: {scores: 4, classes: 5}}",
        Family::YoloNas => "{box_form: corners}",
        Family::SsdDecoded => "{box_form: corners, box_unit: fractions, background: first}",
        Family::Mmdeploy => "{box_form: corners, columns: {scores: 4, total: 5}, nms: false}",
        Family::YoloxEndToEnd => "{box_form: corners, columns: {classes: 1, scores: 2, boxes: 3}, nms: false}",
        Family::RfDetr => "{box_form: centre, box_unit: fractions, score_activation: sigmoid, nms: false}",
        Family::Plain => "{}",
        _ => return None,
    })
}

/// Where a part of the boxes' description starts.
#[derive(Clone, Copy)]
struct Place<'a> {
    table: Table<'a>,
    column: usize,
}

impl Place<'_> {
    fn view(&self) -> View {
        self.table.view(self.column)
    }

    /// The number of columns from here to the next of `others`, or to the table's end.
    fn room(&self, others: &[Place<'_>]) -> usize {
        let later = others.iter().filter(|other| other.table.name == self.table.name && other.column > self.column);
        let end = later.map(|other| other.column).min().unwrap_or(usize::MAX);
        end.min(self.table.columns as usize).saturating_sub(self.column)
    }
}

/// Completes `manifest` with the layout of its family.
pub(super) fn head(family: Family, evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    *manifest = manifest.clone().or(yaml::parse_leniently(layout_of(family).unwrap_or("{}"))?);
    let form = manifest
        .box_form
        .ok_or_else(|| Error::Invalid("a plain head needs `box_form`: corners, centre or top_left".into()))?;
    let Places { boxes, objectness, scores, classes } = Places::find(evidence, manifest)?;
    let all: Vec<_> = [Some(boxes), objectness, Some(scores), classes].into_iter().flatten().collect();
    let parts = [("boxes", Some(boxes), 4), ("objectness", objectness, 1), ("scores", Some(scores), 1)];
    for (key, place, needed) in parts.into_iter().chain([("classes", classes, 1)]) {
        let Some(place @ Place { table, column }) = place else { continue };
        let sharing = all.iter().filter(|other| (other.table.name, other.column) == (table.name, column));
        if place.room(&all) < needed || sharing.count() > 1 {
            return Err(Error::Invalid(format!(
                "`{}` has {} columns, and no room for the {key} at column {column}\n  state `columns` and `transposed`",
                table.name, table.columns
            )));
        }
    }

    let activation = manifest.score_activation.unwrap_or(ScoreActivation::None);
    let (class_count, scores) = match classes {
        Some(_) if activation != ScoreActivation::None || manifest.background.is_some() => {
            let problem = "`score_activation` and `background` need a score for each class, and this has one a box";
            return Err(Error::Invalid(problem.into()));
        }
        Some(classes) => {
            let shift = manifest.first_class.unwrap_or(0).saturating_neg();
            (0, Scores::Labelled { score: scores.view(), class: classes.view(), shift })
        }
        None => per_class(scores.view(), scores.room(&all), manifest)?,
    };
    let on_objectness = if activation == ScoreActivation::None { Activation::None } else { Activation::Sigmoid };
    let (scale, axes) = ([1.0; 2], manifest.box_axes.unwrap_or(Axes::Xy));
    let count = evidence.pick("count", manifest.outputs.count.as_ref(), |_| false)?;
    let part = Part {
        count: boxes.table.count(),
        boxes: boxes.view(),
        coding: match form {
            BoxForm::Corners => Coding::Corners { scale, axes },
            BoxForm::Centre => Coding::Centre { scale, axes },
            BoxForm::TopLeft => Coding::TopLeft { scale, axes },
        },
        objectness: objectness.map(|place| (place.view(), on_objectness)),
        scores,
        valid: count.map(|output| output.name.clone()),
    };
    Ok(Head::new(class_count, manifest.nms.unwrap_or(true), vec![part]))
}

/// The number of classes among `fields` scores, and how to read them.
fn per_class(view: View, fields: usize, manifest: &Manifest) -> Result<(usize, Scores)> {
    let background = manifest.background.unwrap_or(BackgroundColumn::None);
    let (first, others) = (usize::from(background == BackgroundColumn::First), background != BackgroundColumn::None);
    // Fewer classes may be stated, where other numbers follow the scores.
    let classes = (fields - usize::from(others)).min(manifest.classes.unwrap_or(usize::MAX));
    if classes == 0 {
        return Err(Error::Invalid("the scores have no class beside the `background`".into()));
    }
    let scores = match manifest.score_activation.unwrap_or(ScoreActivation::None) {
        ScoreActivation::None => Scores::PerClass(view.skip(first), Activation::None),
        ScoreActivation::Sigmoid => Scores::PerClass(view.skip(first), Activation::Sigmoid),
        ScoreActivation::Softmax => Scores::Softmax { view, fields: classes + usize::from(others), first },
    };
    Ok((classes, scores))
}

struct Places<'a> {
    boxes: Place<'a>,
    objectness: Option<Place<'a>>,
    scores: Place<'a>,
    classes: Option<Place<'a>>,
}

impl<'a> Places<'a> {
    /// A part lies in the output that `outputs` names, or else in the only one that it can be in.
    fn find(evidence: &'a Evidence<'_>, manifest: &Manifest) -> Result<Self> {
        let (names, columns) = (&manifest.outputs, &manifest.columns);
        let table = |output| Table::of(output, evidence.outputs);
        let not_found = |key: &str| {
            Error::Invalid(format!(
                "no one table among {} is sure to hold the {key}\n  name it in `outputs`, and state `columns.total` if \
                 its width is open",
                describe_all(evidence.outputs)
            ))
        };
        let is_wide = |table: Table<'_>| table.columns != 1 && table.rows != 1;
        let has_four = |table: Table<'_>| table.columns == 4 || table.turned().columns == 4;
        let boxes =
            match evidence
                .pick("boxes", names.boxes.as_ref(), |own| Table::of(own, evidence.outputs).is_some_and(has_four))?
            {
                None if evidence.outputs.len() == 1 => evidence.outputs.first(),
                None => {
                    let is = |own: &TensorInfo, test: &dyn Fn(Table<'_>) -> bool| {
                        Table::of(own, evidence.outputs).is_some_and(test)
                    };
                    // Four scores for each box have the boxes' own shape.
                    let says_boxes = |name: &str| ["box", "dets"].iter().any(|word| name.contains(word));
                    evidence.pick("boxes", None, |own| is(own, &is_wide))?.or(evidence
                        .pick("boxes", None, |own| is(own, &has_four) && says_boxes(&own.name.to_lowercase()))?)
                }
                found => found,
            };
        let mut boxes = boxes.and_then(table).ok_or_else(|| not_found("boxes"))?;
        if manifest.transposed.unwrap_or(boxes.looks_transposed()) {
            boxes = boxes.turned();
        }
        if boxes.columns < 0 {
            boxes.columns = columns.total.filter(|&total| total <= 1 << 20).ok_or_else(|| not_found("boxes"))? as i64;
        }
        if boxes.transposed && boxes.rows < 0 {
            return Err(Error::Invalid(format!("`{}` is `transposed`, and its length is open", boxes.name)));
        }

        // The table that `name` states, or else the only other one that has a row for each box.
        let other = |key, name: &Option<String>| {
            let beside = |own| table(own).and_then(|own| own.beside(&boxes)).filter(|own| own.name != boxes.name);
            let is_other = |own: &_| {
                Table::of(own, evidence.outputs)
                    .is_some_and(|own| own.name != boxes.name && own.beside(&boxes).is_some())
            };
            match evidence.pick(key, name.as_ref(), is_other)? {
                Some(own) if own.name == boxes.name => Ok(boxes),
                own => own.and_then(beside).ok_or_else(|| not_found(key)),
            }
        };
        let at = |table, column: Option<usize>| Place { table, column: column.unwrap_or(0) };
        let shares_a_table = names.scores.is_none() && boxes.columns > 4;
        let scores = if shares_a_table { boxes } else { other("scores", &names.scores)? };
        let optional = |key, name: &Option<String>, column: Option<usize>| match name {
            Some(_) => other(key, name).map(|table| Some(at(table, column))),
            None => Ok(column.map(|_| at(scores, column))),
        };
        let objectness = optional("objectness", &names.objectness, columns.objectness)?;
        let mut classes = optional("classes", &names.classes, columns.classes)?;
        if manifest.head == Some(Family::Mmdeploy) && classes.is_none() {
            classes = Some(at(other("classes", &None)?, None));
        }
        let after_boxes = (scores.name == boxes.name).then(|| 4 + usize::from(objectness.is_some()));
        let scores = at(scores, columns.scores.or(after_boxes));
        Ok(Self { boxes: at(boxes, columns.boxes), objectness, scores, classes })
    }
}
