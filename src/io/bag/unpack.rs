//! Undoes rosbag2's own compression, which is zstd over a whole file or over each message.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::contents::within;
use crate::Error;
use crate::base::limits;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// A large file may unpack to at most this many times its size. No real recording compresses so well.
const MAX_EXPANSION: u64 = 1000;

trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

type Raw = BufReader<Box<dyn Seekable>>;

enum Stream {
    Plain {
        raw: Raw,
        size: u64,
    },
    /// `None` only after a failed restart.
    Zstd(Option<zstd::Decoder<'static, Raw>>),
}

/// A bag file's bytes, whether or not the file is compressed as a whole.
pub(crate) struct Source {
    stream: Stream,
    position: u64,
    /// The most that a compressed file may unpack to.
    limit: u64,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("is not a regular file"));
        }
        Self::new(File::open(path)?)
    }

    pub fn new(bytes: impl Read + Seek + 'static) -> io::Result<Self> {
        let mut raw: Raw = BufReader::new(Box::new(bytes));
        let mut magic = Vec::new();
        raw.by_ref().take(4).read_to_end(&mut magic)?;
        let size = raw.seek(SeekFrom::End(0))?;
        raw.rewind()?;
        let stream = match magic == ZSTD_MAGIC {
            true => Stream::Zstd(Some(zstd::Decoder::with_buffer(raw)?)),
            false => Stream::Plain { raw, size },
        };
        let limit = size.saturating_mul(MAX_EXPANSION).max(limits::DECOMPRESSED_BYTES.max());
        Ok(Self { stream, position: 0, limit })
    }

    /// `None` for a compressed file, in which going backwards means starting again.
    pub fn size(&self) -> Option<u64> {
        match self.stream {
            Stream::Plain { size, .. } => Some(size),
            Stream::Zstd(_) => None,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Refuses to unpack a compressed file as far as `end`, if that is out of proportion to its size.
    pub fn may_reach(&self, end: u64) -> io::Result<()> {
        if self.size().is_none() && end > self.limit {
            let what = "the file's unpacked size in bytes";
            return Err(io::Error::other(Error::Limit { what, found: end, limit: self.limit }));
        }
        Ok(())
    }

    /// Moves to `to`, or to the end if that comes first.
    pub fn seek(&mut self, to: u64) -> io::Result<()> {
        self.may_reach(to)?;
        match &mut self.stream {
            Stream::Plain { raw, size } => {
                let to = to.min(*size);
                raw.seek_relative(to as i64 - self.position as i64)?;
                self.position = to;
            }
            Stream::Zstd(decoder) => {
                if to < self.position
                    && let Some(mut raw) = decoder.take().map(zstd::Decoder::finish)
                {
                    raw.rewind()?;
                    *decoder = Some(zstd::Decoder::with_buffer(raw)?);
                    self.position = 0;
                }
                let distance = to.saturating_sub(self.position);
                io::copy(&mut self.take(distance), &mut io::sink())?;
            }
        }
        Ok(())
    }

    /// The next `length` bytes, or those that there are. Memory follows the file, not `length`.
    pub fn read_up_to(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let likely = self.size().map_or(1 << 20, |size| size.saturating_sub(self.position));
        let mut bytes = Vec::with_capacity(length.min(likely) as usize);
        self.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.stream {
            Stream::Plain { raw, .. } => raw.read(buffer)?,
            Stream::Zstd(None) => 0,
            Stream::Zstd(Some(decoder)) => match decoder.read(buffer) {
                // The format inside notices that it ends early, and says so.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
                result => result?,
            },
        };
        self.position += count as u64;
        Ok(count)
    }
}

/// A message's CDR bytes. CDR starts with a zero, so compression shows without any metadata.
pub(super) fn message(data: Vec<u8>) -> io::Result<Vec<u8>> {
    if !data.starts_with(&ZSTD_MAGIC) {
        return Ok(data);
    }
    let limit = limits::MESSAGE_BYTES.max();
    let stated = zstd::zstd_safe::get_frame_content_size(&data).ok().flatten();
    let damaged = |error| io::Error::other(format!("a compressed message is damaged: {error}"));
    let size = match stated {
        Some(size) => size,
        None => {
            io::copy(&mut zstd::Decoder::with_buffer(&data[..])?.take(limit + 1), &mut io::sink()).map_err(damaged)?
        }
    };
    within(limits::MESSAGE_BYTES, size)?;
    zstd::bulk::decompress(&data, size as usize).map_err(damaged)
}
