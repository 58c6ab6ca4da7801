//! Proposes the plain layouts that the values of a network's outputs allow.

use super::column::Column;
use super::samples::Samples;
use crate::base::choice::Choice;
use crate::model::family::Family;
use crate::model::head::Axes;
use crate::model::heads::{Evidence, Table};
use crate::model::layout::{BackgroundColumn, BoxForm, BoxUnit, ScoreActivation};
use crate::model::manifest::{Columns, Manifest, Outputs};
use crate::onnx::tensor::TensorInfo;

/// A box in fractions has no number above this, and one in pixels has some.
const MOST_FRACTION: f32 = 8.0;
/// A network that sorts its boxes gives at most this many.
const MOST_SORTED: usize = 1000;
/// Wider tables, and more outputs, than any detector has.
const MOST_COLUMNS: i64 = 4096;
const MOST_OUTPUTS: usize = 8;

/// One column of one output.
#[derive(Clone, Copy)]
struct Field<'a> {
    output: &'a str,
    index: usize,
    values: Column,
}

/// The keys of a `plain` manifest for each layout.
pub(super) fn propose(samples: &Samples, evidence: &Evidence<'_>) -> Vec<Manifest> {
    let mut layouts = Vec::new();
    for (boxes, fields) in tables(samples, evidence) {
        let width = boxes.columns as usize;
        let mut starts = vec![0, 1, 2, 3, width - 4];
        starts.retain(|start| start + 4 <= width);
        starts.sort();
        starts.dedup();
        for start in starts {
            let mut rest = fields.clone();
            let corners: Vec<_> = rest.drain(start..start + 4).map(|field| field.values).collect();
            let reach = corners.iter().map(|column| column.most).fold(0.0, f32::max);
            if corners.iter().any(|column| column.most < 0.1 * reach) {
                continue;
            }
            // A list for all the frames of a batch starts each row with the frame's number.
            if start > 0 && rest.len() > 2 && rest[0].values.is_constant() && rest[0].values.most == 0.0 {
                rest.remove(0);
            }
            for mut layout in [labelled(&rest), per_class(&rest)].concat() {
                (layout.outputs.boxes, layout.columns.boxes) = (Some(boxes.name.into()), Some(start));
                layout.outputs.count = count_output(evidence, &rest);
                layout.columns.total = Some(width).filter(|_| has_open_width(evidence, boxes.name));
                layout.box_unit = Some(if reach > MOST_FRACTION { BoxUnit::Pixels } else { BoxUnit::Fractions });
                (layout.head, layout.transposed) = (Some(Family::Plain), Some(boxes.transposed));
                layouts.extend(in_each_form(&layout, &boxes, evidence));
            }
        }
    }
    layouts
}

/// A line on the columns of each output, for an error.
pub(super) fn describe(samples: &Samples, evidence: &Evidence<'_>) -> Vec<String> {
    const SHOWN: usize = 7;
    let line = |output: &TensorInfo| {
        let table = seen(samples, evidence, output)?;
        let table = if table.looks_transposed() { table.turned() } else { table };
        let fields = fields(samples, evidence, &table)?;
        let shown: Vec<_> = fields.iter().take(SHOWN).map(|field| field.values.to_string()).collect();
        let more = if fields.len() > SHOWN { "; ..." } else { "" };
        Some(format!("the columns of `{}` hold: {}{more}", output.name, shown.join("; ")))
    };
    evidence.outputs.iter().take(MOST_OUTPUTS).filter_map(line).collect()
}

fn has_open_width(evidence: &Evidence<'_>, name: &str) -> bool {
    evidence.outputs.iter().any(|output| output.name == name && output.shape.last().is_some_and(|&width| width < 0))
}

/// `output` as a table, with the width that it turned out to have.
fn seen<'a>(samples: &Samples, evidence: &Evidence<'_>, output: &'a TensorInfo) -> Option<Table<'a>> {
    let mut table = Table::of(output, evidence.outputs)?;
    if table.columns < 0 {
        let sample = samples.0[0].iter().find(|sample| sample.tensor.name == output.name)?;
        table.columns = *sample.tensor.shape.last()?;
    }
    Some(table)
}

fn fields<'a>(samples: &Samples, evidence: &Evidence<'_>, table: &Table<'a>) -> Option<Vec<Field<'a>>> {
    let output = evidence.outputs.iter().position(|output| output.name == table.name)?;
    let field = |index| {
        let view = &table.view(index);
        let values = samples.0.iter().flat_map(|frame| {
            (0..table.count()).map_while(move |row| frame[output].values.get(view.index(row, 0)).copied())
        });
        Field { output: table.name, index, values: Column::of(values) }
    };
    (1..=MOST_COLUMNS).contains(&table.columns).then(|| (0..table.columns as usize).map(field).collect())
}

/// Each table that could hold the boxes, with its columns and then those of the tables that go with it.
fn tables<'a>(samples: &Samples, evidence: &Evidence<'a>) -> Vec<(Table<'a>, Vec<Field<'a>>)> {
    let all = || evidence.outputs.iter().take(MOST_OUTPUTS).filter_map(|output| seen(samples, evidence, output));
    let is_upright = |table: &Table<'_>| table.rows < 0 && !table.transposed || table.columns <= 8 * table.rows.max(1);
    let with_fields = |boxes: Table<'a>| {
        let others = all().filter(|other| other.name != boxes.name).filter_map(|other| other.beside(&boxes));
        let fields = [boxes].into_iter().chain(others).map(|table| fields(samples, evidence, &table));
        Some((boxes, fields.collect::<Option<Vec<_>>>()?.concat()))
    };
    let both_ways = all().flat_map(|table| [table, table.turned()]);
    both_ways.filter(|table| table.columns >= 4 && is_upright(table)).filter_map(with_fields).collect()
}

fn count_output(evidence: &Evidence<'_>, rest: &[Field<'_>]) -> Option<String> {
    let is_count = |output: &&TensorInfo| {
        output.shape.iter().skip(1).all(|&axis| axis == 1) && rest.iter().all(|field| field.output != output.name)
    };
    evidence.outputs.iter().find(is_count).map(|output| output.name.clone())
}

fn place(objectness: Option<&Field<'_>>, scores: &Field<'_>, classes: Option<&Field<'_>>) -> Manifest {
    let [objectness, scores, classes] = [objectness, Some(scores), classes]
        .map(|field| field.map(|field| (field.output.to_owned(), field.index)).unzip());
    Manifest {
        outputs: Outputs { objectness: objectness.0, scores: scores.0, classes: classes.0, ..Outputs::default() },
        columns: Columns { objectness: objectness.1, scores: scores.1, classes: classes.1, ..Columns::default() },
        ..Manifest::default()
    }
}

/// A class for each box, a score, and perhaps an objectness before that.
fn labelled(rest: &[Field<'_>]) -> Vec<Manifest> {
    let with_classes = |at: usize| {
        let others: Vec<_> = rest[..at].iter().chain(&rest[at + 1..]).collect();
        let (objectness, score) = match others[..] {
            [score] => (None, score),
            [objectness, score] => (Some(objectness), score),
            _ => return None,
        };
        (rest[at].values.is_whole() && !score.values.is_whole()).then(|| place(objectness, score, Some(&rest[at])))
    };
    (0..rest.len().min(3)).filter_map(with_classes).collect()
}

/// A score for each class, with an objectness or a background on either side, or with neither.
fn per_class(rest: &[Field<'_>]) -> Vec<Manifest> {
    let is_one_run = |run: &[Field<'_>]| run.is_sorted_by(|a, b| a.output == b.output && a.index + 1 == b.index);
    let are_probabilities = rest.iter().all(|field| field.values.is_probability());
    let could_be_logits =
        |field: &Field<'_>| field.values.mean < 20.0 && (field.values.is_constant() || !field.values.is_whole());
    let (Some((first, after_first)), Some((last, before_last))) = (rest.split_first(), rest.split_last()) else {
        return Vec::new();
    };
    let are_logits = rest.iter().all(could_be_logits) && rest.iter().any(|field| field.values.mean < 0.0);
    if !are_probabilities && !are_logits {
        return Vec::new();
    }
    let leads = |own: &Field<'_>, others: &[Field<'_>]| {
        !others.is_empty() && others.iter().all(|other| other.values.mean < own.values.mean)
    };
    let background = [(BackgroundColumn::First, first, after_first), (BackgroundColumn::Last, last, before_last)]
        .into_iter()
        .find(|(_, own, others)| is_one_run(rest) && leads(own, others));

    let mut layouts = Vec::new();
    if let Some((side, own, _)) = background {
        let score_activation = (!are_probabilities).then_some(ScoreActivation::Softmax);
        let layout = Manifest { background: Some(side), score_activation, ..place(None, first, None) };
        let sum: f32 = rest.iter().map(|field| field.values.mean).sum();
        if are_probabilities && own.values.mean > 0.5 && (sum - 1.0).abs() < 0.005 && !own.values.is_constant() {
            return vec![layout];
        }
        layouts.extend((!are_probabilities && own.values.mean > 0.0).then_some(layout));
    }
    let score_activation = (!are_probabilities).then_some(ScoreActivation::Sigmoid);
    for (objectness, scores) in [(None, rest), (Some(first), after_first), (Some(last), before_last)] {
        // With one class, the two factors of its score can change places.
        let is_repeat = scores.len() == 1 && objectness.is_some_and(|own| std::ptr::eq(own, last));
        if let (Some(start), true) = (scores.first(), is_one_run(scores) && !is_repeat) {
            layouts.push(Manifest { score_activation, ..place(objectness, start, None) });
        }
    }
    layouts
}

fn in_each_form(layout: &Manifest, boxes: &Table<'_>, evidence: &Evidence<'_>) -> Vec<Manifest> {
    let output = evidence.outputs.iter().find(|output| output.name == boxes.name);
    let tail_has = |operators| output.is_some_and(|output| evidence.tail_has(output, operators));
    let may_be_final = boxes.count() <= MOST_SORTED && !evidence.is_grid_count(boxes.count());
    let nms: &[bool] = match () {
        () if tail_has("NonMaxSuppression") || boxes.rows < 0 => &[false],
        () if may_be_final => &[false, true],
        () => &[true],
    };
    let mut layouts = Vec::new();
    for (&form, &axes) in BoxForm::ALL.iter().flat_map(|form| Axes::ALL.iter().map(move |axes| (form, axes))) {
        let with_nms = |&nms| Manifest { box_form: Some(form), box_axes: Some(axes), nms: Some(nms), ..layout.clone() };
        layouts.extend(nms.iter().map(with_nms));
    }
    layouts
}
