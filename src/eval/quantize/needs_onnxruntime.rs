//! ONNX Runtime as the judge of `Graph::without_quantisation`, on the forms that each tool writes.

use crate::base::seeded::Random;
use crate::detector::backend::cpu;
use crate::onnx::Graph;
use crate::onnx::builder::{Builder, Filters, INPUT, Window};
use crate::onnx::int8::Plan;
use crate::onnx::proto::{Attribute, Node, Tensor, elem};

const SIDE: i64 = 8;
const WEIGHTS: [i64; 4] = [2, 3, 1, 1];

/// A 1x1 convolution from 3 channels to 2.
fn convolution() -> Graph {
    let mut graph = Builder::new("test", [3, SIDE, SIDE]);
    let filters = Filters { weights: vec![0.31, -0.77, 0.52, 2.9, 1.3, -4.1], bias: vec![0.2, 0.4], groups: 1 };
    let sum = graph.conv(INPUT, filters, &Window::square(1, 1, 0));
    graph.output(&sum, "result");
    graph.finish().unwrap()
}

/// A graph with the input and the output of [`convolution`].
fn graph_of(node: Vec<Node>, initializer: Vec<Tensor>) -> Graph {
    let mut graph = convolution();
    (graph.0.graph.node, graph.0.graph.initializer) = (node, initializer);
    graph
}

fn integers(name: &str, data_type: i32, dims: &[i64], values: &[i32]) -> Tensor {
    Tensor { name: name.into(), data_type, dims: dims.into(), int32_data: values.into(), ..Tensor::default() }
}

fn node(op: &str, inputs: &str, output: &str) -> Node {
    let axis = op.ends_with("Linear").then(|| Attribute::int("axis", 0));
    Node::new(op, &Vec::from_iter(inputs.split(' ')), output, axis.into_iter().collect())
}

/// The result for seeded pixels that a scale of 1/127 does not round.
fn run(graph: &Graph) -> Vec<f32> {
    let pixels = Random::new(1).bytes((3 * SIDE * SIDE) as usize);
    let pixels: Vec<f32> = pixels.into_iter().map(|byte| f32::from(byte / 2) / 127.0).collect();
    let builder = cpu::builder(cpu::environment().unwrap()).unwrap().with_quant_qdq(false).unwrap();
    let mut session = cpu::session(builder, graph).unwrap();
    let input = cpu::tensor(&session, INPUT, &[1, 3, SIDE, SIDE], &pixels).unwrap();
    let outputs = session.run(vec![input]).unwrap();
    cpu::values("result", outputs.get("result")).unwrap().into_owned()
}

fn assert_same_in_float(quantised: &Graph, tolerance: f32) {
    let float = quantised.without_quantisation().unwrap();
    assert!(quantised.is_quantised() && !float.is_quantised());
    let (expected, found) = (run(quantised), run(&float));
    assert_eq!(found.len(), expected.len());
    for (expected, found) in expected.iter().zip(found) {
        assert!((expected - found).abs() <= tolerance, "{found} is not {expected}");
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn our_own_graph_keeps_its_rounded_weights() {
    let original = convolution();
    assert_eq!(original.without_quantisation().unwrap().to_bytes(), original.to_bytes());
    assert_same_in_float(&Plan::new(&original).unwrap().quantise(&[1.0], &[true]), 1e-5);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtimes_form_gets_back_the_relu_that_its_range_replaced() {
    let nodes = vec![
        node("DequantizeLinear", "stored scales zeros", "weights"),
        node("DequantizeLinear", "stored_bias bias_scale", "bias"),
        node("Conv", "images weights bias", "sum"),
        node("QuantizeLinear", "sum step zero", "bytes"),
        node("DequantizeLinear", "bytes step zero", "result"),
    ];
    for (data_type, lowest) in [(elem::U8, 0), (elem::I8, -128)] {
        let stored = [31i8, -77, 52, 90, 41, -127].map(|value| value as u8).to_vec().into();
        let constants = vec![
            Tensor { raw_data: stored, ..integers("stored", elem::I8, &WEIGHTS, &[]) },
            Tensor::from_f32("scales", &[2], vec![0.01, 0.03]),
            integers("zeros", elem::I8, &[2], &[0, 3]),
            integers("stored_bias", elem::I32, &[2], &[200, -400]),
            Tensor::from_f32("bias_scale", &[], vec![0.001]),
            Tensor::from_f32("step", &[], vec![0.004]),
            integers("zero", data_type, &[], &[lowest]),
        ];
        let graph = graph_of(nodes.clone(), constants);
        assert!(run(&graph).contains(&0.0) && run(&graph).contains(&(255.0 * 0.004)));
        assert_same_in_float(&graph, 0.0021);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn pytorchs_form_with_casts_has_its_weights_rounded_and_saturated() {
    let to_int8 = |from, to| Node::new("Cast", &[from], to, vec![Attribute::int("to", elem::I8.into())]);
    let nodes = vec![
        node("QuantizeLinear", "images step zero", "bytes"),
        to_int8("bytes", "same_bytes"),
        node("DequantizeLinear", "same_bytes step zero", "rounded"),
        to_int8("wide_zeros", "zeros"),
        node("QuantizeLinear", "trained scales zeros", "stored"),
        node("DequantizeLinear", "stored scales zeros", "weights"),
        node("Conv", "rounded weights", "result"),
    ];
    let constants = vec![
        Tensor::from_f32("step", &[], vec![1.0 / 127.0]),
        integers("zero", elem::I8, &[], &[0]),
        Tensor::from_f32("trained", &WEIGHTS, vec![0.31, -0.77, 0.52, 2.9, 1.3, -4.1]),
        Tensor::from_f32("scales", &[2], vec![0.2, 0.02]),
        integers("wide_zeros", elem::I32, &[2], &[0, 0]),
    ];
    assert_same_in_float(&graph_of(nodes, constants), 1e-5);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn pair_that_also_rescales_is_refused_by_name() {
    let nodes = vec![node("QuantizeLinear", "images step", "bytes"), node("DequantizeLinear", "bytes other", "result")];
    let scales = vec![Tensor::from_f32("step", &[], vec![0.1]), Tensor::from_f32("other", &[], vec![0.2])];
    let graph = graph_of(nodes, scales);
    assert!(run(&graph).contains(&2.0));
    assert!(graph.without_quantisation().unwrap_err().to_string().contains("QuantizeLinear `bytes`"));
}
