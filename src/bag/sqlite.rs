//! Reads a rosbag2 `sqlite3` file, and as much as can be found of one that was cut off.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, OpenFlags};

use super::{Contents, Message, Sink, Topic, unpack::Source, within};
use crate::limits;

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";

pub(super) struct Database {
    connection: Connection,
    /// Whether the file is shorter than its header says.
    cut_off: bool,
    /// What the file has of a last page that is incomplete.
    last_page: Vec<u8>,
}

fn failure(error: rusqlite::Error) -> io::Error {
    io::Error::other(format!("cannot be read as a rosbag2 database: {error}"))
}

/// The page size and the file size that a database's header states.
fn stated_sizes(source: &mut Source) -> io::Result<(u64, u64)> {
    source.seek(0)?;
    let header: [u8; 32] = (source.read_up_to(32)?.try_into())
        .map_err(|_| io::Error::other("ends inside the database's header"))?;
    let page = match u16::from_be_bytes([header[16], header[17]]) {
        0 | 1 => 65536,
        size => u64::from(size),
    };
    Ok((page, page * u64::from(u32::from_be_bytes([header[28], header[29], header[30], header[31]]))))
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
        let (page, stated) = stated_sizes(&mut source)?;
        let Some(size) = source.size() else {
            // SQLite needs a file. This one loses its name once it is open, and so cannot be left behind.
            let unpacked = Self::unpack(source, stated).map_err(|error| {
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
        connection
            .execute_batch("PRAGMA writable_schema = ON; PRAGMA trusted_schema = OFF")
            .map_err(failure)?;
        // Views of these names will not do: one could be a query that never ends.
        let tables =
            "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('topics', 'messages')";
        if connection.query_row(tables, [], |row| row.get::<_, i64>(0)).map_err(failure)? != 2 {
            return Err(io::Error::other("is an SQLite database, but has no `topics` and `messages` tables"));
        }
        source.seek(size - size % page)?;
        let last_page = source.read_up_to(page)?;
        Ok(Self { connection, cut_off: size < stated && !has_log, last_page })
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
        rows.collect()
    }

    pub fn contents(&self) -> io::Result<Contents> {
        let mut topics = self.topics().map_err(failure)?;
        let mut count = || -> rusqlite::Result<()> {
            let mut query = self.connection.prepare("SELECT topic_id FROM messages NOT INDEXED")?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                topics.entry(row.get(0)?).and_modify(|topic| topic.count += 1);
            }
            Ok(())
        };
        let faults = match count() {
            _ if self.cut_off => vec![super::CUT_OFF.to_owned()],
            Err(error) => vec![format!("the messages after a damaged part are left out: {error}")],
            Ok(()) => Vec::new(),
        };
        Ok(Contents { topics: topics.into_values().collect(), metadata: BTreeMap::new(), faults })
    }

    /// Gives `sink` each message on `topics`. A file that is `damaged` is read as it was written,
    /// since its index may be lost, and ends with no further error.
    pub fn read(&self, topics: &[Arc<str>], damaged: bool, sink: &mut Sink<'_>) -> ControlFlow<()> {
        match self.each_row(topics, damaged, sink) {
            Ok(flow) => flow,
            Err(_) if damaged => ControlFlow::Continue(()),
            Err(error) => sink(Err(failure(error))),
        }
    }

    fn each_row(
        &self,
        topics: &[Arc<str>],
        damaged: bool,
        sink: &mut Sink<'_>,
    ) -> rusqlite::Result<ControlFlow<()>> {
        let mut wanted = self.topics()?;
        wanted.retain(|_, topic| topics.contains(&topic.name));
        let ids: Vec<String> = wanted.keys().map(i64::to_string).collect();
        let order = if damaged { "id" } else { "timestamp, id" };
        // The bytes are fetched apart, so that a sort never holds them and their length is checked first.
        let mut listing = self.connection.prepare(&format!(
            "SELECT id, topic_id, timestamp, length(data) FROM messages WHERE topic_id IN ({}) ORDER BY {order}",
            ids.join(",")
        ))?;
        let mut fetch = self.connection.prepare("SELECT data FROM messages WHERE id = ?1")?;
        let mut rows = listing.query([])?;
        while let Some(row) = rows.next()? {
            let Some(topic) = wanted.get(&row.get(1)?) else { continue };
            let (log_time, length) = (row.get::<_, i64>(2)?.max(0) as u64, row.get::<_, i64>(3)? as u64);
            let message = if let Err(error) = within(limits::MESSAGE_BYTES, length) {
                Err(error)
            } else {
                let data: Vec<u8> = fetch.query_row([row.get::<_, i64>(0)?], |row| row.get(0))?;
                if self.ends_in_missing_bytes(&data) {
                    break;
                }
                Ok(Message { topic: topic.name.clone(), log_time, data })
            };
            if sink(message).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// SQLite reads zeros for the missing part of the last page, and reports nothing.
    fn ends_in_missing_bytes(&self, data: &[u8]) -> bool {
        fn trimmed(bytes: &[u8]) -> &[u8] {
            &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
        }
        // A page that ends a long value starts with four zeros: no page follows it.
        let (next_page, kept) = self.last_page.split_at(self.last_page.len().min(4));
        !next_page.is_empty()
            && trimmed(next_page).is_empty()
            && data.last() == Some(&0)
            && trimmed(data).ends_with(trimmed(kept))
    }
}
