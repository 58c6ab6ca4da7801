//! Fetches files from the Hugging Face hub into its usual cache. A file that is there needs no network.

mod transfer;

use std::path::{Path, PathBuf};

use hf_hub::{Cache, Repo, RepoType};

use crate::base::{files, limits};
use crate::{Error, Result};
use transfer::Remote;

const SCHEME: &str = "hf://";
const ENDPOINT: &str = "https://huggingface.co";

pub(super) fn is_hub_name(source: &Path) -> bool {
    source.to_string_lossy().starts_with(SCHEME)
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

fn is_set(names: &[&str]) -> bool {
    variable(names).is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on"))
}

/// `hf://owner/name`, then perhaps `@revision`, then perhaps `/file`.
pub(super) struct Repository {
    source: PathBuf,
    repo: Repo,
    cache: Cache,
    token: Option<String>,
    pub file: Option<String>,
}

impl Repository {
    pub(super) fn new(source: &Path) -> Result<Self> {
        let text = source.to_string_lossy();
        let parts: Vec<&str> = text[SCHEME.len()..].trim_end_matches('/').split('/').collect();
        let plain = |part: &&str| {
            !part.is_empty()
                && !part.contains("..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
        };
        let ([owner, name, file @ ..], true) = (&parts[..], parts.iter().all(plain)) else {
            return Err(Error::file(
                source,
                "expected hf://owner/name, hf://owner/name@revision or hf://owner/name/file",
            ));
        };
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let folder = |names: &[&str]| variable(names).map(files::expand_home);
        // The cache is shared with Python's client, which unlike `dirs` takes a relative XDG_CACHE_HOME.
        let caches = || folder(&["XDG_CACHE_HOME"]).or_else(dirs::cache_dir);
        let home = folder(&["HF_HOME"]).or_else(|| Some(caches()?.join("huggingface")));
        let cache = folder(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| Some(home.as_ref()?.join("hub")));
        let cache = cache.ok_or_else(|| Error::file(source, "there is no folder to download to\n  set HF_HOME"))?;
        let token_file = folder(&["HF_TOKEN_PATH"]).or_else(|| Some(home?.join("token")));
        let token = variable(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])
            .or_else(|| files::read_text(&token_file?, limits::TEXT_BYTES).ok())
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty() && !is_set(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]));
        Ok(Self {
            source: source.into(),
            repo: Repo::with_revision(format!("{owner}/{name}"), RepoType::Model, revision.into()),
            cache: Cache::new(std::path::absolute(&cache).map_err(Error::io("find", &cache))?),
            token,
            file: (!file.is_empty()).then(|| file.join("/")),
        })
    }

    pub(super) fn cached(&self, file: &str) -> Option<PathBuf> {
        // Python's client writes no ref for a revision that is a commit.
        let snapshot = self.cache.path().join(self.repo.folder_name()).join("snapshots").join(self.repo.revision());
        self.cache.repo(self.repo.clone()).get(file).or(Some(snapshot.join(file)).filter(|path| path.exists()))
    }

    /// The path of a file in the cache, after downloading it if need be. `None` where the hub has no such file.
    pub(super) fn get(&self, file: &str) -> Result<Option<PathBuf>> {
        let failed = |why: &dyn std::fmt::Display| {
            Error::file(
                &self.source,
                format!(
                    "cannot fetch {file}: {why}\n  download the model where there is a network (`hf download {} --local-dir \
                 DIR`), and give that folder as the model",
                    self.repo.url()
                ),
            )
        };
        if let Some(path) = self.cached(file) {
            return Ok(Some(path));
        }
        if is_set(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]) {
            return Err(failed(&format!("HF_HUB_OFFLINE is set, and it is not in {}", self.cache.path().display())));
        }
        self.download(file).map_err(|error| failed(&error))
    }

    /// Lays the file into the cache as Python's client does, under the same lock.
    fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        let endpoint = variable(&["HF_ENDPOINT"]).unwrap_or_else(|| ENDPOINT.into());
        let (name, revision) = (self.repo.url(), self.repo.url_revision());
        let url = format!("{}/{name}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'));
        let Some(remote) = Remote::find(&url, self.token.as_deref())? else { return Ok(None) };

        let folder = self.cache.path().join(self.repo.folder_name());
        let lock = self.cache.path().join(".locks").join(self.repo.folder_name()).join(format!("{}.lock", remote.etag));
        let (blob, link) =
            (folder.join("blobs").join(&remote.etag), folder.join("snapshots").join(&remote.commit).join(file));
        for folder in [&lock, &blob, &link].into_iter().filter_map(|path| path.parent()) {
            std::fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        }
        let lock_file = std::fs::File::create(&lock).map_err(Error::io("write", &lock))?;
        if lock_file.try_lock().is_err() {
            tracing::info!("waiting for another process that downloads {file}");
            lock_file.lock().map_err(Error::io("lock", &lock))?;
        }
        if !blob.exists() {
            remote.save(file, &blob)?;
        }
        if link.symlink_metadata().is_err() {
            let target = format!("{}blobs/{}", "../".repeat(1 + file.split('/').count()), remote.etag);
            std::os::unix::fs::symlink(target, &link).map_err(Error::io("write", &link))?;
        }
        self.cache.repo(self.repo.clone()).create_ref(&remote.commit).map_err(Error::io("write in", &folder))?;
        Ok(Some(link))
    }
}
