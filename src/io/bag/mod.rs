//! Reads rosbag2 recordings as a stream of messages, and writes MCAP, with no ROS.

mod contents;
mod layout;
mod mcap;
mod sqlite;
#[cfg(test)]
mod tests;
mod unpack;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use crate::{Error, Result};
use contents::{Contents, OnMessage, TopicNames};
pub(crate) use contents::{Message, REPLAY_METADATA, Topic};
use layout::has_bag_extension;
pub(crate) use layout::{extension_is, files_in, name, numbered_order};
#[cfg(fuzzing)]
pub(crate) use sqlite::fuzz_db3;
use unpack::Source;
pub(crate) use writer::{Channel, Durability, Writer};

const ROS1_MAGIC: &[u8] = b"#ROSBAG V";
/// How many messages the reading thread may be ahead.
const READ_AHEAD: usize = 4;

enum Storage {
    Mcap(mcap::Index),
    Sqlite,
    Unreadable,
}

/// One storage file of a bag.
struct Part {
    path: PathBuf,
    storage: Storage,
    contents: Contents,
}

impl Part {
    fn open(path: &Path) -> io::Result<Self> {
        let mut source = Source::open(path)?;
        let start = source.read_up_to(256)?;
        let (contents, storage) = if start.starts_with(::mcap::MAGIC) {
            let index = mcap::Index::read(&mut source);
            (index.contents(), Storage::Mcap(index))
        } else if start.starts_with(sqlite::MAGIC) {
            (sqlite::Database::open(path, source)?.contents()?, Storage::Sqlite)
        } else if start.starts_with(ROS1_MAGIC) {
            return Err(io::Error::other(format!(
                "is a ROS 1 bag; convert it first:\n  pip install rosbags\n  rosbags-convert --src '{}' --dst '{}'",
                path.display(),
                path.with_file_name(format!("{}_ros2", name(path))).display()
            )));
        } else {
            let kind = crate::base::files::failed_download(&start);
            return Err(io::Error::other(kind.unwrap_or("is not a bag: it is neither MCAP nor SQLite")));
        };
        Ok(Self { path: path.to_owned(), storage, contents })
    }

    /// Those of `topics` that have messages in this file.
    fn recorded(&self, topics: &TopicNames) -> TopicNames {
        let own = self.contents.topics.iter().filter(|topic| topic.count > 0 && topics.contains(&topic.name));
        own.map(|topic| topic.name.clone()).collect()
    }

    fn reader(&self) -> io::Result<Reader<'_>> {
        let source = Source::open(&self.path)?;
        Ok(match &self.storage {
            Storage::Mcap(index) => Reader::Mcap(source, index),
            _ => {
                let is_damaged = !self.contents.faults.is_empty();
                Reader::Sqlite(Box::new(sqlite::Database::open(&self.path, source)?), is_damaged)
            }
        })
    }
}

/// An open storage file, which can be read any number of times.
enum Reader<'a> {
    Mcap(Source, &'a mcap::Index),
    /// With whether it is known to be damaged.
    Sqlite(Box<sqlite::Database>, bool),
}

impl Reader<'_> {
    fn read(&mut self, topics: &TopicNames, on_message: &mut OnMessage<'_>) -> ControlFlow<()> {
        let mut on_message = |message: io::Result<Message>| {
            on_message(message.and_then(|message| Ok(Message { data: unpack::message(message.data)?, ..message })))
        };
        match self {
            Self::Mcap(source, index) => mcap::read(source, index, topics, &mut on_message),
            Self::Sqlite(database, is_damaged) => database.read(topics, *is_damaged, &mut on_message),
        }
    }
}

/// Whether `path` is to be read as a bag. A folder with pictures is one only if it has a `metadata.yaml`.
pub(crate) fn is_bag(path: &Path) -> bool {
    if path.is_dir() {
        let files = files_in(path).unwrap_or_default();
        let described = files.iter().any(|file| layout::is_metadata(file));
        let pictures = files.iter().any(|file| image::ImageFormat::from_path(file).is_ok());
        let stored = files.iter().any(|file| has_bag_extension(file));
        return if pictures { described && stored } else { described || stored };
    }
    let has_magic = || {
        let start = Source::open(path).and_then(|mut source| source.read_up_to(16)).unwrap_or_default();
        [::mcap::MAGIC, sqlite::MAGIC, ROS1_MAGIC].iter().any(|magic| start.starts_with(magic))
    };
    has_bag_extension(path) || layout::is_metadata(path) || has_magic()
}

/// A recording: one file, or a folder of them. It holds no file open between reads.
#[derive(Clone)]
pub(crate) struct Bag {
    path: PathBuf,
    parts: Arc<[Part]>,
    topics: Arc<[Topic]>,
}

impl Bag {
    /// Fails only if none of the bag's files can be read. `read` reports any other damage.
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |path: &Path, error: io::Error| Part {
            path: path.to_owned(),
            storage: Storage::Unreadable,
            contents: Contents { faults: vec![error.to_string()], ..Contents::default() },
        };
        let parts: Arc<[Part]> = (layout::storage_files(path)?.iter())
            .map(|file| Part::open(file).unwrap_or_else(|error| unreadable(file, error)))
            .collect();

        let mut topics: BTreeMap<(Arc<str>, &str), Topic> = BTreeMap::new();
        for topic in parts.iter().flat_map(|part| &part.contents.topics) {
            (topics.entry((topic.name.clone(), &topic.message_type)))
                .and_modify(|known| known.count = known.count.saturating_add(topic.count))
                .or_insert_with(|| topic.clone());
        }
        let topics = topics.into_values().collect();
        let bag = Self { path: layout::root(path).to_owned(), parts, topics };
        let fault = bag.faults().next();
        match fault {
            Some(fault) if bag.topics.is_empty() => Err(fault),
            _ => Ok(bag),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The storage files.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(|part| part.path.as_path())
    }

    /// The damage that is known before any message is read.
    pub fn faults(&self) -> impl Iterator<Item = Error> {
        self.parts.iter().flat_map(|part| part.contents.faults.iter().map(|fault| Error::file(&part.path, fault)))
    }

    /// In the order of their names.
    pub fn topics(&self) -> &[Topic] {
        &self.topics
    }

    /// The topic of this name, with or without its leading slash.
    pub fn find(&self, name: &str) -> Option<&Topic> {
        let exactly = |name: &str| {
            let first = self.topics.get(self.topics.partition_point(|topic| *topic.name < *name));
            first.filter(|topic| *topic.name == *name)
        };
        let bare = name.trim_start_matches('/');
        exactly(name).or_else(|| exactly(&format!("/{bare}"))).or_else(|| exactly(bare))
    }

    /// Like `find`, with an error that lists the topics.
    pub fn topic(&self, name: &str) -> Result<&Topic> {
        self.find(name).ok_or_else(|| self.lacks(&format!("topic {name}")))
    }

    /// The error for a bag that has no `what`: it lists the topics that there are.
    pub fn lacks(&self, what: &str) -> Error {
        let line = |topic: &Topic| format!("\n  {} ({}, {} messages)", topic.name, topic.message_type, topic.count);
        let listing: String = self.topics.iter().map(line).collect();
        let faults: String = self.faults().map(|fault| format!("\n  {fault}")).collect();
        let has = if listing.is_empty() { "nor any other topic" } else { "its topics are:" };
        Error::file(&self.path, format!("has no {what}; {has}{listing}{faults}"))
    }

    /// An MCAP metadata record. Only [`REPLAY_METADATA`] is kept.
    pub fn metadata(&self, name: &str) -> Option<&BTreeMap<String, String>> {
        self.parts.iter().find_map(|part| part.contents.metadata.get(name))
    }

    /// The first readable message of each of `topics` that has one.
    pub fn first_messages(&self, topics: &[Arc<str>]) -> BTreeMap<Arc<str>, Message> {
        let (mut found, mut missing) = (BTreeMap::new(), topics.iter().cloned().collect::<TopicNames>());
        for part in self.parts.iter() {
            let mut wanted = part.recorded(&missing);
            // `read` meets the same faults, and reports them.
            let Some(Ok(mut reader)) = (!wanted.is_empty()).then(|| part.reader()) else { continue };
            while !wanted.is_empty() {
                // Once a pass has read more in vain than it has topics, another begins without those that were found.
                let (pass, mut in_vain) = (wanted.clone(), 0);
                let flow = reader.read(&pass, &mut |message| {
                    match message {
                        Ok(first) if wanted.remove(&first.topic) => {
                            missing.remove(&first.topic);
                            found.insert(first.topic.clone(), first);
                        }
                        other => in_vain += usize::from(other.is_ok()),
                    }
                    if wanted.is_empty() || in_vain > pass.len() {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                });
                if flow.is_continue() {
                    break;
                }
            }
        }
        found
    }

    /// The messages on `topics`, by file and then by log time, read on a thread of their own.
    pub fn read(&self, topics: &[Arc<str>]) -> Messages {
        let (sender, receiver) = mpsc::sync_channel(READ_AHEAD);
        let (parts, topics) = (self.parts.clone(), topics.iter().cloned().collect());
        let reader = std::thread::spawn(move || {
            parts.iter().try_for_each(|part| {
                let mut send = |message: io::Result<Message>| match sender
                    .send(message.map_err(|error| Error::file(&part.path, error.to_string())))
                {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                };
                if !part.recorded(&topics).is_empty() {
                    match part.reader() {
                        Ok(mut reader) => reader.read(&topics, &mut send)?,
                        Err(error) => send(Err(error))?,
                    }
                }
                part.contents.faults.iter().try_for_each(|fault| send(Err(io::Error::other(fault.clone()))))
            })
        });
        Messages { receiver, reader: Some(reader) }
    }
}

/// A bag's messages. An error stands for a part that was lost, and more messages may follow it.
pub(crate) struct Messages {
    receiver: mpsc::Receiver<Result<Message>>,
    reader: Option<std::thread::JoinHandle<ControlFlow<()>>>,
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        let message = self.receiver.recv().ok();
        // A reader that panicked must not pass for the end of the bag.
        if message.is_none()
            && let Some(Err(panic)) = self.reader.take().map(|reader| reader.join())
        {
            std::panic::resume_unwind(panic);
        }
        message
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_bag_metadata(data: &[u8]) {
    let _ = layout::parse_metadata(&String::from_utf8_lossy(data));
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_mcap(data: &[u8]) {
    let Ok(mut source) = Source::new(io::Cursor::new(data.to_vec())) else { return };
    let index = mcap::Index::read(&mut source);
    let topics = index.contents().topics.into_iter().map(|topic| topic.name).collect();
    let _ = mcap::read(&mut source, &index, &topics, &mut |message| {
        let _ = message.and_then(|message| unpack::message(message.data));
        ControlFlow::Continue(())
    });
}
