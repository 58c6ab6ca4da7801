//! A model and a detector for either kind of sensor, for the node and the commands.

#![cfg_attr(not(feature = "ros"), allow(dead_code))]

use std::path::PathBuf;

use super::backend::Workload;
use super::lidar::LidarDetector;
use super::open::build_engine;
use super::{Decoder, Detector};
use crate::data::SensorKind;
use crate::gpu::tensorrt::Listener;
use crate::model::centerpoint::{self, CenterPoint};
use crate::settings::Backend;
use crate::{Model, Result, Rules, Settings};

/// The kind of sensor that `settings.model` is for. It goes by the names of the model's files.
pub(crate) fn sensor_kind(settings: &Settings) -> SensorKind {
    if centerpoint::is_lidar_model(&settings.model) { SensorKind::Lidar } else { SensorKind::Camera }
}

pub(crate) enum AnyModel {
    Camera(Box<Model>),
    Lidar(Box<CenterPoint>),
}

impl AnyModel {
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let kind = sensor_kind(settings);
        settings.warn_of_idle(kind);
        Ok(match kind {
            SensorKind::Camera => Self::Camera(Box::new(Model::from_settings(settings)?)),
            SensorKind::Lidar => Self::Lidar(Box::new(CenterPoint::from_settings(settings)?)),
        })
    }

    pub fn labels(&self) -> &[String] {
        match self {
            Self::Camera(model) => model.labels(),
            Self::Lidar(model) => &model.labels,
        }
    }

    /// The local files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        match self {
            Self::Camera(model) => &model.files,
            Self::Lidar(model) => &model.files,
        }
    }

    /// Puts its engines into the cache, and gives their paths. A model that is an engine already has none.
    pub fn build(&self, settings: &Settings, progress: Listener<'_>) -> Result<Vec<PathBuf>> {
        match self {
            Self::Camera(model) => {
                build_engine(model, settings, progress)?.into_iter().map(|built| built.path).collect()
            }
            Self::Lidar(model) => LidarDetector::build(model, settings, progress),
        }
    }

    pub fn open(self, settings: &Settings, workload: Workload, progress: Listener<'_>) -> Result<AnyDetector> {
        Ok(match self {
            Self::Camera(model) => AnyDetector::Camera(Box::new(Detector::open(*model, settings, workload, progress)?)),
            Self::Lidar(model) => {
                AnyDetector::Lidar(LidarDetector::open(*model, settings, workload.priority, progress)?)
            }
        })
    }
}

pub(crate) enum AnyDetector {
    Camera(Box<Detector>),
    Lidar(LidarDetector),
}

/// What does not change while a detector lives.
#[derive(Clone)]
pub(crate) struct Facts {
    pub backend: Backend,
    pub description: String,
    pub max_batch: usize,
    pub fallbacks: Vec<String>,
    pub decoder: Decoder,
    /// The model's classes, before `class_map`.
    pub labels: Vec<String>,
}

impl AnyDetector {
    pub fn facts(&self) -> Facts {
        match self {
            Self::Camera(own) => Facts {
                backend: own.backend,
                description: own.description(),
                max_batch: own.max_batch,
                fallbacks: own.fallbacks.clone(),
                decoder: own.decoder(),
                labels: own.labels.clone(),
            },
            Self::Lidar(own) => Facts {
                backend: own.backend,
                description: own.description(),
                max_batch: 1,
                fallbacks: own.fallbacks.clone(),
                decoder: Decoder(None),
                labels: own.model.labels.clone(),
            },
        }
    }

    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        match self {
            Self::Camera(own) => own.configure(settings),
            Self::Lidar(own) => own.configure(settings),
        }
    }

    pub fn rules(&self) -> &Rules {
        match self {
            Self::Camera(own) => own.rules(),
            Self::Lidar(own) => own.rules(),
        }
    }
}
