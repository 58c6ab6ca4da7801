//! Chooses which of a bag's topics a lidar model reads.

use crate::Error;
use crate::Result;
use crate::io::bag::{Bag, Topic};
use crate::io::messages::{Message, PointCloud2};

/// The topics that were `asked` for. With none, those that the node would read, whose names end as one of
/// `configured` does. Without such a topic and with nothing configured, every point cloud.
pub(super) fn choose(bag: &Bag, asked: &[String], configured: &[String]) -> Result<Vec<Topic>> {
    let is_cloud = |topic: &&Topic| topic.message_type == PointCloud2::TYPE;
    let mut chosen: Vec<&Topic> = bag.topics().iter().filter(is_cloud).filter(|topic| topic.count > 0).collect();
    let named: Vec<_> = asked.iter().filter_map(|name| bag.find(name)).collect();
    if let Some(Topic { name, message_type, .. }) = named.iter().find(|topic| !is_cloud(topic)) {
        return Err(Error::file(
            bag.path(),
            format!("{name} holds {message_type}, and a lidar model needs point clouds"),
        ));
    }
    let is_configured = |topic: &&Topic| configured.iter().any(|end| is_named(&topic.name, end));
    let wanted = match asked {
        [] if configured == ["/points"] && !chosen.iter().any(is_configured) => &[],
        [] => configured,
        asked => asked,
    };
    chosen.retain(|topic| {
        let is_wanted = wanted.is_empty()
            || if asked.is_empty() { is_configured(topic) } else { named.iter().any(|one| one.name == topic.name) };
        if !is_wanted && asked.is_empty() {
            tracing::info!("skipping {}: it is not points_topic; --topic selects it", topic.name);
        }
        is_wanted
    });
    match (&chosen[..], wanted) {
        ([], []) => Err(bag.lacks("point clouds")),
        ([], _) => Err(bag.lacks(&format!("point clouds on {}", wanted.join(" or ")))),
        _ => Ok(chosen.into_iter().cloned().collect()),
    }
}

/// Whether the recorded `topic` is the one that a node in any namespace has for the full name `configured`.
pub(crate) fn is_named(topic: &str, configured: &str) -> bool {
    format!("/{topic}").ends_with(configured)
}
