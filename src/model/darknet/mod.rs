//! Imports a Darknet cfg and its weights. The graph ends in the raw heads.

mod cfg;
mod layers;

use std::path::Path;

use indicatif::HumanCount;

use super::Imported;
use super::family::Family;
use super::heads::anchored::state_scales;
use super::manifest::Manifest;
use super::preprocess::Resize;
use crate::base::{files, limits};
use crate::onnx::builder::{Builder, Filters, INPUT};
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::{DataType, TensorInfo};
use crate::{Error, Result};
use layers::{Layer, LayerActivation, Net, Operation};

pub(super) fn import(cfg: &Path, weights: &Path, size: Option<[u32; 2]>) -> Result<Imported> {
    let net = read_cfg(cfg, size)?;
    let heads: Vec<_> = net.layers.iter().filter(|layer| matches!(layer.operation, Operation::Head { .. })).collect();
    let stated = describe(&net, &heads).map_err(|error| error.in_file(cfg))?;
    // A file of the wrong length is refused before it is read.
    let (start, length) = files::peek(weights)?;
    limits::MODEL_BYTES
        .check(length)
        .and_then(|()| check_length(&net, &start, length, cfg))
        .map_err(|error| error.in_file(weights))?;
    let bytes = files::read(weights, limits::MODEL_BYTES)?;
    let floats = check_weights(&net, &bytes, cfg).map_err(|error| error.in_file(weights))?;
    if floats.as_chunks().0.iter().any(|&value| !f32::from_le_bytes(value).is_finite()) {
        tracing::warn!("{}: some weights are not finite numbers; training may have diverged", weights.display());
    }
    let graph = build(&net, floats).map_err(|error| error.in_file(cfg))?;
    let mut imported = Imported::new(graph, stated, format!("Darknet: {} with {}", cfg.display(), weights.display()));
    imported.files = vec![cfg.into(), weights.into()];
    if net.has_nms_keys {
        imported.notes.push("the cfg's `thresh` and `nms_kind` are replaced by score_threshold and greedy NMS".into());
    }
    Ok(imported)
}

/// What the cfg says about the raw heads `outputs` of another file, which are told apart by their shapes.
pub(super) fn describe_outputs(cfg: &Path, size: [u32; 2], outputs: &[TensorInfo]) -> Result<Manifest> {
    let net = read_cfg(cfg, Some(size))?;
    let mut unused: Vec<_> = net.layers.iter().filter(|l| matches!(l.operation, Operation::Head { .. })).collect();
    let mut find = |output: &TensorInfo| match unused.iter().position(|head| output.shape.get(1..) == Some(&head.shape))
    {
        Some(index) => Ok(unused.remove(index)),
        None => Err(Error::file(cfg, format!("has no head of the shape of `{}`, {:?}", output.name, output.shape))),
    };
    let heads = outputs.iter().map(&mut find).collect::<Result<Vec<_>>>()?;
    describe(&net, &heads).map_err(|error| error.in_file(cfg))
}

fn read_cfg(path: &Path, size: Option<[u32; 2]>) -> Result<Net> {
    Net::parse(&super::kind::read_text(path)?, size).map_err(|error| error.in_file(path))
}

fn describe(net: &Net, heads: &[&Layer]) -> Result<Manifest> {
    let (mut scales, mut kind) = (Vec::new(), None);
    for head in heads {
        if let Operation::Head { scale, classes, region } = &head.operation {
            let first = *kind.get_or_insert((*classes, *region));
            if first != (*classes, *region) {
                let problem =
                    format!("this head has classes={classes}; all must be of one kind, with classes={}", first.0);
                return Err(cfg::at_line(head.line, problem));
            }
            scales.push(scale.clone());
        }
    }
    let Some((_, region)) = kind else {
        return Err(Error::Invalid("the cfg has no [yolo] or [region] layer, so the network finds no boxes".into()));
    };
    let mut stated = state_scales(&scales);
    stated.head = Some(if region { Family::Region } else { Family::Darknet });
    if net.letter_box {
        (stated.input.resize, stated.input.pad) = (Some(Resize::LetterboxDarknet), Some(127.5));
    }
    Ok(stated)
}

/// The floats after the header, if there are just as many as the cfg needs.
fn check_weights<'a>(net: &Net, bytes: &'a [u8], cfg: &Path) -> Result<&'a [u8]> {
    Ok(&bytes[check_length(net, bytes, bytes.len() as u64, cfg)?..])
}

/// The size of the header of a file of `found` bytes that begins with `start`, if the cfg needs just the rest.
fn check_length(net: &Net, start: &[u8], found: u64, cfg: &Path) -> Result<usize> {
    super::kind::refuse_other_formats(start)?;
    let word = |at: usize| start.as_chunks().0.get(at).map_or(0, |&word| i64::from(i32::from_le_bytes(word)));
    let header = if word(0) * 10 + word(1) >= 2 && word(0).max(word(1)) < 1000 { 20 } else { 16 };
    let (mut needed, mut short) = (header, None);
    for (index, layer) in net.layers.iter().enumerate() {
        needed += 4 * layer.floats();
        short = short.or((needed > found && layer.floats() > 0).then_some((index, layer.line)));
    }
    if needed == found {
        return Ok(header as usize);
    }
    let place = match short {
        Some((index, line)) => {
            format!("ends inside layer {index} (convolutional, line {line} of {})", cfg.display())
        }
        None => {
            let line = net.layers.last().map_or(1, |layer| layer.line);
            format!("goes on after the last layer (line {line} of {})", cfg.display())
        }
    };
    let classes = net.layers.iter().find_map(|layer| match layer.operation {
        Operation::Head { classes, .. } => Some(classes),
        _ => None,
    });
    Err(Error::Invalid(format!(
        "{place}\n  the cfg needs {} bytes and the file has {}\n  the file may be {}for another number of classes: \
         the cfg says classes={}",
        HumanCount(needed),
        HumanCount(found),
        if short.is_some() { "truncated, or " } else { "" },
        classes.unwrap_or(0)
    )))
}

/// `floats` has passed [`check_weights`].
fn build(net: &Net, mut floats: &[u8]) -> Result<super::Graph> {
    let mut take = |count: i64| DataType::F32.widen(floats.split_off(..4 * count as usize).unwrap_or_default());
    let mut graph = Builder::new("darknet", net.input);
    let mut results: Vec<String> = Vec::new();
    for (index, layer) in net.layers.iter().enumerate() {
        let (before, [channels, height, width]) = (results.last().map_or(INPUT, String::as_str), layer.shape);
        let result = match &layer.operation {
            &Operation::Convolution { ref window, groups, depth, batch_norm, activation } => {
                let bias = take(channels);
                let norm = batch_norm.then(|| [(); 3].map(|()| take(channels)));
                let weights = take(channels * depth * window.kernel[0] * window.kernel[1]);
                let mut filters = Filters { weights, bias, groups };
                norm.inspect(|[scale, mean, variance]| filters.fold_batch_norm(scale, mean, variance));
                let sum = graph.conv(before, filters, window);
                activate(&mut graph, sum, activation)
            }
            Operation::MaxPool(window) => graph.pool("MaxPool", before, window),
            Operation::Route { from, groups, group } => {
                let share = |&source: &usize| match net.layers[source].shape[0] / groups {
                    _ if *groups == 1 => results[source].clone(),
                    each => graph.channels(&results[source], group * each, (group + 1) * each),
                };
                let shares: Vec<_> = from.iter().map(share).collect();
                graph.concat(&shares, 1)
            }
            Operation::Shortcut { from, activation } => {
                let sum = from.iter().fold(before.to_owned(), |sum, &source| {
                    add_shared(&mut graph, (&sum, channels), (&results[source], net.layers[source].shape[0]))
                });
                activate(&mut graph, sum, *activation)
            }
            &Operation::Upsample(stride) => graph.upsample(before, [stride; 2]),
            // Darknet walks the memory as if it had the other shape; this is not `SpaceToDepth`.
            Operation::Reorg => {
                let split = graph.reshape(before, &[channels / 16, height * 2, 2, width * 2, 2]);
                let moved = graph.transpose(&split, &[0, 3, 5, 1, 2, 4]);
                graph.reshape(&moved, &layer.shape)
            }
            Operation::Dropout => before.to_owned(),
            Operation::Head { .. } => {
                graph.output(before, &format!("head_{index}"));
                before.to_owned()
            }
        };
        results.push(result);
    }
    graph.finish()
}

/// Adds the channels that two tensors share, and keeps the shape of the first.
fn add_shared(graph: &mut Builder, (own, channels): (&str, i64), (other, others): (&str, i64)) -> String {
    if others < channels {
        let (shared, rest) = (graph.channels(own, 0, others), graph.channels(own, others, channels));
        let sum = graph.op("Add", &[&shared, other]);
        return graph.concat(&[sum, rest], 1);
    }
    let shared = if others > channels { graph.channels(other, 0, channels) } else { other.into() };
    graph.op("Add", &[own, &shared])
}

fn activate(graph: &mut Builder, x: String, activation: LayerActivation) -> String {
    let gate = match activation {
        LayerActivation::Linear => return x,
        LayerActivation::Leaky => {
            return graph.node("LeakyRelu", &[&x], vec![Attribute::float("alpha", 0.1)]);
        }
        LayerActivation::Logistic => return graph.op("Sigmoid", &[&x]),
        LayerActivation::Relu => return graph.op("Relu", &[&x]),
        LayerActivation::Swish => graph.op("Sigmoid", &[&x]),
        LayerActivation::Mish => {
            let soft = graph.op("Softplus", &[&x]);
            graph.op("Tanh", &[&soft])
        }
    };
    graph.op("Mul", &[&x, &gate])
}

/// The whole import in memory.
#[cfg(any(test, fuzzing))]
fn import_bytes(text: &str, weights: &[u8]) -> Result<super::Model> {
    let net = Net::parse(text, None)?;
    let stated = describe(&net, &net.layers.iter().collect::<Vec<_>>())?;
    let graph = build(&net, check_weights(&net, weights, Path::new("test.cfg"))?)?;
    Imported::new(graph, stated, String::new()).finish_alone()
}

/// Reads `data` as a cfg, and gives it weights of zero if it needs few.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_cfg(data: &[u8]) {
    let text = files::decode_text(data);
    let floats = Net::parse(&text, None).map(|net| net.layers.iter().map(Layer::floats).sum::<u64>());
    if let Ok(floats @ ..100_000) = floats {
        let _ = import_bytes(&text, &vec![0; 16 + 4 * floats as usize]);
    }
}

/// Reads `data` as the weights of a small network, which needs 115 floats after the header.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_weights(data: &[u8]) {
    let text = "[net]\nwidth=8\nheight=8\n[conv]\nfilters=2\nsize=3\nbatch_normalize=1\n[conv]\nfilters=2\nsize=3\n\
                [conv]\nfilters=1\n[conv]\nfilters=6\n[yolo]\nclasses=1\nanchors=2,3";
    let _ = import_bytes(text, data);
}
