//! Reads MCAP's records, through the `mcap` crate's reader.
//!
//! That reader stops at the first fault. So it is given one chunk at a time, and a damaged chunk costs only its own
//! messages. The crate's indexed reader is not used: it checks no checksum, and it holds any number of chunks that
//! overlap in time.

use std::io::{self, Read};

use mcap::McapError;
use mcap::records::{Record, op};
use mcap::sans_io::{LinearReadEvent, LinearReader, LinearReaderOptions};

use crate::base::limits;
use crate::io::bag::contents::{CUT_OFF, within};
use crate::io::bag::unpack::Source;

/// The opcode and the length that precede each record's body.
pub(super) const PREFIX_BYTES: u64 = 9;

pub(super) const DAMAGED_CHUNK: &str = "a chunk is damaged, and messages in it are left out";

pub(super) fn cut_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, CUT_OFF)
}

pub(super) fn read_array<const N: usize>(source: &mut Source) -> io::Result<[u8; N]> {
    source.read_up_to(N as u64)?.try_into().map_err(|_| cut_off())
}

/// The opcode and body length of the record at the source's position.
pub(super) fn read_prefix(source: &mut Source) -> io::Result<(u8, u64)> {
    match read_array::<9>(source)? {
        // After a power cut, many file systems leave zeros where the last writes belonged.
        [0, ..] => Err(cut_off()),
        [opcode, length @ ..] => Ok((opcode, u64::from_le_bytes(length))),
    }
}

/// A record's whole body.
pub(super) fn read_body(source: &mut Source, length: u64) -> io::Result<Vec<u8>> {
    within(limits::MESSAGE_BYTES, length)?;
    let body = source.read_up_to(length)?;
    if body.len() as u64 == length { Ok(body) } else { Err(cut_off()) }
}

/// Parses the kinds of record that say what a bag holds. Others give `None`.
pub(super) fn parse(opcode: u8, body: &[u8]) -> io::Result<Option<Record<'_>>> {
    if !is_parsed(opcode) {
        return Ok(None);
    }
    mcap::parse_record(opcode, body)
        .map(Some)
        .map_err(|_| io::Error::other(format!("a record of kind {opcode} is malformed")))
}

pub(super) fn is_parsed(opcode: u8) -> bool {
    use op::*;
    matches!(opcode, SCHEMA | CHANNEL | MESSAGE | CHUNK_INDEX | STATISTICS | METADATA | METADATA_INDEX)
}

/// Gives `take` the opcode and body of each record in `input`, which starts at a record. Chunks are unpacked.
pub(super) fn for_each(
    mut input: impl Read,
    options: LinearReaderOptions,
    mut take: impl FnMut(u8, &[u8]) -> io::Result<()>,
) -> Result<(), McapError> {
    let mut reader = LinearReader::new_with_options(options.with_skip_start_magic(true));
    while let Some(event) = reader.next_event() {
        match event? {
            // The size that it asks for comes from the file, and is not trusted.
            LinearReadEvent::ReadRequest(_) => {
                let count = input.read(reader.insert(1 << 16))?;
                reader.notify_read(count);
            }
            LinearReadEvent::Record { opcode, data } => take(opcode, data)?,
        }
    }
    Ok(())
}

/// Gives `take` each record of the chunk whose prefix has just been read, once the chunk has passed its checksum.
///
/// If the file ends inside the chunk, `take` gets the records that are whole, and the result is false.
pub(super) fn read_chunk(source: &mut Source, take: impl FnMut(u8, &[u8]) -> io::Result<()>) -> io::Result<bool> {
    let times: [u8; 16] = read_array(source)?;
    let size = u64::from_le_bytes(read_array(source)?);
    let checksum: [u8; 4] = read_array(source)?;
    let name_length: [u8; 4] = read_array(source)?;
    let compression = read_body(source, u32::from_le_bytes(name_length).min(32).into())?;
    let packed_size = u64::from_le_bytes(read_array(source)?);

    // A writer that fills in the sizes when it closes a chunk leaves them like this when it dies.
    let unclosed = packed_size == u64::MAX;
    let limit = limits::DECOMPRESSED_BYTES;
    let (packed_size, size) = if unclosed { (limit.max(), limit.max()) } else { (packed_size, size) };
    within(limit, packed_size.max(size))?;
    let packed = source.read_up_to(packed_size)?;
    let found = packed.len() as u64;
    let whole = !unclosed && found == packed_size;

    // The reader gets a header that states the bytes that are really there. A checksum of zero is not checked.
    let checksum = if whole { checksum } else { [0; 4] };
    let header =
        [&times[..], &size.to_le_bytes(), &checksum, &name_length, &compression, &found.to_le_bytes()].concat();
    let header = [&[op::CHUNK][..], &(header.len() as u64 + found).to_le_bytes(), &header].concat();
    let options = LinearReaderOptions::default()
        .with_skip_end_magic(true)
        .with_prevalidate_chunk_crcs(true)
        .with_record_length_limit(header.len().max(packed_size.max(size) as usize));
    match for_each(header.chain(&packed[..]), options, take) {
        Err(McapError::UnsupportedCompression(name)) => {
            Err(io::Error::other(format!("a chunk is compressed with {name:?}, not zstd or lz4")))
        }
        Err(_) if whole => Err(io::Error::other(DAMAGED_CHUNK)),
        _ => Ok(whole),
    }
}
