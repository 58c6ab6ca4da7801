//! The check on real models, with ONNX Runtime on both sides: rounded weights pass, and wrong ones fail.

use std::path::PathBuf;

use super::*;
use crate::detector::backend::cpu::CpuRunner;
use crate::detector::backend::request::Request;
use crate::model::Network;
use crate::onnx::Graph;
use crate::onnx::proto::{Attribute, Tensor};
use crate::onnx::tensor::Precision;

/// Compares the test model `name` with itself after `change`.
fn compare_after(name: &str, change: impl FnOnce(&mut Graph)) -> Comparison {
    let testdata = std::env::var_os("TRT_DETECTOR_TESTDATA").expect("TRT_DETECTOR_TESTDATA names the test data");
    let model = Model::open(PathBuf::from(testdata).join("models").join(name)).unwrap();
    let Network::Graph(graph) = &model.network else { panic!("{name} is an engine") };
    let mut changed = graph.clone();
    change(&mut changed);
    let request = Request::for_single_frames(&model);
    let [mut trusted, mut checked] = [graph, &changed].map(|graph| CpuRunner::literal(graph, &request).unwrap());
    compare(&mut trusted, &mut checked, &model).unwrap()
}

/// One with anchors, one that ends in a top-k, and one that picks its queries by a top-k.
const MODELS: [&str; 3] = ["yolo-fastest-1.1.cfg", "yolo26n.onnx", "deimv2_atto.onnx"];

#[test]
#[ignore = "needs the test data and ONNX Runtime"]
fn weights_in_fp16_are_well_within_the_limit() {
    for name in MODELS {
        let found = compare_after(name, |graph| *graph = graph.to_precision_with_boundary(Precision::Fp16).unwrap());
        assert!(0.0 < found.distance && found.distance < found.limit / 4.0, "{name}: {found:?}");
    }
}

#[test]
#[ignore = "needs the test data and ONNX Runtime"]
fn one_convolution_with_its_weights_reversed_is_a_mismatch() {
    for name in MODELS {
        let found = compare_after(name, |Graph(model)| {
            let convolutions: Vec<_> = model.graph.node.iter().filter(|node| node.op() == "Conv").collect();
            let name = convolutions[convolutions.len() / 4].source(1);
            let weights = model.graph.initializer.iter_mut().find(|tensor| tensor.name == name).unwrap();
            let reversed = weights.floats().unwrap().iter().rev().copied().collect::<Vec<_>>();
            *weights = Tensor::from_f32(name, &weights.dims, reversed);
        });
        assert!(!found.agrees(), "{name}: {found:?}");
    }
}

#[test]
#[ignore = "needs the test data and ONNX Runtime"]
fn deformable_attention_that_samples_the_nearest_pixel_is_a_mismatch() {
    let found = compare_after("deimv2_atto.onnx", |Graph(model)| {
        for node in model.graph.node.iter_mut().filter(|node| node.op() == "GridSample") {
            node.attribute.retain(|attribute| attribute.name != "mode");
            node.attribute.push(Attribute::text("mode", "nearest"));
        }
    });
    assert!(!found.agrees(), "{found:?}");
}
