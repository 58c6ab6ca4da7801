//! What an engine cache holds: the files that belong to each engine, their last use, and their removal.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Cached;
use super::store::{self, Entry};
use crate::{Error, Result};

/// The extensions of the files that we write, but for locks.
const EXTENSIONS: [&str; 7] = ["engine", "check", "kernels", "cubin", "verdict", "timing", "trial"];

impl Cached {
    /// The content of the file that has this engine's name and `extension`, if it is there and whole.
    pub fn read_beside(&self, extension: &str) -> Option<Vec<u8>> {
        let entry = Entry(self.path.as_ref().ok()?.with_extension(extension));
        entry.read().inspect_err(|error| tracing::warn!("making a cached file again: {error}")).ok()?
    }

    /// Writes the file that [`read_beside`](Self::read_beside) reads, unless the engine itself could not be kept.
    pub fn write_beside(&self, extension: &str, content: &[u8]) -> Result<()> {
        self.path.iter().try_for_each(|path| Entry(path.with_extension(extension)).write(content))
    }
}

/// The files of ours that share a stem: an engine with its verdict, its lock and any unfinished copies, or
/// some other file with those of its own.
#[derive(Debug)]
pub(crate) struct CacheItem {
    /// The engine, or else the file that was used last.
    pub path: PathBuf,
    pub bytes: u64,
    pub last_use: SystemTime,
    /// The lock's path, whether or not it exists.
    lock: PathBuf,
    /// All but the lock.
    files: Vec<PathBuf>,
}

struct Found {
    path: PathBuf,
    bytes: u64,
    last_use: SystemTime,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// The stem of `name`, if we give such names: one or three fingerprints and an extension, or the hidden name
/// that such a file has while it is written.
fn our_stem(name: &str) -> Option<&str> {
    let (stem, extension) = match name.split('.').collect::<Vec<_>>()[..] {
        [stem, extension] | ["", stem, extension, _, "tmp"] => (stem, extension),
        _ => return None,
    };
    let is_ours = matches!(stem.split('-').count(), 1 | 3)
        && stem.split('-').all(store::is_fingerprint)
        && (extension == "lock" || EXTENSIONS.contains(&extension));
    is_ours.then_some(stem)
}

/// `None` for what is not a plain file that we wrote, and for one that has just been removed.
fn examine(path: PathBuf) -> Option<Found> {
    let metadata = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    let (bytes, last_use) = (metadata.len(), metadata.modified().ok()?.max(metadata.accessed().ok()?));
    let is_ours = if has_extension(&path, "lock") { bytes == 0 } else { store::starts_as_an_entry(&path) };
    is_ours.then_some(Found { path, bytes, last_use })
}

impl CacheItem {
    /// Everything of ours in `folder`, most recently used first. A folder that does not exist holds nothing.
    pub fn list(folder: &Path) -> Result<Vec<Self>> {
        let files = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.map_err(Error::io("list", folder))?,
        };
        let mut by_stem = BTreeMap::<String, Vec<Found>>::new();
        for file in files {
            let file = file.map_err(Error::io("list", folder))?;
            if let Some(stem) = file.file_name().to_str().and_then(our_stem) {
                by_stem.entry(stem.into()).or_default().extend(examine(file.path()));
            }
        }
        let items = by_stem.into_iter().filter_map(|(stem, files)| Self::new(folder.join(stem + ".lock"), files));
        let mut items: Vec<_> = items.collect();
        items.sort_by_key(|item| std::cmp::Reverse(item.last_use));
        Ok(items)
    }

    fn new(lock: PathBuf, files: Vec<Found>) -> Option<Self> {
        let main = files.iter().max_by_key(|file| (has_extension(&file.path, "engine"), file.last_use))?;
        Some(Self {
            path: main.path.clone(),
            last_use: main.last_use,
            bytes: files.iter().map(|file| file.bytes).sum(),
            files: files.into_iter().map(|file| file.path).filter(|path| *path != lock).collect(),
            lock,
        })
    }

    pub fn is_engine(&self) -> bool {
        has_extension(&self.path, "engine")
    }

    /// Removes its files. Returns false, and removes nothing, while another process holds its lock.
    pub fn remove(&self) -> Result<bool> {
        let Some(_held) = Entry(self.lock.clone()).try_lock()? else { return Ok(false) };
        let lock = examine(self.lock.clone()).map(|lock| lock.path);
        for path in self.files.iter().chain(&lock) {
            match fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Error::io("remove", path)(error));
                }
                _ => {}
            }
        }
        Ok(true)
    }
}
