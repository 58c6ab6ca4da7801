//! Checks each engine once against ONNX Runtime, and keeps the verdict beside it in the cache.

use serde::{Deserialize, Serialize};

use crate::base::files::sha256;
use crate::detector::backend::cpu::CpuRunner;
use crate::detector::backend::cross_check::{self, Comparison, Failed, METHOD};
use crate::detector::backend::request::{Refusal, Request};
use crate::detector::backend::runner::Runner;
use crate::gpu::tensorrt::{Cached, with_heartbeat};
use crate::onnx::Graph;
use crate::{Error, Model, Result};

/// The extension of a verdict's file. The rest of its name is the engine's, and so stands for the graph.
const EXTENSION: &str = "check";

#[derive(Debug, Serialize, Deserialize)]
struct Verdict {
    method: u32,
    /// The SHA-256 of the plan.
    plan: String,
    /// The SHA-256 of the model's manifest.
    manifest: Option<String>,
    comparison: Comparison,
}

impl Verdict {
    /// A failure holds only for its own manifest, since a wrong `std` can make a sound engine overflow in fp16.
    fn holds_for(&self, plan: &str, model: &Model) -> bool {
        (self.method, &*self.plan) == (METHOD, plan)
            && (self.comparison.agrees() || self.manifest == manifest_hash(model))
    }
}

fn manifest_hash(model: &Model) -> Option<String> {
    Some(sha256(model.manifest_for("model").ok()?.as_bytes()))
}

/// Refuses an engine whose boxes are clearly not those of `graph`. `runner` runs the engine of `cached`.
pub(super) fn require_agreement(
    request: &Request<'_>,
    graph: &Graph,
    cached: &Cached,
    runner: &mut dyn Runner,
) -> Result<(), Refusal> {
    let Some(comparison) = recall_or_compare(request, graph, cached, runner).map_err(Refusal::Engine)? else {
        return Ok(());
    };
    let Comparison { distance, limit } = comparison;
    tracing::debug!("the engine's distance from ONNX Runtime is {distance:.4}, and the limit is {limit:.4}");
    if comparison.agrees() {
        return Ok(());
    }
    let mut message = format!(
        "the engine's boxes differ from ONNX Runtime's on generated pictures: the distance is {distance:.2} \
         of 1, and rounding explains {limit:.2}\n  try `precision: fp32`, another version of TensorRT, or \
         `backends: [cpu]`"
    );
    if let Ok(path) = &cached.path {
        message += &format!("\n  to build and check it again, delete {}", path.display());
    }
    Err(Refusal::Backend(Error::TensorRt { action: "run this model correctly", message }))
}

pub(crate) fn not_checked(reason: &dyn std::fmt::Display) {
    tracing::info!("the engine is not checked against ONNX Runtime: {reason}");
}

/// `None` where ONNX Runtime cannot run the graph.
fn recall_or_compare(
    request: &Request<'_>,
    graph: &Graph,
    cached: &Cached,
    runner: &mut dyn Runner,
) -> Result<Option<Comparison>> {
    let plan = sha256(&cached.plan);
    let stored = cached.read_beside(EXTENSION).and_then(|json| serde_json::from_slice::<Verdict>(&json).ok());
    if let Some(verdict) = stored.filter(|verdict| verdict.holds_for(&plan, request.model)) {
        return Ok(Some(verdict.comparison));
    }

    let compared = with_heartbeat("checking the engine against ONNX Runtime", request.progress, |_| {
        let mut trusted = CpuRunner::literal(graph, request).map_err(Failed::Trusted)?;
        cross_check::compare(&mut trusted, runner, request.model)
    });
    let comparison = match compared {
        Ok(comparison) => comparison,
        Err(Failed::Checked(error)) => return Err(error),
        Err(Failed::Trusted(reason)) => {
            not_checked(&reason);
            return Ok(None);
        }
    };
    let outcome = if comparison.agrees() { "they agree" } else { "they differ" };
    tracing::info!("checked the engine against ONNX Runtime: {outcome}");
    let verdict = Verdict { method: METHOD, plan, manifest: manifest_hash(request.model), comparison };
    let json = serde_json::json!(verdict).to_string();
    if let Err(error) = cached.write_beside(EXTENSION, json.as_bytes()) {
        tracing::warn!("the engine will be checked again at the next start: {error}");
    }
    Ok(Some(comparison))
}

#[cfg(test)]
mod needs_onnxruntime {
    //! ONNX Runtime runs on both sides here. `tests/gpu` has the same cases with real engines.

    use std::path::Path;

    use super::*;
    use crate::detector::sample;
    use crate::model::Network;

    fn with_operator(graph: &Graph, operator: &str) -> Graph {
        let mut changed = graph.clone();
        changed.0.graph.node.iter_mut().find(|node| node.op() == "Add").unwrap().op_type = operator.into();
        changed
    }

    /// Checks an "engine" of the bytes `plan` that ends in the operator `runs`, against a graph that ends in `stated`.
    fn check(folder: &Path, plan: &[u8], stated: &str, runs: &str) -> Result<(), Refusal> {
        let model = sample::model().unwrap();
        let Network::Graph(graph) = &model.network else { unreachable!() };
        let request = Request::for_single_frames(&model);
        let cached = Cached { plan: plan.into(), engine: None, path: Ok(folder.join("a.engine")) };
        let mut runner = CpuRunner::literal(&with_operator(graph, runs), &request).unwrap();
        require_agreement(&request, &with_operator(graph, stated), &cached, &mut runner)
    }

    #[test]
    #[ignore = "needs ONNX Runtime"]
    fn each_plan_is_checked_once() {
        let folder = tempfile::tempdir().unwrap();
        check(folder.path(), b"right", "Add", "Add").unwrap();
        check(folder.path(), b"right", "Add", "Sub").expect("the stored verdict is taken");
        for runs in ["Sub", "Add"] {
            let refusal = check(folder.path(), b"wrong", "Add", runs).unwrap_err();
            assert!(matches!(refusal, Refusal::Backend(Error::TensorRt { .. })), "{refusal:?}");
            let text = refusal.into_error().to_string();
            assert!(text.contains("differ from ONNX Runtime's") && text.contains("a.engine"), "{text}");
        }
        std::fs::write(folder.path().join("a.check"), "damaged").unwrap();
        check(folder.path(), b"wrong", "Add", "Add").expect("a damaged verdict is made again");
    }

    #[test]
    #[ignore = "needs ONNX Runtime"]
    fn graph_that_onnx_runtime_cannot_run_passes_with_no_verdict() {
        let folder = tempfile::tempdir().unwrap();
        for unknown in ["Unknown", "Mine_TRT"] {
            check(folder.path(), b"plan", unknown, "Add").unwrap();
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }
}
