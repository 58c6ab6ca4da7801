//! Reads an ONNX file, takes in its external data, and brings it into the one form that the rewrites expect.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use super::parts::volume;
use super::proto::{GraphProto, ModelProto, Node, Tensor, elem};
use super::{Graph, census};
use crate::base::{files, limits};
use crate::{Error, Result};

impl Graph {
    /// Any ONNX file, with its external data taken in.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_listing(path).map(|(graph, _)| graph)
    }

    /// The same, with each file that was read.
    pub fn open_listing(path: &Path) -> Result<(Self, Vec<PathBuf>)> {
        let (graph, data_files) = Self::decode(files::read(path, limits::MODEL_BYTES)?.into(), path.parent())
            .map_err(|error| error.in_file(path))?;
        graph.check_manifest(path)?;
        let beside = data_files.iter().map(|name| path.with_file_name(name));
        Ok((graph, [path.to_owned()].into_iter().chain(beside).collect()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(Bytes::copy_from_slice(bytes), None).map(|(graph, _)| graph)
    }

    fn decode(bytes: Bytes, folder: Option<&Path>) -> Result<(Self, Vec<String>)> {
        if let Some(problem) = files::failed_download(&bytes) {
            return Err(Error::Invalid(problem.into()));
        }
        census::check(&bytes)?;
        let mut external = External { folder, files: BTreeMap::new(), total: bytes.len() as u64 };
        let mut model = ModelProto::decode(bytes)
            .map_err(|error| Error::Invalid(format!("this is not an ONNX model, or it is damaged ({error})")))?;
        if model.graph.output.is_empty() {
            return Err(Error::Invalid("this is not an ONNX model: it has no graph with outputs".into()));
        }
        if model.opset_import.is_empty() {
            return Err(Error::Invalid("the model names no operator set: the file may be truncated".into()));
        }
        // Before version 4, weights had to be listed as inputs too.
        model.ir_version = model.ir_version.max(4);
        sort(&mut model.graph)?;
        let mut outcome = Ok(());
        model.graph.each_graph(&mut |graph| {
            if outcome.is_ok() {
                outcome = graph.tensors_mut().try_for_each(|tensor| external.fill(tensor));
            }
        });
        outcome?;
        gather_constants(&mut model.graph);
        Ok((Self(model), external.files.into_keys().collect()))
    }
}

/// The data files beside a model.
struct External<'a> {
    folder: Option<&'a Path>,
    files: BTreeMap<String, Bytes>,
    /// The size that the model will have with its data inside.
    total: u64,
}

impl External<'_> {
    /// Loads a tensor's data if it lies outside, and checks it against the tensor's shape.
    fn fill(&mut self, tensor: &mut Tensor) -> Result<()> {
        let name = tensor.name.clone();
        let about = |problem: String| Error::Invalid(format!("the weights `{name}`: {problem}"));
        let count = volume(&tensor.dims).unwrap_or(i64::MAX);
        limits::TENSOR_ELEMENTS.check(count).map_err(|error| about(error.to_string()))?;
        if tensor.data_location == 1 {
            tensor.raw_data = self.slice(tensor).map_err(|error| about(error.to_string()))?;
            (tensor.data_location, tensor.external_data) = (0, Vec::new());
        }
        let (width, listed) = match tensor.data_type {
            elem::F32 => (4, tensor.float_data.len()),
            elem::F16 => (2, tensor.int32_data.len()),
            elem::I64 => (8, tensor.int64_data.len()),
            _ => return Ok(()),
        };
        let (needed, found) = (count as usize * width, tensor.raw_data.len() + listed * width);
        if needed != found {
            return Err(about(format!("the shape {:?} needs {needed} bytes, and {found} are there", tensor.dims)));
        }
        Ok(())
    }

    fn slice(&mut self, tensor: &Tensor) -> Result<Bytes> {
        let field = |key| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key| {
            let parsed = field(key).map(|text| text.parse::<usize>());
            parsed.transpose().map_err(|_| Error::Invalid(format!("the {key} of the external data is no number")))
        };
        let location = field("location").map_or("", String::as_str);
        let Some(folder) = self.folder else {
            return Err(Error::Invalid(format!("they lie in `{location}`: open the model by its path")));
        };
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::Invalid(format!("their file `{location}` is outside the model's folder")));
        }
        let path = folder.join(location);
        if !path.is_file() {
            return Err(Error::file(path, "is missing\n  keep the data file beside the model, under this name"));
        }
        if !self.files.contains_key(location) {
            let held: usize = self.files.values().map(Bytes::len).sum();
            limits::MODEL_BYTES.check(held as u64 + path.metadata().map_err(Error::io("read", &path))?.len())?;
            self.files.insert(location.into(), files::read(&path, limits::MODEL_BYTES)?.into());
        }
        let (file, start) = (&self.files[location], number("offset")?.unwrap_or(0));
        let end = number("length")?.map_or(file.len().max(start), |length| start.saturating_add(length));
        if end > file.len() {
            let truncated = format!("is truncated: the model needs {end} bytes, and {} are there", file.len());
            return Err(Error::file(path, files::failed_download(file).map_or(truncated, String::from)));
        }
        self.total += (end - start) as u64;
        limits::MODEL_BYTES.check(self.total)?;
        Ok(file.slice(start..end))
    }
}

/// Puts the nodes in running order, moving as few as it can. Some fp16 converters leave them unsorted.
fn sort(graph: &mut GraphProto) -> Result<()> {
    let mut producers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                return Err(Error::Invalid(format!("two nodes write `{name}`")));
            }
        }
    }
    let (mut waiting, mut readers) = (vec![0; graph.node.len()], vec![Vec::new(); graph.node.len()]);
    for (index, node) in graph.node.iter().enumerate() {
        for &producer in node.reads().into_iter().filter_map(|name| producers.get(name)) {
            waiting[index] += 1;
            readers[producer].push(index);
        }
    }
    let mut ready: BinaryHeap<_> = (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
    let mut unsorted = std::mem::take(&mut graph.node);
    while let Some(Reverse(index)) = ready.pop() {
        graph.node.push(std::mem::take(&mut unsorted[index]));
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    match waiting.iter().position(|&count| count > 0) {
        Some(index) => Err(Error::Invalid(format!("the graph has a cycle before `{}`", unsorted[index].result()))),
        None => Ok(()),
    }
}

/// Makes every constant an initializer, and none of them an input.
fn gather_constants(graph: &mut GraphProto) {
    let GraphProto { node: nodes, initializer, input, .. } = graph;
    nodes.retain(|node| {
        let tensor = constant(node).map(|tensor| initializer.push(Tensor { name: node.result().into(), ..tensor }));
        tensor.is_none()
    });
    let constants: HashSet<&str> = initializer.iter().map(|tensor| tensor.name.as_str()).collect();
    input.retain(|input| !constants.contains(input.name.as_str()));

    // PyTorch stores equal weights once, and reads the copies through `Identity`.
    let is_copy = |node: &Node| {
        node.op() == "Identity"
            && constants.contains(node.source(0))
            && graph.output.iter().all(|output| output.name != node.result())
    };
    let copies: HashMap<String, String> =
        nodes.extract_if(.., |node| is_copy(node)).map(|node| (node.result().into(), node.source(0).into())).collect();
    for node in nodes {
        node.rename_reads(&mut |name| copies.get(name).into_iter().for_each(|original| name.clone_from(original)));
    }
}

fn constant(node: &Node) -> Option<Tensor> {
    let value = node.attribute.first().filter(|_| node.op() == "Constant")?;
    match value.name.as_str() {
        "value" => value.t.as_deref().cloned(),
        "value_float" => Some(Tensor::from_f32("", &[], vec![value.f.unwrap_or(0.0)])),
        "value_floats" => Some(Tensor::from_f32("", &[value.floats.len() as i64], value.floats.clone())),
        "value_int" => Some(Tensor { dims: Vec::new(), ..Tensor::from_i64("", &[value.i.unwrap_or(0)]) }),
        "value_ints" => Some(Tensor::from_i64("", &value.ints)),
        _ => None,
    }
}
