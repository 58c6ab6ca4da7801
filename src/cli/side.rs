//! One detector of `eval` or `compare`: a model that is run, or results that were stored.

use std::path::{Path, PathBuf};

use super::flags::SettingsFlags;
use crate::eval::{self, BoxSet, Measure, read, spatial};
use crate::io::media::Selection;
use crate::settings::Definition;
use crate::settings::Subject::{Boxes, Engine, Frames, Framing, Model, Positions, Sweeps, Tracks};
use crate::{Result, Settings};

pub(super) struct Side<'a> {
    /// `None` for a model.
    pub stored: Option<&'a Path>,
    pub topics: &'a [String],
    pub topic_flag: &'static str,
    pub settings: Settings,
    /// The threshold that a robot would run at. A side that is scored also keeps the boxes below it.
    pub threshold: f64,
    /// Follows the title of its results, to tell it from another side with the same model.
    pub title_suffix: String,
}

/// What all sides are run on, and the topics of a bag that hold the truth and so are none of theirs.
pub(super) struct Common<'a> {
    pub inputs: &'a [PathBuf],
    pub selection: Selection,
    pub truth_topics: &'a [String],
}

/// Whether a setting acts on a model whose positions are scored.
pub(super) fn acts_in_space(definition: &Definition) -> bool {
    acts_in_pictures(definition) || [Positions, Sweeps].contains(&definition.subject)
}

fn acts_in_pictures(definition: &Definition) -> bool {
    [Model, Engine, Frames, Framing, Boxes, Tracks].contains(&definition.subject)
}

impl Side<'_> {
    /// Warns of those `flags` that do nothing to it.
    pub fn warn_of_idle(&self, flags: &SettingsFlags, command: &str, is_in_space: bool) -> Result<()> {
        match (self.stored, is_in_space) {
            (None, true) => return flags.warn_of_idle(command, acts_in_space, &self.settings),
            (None, false) => return flags.warn_of_idle(command, acts_in_pictures, &self.settings),
            (_, true) => flags.warn_unless("to stored positions", |own| spatial::APPLIED_TO_STORED.contains(&own.name)),
            (_, false) => flags.warn_unless("to stored detections", |own| eval::APPLIED_TO_STORED.contains(&own.name)),
        }
        Ok(())
    }

    pub fn boxes(&self, common: &Common<'_>, truth: Option<&BoxSet>, measure: &Measure) -> Result<BoxSet> {
        let Self { topics, topic_flag, ref settings, threshold, .. } = *self;
        let mut found = match self.stored {
            None => eval::run_model(settings, threshold, common.inputs, &common.selection, measure)?,
            Some(path) => {
                let (other_topics, labels) = (common.truth_topics, settings.labels.as_deref());
                let options = read::Options { topics, other_topics, topic_flag, labels, measure };
                let mut stored = read::detections(path, &options, truth)?;
                eval::apply_settings(&mut stored, settings, threshold)?;
                stored
            }
        };
        found.title += &self.title_suffix;
        Ok(found)
    }

    pub fn positions(&self, common: &Common<'_>) -> Result<spatial::Scenes> {
        let mut found = match self.stored {
            None => spatial::run_model(&self.settings, common.inputs, &common.selection)?,
            Some(path) => self.stored_positions(path, common)?,
        };
        found.title += &self.title_suffix;
        Ok(found)
    }

    fn stored_positions(&self, path: &Path, common: &Common<'_>) -> Result<spatial::Scenes> {
        if common.selection.every.is_some() || !common.selection.topics.is_empty() {
            tracing::warn!("--every and --topic do nothing to stored positions");
        }
        let choice = spatial::TopicChoice { wanted: self.topics, others: common.truth_topics, flag: self.topic_flag };
        let mut found = spatial::read(path, &choice)?;
        found.apply(&self.settings);
        Ok(found)
    }
}
