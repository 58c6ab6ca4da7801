//! Turns the bytes of a file into text, or says what kind of file it is if it is not text.

use std::io::{self, Read};
use std::path::Path;

use super::foreign::KNOWN;
use crate::base::{files, limits};
use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The text of a file, which may be gzipped.
pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let unpacked = bytes.starts_with(&GZIP_MAGIC).then(|| gunzip(bytes)).transpose()?;
    let bytes = unpacked.as_deref().unwrap_or(bytes);
    if let Some(cause) = files::failed_download(bytes.trim_ascii_start()) {
        return Err(Error::Invalid(cause.into()));
    }
    let text = files::text_of(path, bytes);
    let kind = if image::guess_format(bytes).is_ok() && !text.is_ascii() {
        "a picture"
    } else if bytes.starts_with(b"PK\x03\x04") {
        "a zip archive: unpack it first"
    } else if text.chars().take(1024).any(|letter| letter == '\0') {
        "not text"
    } else {
        return Ok(text);
    };
    Err(Error::Invalid(format!("this is {kind}\n  {KNOWN}")))
}

/// Unpacks twice, so that the size is known before anything is allocated.
fn gunzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let stream = || flate2::bufread::MultiGzDecoder::new(bytes).take(limits::DECOMPRESSED_BYTES.max() + 1);
    let damaged = |error: io::Error| Error::Invalid(format!("the gzip stream is cut off or damaged: {error}"));
    let length = io::copy(&mut stream(), &mut io::sink()).map_err(damaged)?;
    limits::DECOMPRESSED_BYTES.check(length)?;
    let mut unpacked = Vec::with_capacity(length as usize);
    stream().read_to_end(&mut unpacked).map_err(damaged)?;
    Ok(unpacked)
}

/// For `map_err` on parsing a `text` that should be in the JSON `format`.
pub(super) fn bad_json(text: &str, format: &str) -> impl Fn(serde_json::Error) -> Error {
    move |error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        Error::Invalid(if error.is_eof() {
            format!("is cut off: it ends inside a value, on line {}", error.line())
        } else if rest.starts_with("NaN") || rest.starts_with("Infinity") {
            format!("has NaN or infinity at line {} column {}", error.line(), error.column())
        } else {
            format!("is not {format}: {error}")
        })
    }
}
