//! What differs between the cameras that share a detector: their thresholds, and what is looked at in their frames.

use std::sync::Arc;

use super::framing::Framing;
use crate::{Error, Result, Rules, Settings};

/// Names one camera's settings in a detector. The default names those that all cameras share.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CameraId(usize);

#[derive(Clone)]
pub(super) struct CameraSettings {
    pub rules: Arc<Rules>,
    pub framing: Arc<Framing>,
}

/// The shared settings, and then those of each entry in `cameras`.
pub(super) struct Cameras {
    names: Vec<String>,
    all: Vec<CameraSettings>,
}

/// The shared rules, and then those of each of the cameras `names`.
pub(crate) fn all_rules(labels: &[String], settings: &Settings, names: &[String]) -> Result<Vec<Rules>> {
    let own = |name: &String| {
        Rules::new(labels, &settings.for_camera(name)?).map_err(|error| Error::Usage(format!("{name}.{error}")))
    };
    [Rules::new(labels, settings)].into_iter().chain(names.iter().map(own)).collect()
}

impl Cameras {
    pub fn new(labels: &[String], settings: &Settings) -> Result<Self> {
        let names = settings.cameras.clone();
        let rules = all_rules(labels, settings, &names)?;
        let mut framings = vec![Framing::new(settings, &[])?];
        for name in &names {
            framings.push(Framing::new(&settings.for_camera(name)?, &framings)?);
        }
        let camera = |(rules, framing)| CameraSettings { rules: Arc::new(rules), framing: Arc::new(framing) };
        let all = rules.into_iter().zip(framings).map(camera).collect();
        Ok(Self { names, all })
    }

    /// A name that is not among the cameras gets the shared settings.
    pub fn id(&self, name: &str) -> CameraId {
        CameraId(self.names.iter().position(|own| own == name).map_or(0, |index| index + 1))
    }

    pub fn get(&self, CameraId(index): CameraId) -> &CameraSettings {
        &self.all[index]
    }

    /// Takes the thresholds and class rules of `settings`, for all cameras or for none.
    pub fn configure(&mut self, labels: &[String], settings: &Settings) -> Result<()> {
        for (camera, mut rules) in self.all.iter_mut().zip(all_rules(labels, settings, &self.names)?) {
            rules.makes_masks = camera.rules.makes_masks;
            camera.rules = Arc::new(rules);
        }
        Ok(())
    }

    pub fn make_masks(&mut self, wanted: bool) {
        for camera in self.all.iter_mut().filter(|camera| camera.rules.makes_masks != wanted) {
            Arc::make_mut(&mut camera.rules).makes_masks = wanted;
        }
    }
}
