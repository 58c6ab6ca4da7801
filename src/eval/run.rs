//! Runs a model over frames, through the same detector and tracker as everything else.

use std::path::PathBuf;

use super::classes::{is_reported, mark_published};
use super::measure::{Kind, Measure};
use super::provenance::Provenance;
use super::set::{BoxSet, Format, RanOn};
use crate::base::limits;
use crate::data::SensorKind;
use crate::detector::any::{AnyDetector, AnyModel, sensor_kind};
use crate::io::media::{Media, Origin, Selection};
use crate::perception::sink::{Detected, Sink};
use crate::replay::record::Record;
use crate::replay::{Options, PositionsWanted, Replay};
use crate::{Error, Result, Settings};

/// The threshold for measuring AP, whose curves need the weak boxes too.
const SCORING_THRESHOLD: f64 = 0.005;

/// The settings that flags are applied over. Tracks, and a configuration, are scored as the robot runs them. Otherwise a
/// model also gives its weak boxes, and of stored detections all count.
pub(crate) fn defaults(is_stored: bool, truth: Option<&BoxSet>, configured: bool) -> Settings {
    let usual = Settings::default();
    match truth {
        Some(truth) if truth.is_tracks() && !is_stored => Settings { tracking: true, ..usual },
        _ if configured => usual,
        _ if is_stored => Settings { score_threshold: 0.0, max_detections: limits::DETECTIONS.max() as usize, ..usual },
        Some(truth) => {
            let max_detections = usual.max_detections.max(truth.measure.kind.most_per_class());
            Settings { multi_label: true, score_threshold: SCORING_THRESHOLD, max_detections, ..usual }
        }
        None => usual,
    }
}

/// The robot runs at `threshold`.
pub(crate) fn run_model(
    settings: &Settings,
    threshold: f64,
    inputs: &[PathBuf],
    selection: &Selection,
    measure: &Measure,
) -> Result<BoxSet> {
    let refusal =
        || Error::Usage(format!("{} is a lidar model, which only `--kind 3d` scores", settings.model.display()));
    if sensor_kind(settings) == SensorKind::Lidar {
        return Err(refusal());
    }
    let replay = Replay::new(Media::open(inputs, selection)?, settings, PositionsWanted::No)?;
    let model = AnyModel::from_settings(settings)?;
    let (provenance, labels) = (Provenance::of_model(&model, settings)?, model.labels().to_vec());
    let AnyDetector::Camera(detector) = replay.open(model)? else { return Err(refusal()) };
    let given = Kind::of(detector.task());
    if ![Kind::Bbox, given].contains(&measure.kind) {
        let (model, kind) = (settings.model.display(), measure.kind);
        return Err(Error::Usage(format!("--kind {kind} scores {}, and {model} gives {}", kind.noun(), given.noun())));
    }
    let mut set = BoxSet::new(&settings.model, Format::Model, measure);
    set.provenance = provenance;
    set.title = format!("{} on {}", settings.model.display(), detector.backend());
    (set.classes_complete, set.classes_chosen) = (true, !settings.classes.is_empty());
    set.ran_on = Some(RanOn { backend: detector.backend(), description: detector.description() });
    for (index, name) in detector.rules().labels().filter(|(index, _)| is_reported(detector.rules(), *index)) {
        set.class(name, Some(index))?;
    }
    set.rejected = replay.run(AnyDetector::Camera(detector), &mut set, &Options::default())?.rejected;
    mark_published(&mut set, &labels, settings, threshold)?;
    Ok(set)
}

impl Sink for BoxSet {
    type Tag = Origin;

    fn wants_masks(&self, _: usize) -> bool {
        self.measure.kind == Kind::Segm
    }

    fn detected(&mut self, detected: Detected<Origin>) -> Result<()> {
        let mut frame = self.frame_of(&Record::from(&detected))?;
        frame.milliseconds = Some(detected.latency.as_secs_f64() * 1e3);
        if let Some((stream, _)) = &mut frame.identity.stamp {
            stream.frame_id = detected.input.tag.frame_id;
        }
        self.frames.push(frame);
        Ok(())
    }
}
