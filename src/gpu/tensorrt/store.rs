//! One file of the cache: written whole or not at all, and checked when it is read.
//!
//! It holds 8 bytes that name the format and its version, the SHA-256 of the content, and the content. Its
//! access time is its last use.

use std::fs::{self, File, FileTimes, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::{Listener, with_heartbeat};
use crate::base::{files, limits};
use crate::{Error, Result};

const FORMAT: &[u8; 8] = b"TRTDET\x00\x01";
/// The part of [`FORMAT`] that every version shares.
const MAGIC: &[u8] = b"TRTDET";
const HEADER: usize = FORMAT.len() + 32;

/// Sixteen hexadecimal digits that stand for `parts`.
pub(super) fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let hash = parts
        .into_iter()
        .fold(Sha256::new(), |hash, part| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part));
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn is_fingerprint(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether the file is an entry of any version, however early it was cut off. Looking does not count as a use,
/// except for another user's file, whose access time only its owner may hold back.
pub(super) fn starts_as_an_entry(path: &Path) -> bool {
    let file = File::options().read(true).custom_flags(libc::O_NOATIME).open(path).or_else(|_| File::open(path));
    let mut start = Vec::new();
    file.and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start)).is_ok() && MAGIC.starts_with(&start)
}

fn content(file: &[u8]) -> Result<&[u8], &'static str> {
    match file.split_at_checked(HEADER) {
        None => Err("it is empty or truncated"),
        Some((header, _)) if !header.starts_with(FORMAT) => Err("it is not in this version's format"),
        Some((header, content)) if header[FORMAT.len()..] != Sha256::digest(content)[..] => {
            Err("its checksum is wrong, so it is truncated or damaged")
        }
        Some((_, content)) => Ok(content),
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_cache_entry(data: &[u8]) {
    _ = content(data);
}

#[derive(Debug, Clone)]
pub(crate) struct Entry(pub PathBuf);

impl Entry {
    /// The content, or `None` if there is no such file. An error says why the file is of no use.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let mut file = match files::read(&self.0, limits::MODEL_BYTES) {
            Err(Error::Io { cause, .. }) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            other => other?,
        };
        content(&file).map_err(|problem| Error::file(&self.0, problem))?;
        file.drain(..HEADER);
        self.record_use();
        Ok(Some(file))
    }

    /// Reading alone does not set the access time on every mount. A read-only cache simply keeps its old times.
    fn record_use(&self) {
        let now = FileTimes::new().set_accessed(SystemTime::now());
        if let Err(error) = File::open(&self.0).and_then(|file| file.set_times(now)) {
            tracing::debug!("cannot record the use of {}: {error}", self.0.display());
        }
    }

    pub fn write(&self, content: &[u8]) -> Result<()> {
        files::write_atomically(&self.0, &[FORMAT, &Sha256::digest(content), content])
    }

    /// Waits until no other process is making this entry, and clears away what a killed one left. The lock
    /// lasts until the file is dropped or the process ends, however it ends.
    pub fn lock(&self, listener: Listener<'_>) -> Result<File> {
        let (folder, path) = (self.folder(), self.lock_path());
        fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        let lock = loop {
            if let Some(lock) = self.try_lock()? {
                break lock;
            }
            let task = "waiting for another process that is building the same engine";
            tracing::info!("{task}");
            let lock = open_lock(&path)?;
            with_heartbeat(task, listener, |_| lock.lock()).map_err(Error::io("lock", &path))?;
            if !was_removed(&lock) {
                break lock;
            }
        };
        let unfinished = format!(".{}.", self.0.file_name().unwrap_or_default().to_string_lossy());
        // One that stays costs only space.
        self.neighbours()
            .filter(|name| name.starts_with(&unfinished))
            .for_each(|name| _ = fs::remove_file(folder.join(name)));
        Ok(lock)
    }

    /// The lock, unless another process holds it.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let path = self.lock_path();
        let lock = open_lock(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok((!was_removed(&lock)).then_some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &path)(error)),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.0.with_extension("lock")
    }

    /// The names of the files in the same folder.
    pub fn neighbours(&self) -> impl Iterator<Item = String> + use<> {
        fs::read_dir(self.folder())
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.file_name().to_string_lossy().into_owned())
    }

    fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(Path::new("."))
    }
}

fn open_lock(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).map_err(Error::io("write", path))
}

/// Pruning removes a lock's file while it holds the lock. A lock on that file then keeps nobody out.
fn was_removed(lock: &File) -> bool {
    lock.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    #[test]
    fn waiter_holds_the_lock_even_if_its_file_was_pruned_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry(folder.path().join("a.engine"));
        let pruning = std::sync::Mutex::new(entry.try_lock().unwrap());
        let finish_pruning = |_: &_| {
            if let Some(_held) = pruning.lock().unwrap().take() {
                fs::remove_file(entry.lock_path()).unwrap();
            }
        };
        let _held = entry.lock(&finish_pruning).unwrap();
        assert!(pruning.lock().unwrap().is_none() && entry.try_lock().unwrap().is_none());
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(100))]

        #[test]
        fn entry_reads_back_whole_and_any_damage_is_noticed(
            stored in prop::collection::vec(any::<u8>(), 0..200), at: Index, bit in 0..8u8,
        ) {
            let folder = tempfile::tempdir()?;
            let entry = Entry(folder.path().join("new/a.engine"));
            prop_assert_eq!(entry.read()?, None);
            entry.write(&stored)?;
            prop_assert_eq!(entry.read()?, Some(stored));

            let mut file = fs::read(&entry.0)?;
            let at = at.index(file.len());
            fuzz_cache_entry(&file[at..]);
            prop_assert!(content(&file[..at]).is_err());
            prop_assert!(content(&[&file[..], &[0]].concat()).is_err());
            file[at] ^= 1 << bit;
            prop_assert!(content(&file).is_err());
        }

        #[test]
        fn fingerprint_tells_where_parts_end(bytes in prop::collection::vec(any::<u8>(), 1..20), at: Index) {
            let (first, second) = bytes.split_at(at.index(bytes.len()));
            prop_assert_ne!(fingerprint([first, second]), fingerprint([&bytes[..], &[]]));
        }
    }
}
