//! Runs a model over frames, through the same detector and tracker as everything else.

use std::path::PathBuf;

use super::classes::is_reported;
use super::set::{BoxSet, Format};
use crate::media::{Media, Selection};
use crate::{Result, Settings, pipeline};

/// The threshold for measuring AP, whose curves need the weak boxes too.
const SCORING_THRESHOLD: f64 = 0.005;

/// The settings that flags are applied over. Tracks, and a configuration, are scored as the robot runs them.
pub(crate) fn defaults_for(truth: Option<&BoxSet>, configured: bool) -> Settings {
    match truth {
        Some(truth) if truth.is_tracks() => Settings { tracking: true, ..Settings::default() },
        Some(_) if !configured => {
            Settings { multi_label: true, score_threshold: SCORING_THRESHOLD, ..Settings::default() }
        }
        _ => Settings::default(),
    }
}

pub(crate) fn run_model(settings: &Settings, inputs: &[PathBuf], selection: &Selection) -> Result<BoxSet> {
    let media = Media::open(inputs, selection)?;
    let mut detector = pipeline::open_detector(settings)?;
    let mut set = BoxSet::new(&settings.model, Format::Model);
    (set.title, set.classes_complete) = (pipeline::method(settings, &detector), true);
    for (index, name) in detector.rules().labels().filter(|(index, _)| is_reported(detector.rules(), *index))
    {
        set.class(name, Some(index))?;
    }
    set.notes.extend_from_slice(detector.fallbacks());
    let tally = pipeline::run(&mut detector, settings, media, |done| {
        set.add_record(&done.record(), Some(done.latency.as_secs_f64() * 1e3))
    })?;
    set.rejected = tally.rejected;
    Ok(set)
}
