//! From a path to a model: picks the importer, lays the manifest and the settings over what it states, and
//! settles the rest.

use std::path::{Path, PathBuf};

use super::draft::{Draft, Judge};
use super::heads;
use super::hub::{self, Repository};
use super::input::UsualSide;
use super::kind::{self, FileKind};
use super::labels::Labels;
use super::manifest::Manifest;
use super::numbers::Numbers;
use super::{Imported, Model, Network, Options, darknet, detr, engine, tensorflow, tflite};
use crate::base::{files, limits};
use crate::onnx::Graph;
use crate::{Error, Result};

/// How many times higher the trial's photo must score at another input size for that size to be taken.
const CLEARLY_BETTER: f32 = 1.3;

pub(super) fn open(source: &Path, options: &Options<'_>) -> Result<Model> {
    let mut found = None;
    if !hub::is_hub_name(source) {
        found = match FileKind::of(source)? {
            FileKind::Manifest => Some((source.to_owned(), Manifest::read(source)?)),
            _ => Manifest::find_beside(source)?,
        };
    }
    let (manifest_path, mut given) = found.unzip();
    let mut given = given.take().unwrap_or_default();
    let path = given.model.take().unwrap_or_else(|| source.into());
    if let Some(size) = options.input_size {
        given.input.size = Some(Numbers(size.map(|side| side as f32).into()));
    }
    given.labels = options.labels.clone().map(Labels::File).or(given.labels);

    let named_in_errors = manifest_path.as_deref().unwrap_or(source);
    let (mut imported, file) = import(&path, &given, options).map_err(|error| error.in_file(named_in_errors))?;
    imported.notes.extend(manifest_path.iter().map(|path| format!("manifest: {}", path.display())));
    let mut files = if imported.files.is_empty() { vec![file.clone()] } else { imported.files.clone() };
    files.extend(manifest_path.clone());
    let model =
        imported.finish(given.clone(), Some(&file), options.judge).map_err(|error| error.in_file(named_in_errors))?;
    Ok(Model { source: source.display().to_string(), file: path, files, given, ..model })
}

/// The network, and the local file that it came from.
fn import(path: &Path, given: &Manifest, options: &Options<'_>) -> Result<(Imported, PathBuf)> {
    let size = given.input.size.as_ref().map(Numbers::size).transpose()?;
    if hub::is_hub_name(path) {
        let repository = Repository::new(path)?;
        let Some(file) = &repository.file else {
            return Ok((detr::fetch(&repository, path, size)?, path.into()));
        };
        let local = repository.get(file)?.ok_or_else(|| Error::file(path, "the hub has no such file"))?;
        return import(&local, given, options);
    }
    let weights = || given.weights.clone().map_or_else(|| kind::partner(path, "weights"), Ok);
    let imported = match FileKind::of(path)? {
        FileKind::Manifest => Err(Error::Invalid("`model` names a manifest; it must name the model's own file".into())),
        FileKind::Cfg => darknet::import(path, &weights()?, size),
        FileKind::Weights => darknet::import(&kind::partner(path, "cfg")?, path, size),
        FileKind::Engine => engine::import(path, options),
        FileKind::Transformers if path.is_dir() => detr::import(path, size),
        FileKind::Transformers => detr::import(&path.with_file_name("."), size),
        FileKind::Tflite => {
            tflite::import(&files::read(path, limits::MODEL_BYTES)?).map_err(|error| error.in_file(path))
        }
        FileKind::GraphDef => {
            tensorflow::import(files::read(path, limits::MODEL_BYTES)?, path).map_err(|error| error.in_file(path))
        }
        FileKind::Onnx => {
            let (graph, files) = Graph::open_listing(path)?;
            import_onnx(graph, given)
                .map(|imported| Imported { files, ..imported })
                .map_err(|error| error.in_file(path))
        }
    };
    Ok((imported?, path.into()))
}

fn import_onnx(mut graph: Graph, given: &Manifest) -> Result<Imported> {
    tensorflow::declare_boxes(&mut graph);
    let layers = super::plugins::nodes::remove(&mut graph, given.priors.is_some())?;
    let mut imported = Imported::new(graph, heads::anchored::state_plugins(&layers), "an ONNX file".into());
    if let Some(layer) = layers.first() {
        let name = layer.plugin.identity().0;
        imported.notes.push(format!("the graph ends in {name}; the CPU reads the tensors before it"));
    }
    Ok(imported)
}

impl Imported {
    /// Makes the model, and has `judge` settle what is not `given`. Labels and anchors may come from files beside `file`.
    fn finish(self, given: Manifest, file: Option<&Path>, judge: Judge<'_>) -> Result<Model> {
        let spare = self.may_be_trained_small().then(|| self.clone());
        let draft = Draft::new(self, given.clone(), file, UsualSide::Large)?;
        let verdict = judge(&draft)?;
        if let Some(spare) = spare.filter(|_| draft.size_is_assumed() && verdict.photo_score * CLEARLY_BETTER < 1.0)
            && let Ok(small) = Draft::new(spare, given, file, UsualSide::Small)
            && let Ok(its_verdict) = judge(&small)
            && its_verdict.photo_score > CLEARLY_BETTER * verdict.photo_score
        {
            return small.finish(its_verdict);
        }
        draft.finish(verdict)
    }

    /// mmdeploy leaves the size open, and does not record the one of training. That is 320 for its smallest models.
    fn may_be_trained_small(&self) -> bool {
        let Network::Graph(graph) = &self.network else { return false };
        ["dets", "labels"].iter().all(|name| graph.0.graph.output.iter().any(|output| output.name == *name))
    }

    /// As `finish`, with no manifest, and without reading any file or running the network.
    #[cfg(any(test, fuzzing))]
    pub(super) fn finish_alone(self) -> Result<Model> {
        self.finish(Manifest::default(), None, &|draft| draft.untried(&"nothing runs here"))
    }
}

/// Reads `data` as an ONNX file, and rewrites it in each way that the back ends do.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_onnx(data: &[u8]) {
    use crate::onnx::tensor::Precision;

    let Ok(graph) = Graph::parse(data) else { return };
    let _ = [Precision::Fp16, Precision::Fp32].map(|precision| graph.to_precision(precision));
    let _ = (graph.single(), graph.batchable());
    let Ok(imported) = import_onnx(graph, &Manifest::default()) else { return };
    let mut resized = imported.clone();
    resized.stated.input.size = Some(Numbers(vec![96.0, 64.0]));
    let _ = [imported, resized].map(|one| one.finish_alone().map(|model| model.details()));
}

/// Reads `data` as a manifest, and applies it to a small network.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_manifest(data: &[u8]) {
    use crate::onnx::builder::{Builder, INPUT};

    let Ok(mut manifest) = Manifest::parse(&files::decode_text(data)) else { return };
    manifest.labels.take_if(|labels| matches!(labels, Labels::File(_)));
    let _ = manifest.to_text();
    for shapes in [&[&[12, 4, 4][..]][..], &[&[32, 6]], &[&[48, 4], &[48, 4]]] {
        let mut graph = Builder::new("fuzz", [3, 8, 8]);
        for (index, shape) in shapes.iter().enumerate() {
            let reshaped = graph.reshape(INPUT, shape);
            graph.output(&reshaped, &index.to_string());
        }
        let _ = graph.finish().and_then(|graph| Imported::new(graph, manifest.clone(), String::new()).finish_alone());
    }
}
