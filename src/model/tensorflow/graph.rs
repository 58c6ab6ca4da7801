//! A TensorFlow graph's nodes, linked to what they read and to what reads them.

use std::collections::HashMap;

use prost::bytes::Bytes;

use super::proto::{self, NodeDef};
use super::refusal::{Result, damaged};
use crate::onnx::among;

/// Operators that hand on their first input as it is. No link ends at one of them.
const TRANSPARENT: &str = "Identity StopGradient Snapshot CheckNumerics PlaceholderWithDefault Enter";
/// Operators that read only the shape of their input.
pub(super) const MEASURING: &str = "Shape Rank Size";

/// One output of a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Port {
    pub node: usize,
    pub output: usize,
}

impl Port {
    pub(super) fn first(node: usize) -> Self {
        Self { node, output: 0 }
    }
}

pub(super) struct Graph {
    pub nodes: Vec<NodeDef>,
    /// For each node, without its control inputs.
    inputs: Vec<Vec<Port>>,
    readers: HashMap<Port, Vec<usize>>,
    /// The nodes that no other names as an input.
    pub ends: Vec<usize>,
}

/// A name from the file, made fit for a message.
pub(super) fn printable(name: &str) -> String {
    name.chars().take(200).flat_map(char::escape_debug).collect()
}

impl Graph {
    pub(super) fn parse(bytes: Bytes) -> Result<Self> {
        let nodes = proto::nodes(bytes)?;
        let mut by_name = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            if node.op.is_empty() || by_name.insert(node.name.as_str(), index).is_some() {
                return damaged(format!("node {index} has no operator, or the name of another"));
            }
        }
        let (mut inputs, mut is_read) = (vec![Vec::new(); nodes.len()], vec![false; nodes.len()]);
        for (node, ports) in nodes.iter().zip(&mut inputs) {
            for input in node.input.iter().filter(|input| !input.starts_with('^')) {
                let (name, output) = input.rsplit_once(':').unwrap_or((input, "0"));
                let (Some(&source), Ok(output)) = (by_name.get(name), output.parse::<u16>()) else {
                    let [reader, input] = [&node.name, input].map(|name| printable(name));
                    return damaged(format!("`{reader}` reads `{input}`, which is missing"));
                };
                is_read[source] = true;
                ports.push(Port { node: source, output: output.into() });
            }
            for name in node.input.iter().filter_map(|input| input.strip_prefix('^')) {
                by_name.get(name).into_iter().for_each(|&source| is_read[source] = true);
            }
        }
        let ends = (0..nodes.len()).filter(|&node| !is_read[node]).collect();
        let mut graph = Self { nodes, inputs, readers: HashMap::new(), ends };
        graph.skip_transparent_nodes()?;
        for (reader, node) in graph.nodes.iter().enumerate() {
            if !among(&node.op, TRANSPARENT) && !among(&node.op, MEASURING) {
                graph.inputs[reader].iter().for_each(|&port| graph.readers.entry(port).or_default().push(reader));
            }
        }
        Ok(graph)
    }

    fn skip_transparent_nodes(&mut self) -> Result<()> {
        let handed_on =
            |(node, inputs): (&NodeDef, &Vec<Port>)| inputs.first().copied().filter(|_| among(&node.op, TRANSPARENT));
        let mut origins: Vec<Option<Port>> = self.nodes.iter().zip(&self.inputs).map(handed_on).collect();
        // Each round at least halves every chain, so what is left after the last is a circle.
        for _ in 0..=self.nodes.len().max(1).ilog2() {
            for node in 0..origins.len() {
                origins[node] = origins[node].map(|port| origins[port.node].unwrap_or(port));
            }
        }
        if let Some(port) = origins.iter().flatten().find(|port| origins[port.node].is_some()) {
            return damaged(format!("{} depends on itself", self.describe(port.node)));
        }
        self.inputs.iter_mut().flatten().for_each(|port| *port = origins[port.node].unwrap_or(*port));
        Ok(())
    }

    pub(super) fn op(&self, node: usize) -> &str {
        &self.nodes[node].op
    }

    pub(super) fn inputs(&self, node: usize) -> &[Port] {
        &self.inputs[node]
    }

    /// The input at `place`, if `port` comes from one of the operators in `ops`.
    pub(super) fn behind(&self, port: Port, ops: &str, place: usize) -> Option<Port> {
        self.inputs[port.node].get(place).copied().filter(|_| among(self.op(port.node), ops))
    }

    /// The nodes that read the values of `port`, once for each time that they do.
    pub(super) fn readers(&self, port: Port) -> &[usize] {
        self.readers.get(&port).map_or(&[], Vec::as_slice)
    }

    /// The nodes whose operator is one of `ops`.
    pub(super) fn all<'a>(&'a self, ops: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.nodes.len()).filter(move |&node| among(self.op(node), ops))
    }

    pub(super) fn has_nms(&self) -> bool {
        self.nodes.iter().any(|node| node.op.contains("NonMaxSuppression"))
    }

    /// `` the Conv2D `name` ``
    pub(super) fn describe(&self, node: usize) -> String {
        format!("the {} `{}`", printable(self.op(node)), printable(&self.nodes[node].name))
    }
}
