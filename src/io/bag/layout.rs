//! Finds the files that make up a bag, with or without `metadata.yaml`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::{files, limits, yaml};
use crate::{Error, Result};

const METADATA: &str = "metadata.yaml";

#[derive(Deserialize)]
struct Metadata {
    rosbag2_bagfile_information: Information,
}

#[derive(Deserialize)]
struct Information {
    relative_file_paths: Vec<PathBuf>,
}

pub(super) fn parse_metadata(text: &str) -> Result<Vec<PathBuf>> {
    Ok(yaml::parse::<Metadata>(text)?.rosbag2_bagfile_information.relative_file_paths)
}

pub(crate) fn extension_is(path: &Path, any: &[&str]) -> bool {
    path.extension().is_some_and(|found| any.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// `a.mcap` for `a.mcap.zstd`.
fn unpacked_name(path: &Path) -> PathBuf {
    if extension_is(path, &["zstd", "zst"]) { path.with_extension("") } else { path.to_owned() }
}

pub(super) fn has_bag_extension(path: &Path) -> bool {
    extension_is(&unpacked_name(path), &["mcap", "db3", "bag"])
}

pub(super) fn is_metadata(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(METADATA))
}

/// The folder of a `metadata.yaml`; any other path as it is.
pub(super) fn root(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if is_metadata(path) && folder.as_os_str().is_empty() => Path::new("."),
        Some(folder) if is_metadata(path) => folder,
        _ => path,
    }
}

/// A bag's name: that of its folder, or that of its file without the extensions.
pub(crate) fn name(path: &Path) -> String {
    let path = root(path);
    let named = match path.file_name() {
        Some(_) => path.to_owned(),
        None => path.canonicalize().unwrap_or_default(),
    };
    let named = if has_bag_extension(&named) { unpacked_name(&named).with_extension("") } else { named };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The folder's files, in the order of their names, without hidden ones.
pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut found = list().map_err(Error::io("list", folder))?;
    let hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    found.retain(|path| !hidden(path) && !path.is_dir());
    found.sort();
    Ok(found)
}

/// Sorts `drive_2` before `drive_10`.
pub(crate) fn numbered_order(path: &Path) -> (String, u128) {
    let name = name(path);
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (stem.to_owned(), name[stem.len()..].parse().unwrap_or(0))
}

/// The bag's storage files in the order of recording. One that the metadata lists may not exist.
pub(super) fn storage_files(path: &Path) -> Result<Vec<PathBuf>> {
    let folder = root(path);
    if !folder.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let all = files_in(folder)?;
    let mut present: Vec<PathBuf> = all.iter().filter(|file| has_bag_extension(file)).cloned().collect();
    // `ros2 bag play` leaves an unpacked copy beside a compressed file.
    present.dedup_by_key(|file| unpacked_name(file));
    present.sort_by_cached_key(|file| numbered_order(file));

    if let Some(metadata) = all.iter().find(|file| is_metadata(file)) {
        let listed = files::read_text(metadata, limits::TEXT_BYTES)
            .and_then(|text| parse_metadata(&text).map_err(|error| error.in_file(metadata)));
        match listed {
            Ok(listed) if listed.is_empty() => {}
            Ok(listed) => {
                // Early versions list each file under the folder's name, so only the last part counts.
                let expected = listed.iter().map(|file| folder.join(file.file_name().unwrap_or_default()));
                let twin = |file: &Path| present.iter().find(|has| unpacked_name(has) == unpacked_name(file));
                let files: Vec<PathBuf> = expected
                    .map(|file| if file.exists() { file } else { twin(&file).cloned().unwrap_or(file) })
                    .collect();
                if present.is_empty() || files.iter().any(|file| file.exists()) {
                    let is_listed = |file: &Path| files.iter().any(|it| unpacked_name(it) == unpacked_name(file));
                    for file in present.iter().filter(|file| !is_listed(file)) {
                        tracing::warn!("skipping {}: {METADATA} does not list it", file.display());
                    }
                    return Ok(files);
                }
                tracing::warn!("{} lists no file that exists; reading those beside it", metadata.display());
            }
            Err(error) => tracing::warn!("{error}; reading the files beside it"),
        }
    }
    if present.is_empty() {
        return Err(Error::file(folder, "is not a bag: it holds no .mcap or .db3 file"));
    }
    Ok(present)
}
