//! States each convolution's `kernel_shape`, which ONNX lets a graph leave out.

use super::Graph;
use super::facts::Facts;
use super::proto::Attribute;

impl Graph {
    /// TensorRT 8's parser takes it from the weights only where they are a constant, and so refuses a
    /// convolution whose weights come through `DequantizeLinear`.
    pub fn with_kernel_shapes(mut self) -> Self {
        let facts = Facts::infer(&self.0.graph, 1);
        let convolutions = self.0.graph.node.iter_mut().filter(|node| node.op() == "Conv");
        for node in convolutions.filter(|node| node.attr("kernel_shape").is_none()) {
            let kernel = facts.shape(node.source(1)).and_then(|weights| weights.get(2..));
            node.attribute.extend(kernel.map(|kernel| Attribute::int_list("kernel_shape", kernel)));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::onnx::proto::{GraphProto, ModelProto, Node, Tensor};

    #[test]
    fn kernel_shape_is_found_through_q_dq_and_stated_once() {
        let node = vec![
            Node::new("QuantizeLinear", &["weights", "scale"], "bytes", Vec::new()),
            Node::new("DequantizeLinear", &["bytes", "scale"], "rounded", Vec::new()),
            Node::new("Conv", &["picture", "rounded"], "features", Vec::new()),
        ];
        let initializer =
            vec![Tensor::from_f32("weights", &[1, 1, 3, 5], vec![0.0; 15]), Tensor::from_f32("scale", &[], vec![1.0])];
        let graph = GraphProto { node, initializer, ..GraphProto::default() };
        let stated = Graph(ModelProto { graph, ..ModelProto::default() }).with_kernel_shapes();
        assert_eq!(stated.0.graph.node[2].attr("kernel_shape").unwrap().ints, [3, 5]);
        assert_eq!(stated.clone().with_kernel_shapes().to_bytes(), stated.to_bytes());
    }
}
