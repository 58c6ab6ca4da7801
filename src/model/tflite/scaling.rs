//! Works out how pixels become the real numbers that a TFLite network reads.

use super::codes::Code::{CONV_2D, DEPTHWISE_CONV_2D, QUANTIZE};
use super::packed::Packed;
use super::schema::{Subgraph, Tensor};
use crate::onnx::tensor::DataType;

/// What the Object Detection API takes from each channel before a ResNet.
const RESNET_MEAN: [f32; 3] = [123.68, 116.779, 103.939];
/// The mean and standard deviation that give the usual ranges: 0 to 1, -1 to 1 and 0 to 255.
const USUAL: [[f32; 2]; 3] = [[0.0, 255.0], [127.5, 127.5], [0.0, 1.0]];
/// How many levels of a pixel the ends of a calibrated range may lie from a usual one.
const LEVELS_OFF: f32 = 6.0;

/// The network reads (pixel - mean) / std.
pub(super) struct StatedScaling {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub why: &'static str,
}

impl StatedScaling {
    /// `None` where the file shows nothing, which leaves it to the family.
    pub(super) fn find(network: &Subgraph<'_>, input: &Tensor<'_>, packed: &Packed, is_ssd: bool) -> Option<Self> {
        let found = |[mean, std]: [f32; 2], why| Some(Self { mean: vec![mean], std: vec![std], why });
        // Some of its versions calibrate on ImageNet's range, so the quantisation would mislead.
        if !packed.metadata.is_empty() {
            return found(USUAL[0], "0 to 1, as for every export by Ultralytics");
        }
        // TFLite's own libraries hand such an input the pixels as they are, whatever the metadata says.
        let takes_pixels = "the 8-bit input takes the pixels as they are";
        match (input.data_type(), input.quantisation(0)) {
            (Some(DataType::U8), None) => return found(USUAL[2], takes_pixels),
            (Some(DataType::U8), Some((scale, zero))) if is_ssd => {
                return found([zero, 1.0 / scale], takes_pixels);
            }
            (Some(DataType::I8), Some((scale, zero))) if is_ssd => {
                return found([zero + 128.0, 1.0 / scale], "the 8-bit input takes the pixels less 128");
            }
            _ => {}
        }
        if let Some([mean, std]) = packed.normalisation.clone().filter(|_| input.data_type() != Some(DataType::U8)) {
            return Some(Self { mean, std, why: "from the model's metadata" });
        }
        if let Some(usual) = calibrated_range(network, input).and_then(usual_scaling) {
            return found(usual, "from the range in which the input is quantised");
        }
        (is_ssd && begins_as_resnet(network)).then(|| Self {
            mean: RESNET_MEAN.into(),
            std: vec![1.0],
            why: "assumed to be that of TensorFlow's ResNet SSDs, since the first convolution is a ResNet's",
        })
    }
}

/// The range of a quantised input, or of the tensor into which a float input is quantised at once.
fn calibrated_range(network: &Subgraph<'_>, input: &Tensor<'_>) -> Option<[f32; 2]> {
    input.range().or_else(|| {
        let mut readers = network.operators.iter().filter(|operator| operator.inputs == network.inputs);
        let quantise = readers.find(|operator| operator.code == Some(QUANTIZE))?;
        network.tensor(&quantise.outputs, 0).ok()?.range()
    })
}

fn usual_scaling([least, most]: [f32; 2]) -> Option<[f32; 2]> {
    USUAL
        .into_iter()
        .find(|[mean, std]| (least * std + mean).abs() <= LEVELS_OFF && (most * std + mean - 255.0).abs() <= LEVELS_OFF)
}

/// MobileNets begin with a 3x3 convolution, and Inception with a depthwise one.
fn begins_as_resnet(network: &Subgraph<'_>) -> bool {
    let first = network.operators.iter().find(|operator| matches!(operator.code, Some(CONV_2D | DEPTHWISE_CONV_2D)));
    let kernel = first.and_then(|operator| network.tensor(&operator.inputs, 1).ok());
    kernel.is_some_and(|kernel| matches!(kernel.shape[..], [(2..), 7, 7, 3]))
}
