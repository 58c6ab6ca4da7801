//! Reads a rosbag2 `sqlite3` file, and as much as can be found of one that was cut off.

mod salvage;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::contents::{CUT_OFF, Contents, Message, OnMessage, Topic, TopicNames, within};
use super::unpack::Source;
use crate::base::limits;
use salvage::Pages;
#[cfg(fuzzing)]
pub(crate) use salvage::fuzz_db3;

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";

pub(super) struct Database {
    connection: Connection,
    /// Whether the file is shorter than its header says.
    cut_off: bool,
    source: Source,
    pages: Pages,
}

fn failure(error: rusqlite::Error) -> io::Error {
    io::Error::other(format!("cannot be read as a rosbag2 database: {error}"))
}

/// A `file:` URI, with every byte that could mean something in one escaped.
fn uri(path: &Path, query: &str) -> String {
    let escape = |&byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    format!("file:{}?{query}", path.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>())
}

impl Database {
    pub fn open(path: &Path, mut source: Source) -> io::Result<Self> {
        let pages = Pages::of(&mut source)?;
        let Some(size) = source.size() else {
            source.may_reach(pages.file_size)?;
            // SQLite needs a file. This one loses its name once it is open, and so cannot be left behind.
            let unpacked = Self::unpack(source, pages.file_size).map_err(|error| {
                let folder = std::env::temp_dir();
                io::Error::other(format!("cannot be unpacked in {} (TMPDIR): {error}", folder.display()))
            })?;
            let source = Source::open(unpacked.path())?;
            return Self::open(unpacked.path(), source);
        };

        // A recorder that was killed leaves its newest messages in a write-ahead log. With no log,
        // `immutable` keeps SQLite from creating files beside the bag, which may be read-only.
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        let has_log = Path::new(&log).metadata().is_ok_and(|log| log.len() > 0);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let query = if has_log { "mode=ro" } else { "immutable=1" };
        let connection = Connection::open_with_flags(uri(path, query), flags).map_err(failure)?;
        // Without `writable_schema`, SQLite refuses all of a file that is too short.
        connection.execute_batch("PRAGMA writable_schema = ON; PRAGMA trusted_schema = OFF").map_err(failure)?;
        // Views of these names will not do: one could be a query that never ends.
        let tables = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('topics', 'messages')";
        if connection.query_row(tables, [], |row| row.get::<_, i64>(0)).map_err(failure)? != 2 {
            return Err(io::Error::other("is an SQLite database, but has no `topics` and `messages` tables"));
        }
        Ok(Self { connection, cut_off: size < pages.file_size && !has_log, source, pages })
    }

    /// Writes no more than the `stated` size, whatever the stream holds.
    fn unpack(mut source: Source, stated: u64) -> io::Result<tempfile::NamedTempFile> {
        let mut unpacked = tempfile::Builder::new().prefix("trt_detector-bag-").tempfile()?;
        source.seek(0)?;
        let mut writer = io::BufWriter::with_capacity(1 << 20, unpacked.as_file_mut());
        io::copy(&mut source.take(stated), &mut writer)?;
        writer.into_inner()?;
        Ok(unpacked)
    }

    fn topics(&self) -> rusqlite::Result<BTreeMap<i64, Topic>> {
        let mut query = self.connection.prepare("SELECT id, name, type, serialization_format FROM topics")?;
        let rows = query.query_map([], |row| {
            let text = |column| row.get::<_, String>(column);
            Ok((row.get(0)?, Topic::new(&text(1)?, &text(2)?, &text(3)?, 0)))
        })?;
        // A topic that appeared late may lie beyond the cut.
        rows.take_while(|row| row.is_ok() || !self.cut_off).collect()
    }

    fn counts(&self) -> rusqlite::Result<BTreeMap<i64, u64>> {
        let mut query = self.connection.prepare("SELECT topic_id FROM messages NOT INDEXED")?;
        let mut counts = BTreeMap::new();
        for id in query.query_map([], |row| row.get(0))? {
            *counts.entry(id?).or_default() += 1;
        }
        Ok(counts)
    }

    pub fn contents(mut self) -> io::Result<Contents> {
        let topics = self.topics().map_err(failure)?;
        let counted = match self.cut_off {
            true => Err(CUT_OFF.to_owned()),
            false => self.counts().map_err(|error| format!("{error}; the messages that can be found are read")),
        };
        let (mut counts, mut faults) = (BTreeMap::new(), Vec::new());
        match counted {
            Ok(all) => counts = all,
            Err(fault) => {
                faults.push(fault);
                for row in self.pages.rows(&mut self.source)? {
                    *counts.entry(row.topic_id).or_default() += 1;
                }
            }
        }
        let counted = |(id, topic)| Topic { count: counts.get(&id).copied().unwrap_or(0), ..topic };
        Ok(Contents { topics: topics.into_iter().map(counted).collect(), metadata: BTreeMap::new(), faults })
    }

    /// Gives `on_message` each message on `topics`. If the file is known to be `damaged`, the whole ones are salvaged.
    pub fn read(&mut self, topics: &TopicNames, damaged: bool, on_message: &mut OnMessage<'_>) -> ControlFlow<()> {
        let flow = self.topics().map_err(failure).and_then(|mut wanted| {
            wanted.retain(|_, topic| topics.contains(&topic.name));
            if damaged { self.salvage(&wanted, on_message) } else { self.select(&wanted, on_message).map_err(failure) }
        });
        flow.unwrap_or_else(|error| on_message(Err(error)))
    }

    fn salvage(
        &mut self,
        wanted: &BTreeMap<i64, Topic>,
        on_message: &mut OnMessage<'_>,
    ) -> io::Result<ControlFlow<()>> {
        Ok(self.pages.rows(&mut self.source)?.iter().try_for_each(|row| {
            let Some(topic) = wanted.get(&row.topic_id) else { return ControlFlow::Continue(()) };
            let data = self.pages.data(&mut self.source, row).transpose();
            data.into_iter().try_for_each(|data| on_message(data.map(|data| message(topic, row.timestamp, data))))
        }))
    }

    fn select(
        &self,
        wanted: &BTreeMap<i64, Topic>,
        on_message: &mut OnMessage<'_>,
    ) -> rusqlite::Result<ControlFlow<()>> {
        let ids: Vec<String> = wanted.keys().map(i64::to_string).collect();
        // The bytes are fetched apart, so that a sort never holds them and their length is checked first.
        let mut listing = self.connection.prepare(&format!(
            "SELECT id, topic_id, timestamp, length(data) FROM messages WHERE topic_id IN ({}) \
             ORDER BY timestamp, id",
            ids.join(",")
        ))?;
        let mut fetch = self.connection.prepare("SELECT data FROM messages WHERE id = ?1")?;
        let mut rows = listing.query([])?;
        while let Some(row) = rows.next()? {
            let Some(topic) = wanted.get(&row.get(1)?) else { continue };
            let (id, timestamp, length): (i64, i64, i64) = (row.get(0)?, row.get(2)?, row.get(3)?);
            let data = within(limits::MESSAGE_BYTES, length as u64)
                .and_then(|()| fetch.query_row([id], |row| row.get(0)).map_err(failure));
            if on_message(data.map(|data| message(topic, timestamp, data))).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn message(topic: &Topic, timestamp: i64, data: Vec<u8>) -> Message {
    Message { topic: topic.name.clone(), log_time: timestamp.max(0) as u64, data }
}
