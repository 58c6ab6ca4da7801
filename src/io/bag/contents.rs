//! What every kind of storage file gives: its topics, its messages and its damage.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::base::limits::Limit;

/// The name of the MCAP metadata record in which `replay` describes its output.
pub(crate) const REPLAY_METADATA: &str = "trt_detector";

pub(super) const CUT_OFF: &str = "the recording was cut off; its whole messages are read";

#[derive(Debug, Clone)]
pub(crate) struct Topic {
    pub name: Arc<str>,
    /// As in `sensor_msgs/msg/Image`. A type that is not stored as CDR has its encoding appended.
    pub message_type: String,
    pub count: u64,
}

impl Topic {
    pub(super) fn new(name: &str, message_type: &str, encoding: &str, count: u64) -> Self {
        let message_type = match message_type.split_once('/') {
            _ if !encoding.eq_ignore_ascii_case("cdr") => format!("{message_type} in {encoding}"),
            Some((package, short)) if !short.contains('/') => format!("{package}/msg/{short}"),
            _ => message_type.to_owned(),
        };
        Self { name: name.into(), message_type, count }
    }
}

pub(super) type TopicNames = HashSet<Arc<str>>;

pub(crate) struct Message {
    pub topic: Arc<str>,
    pub log_time: u64,
    /// CDR, with its encapsulation header.
    pub data: Vec<u8>,
}

/// Takes each message, or the reason for some being lost, and says whether to go on.
pub(super) type OnMessage<'a> = dyn FnMut(io::Result<Message>) -> ControlFlow<()> + 'a;

/// What one storage file holds.
#[derive(Default)]
pub(crate) struct Contents {
    pub topics: Vec<Topic>,
    pub metadata: BTreeMap<String, BTreeMap<String, String>>,
    /// Damage that was found without reading the messages.
    pub faults: Vec<String>,
}

pub(super) fn within(limit: Limit, found: u64) -> io::Result<()> {
    limit.check(found).map_err(io::Error::other)
}
