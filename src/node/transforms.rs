//! The subscriptions to `/tf` and `/tf_static`.

use futures::{FutureExt, Stream, StreamExt};

use super::positions::LocatorQueue;
use super::ros::{failed, keep_last};
use crate::Result;
use crate::io::messages::{Message, TFMessage};
use crate::perception::transforms::TfTopic;

/// The history of each subscription, as in tf2.
const DEPTH: usize = 100;

type Serialised = Box<dyn Stream<Item = Vec<u8>> + Unpin>;

pub(super) struct TfInbox(Vec<(TfTopic, Serialised)>);

impl TfInbox {
    pub fn open(node: &mut r2r::Node) -> Result<Self> {
        let subscribe = |topic: TfTopic| {
            let qos = if topic == TfTopic::Static { keep_last(DEPTH).transient_local() } else { keep_last(DEPTH) };
            let messages = node.subscribe_raw(topic.name(), TFMessage::TYPE, qos);
            let messages = messages.map_err(failed(format_args!("subscribe to {}", topic.name())))?;
            Ok((topic, Box::new(messages) as Serialised))
        };
        TfTopic::BOTH.into_iter().map(subscribe).collect::<Result<_>>().map(Self)
    }

    pub fn hand_on(&mut self, locator: &LocatorQueue) {
        for (topic, messages) in &mut self.0 {
            while let Some(cdr) = messages.next().now_or_never().flatten() {
                locator.send_transforms(*topic, cdr);
            }
        }
    }
}
