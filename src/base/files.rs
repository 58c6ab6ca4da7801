//! Reading files within a limit, and writing them so that a crash leaves the old file or the new one.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::base::limits::Limit;
use crate::{Error, Result};

/// Reads a whole file, unless it is larger than `limit`.
pub(crate) fn read(path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io("open", path))?;
    let length = file.metadata().map_err(Error::io("read", path))?.len();
    limit.check(length).map_err(|error| error.in_file(path))?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(|error| Error::io("read", path)(error.into()))?;
    // A pipe or a device reports no length.
    file.take(limit.max() + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    limit.check(bytes.len()).map_err(|error| error.in_file(path))?;
    Ok(bytes)
}

/// The first bytes of a file, enough to tell its kind, and its length.
pub(crate) fn peek(path: &Path) -> Result<(Vec<u8>, u64)> {
    let (file, mut start) = (File::open(path).map_err(Error::io("open", path))?, Vec::new());
    let length = file.metadata().map_err(Error::io("read", path))?.len();
    file.take(256).read_to_end(&mut start).map_err(Error::io("read", path))?;
    Ok((start, length))
}

/// Reads a text file; see [`text_of`].
pub(crate) fn read_text(path: &Path, limit: Limit) -> Result<String> {
    Ok(text_of(path, &read(path, limit)?))
}

/// The `bytes` of the file `path` as text in which every line ends in `\n`. Warns if they are not valid Unicode.
pub(crate) fn text_of(path: &Path, bytes: &[u8]) -> String {
    let (text, encoding, damaged) = decode(bytes);
    let (path, name) = (path.display(), encoding.name());
    if damaged {
        tracing::warn!("{path} is read as {name}, but some of its bytes are not; save it as UTF-8");
    } else if ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) {
        tracing::warn!("{path} is not Unicode, and is read as {name}; if that is wrong, save it as UTF-8");
    }
    text
}

/// As [`text_of`] with no warning, for a program's output or a first look at a file.
pub(crate) fn decode_text(bytes: &[u8]) -> String {
    decode(bytes).0
}

/// The text, the encoding that was taken for it, and whether some bytes had to be replaced.
fn decode(bytes: &[u8]) -> (String, &'static Encoding, bool) {
    // The detector is slow, so it sees only this much after the first byte that is not ASCII.
    const SAMPLE_BYTES: usize = 1 << 16;
    // A western web domain makes the detector prefer Windows-1252 where a short text could be anything.
    const WESTERN: &[u8] = b"de";

    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    // A byte order mark overrides the guess.
    let (text, encoding, damaged) = detector.guess(Some(WESTERN), Utf8Detection::Allow).decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    (text, encoding, damaged)
}

/// `path` with a leading `~` replaced by the user's home folder.
pub(crate) fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.as_ref().into(),
    }
}

/// Says what `bytes` are, if they are one of the things that a failed download leaves behind.
pub(crate) fn failed_download(bytes: &[u8]) -> Option<&'static str> {
    let start = bytes[..bytes.len().min(256)].to_ascii_lowercase();
    let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&start).trim_ascii_start();
    if bytes.is_empty() {
        Some("the file is empty")
    } else if start.starts_with(b"version https://git-lfs") {
        Some("this is a Git LFS pointer, not the file itself\n  fetch the file with `git lfs pull`")
    } else if start.starts_with(b"<!doctype html") || start.starts_with(b"<html") {
        Some("this is a web page, not the file itself\n  download it again from its raw link")
    } else {
        None
    }
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Refuses to replace an existing output unless the user gave `--force`.
pub(crate) fn check_replaceable(path: &Path, force: bool) -> Result<()> {
    if !force && path.symlink_metadata().is_ok() {
        return Err(Error::file(path, "already exists\n  give --force to replace it"));
    }
    Ok(())
}

/// A hidden file beside `path`, for [`commit`] to put in its place. It is removed if dropped.
pub(crate) fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
    tempfile::Builder::new()
        .prefix(&format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy()))
        .suffix(".tmp")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .map_err(Error::io("write", path))
}

/// Syncs `file` to the disk and renames it to `path`.
pub(crate) fn commit(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all().map_err(Error::io("write", path))?;
    file.persist(path).map(drop).map_err(|failure| Error::io("write", path)(failure.error))
}

/// Writes `parts`, one after the other, as the whole of `path`.
pub(crate) fn write_atomically(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let file = temporary_beside(path)?;
    parts.iter().try_for_each(|part| file.as_file().write_all(part)).map_err(Error::io("write", path))?;
    commit(file, path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits;

    #[test]
    fn text_reads_alike_in_every_ordinary_encoding() {
        let utf16: Vec<u8> = "\u{feff}caf\u{e9}\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [b"caf\xc3\xa9\nb\n", &b"\xef\xbb\xbfcaf\xc3\xa9\r\nb\r\n"[..], b"caf\xe9\rb\r", &utf16] {
            assert_eq!(decode_text(bytes), "caf\u{e9}\nb\n");
        }
    }

    #[test]
    fn short_words_in_windows_1252_are_not_taken_for_another_encoding() {
        let words = "Fußgänger Öl Größe piñata señal œuf île piéton maçã città ø blåbær pää það 5€ 90°C m² driver’s";
        for word in words.split(' ') {
            for text in [word.to_owned(), format!("gate\n{word}\n")] {
                assert_eq!(decode_text(&encoding_rs::WINDOWS_1252.encode(&text).0), text);
            }
        }
    }

    #[test]
    fn long_utf_8_is_read_wherever_the_detector_s_sample_ends() {
        for text in ["车".repeat(40_000), format!("é{}", "车".repeat(40_000))] {
            assert!(decode(text.as_bytes()) == (text.clone(), UTF_8, false));
        }
    }

    #[test]
    fn endless_file_stops_at_the_limit() {
        let error = read(Path::new("/dev/zero"), limits::TEXT_BYTES).unwrap_err().to_string();
        assert!(error.contains("/dev/zero") && error.contains("over the limit"), "{error}");
    }
}
