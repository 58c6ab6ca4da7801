//! The settings that the node's parameters, the flags and parameter files all share.

mod choices;
pub(crate) mod file;
mod sizes;
mod table;
mod value;

use std::collections::BTreeMap;

use crate::base::choice::hint;
use crate::base::limits;
use crate::data::SensorKind;
pub use crate::data::crop::Rotation;
pub use crate::onnx::tensor::Precision;
use crate::{Error, Result};
pub use choices::*;
pub use sizes::ClassSizes;
pub use table::Settings;
pub(crate) use table::{DEFINITIONS, Definition, Scope, Subject};
pub use value::Value;
pub(crate) use value::{Kind, Typed};

impl Definition {
    /// The definition of `name`, which may be a camera's own, as in `front.transport`; and that camera.
    pub fn find(name: &str) -> Result<(&'static Self, Option<&str>)> {
        let (camera, short) = name.rsplit_once('.').map_or((None, name), |(camera, short)| (Some(camera), short));
        let valid = || DEFINITIONS.iter().filter(|definition| camera.is_none() || definition.is_per_camera());
        match valid().find(|definition| definition.name == short) {
            Some(definition) => Ok((definition, camera)),
            None if DEFINITIONS.iter().any(|definition| definition.name == short) => {
                Err(Error::Usage(format!("`{name}` cannot be set: all cameras share `{short}`")))
            }
            None => {
                let hint = hint(short, valid().map(|definition| definition.name));
                Err(Error::Usage(format!("there is no setting `{name}`{hint}")))
            }
        }
    }

    /// Whether a model for this kind of sensor heeds it.
    fn acts_on(&self, kind: SensorKind) -> bool {
        const CAMERAS_ONLY: &str = "labels input_size max_batch plugins multi_label iou_threshold class_agnostic_nms locate \
            camera_height camera_pitch rectified class_sizes image_topic camera_info_topic depth_topic transport";
        match kind {
            SensorKind::Camera => self.subject != Subject::Sweeps,
            SensorKind::Lidar => {
                ![Subject::Framing, Subject::Tracks].contains(&self.subject)
                    && !CAMERAS_ONLY.split(' ').any(|name| name == self.name)
            }
        }
    }

    fn check_range(&self, value: &Value) -> Result<(), String> {
        let number = match *value {
            Value::Int(number) => number as f64,
            Value::Float(number) => number,
            Value::List(ref items) => return items.iter().try_for_each(|item| self.check_range(item)),
            _ => return Ok(()),
        };
        match self.range {
            Some((low, high)) if !(low..=high).contains(&number) => {
                Err(format!("{value} is outside the range {low} to {high}"))
            }
            _ => Ok(()),
        }
    }
}

impl Settings {
    /// Sets one value by its name, as a ROS parameter would. A wrong name, type or range changes nothing.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let (definition, camera) = Definition::find(name)?;
        let mut changed = self.clone();
        let checked = (definition.set)(&mut changed, value).map(|()| (definition.get)(&changed));
        let checked = checked.and_then(|value| definition.check_range(&value).map(|()| value));
        let value = checked.map_err(|problem| Error::Usage(format!("{name}: {problem}")))?;
        match camera {
            Some(camera) => drop(self.overrides.entry(camera.into()).or_default().insert(definition.name, value)),
            None => *self = changed,
        }
        self.stated.threshold |= name == "score_threshold";
        Ok(())
    }

    /// One value by its name.
    pub fn get(&self, name: &str) -> Result<Value> {
        let (definition, camera) = Definition::find(name)?;
        let own = camera.and_then(|camera| self.overrides.get(camera)?.get(definition.name));
        Ok(own.cloned().unwrap_or_else(|| (definition.get)(self)))
    }

    /// The settings with the values of the camera `name` in place of the shared ones.
    pub fn for_camera(&self, name: &str) -> Result<Self> {
        let mut own = self.clone();
        self.overrides.get(name).into_iter().flatten().try_for_each(|(name, value)| own.set(name, value))?;
        Ok(own)
    }

    /// Checks each value's range, and that the values agree with each other.
    pub fn validate(&self) -> Result<()> {
        for definition in DEFINITIONS {
            let checked = definition.check_range(&(definition.get)(self));
            checked.map_err(|problem| Error::Usage(format!("{}: {problem}", definition.name)))?;
        }
        if self.backends.is_empty() {
            return Err(Error::Usage("backends: name at least one of tensorrt, cpu".into()));
        }
        if let Some([0, _] | [_, 0]) = self.input_size {
            return Err(Error::Usage("input_size: neither the width nor the height may be 0".into()));
        }
        ClassSizes::new(&self.class_sizes)?;
        self.check_framing("")?;
        self.overrides.keys().try_for_each(|name| self.for_camera(name)?.check_framing(&format!("{name}.")))?;
        if let Some(camera) = self.overrides.keys().find(|camera| !self.cameras.contains(camera)) {
            let hint = hint(camera, self.cameras.iter().map(String::as_str));
            return Err(Error::Usage(format!("there are settings for `{camera}`, which is not in `cameras`{hint}")));
        }
        match self.cameras.iter().enumerate().find(|(index, camera)| self.cameras[..*index].contains(camera)) {
            Some((_, camera)) => Err(Error::Usage(format!("cameras: `{camera}` is named twice"))),
            None => Ok(()),
        }
    }

    /// The name and the value of each setting that is not at its default, and of each that a camera has for itself.
    pub(crate) fn changed(&self) -> BTreeMap<String, String> {
        let (usual, stated) =
            (Self::default(), |own: &Definition| own.name == "score_threshold" && self.stated.threshold);
        let shared = DEFINITIONS.iter().filter(|own| (own.get)(self) != (own.get)(&usual) || stated(own));
        let of_cameras = self.overrides.iter().flat_map(|(camera, values)| {
            values.iter().map(move |(name, value)| (format!("{camera}.{name}"), value.to_string()))
        });
        shared.map(|own| (own.name.into(), (own.get)(self).to_string())).chain(of_cameras).collect()
    }

    /// Warns of each setting that is not at its default, and that a model for this `kind` of sensor does not heed.
    pub(crate) fn warn_of_idle(&self, kind: SensorKind) {
        let is_set = |own: &Definition| {
            (own.get)(self) != (own.get)(&Self::default())
                || self.overrides.values().any(|values| values.contains_key(own.name))
        };
        for idle in DEFINITIONS.iter().filter(|own| !own.acts_on(kind) && is_set(own)) {
            tracing::warn!("{} does nothing with a {kind} model", idle.name);
        }
    }

    /// `score_threshold`, if it has been set. A lidar model has thresholds of its own, which hold until then.
    pub(crate) fn lidar_threshold(&self) -> Option<f64> {
        (self.stated.threshold || self.score_threshold != Self::default().score_threshold)
            .then_some(self.score_threshold)
    }

    /// `prefix` begins the settings' names in an error.
    fn check_framing(&self, prefix: &str) -> Result<()> {
        let problem = match (self.roi, self.tiles) {
            (Some([.., 0, _] | [.., 0]), _) => "roi: neither the width nor the height may be 0".into(),
            (_, Some([0, _] | [_, 0])) => "tiles: neither the columns nor the rows may be 0".into(),
            _ => match limits::TILES.check(self.crops() - 1) {
                Ok(()) => return Ok(()),
                Err(error) => format!("tiles: {error}"),
            },
        };
        Err(Error::Usage(format!("{prefix}{problem}")))
    }

    /// The pictures that the network sees of one frame: the whole, and each tile.
    pub(crate) fn crops(&self) -> usize {
        match self.tiles {
            None | Some([1, 1]) => 1,
            Some([columns, rows]) => 1 + columns as usize * rows as usize,
        }
    }

    /// The most frames that run as one batch.
    pub(crate) fn batch_limit(&self) -> usize {
        self.max_batch.unwrap_or(self.cameras.len()).clamp(1, limits::BATCH.max() as usize)
    }

    /// The largest batch that an engine is asked for, in which each tile counts.
    pub(crate) fn engine_batch(&self) -> usize {
        let crops: Vec<_> = self.cameras.iter().flat_map(|name| self.for_camera(name)).map(|own| own.crops()).collect();
        let wanted = match (self.max_batch, crops.iter().copied().max()) {
            (None, Some(_)) => crops.iter().sum(),
            (_, most) => self.batch_limit() * most.unwrap_or(self.crops()),
        };
        wanted.min(limits::BATCH.max() as usize)
    }
}

#[cfg(test)]
mod tests;
