//! What `inspect` shows of a model, and the graph that it exports.

use super::input::describe;
use super::plugins::Plugin;
use super::plugins::nodes;
use super::{Model, Network};
use crate::onnx::Graph;
use crate::onnx::tensor::Precision;
use crate::{Error, Result};

/// More labels than this are cut short.
const SHOWN_LABELS: usize = 100;

impl Model {
    /// What was taken and why, as the log has it.
    pub(crate) fn summary(&self) -> String {
        format!("model: {}\n{}", self.source, self.notes.join("\n"))
    }

    /// The rest of what was understood, for people.
    pub(crate) fn details(&self) -> Result<String> {
        let mut lines = Vec::new();
        let more = if self.labels.len() > SHOWN_LABELS { ", ..." } else { "" };
        lines.push(format!("names: {}{more}", self.labels[..self.labels.len().min(SHOWN_LABELS)].join(", ")));
        if let Some(stage) = &self.plugins {
            let layers = stage
                .layers
                .iter()
                .map(|layer| format!("{} on {}", layer.plugin.identity().0, layer.inputs.join(" + ")));
            lines.push(format!("plugins on the GPU: {}", layers.collect::<Vec<_>>().join(", ")));
        }
        if let Network::Graph(graph) = &self.network {
            let (signature, custom) = (graph.signature()?, graph.custom_operators());
            lines.extend(signature.inputs.iter().map(|input| format!("tensor in: {}", describe(input))));
            lines.extend(signature.outputs.iter().map(|output| format!("tensor out: {}", describe(output))));
            lines.extend(
                (!custom.is_empty()).then(|| format!("operators that need `plugin_libraries`: {}", custom.join(", "))),
            );
            lines.push(match graph.batchable() {
                Ok(_) => "batches: yes".into(),
                Err(reason) => format!("batches: no, since {reason}"),
            });
        }
        Ok(lines.join("\n"))
    }

    /// The graph that an engine is built from: in `precision` if one is given, with a dynamic batch if `batched`,
    /// and ending in the plugins' nodes if `with_plugins`.
    pub(crate) fn export(&self, precision: Option<Precision>, batched: bool, with_plugins: bool) -> Result<Graph> {
        let Network::Graph(graph) = &self.network else {
            return Err(Error::file(&self.source, "an engine cannot be turned back into ONNX"));
        };
        let mut graph =
            if batched { graph.batchable().map_err(|error| error.in_file(&self.source))? } else { graph.single() };
        if let Some(precision) = precision {
            graph = graph.to_precision_with_boundary(precision)?;
        }
        if with_plugins {
            let unused =
                || Error::file(&self.source, "this model goes through no plugin; Darknet and TFLite models do");
            let stage = self.plugins.as_ref().ok_or_else(unused)?;
            graph = nodes::append(&graph, stage)?;
            if stage.layers.iter().all(|layer| matches!(layer.plugin, Plugin::Yolo { .. })) {
                nodes::join_outputs(&mut graph, "detections");
            }
        }
        Ok(graph)
    }
}
