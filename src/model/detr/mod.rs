//! Imports DETR from the files that Hugging Face's `transformers` saves: a config and safetensors.

mod network;

use std::path::Path;

use safetensors::SafeTensors;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::family::Family;
use super::hub::Repository;
use super::labels::Labels;
use super::manifest::Manifest;
use super::numbers::Numbers;
use super::{Imported, kind};
use crate::base::{files, limits};
use crate::{Error, Result};

const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
const WEIGHTS: &str = "model.safetensors";
/// DETR takes any size. This one is a camera's usual shape, at a third of the cost of the 800 it was trained at.
const SIZE: [u32; 2] = [640, 480];

/// Depths and widths are read from the weights themselves.
#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    model_type: String,
    encoder_attention_heads: Option<i64>,
    decoder_attention_heads: Option<i64>,
    activation_function: Option<String>,
    position_embedding_type: Option<String>,
    dilation: Option<bool>,
    id2label: Option<Labels>,
}

#[derive(Deserialize)]
struct Preprocessor {
    image_mean: Option<Numbers>,
    image_std: Option<Numbers>,
    do_normalize: Option<bool>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&kind::read_text(path)?).map_err(|error| Error::file(path, error.to_string()))
}

impl Config {
    fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        let other = |value: &Option<String>, usual| value.clone().filter(|value| value != usual);
        let unsupported = (config.model_type != "detr").then(|| format!("the model type `{}`", config.model_type));
        let unsupported = unsupported
            .or(other(&config.activation_function, "relu").map(|name| format!("the activation `{name}`")))
            .or(other(&config.position_embedding_type, "sine").map(|name| format!("the position embedding `{name}`")))
            .or((config.dilation == Some(true)).then(|| "a dilated backbone".into()));
        match unsupported {
            Some(what) => Err(Error::file(
                path,
                format!(
                    "{what} is not supported: only DETR with a ResNet is read from this format\n  export a detector to \
                 ONNX with `optimum-cli export onnx --model NAME FOLDER`"
                ),
            )),
            None => Ok(config),
        }
    }
}

/// Downloads what the cache lacks, the small files first, so that a wrong model is refused at once.
pub(super) fn fetch(repository: &Repository, name: &Path, size: Option<[u32; 2]>) -> Result<Imported> {
    let get = |file| {
        repository
            .get(file)?
            .ok_or_else(|| Error::file(name, format!("the hub has no such model, or it has no {file}")))
    };
    let config = Config::read(&get(CONFIG)?)?;
    // A repository need not have this file, so its absence beside cached weights is no reason to go online.
    let preprocessor = match repository.cached(WEIGHTS) {
        Some(_) => repository.cached(PREPROCESSOR),
        None => repository.get(PREPROCESSOR)?,
    };
    build(config, preprocessor.as_deref(), &get(WEIGHTS)?, size)
}

pub(super) fn import(folder: &Path, size: Option<[u32; 2]>) -> Result<Imported> {
    let (config, weights, preprocessor) =
        (Config::read(&folder.join(CONFIG))?, folder.join(WEIGHTS), folder.join(PREPROCESSOR));
    if !weights.exists() {
        return Err(Error::file(
            folder,
            format!("{WEIGHTS} is missing\n  load the model in `transformers`, and call `save_pretrained` again"),
        ));
    }
    build(config, preprocessor.exists().then_some(&*preprocessor), &weights, size)
}

fn build(config: Config, preprocessor: Option<&Path>, weights: &Path, size: Option<[u32; 2]>) -> Result<Imported> {
    let labels = config.id2label.filter(|labels| matches!(labels, Labels::Names(_)));
    let mut stated = Manifest { head: Some(Family::Detr), labels, ..Manifest::default() };
    if let Some(Preprocessor { image_mean, image_std, do_normalize }) = preprocessor.map(read_json).transpose()? {
        let pixels = |fractions: Option<Numbers>, plain| match do_normalize {
            Some(false) => Some(Numbers(vec![plain])),
            _ => fractions.map(|fractions| Numbers(fractions.0.iter().map(|fraction| fraction * 255.0).collect())),
        };
        (stated.input.mean, stated.input.std) = (pixels(image_mean, 0.0), pixels(image_std, 255.0));
    }
    let bytes = files::read(weights, limits::MODEL_BYTES)?;
    kind::refuse_other_formats(&bytes).map_err(|error| error.in_file(weights))?;
    let damaged = |error| {
        Error::file(weights, format!("the file is truncated or damaged ({error})\n  delete it, and download it again"))
    };
    let tensors = SafeTensors::deserialize(&bytes).map_err(damaged)?;
    let heads = [config.encoder_attention_heads, config.decoder_attention_heads].map(|heads| heads.unwrap_or(8));
    let graph = network::build(&tensors, heads, size.unwrap_or(SIZE)).map_err(|error| error.in_file(weights))?;
    Ok(Imported {
        files: vec![weights.into()],
        ..Imported::new(graph, stated, format!("DETR from {}", weights.display()))
    })
}
