//! Reads candidates out of a network's outputs. `kernels/decode.cu` is its twin.

use super::{Candidate, Labelling, NetworkBox};
use crate::model::head::{Activation, Axes, Coding, Growth, Head, Part, Prior, Scores, View};
use crate::{Error, Result, Rules};

/// One frame's share of each output, by name.
pub(crate) type Outputs<'a> = [(&'a str, &'a [f32])];

/// Appends every box and class that is above its threshold, in the order of boxes and then classes.
/// Whatever is not a finite number is left out.
pub(crate) fn decode(
    head: &Head,
    outputs: &Outputs<'_>,
    rules: &Rules,
    labelling: Labelling,
    candidates: &mut Vec<Candidate>,
) -> Result<()> {
    let mut first_row = 0;
    for part in &head.parts {
        decode_part(head, part, first_row, outputs, rules, labelling, candidates)?;
        first_row += part.count;
    }
    Ok(())
}

fn decode_part(
    head: &Head,
    part: &Part,
    first_row: usize,
    outputs: &Outputs<'_>,
    rules: &Rules,
    labelling: Labelling,
    candidates: &mut Vec<Candidate>,
) -> Result<()> {
    let (boxes, scores) = (Fields::new(&part.boxes, outputs)?, Fields::new(part.scores.view(), outputs)?);
    let objectness = part.objectness.as_ref().map(|(view, activation)| Ok((Fields::new(view, outputs)?, *activation)));
    let objectness = objectness.transpose()?;
    let classes = part.scores.class_view().map_or(Ok(scores), |view| Fields::new(view, outputs))?;
    let valid = part.valid.as_ref().map(|name| output(name, outputs)).transpose()?;
    let count = valid.map_or(part.count, |valid| part.count.min(valid.first().map_or(0, |&count| count as usize)));
    let lowest = rules.lowest_threshold();

    for item in 0..count {
        let weight = objectness.map_or(1.0, |(fields, activation)| activate(activation, fields.first(item)));
        let weight = if let Scores::Blended { power, .. } = part.scores { weight.powf(power) } else { weight };
        if objectness.is_some() && weight <= lowest {
            continue;
        }
        let mut offer = |class: usize, probability: f32| {
            let (class, score) = (class as u32, weight * probability);
            if score > lowest && score > rules.rule(class).threshold && score.is_finite() {
                let bounds = decode_box(&part.coding, item, &boxes);
                if bounds.0.iter().all(|edge| edge.is_finite()) {
                    candidates.push(Candidate { bounds, score, class, row: (first_row + item) as u32 });
                }
            }
        };
        let raw = scores.of(item, head.classes);
        match part.scores {
            Scores::PerClass(_, activation) => {
                pick(raw, labelling, |class, raw| offer(class, activate(activation, raw)))
            }
            Scores::Blended { power, .. } => pick(raw, labelling, |class, raw| offer(class, raw.powf(1.0 - power))),
            Scores::Softmax { fields, first, .. } => {
                let raw = scores.of(item, first + head.classes).skip(first);
                let peak = scores.of(item, fields).fold(f32::NEG_INFINITY, f32::max);
                let sum: f32 = scores.of(item, fields).map(|raw| (raw - peak).exp()).sum();
                pick(raw, labelling, |class, raw| offer(class, (raw - peak).exp() / sum));
            }
            Scores::Labelled { shift, .. } => {
                let class = classes.first(item).round_ties_even() + shift as f32;
                if (0.0..=crate::base::limits::CLASSES.max() as f32).contains(&class) {
                    offer(class as usize, scores.first(item));
                }
            }
        }
    }
    Ok(())
}

/// Offers every class, or the first of the best.
fn pick(raw: impl Iterator<Item = f32>, labelling: Labelling, mut offer: impl FnMut(usize, f32)) {
    match labelling {
        Labelling::Every => raw.enumerate().for_each(|(class, raw)| offer(class, raw)),
        Labelling::Best => {
            let better = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
            let (class, raw) = raw.enumerate().fold((0, f32::NEG_INFINITY), better);
            offer(class, raw);
        }
    }
}

fn decode_box(coding: &Coding, item: usize, boxes: &Fields<'_>) -> NetworkBox {
    let mut fields = [f32::NAN; 4];
    if let Coding::Bins { bins, .. } = *coding {
        fields = [0, 1, 2, 3].map(|side| mean_bin(boxes.of(item, (side + 1) * bins).skip(side * bins)));
    } else {
        fields.iter_mut().zip(boxes.of(item, 4)).for_each(|(field, value)| *field = value);
    }
    if coding.axes() == Axes::Yx {
        fields = [fields[1], fields[0], fields[3], fields[2]];
    }
    let around = |centre: f32, extent: f32| [centre - extent / 2.0, centre + extent / 2.0];
    let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
        let (first, second) = (fields[axis], fields[axis + 2]);
        match coding {
            Coding::Corners { scale, .. } => [first * scale[axis], second * scale[axis]],
            Coding::Centre { scale, .. } => around(first * scale[axis], second * scale[axis]),
            Coding::TopLeft { scale, .. } => [first * scale[axis], (first + second) * scale[axis]],
            Coding::Priors { priors, centre, size, .. } => {
                let Some(prior) = priors.get(item) else { return [f32::NAN; 2] };
                let growth = match size {
                    Growth::Linear => second,
                    Growth::Exp(factor) => (second * factor[axis]).exp(),
                    Growth::Square => (2.0 * activate(*centre, second)).powi(2),
                    Growth::Sigmoid => activate(Activation::Sigmoid, second),
                };
                around(prior.origin[axis] + prior.gain[axis] * activate(*centre, first), prior.size[axis] * growth)
            }
            Coding::Bins { priors, .. } => {
                let Some(Prior { origin, gain, .. }) = priors.get(item) else { return [f32::NAN; 2] };
                [origin[axis] - gain[axis] * first, origin[axis] + gain[axis] * second]
            }
        }
    });
    NetworkBox([left, top, right, bottom])
}

/// The mean of 0, 1, 2 and so on, weighted by the softmax of `logits`.
fn mean_bin(logits: impl Iterator<Item = f32> + Clone) -> f32 {
    let peak = logits.clone().fold(f32::NEG_INFINITY, f32::max);
    let (mut weighted, mut sum) = (0.0, 0.0);
    for (bin, logit) in logits.enumerate() {
        let weight = (logit - peak).exp();
        (weighted, sum) = (weighted + bin as f32 * weight, sum + weight);
    }
    weighted / sum
}

pub(crate) fn activate(activation: Activation, value: f32) -> f32 {
    match activation {
        Activation::None => value,
        Activation::Sigmoid => 1.0 / (1.0 + (-value).exp()),
        Activation::Tanh => value.tanh(),
    }
}

fn output<'a>(name: &str, outputs: &Outputs<'a>) -> Result<&'a [f32]> {
    let found = outputs.iter().find(|(own, _)| *own == name).map(|&(_, values)| values);
    found.ok_or_else(|| Error::Tensor { name: name.into(), problem: "the network has no such output".into() })
}

/// A view with the values that it looks at. Fields beyond their end do not exist.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    view: &'a View,
    values: &'a [f32],
}

impl<'a> Fields<'a> {
    pub fn new(view: &'a View, outputs: &Outputs<'a>) -> Result<Self> {
        Ok(Self { view, values: output(&view.output, outputs)? })
    }

    pub fn of(&self, item: usize, count: usize) -> impl Iterator<Item = f32> + Clone + use<'a> {
        let rest = self.values.get(self.view.index(item, 0)..).unwrap_or_default();
        rest.iter().step_by(self.view.field_stride.max(1)).take(count).copied()
    }

    pub fn first(&self, item: usize) -> f32 {
        self.of(item, 1).next().unwrap_or(f32::NAN)
    }
}
