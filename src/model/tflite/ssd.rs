//! Reads `TFLite_Detection_PostProcess`, in which SSDs and EfficientDet-Lite end. Our own head replaces it.

use super::codes::Code::{CONCATENATION, DEQUANTIZE, LOGISTIC, QUANTIZE, RESHAPE, SQUEEZE};
use super::converter::Converter;
use super::options;
use super::schema::Operator;
use crate::base::limits;
use crate::model::family::Family;
use crate::model::layout::ScoreActivation;
use crate::model::manifest::Manifest;
use crate::model::numbers::Numbers;
use crate::{Error, Result};

pub(super) const POST_PROCESS: &[u8] = b"TFLite_Detection_PostProcess";

/// Ends the graph in the tensors that the operator at `last` decodes, and describes their head.
pub(super) fn read_head(converter: &mut Converter<'_>, last: usize) -> Result<Manifest> {
    let network = converter.network;
    let post_process = &network.operators[last];
    let mut stated = read_options(post_process.custom_options)?;
    let priors = converter.constant(&post_process.inputs, 2)?.floats()?;
    limits::BOXES.check(priors.len() / 4)?;
    stated.priors = Some(priors.chunks(4).map(|prior| Numbers(prior.into())).collect());
    let [mut boxes, mut scores] =
        [0, 1].map(|place| ScaleOutputs::back_from(&network.operators[..last], post_process.inputs[place], place == 1));
    if boxes.parts.len() != scores.parts.len() {
        (boxes.parts, scores.parts) = (vec![boxes.joined], vec![scores.joined]);
    }
    for (trail, name) in [(&boxes, "boxes"), (&scores, "scores")] {
        for place in 0..trail.parts.len() {
            let value = converter.read_output(&trail.parts, place)?;
            converter.graph.output(&value, &format!("{name}_{place}"));
        }
    }
    stated.score_activation = Some(if scores.has_sigmoid { ScoreActivation::Sigmoid } else { ScoreActivation::None });
    Ok(stated)
}

fn read_options(bytes: &[u8]) -> Result<Manifest> {
    let number = |key: &str| {
        options::number(bytes, key)
            .filter(|value| *value > 0.0 && value.is_finite())
            .ok_or_else(|| Error::Invalid(format!("TFLite_Detection_PostProcess lacks its option `{key}`")))
    };
    Ok(Manifest {
        head: Some(Family::SsdRaw),
        classes: Some(number("num_classes")? as usize),
        box_scales: Some(Numbers(
            ["y_scale", "x_scale", "h_scale", "w_scale"].into_iter().map(number).collect::<Result<_>>()?,
        )),
        ..Manifest::default()
    })
}

/// The tensors of each scale that feed one input of the post-processing, found by walking back from it.
struct ScaleOutputs {
    parts: Vec<i64>,
    /// The parts after they are joined.
    joined: i64,
    has_sigmoid: bool,
}

impl ScaleOutputs {
    fn back_from(operators: &[Operator<'_>], mut joined: i64, may_have_sigmoid: bool) -> Self {
        let mut has_sigmoid = false;
        for operator in operators.iter().rev() {
            match (operator.code, operator.inputs.first()) {
                _ if operator.outputs.first() != Some(&joined) => {}
                (Some(RESHAPE | SQUEEZE | QUANTIZE | DEQUANTIZE), Some(&source)) => joined = source,
                (Some(LOGISTIC), Some(&source)) if may_have_sigmoid && !has_sigmoid => {
                    (joined, has_sigmoid) = (source, true)
                }
                (Some(CONCATENATION), _) if operator.option::<i32>(0, 0).is_ok_and(|axis| axis == 1) => {
                    return Self { parts: operator.inputs.clone(), joined, has_sigmoid };
                }
                _ => break,
            }
        }
        Self { parts: vec![joined], joined, has_sigmoid }
    }
}
