//! Writes ROS 2 messages to an MCAP file that appears under its name only once it is valid.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use mcap::McapError;
use mcap::records::{MessageHeader, Metadata};

use super::contents::REPLAY_METADATA;
use crate::io::messages::{self, Message};
use crate::{Error, Result};

/// Whether a subscriber that joins during playback gets the last message. The numbers are rmw's.
#[derive(Clone, Copy)]
pub(crate) enum Durability {
    TransientLocal = 1,
    Volatile = 2,
}

/// A topic of the file.
pub(crate) struct Channel {
    id: u16,
    written: u32,
}

/// `<output>.partial`, which is removed unless it has been renamed.
struct Unfinished(Option<PathBuf>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        // A file that stays is replaced by the next run.
        let _ = self.0.as_ref().map(std::fs::remove_file);
    }
}

pub(crate) struct Writer {
    unfinished: Unfinished,
    mcap: mcap::Writer<BufWriter<File>>,
    path: PathBuf,
}

fn failed(path: &Path) -> impl FnOnce(McapError) -> Error {
    move |error| {
        let cause = match error {
            McapError::Io(cause) => cause,
            McapError::Parse(cause) => io::Error::other(cause.to_string()),
            other => io::Error::other(other),
        };
        Error::io("write", path)(cause)
    }
}

/// A reliable, keep-last profile, in the numeric form that every rosbag2 version reads.
fn qos(durability: Durability) -> String {
    let unset = |name| format!("  {name}:\n    sec: 0\n    nsec: 0\n");
    format!(
        "- history: 1\n  depth: 10\n  reliability: 1\n  durability: {}\n{}{}  liveliness: 1\n{}  \
         avoid_ros_namespace_conventions: false",
        durability as u8,
        unset("deadline"),
        unset("lifespan"),
        unset("liveliness_lease_duration")
    )
}

impl Writer {
    /// Starts `<path>.partial`. The name is fixed, so that a killed run's file is reused and not piled up.
    pub fn create(path: &Path) -> Result<Self> {
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::file(path, "is not a regular file\n  name the MCAP file to write"));
        }
        let partial = path.with_added_extension("partial");
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        }
        let file = File::options().write(true).create(true).truncate(false).open(&partial);
        let file = file.map_err(Error::io("write", path))?;
        // A file system that has no locks is no reason to stop.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::file(path, "another process is writing it"));
        }
        let unfinished = Unfinished(Some(partial));
        file.set_len(0).map_err(Error::io("write", path))?;
        let options = mcap::WriteOptions::new()
            .profile("ros2")
            .library(concat!("trt_detector ", env!("CARGO_PKG_VERSION")))
            .compression_level(1)
            .compression_threads(0)
            .disable_seeking(true);
        let mcap = options.create(BufWriter::new(file)).map_err(failed(path))?;
        Ok(Self { unfinished, mcap, path: path.to_owned() })
    }

    /// Adds a topic, with its message definition.
    pub fn channel(&mut self, topic: &str, message_type: &str, durability: Durability) -> Result<Channel> {
        let ros_type = messages::find_type(message_type)
            .ok_or_else(|| Error::Invalid(format!("{message_type} has no message definition")))?;
        let metadata = BTreeMap::from([
            ("offered_qos_profiles".to_owned(), qos(durability)),
            ("topic_type_hash".to_owned(), ros_type.hash()),
        ]);
        let id = (self.mcap.add_schema(message_type, "ros2msg", ros_type.definition().as_bytes()))
            .and_then(|schema| self.mcap.add_channel(schema, topic, "cdr", &metadata))
            .map_err(failed(&self.path))?;
        Ok(Channel { id, written: 0 })
    }

    /// `message` must be of the type that the channel was made for.
    pub fn write(&mut self, channel: &mut Channel, log_time: u64, message: &impl Message) -> Result<()> {
        let header =
            MessageHeader { channel_id: channel.id, sequence: channel.written, log_time, publish_time: log_time };
        channel.written = channel.written.wrapping_add(1);
        self.mcap.write_to_known_channel(&header, &messages::encode(message)).map_err(failed(&self.path))
    }

    /// Writes `metadata` and the summary, syncs the file, and gives it its name.
    pub fn finish(self, metadata: BTreeMap<String, String>) -> Result<()> {
        let Self { mut unfinished, mut mcap, path } = self;
        let record = Metadata { name: REPLAY_METADATA.into(), metadata };
        mcap.write_metadata(&record).and_then(|()| mcap.finish()).map_err(failed(&path))?;
        let rename = || {
            let file = mcap.into_inner().into_inner()?;
            file.sync_all()?;
            unfinished.0.iter().try_for_each(|partial| std::fs::rename(partial, &path))
        };
        rename().map_err(Error::io("write", &path))?;
        unfinished.0 = None;
        Ok(())
    }
}
