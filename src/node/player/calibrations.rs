//! Plays a bag's `CameraInfo` topics in step with its frames.

use std::collections::btree_map::{BTreeMap, Entry};
use std::iter::Peekable;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Result;
use crate::io::bag::{self, Bag};
use crate::io::messages::{self, CameraInfo, Message};
use crate::node::ros::{Publisher, keep_last};

#[derive(Default)]
pub(super) struct Calibrations {
    publishers: BTreeMap<Arc<str>, Publisher>,
    /// The bag that is being played, and its calibrations that are still to go.
    playing: Option<(PathBuf, Peekable<bag::Messages>)>,
}

fn topics(bag: &Bag) -> Vec<Arc<str>> {
    let recorded = bag.topics().iter().filter(|topic| topic.message_type == CameraInfo::TYPE && topic.count > 0);
    recorded.map(|topic| topic.name.clone()).collect()
}

impl Calibrations {
    pub fn advertise(&mut self, node: &mut r2r::Node, bag: &Bag) -> Result<()> {
        for topic in topics(bag) {
            if let Entry::Vacant(entry) = self.publishers.entry(topic.clone()) {
                entry.insert(Publisher::new(node, &topic, CameraInfo::TYPE, keep_last(super::HISTORY))?);
            }
        }
        Ok(())
    }

    /// Publishes what `bag` had recorded by `log_time`.
    pub fn catch_up(&mut self, bag: &Bag, log_time: u64) {
        if self.playing.as_ref().is_none_or(|(path, _)| path != bag.path()) {
            self.finish();
            let topics = topics(bag);
            self.playing = (!topics.is_empty()).then(|| (bag.path().into(), bag.read(&topics).peekable()));
        }
        self.publish_until(log_time);
    }

    /// Publishes those that were recorded after the bag's last frame.
    pub fn finish(&mut self) {
        self.publish_until(u64::MAX);
        self.playing = None;
    }

    fn publish_until(&mut self, log_time: u64) {
        let Some((_, recorded)) = &mut self.playing else { return };
        let due = |next: &Result<bag::Message>| !next.as_ref().is_ok_and(|next| next.log_time > log_time);
        // The stream of frames reports a damaged bag.
        for message in std::iter::from_fn(|| recorded.next_if(due)).flatten() {
            let Some(publisher) = self.publishers.get(&message.topic) else { continue };
            if let Err(error) = messages::decode::<CameraInfo>(&message.data).and_then(|info| publisher.publish(&info))
            {
                tracing::warn!("skipped: {}: {error}", message.topic);
            }
        }
    }
}
