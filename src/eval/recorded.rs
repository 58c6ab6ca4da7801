//! What the readers of a bag's 2D and 3D results share.

use std::sync::Arc;

use crate::io::bag::Bag;
use crate::io::messages::{self, LabelInfo, ObjectHypothesisWithPose};

/// Further faults of a bag are only counted.
pub(super) const FAULTS_NAMED: u64 = 10;

/// The topics that have any messages of this type.
pub(super) fn topics_of(bag: &Bag, message_type: &str) -> Vec<Arc<str>> {
    let of_type = bag.topics().iter().filter(|topic| topic.message_type == message_type && topic.count > 0);
    of_type.map(|topic| topic.name.clone()).collect()
}

/// Each class's number and name, from the first `LabelInfo` on each of `topics`.
pub(super) fn class_names(bag: &Bag, topics: &[Arc<str>]) -> impl Iterator<Item = (u32, String)> + use<> {
    let labels = bag.first_messages(topics).into_values();
    let labels = labels.filter_map(|message| messages::decode::<LabelInfo>(&message.data).ok());
    labels.flat_map(|info| info.class_map).map(|class| (class.class_id.into(), class.class_name))
}

/// The class and the score that a box counts under. Of equal scores, the first wins.
pub(super) fn best_hypothesis(results: &[ObjectHypothesisWithPose]) -> (&str, f64) {
    let hypotheses = results.iter().rev().map(|result| &result.hypothesis);
    let best = hypotheses.max_by(|a, b| a.score.total_cmp(&b.score));
    best.map_or(("(no hypothesis)", 0.0), |best| (best.class_id.trim(), best.score))
}
