//! Tells what kind of file a model is, and says what to do with the kinds that are not read.

use std::path::{Path, PathBuf};

use super::{centerpoint, conversion};
use crate::base::{files, limits};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Manifest,
    Cfg,
    Weights,
    Onnx,
    Tflite,
    /// A frozen TensorFlow graph.
    GraphDef,
    Engine,
    /// A Hugging Face folder, or a file in one.
    Transformers,
}

const KNOWN: &str = "a model is a Darknet .cfg or .weights, an .onnx, a .tflite, a frozen .pb, an .engine or \
                     .plan, a .yaml manifest, a Hugging Face folder, or hf://owner/name";
const SAVED_MODEL: &str = "saved_model.pb";
/// What the Object Detection API calls a frozen graph.
const FROZEN: &str = "frozen_inference_graph.pb";
const UFF: &str = "TensorRT no longer reads UFF\n  give the frozen TensorFlow graph (.pb) that it was made from";

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl FileKind {
    /// By the first bytes where they settle it, else by the extension.
    pub(super) fn of(path: &Path) -> Result<Self> {
        if centerpoint::is_lidar_model(path) {
            let problem = "this is a lidar model, and a camera's is needed here\n  a lidar model runs in the node, and in \
                           `detect`, `replay`, `bench`, `build`, `inspect` and `eval --kind 3d`";
            return Err(Error::file(path, problem));
        }
        if path.is_dir() {
            return match () {
                () if path.join("config.json").exists() => Ok(Self::Transformers),
                () if path.join(SAVED_MODEL).exists() => Err(saved_model(&path.join(SAVED_MODEL))),
                () if path.join(FROZEN).exists() => {
                    let frozen = conversion::argument(&path.join(FROZEN));
                    Err(Error::file(path, format!("this is a folder\n  give the frozen graph in it: {frozen}")))
                }
                () => Err(Error::file(path, format!("this folder has no config.json\n  {KNOWN}"))),
            };
        }
        if !path.exists() && path.extension().is_none() && path.is_relative() && path.iter().count() == 2 {
            let name = path.display();
            return Err(Error::file(
                path,
                format!("no such file or folder\n  for a model on the hub, write hf://{name}"),
            ));
        }
        let (start, _) = files::peek(path)?;
        if let Some(problem) = files::failed_download(&start) {
            return Err(Error::file(path, problem));
        }
        let extension = extension(path);
        if !matches!(extension.as_str(), "pt" | "pth" | "torchscript" | "ckpt") {
            refuse_other_formats(&start).map_err(|error| error.in_file(path))?;
        }
        Ok(match extension.as_str() {
            _ if start.get(4..8) == Some(b"TFL3") => Self::Tflite,
            "yaml" | "yml" => Self::Manifest,
            "cfg" => Self::Cfg,
            "weights" => Self::Weights,
            "onnx" => Self::Onnx,
            "tflite" | "lite" => Self::Tflite,
            "engine" | "plan" | "trt" => Self::Engine,
            "safetensors" | "json" if path.with_file_name("config.json").exists() => Self::Transformers,
            "pt" | "pth" | "torchscript" | "ckpt" => return Err(pytorch(path)),
            "uff" => return Err(Error::file(path, UFF)),
            _ if is_text_graph(&start) => return Err(text_graph(path)),
            // The version of the format, then the first graph.
            "pb" if start.starts_with(b"\x08\x01\x12") => {
                return Err(saved_model(path));
            }
            _ if start.starts_with(b"ftrt") => Self::Engine,
            // The version of the format, then the producer's name or the graph.
            _ if matches!(start[..], [0x08, 3..=20, 0x12 | 0x3a, ..]) => Self::Onnx,
            "pb" => Self::GraphDef,
            _ => {
                return Err(Error::file(path, format!("this is not a kind of model that can be read\n  {KNOWN}")));
            }
        })
    }
}

/// Whether a file begins as a TensorFlow graph in the text format does.
fn is_text_graph(start: &[u8]) -> bool {
    let text = files::decode_text(start);
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.and_then(|line| line.strip_prefix("node")).is_some_and(|rest| rest.trim_start().starts_with(['{', ':']))
}

fn text_graph(path: &Path) -> Error {
    let problem = format!(
        "this is a TensorFlow graph in the text format\n  most of them, such as OpenCV's, hold no weights: give the \
         frozen .pb that it goes with\n  if this one holds its weights, save it as binary:\n  {}",
        conversion::of_text_graph(path)
    );
    Error::file(path, problem)
}

/// `path` is the `saved_model.pb`, under whatever name.
fn saved_model(path: &Path) -> Error {
    let folder = path.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    // TensorFlow 1's Object Detection API exports both.
    let frozen = folder.join("..").join(FROZEN);
    let remedy = match () {
        () if frozen.is_file() => {
            format!("give the frozen graph that was exported with it: {}", conversion::argument(&frozen))
        }
        () if path.ends_with(SAVED_MODEL) => {
            format!("convert it to ONNX:\n  {}", conversion::of_saved_model(folder))
        }
        () => format!("name it {SAVED_MODEL} again, and give its folder to get the command that converts it"),
    };
    Error::file(path, format!("a TensorFlow SavedModel is not read\n  {remedy}"))
}

fn pytorch(path: &Path) -> Error {
    let mut problem = String::from("a PyTorch file must be exported to ONNX, by the project that trained it");
    // Their exporters take no other extension.
    if extension(path) == "pt" {
        problem = format!("{problem}\n  {}", conversion::of_pytorch(path));
    }
    Error::file(path, problem)
}

/// Refuses archives, pictures and failed downloads, by their first bytes.
pub(super) fn refuse_other_formats(bytes: &[u8]) -> Result<()> {
    const SIGNS: [(&[u8], &str); 4] = [
        (b"PK\x03\x04", "this is a zip archive or a PyTorch file\n  unpack it, or export it to ONNX"),
        (b"\x1f\x8b\x08", "this is a gzip archive\n  unpack it first"),
        (b"\xff\xd8\xff", "this is a JPEG picture"),
        (b"\x89PNG", "this is a PNG picture"),
    ];
    let known = SIGNS.iter().find(|(sign, _)| bytes.starts_with(sign)).map(|(_, what)| *what);
    files::failed_download(bytes).or(known).map_or(Ok(()), |what| Err(Error::Invalid(what.into())))
}

/// The text of a cfg, a manifest or a file of labels.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = files::read_text(path, limits::TEXT_BYTES)?;
    refuse_other_formats(text.as_bytes()).map_err(|error| error.in_file(path))?;
    Ok(text)
}

/// The files beside `path` that have this extension, in any letter case, in name order.
fn neighbours(path: &Path, wanted: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|entry| path.with_file_name(entry.file_name())).collect();
    found.retain(|other| extension(other) == wanted);
    found.sort();
    found
}

/// The file with the name of `path` and another extension.
pub(super) fn with_same_stem(path: &Path, extension: &str) -> Option<PathBuf> {
    let exact = Some(path.with_extension(extension)).filter(|exact| exact.exists());
    exact.or_else(|| neighbours(path, extension).into_iter().find(|other| other.file_stem() == path.file_stem()))
}

/// The cfg of Darknet weights, or the weights of a cfg.
pub(super) fn partner(path: &Path, extension: &str) -> Result<PathBuf> {
    // Training saves `name_best.weights`, `name_last.weights` and `name_4000.weights` for `name.cfg`.
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_checkpoint = |end: &str| matches!(end, "best" | "last" | "final" | "ema") || end.parse::<u32>().is_ok();
    let trained = stem.rsplit_once('_').filter(|(_, end)| extension == "cfg" && is_checkpoint(end));
    let trained =
        trained.and_then(|(name, _)| with_same_stem(&path.with_file_name(format!("{name}.weights")), extension));
    with_same_stem(path, extension).or(trained).ok_or_else(|| {
        let others: Vec<_> = neighbours(path, extension).iter().take(5).map(|other| other.display().to_string()).collect();
        let others = if others.is_empty() { String::new() } else { format!("\n  in that folder: {}", others.join(", ")) };
        Error::file(path, format!(
            "its partner {} is missing{others}\n  give both files one name, or write a manifest with `model: NAME.cfg` \
             and `weights: OTHER.weights`",
            path.with_extension(extension).display()
        ))
    })
}
