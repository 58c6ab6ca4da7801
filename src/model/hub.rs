//! Fetches files from the Hugging Face hub into its usual cache. A file that is there needs no network.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo, RepoType};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::{Error, Result, files, limits};

const SCHEME: &str = "hf://";
/// Seconds without a byte after which a download is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const PATIENCE: u64 = 60;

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
#[derive(Clone)]
pub(super) struct Repository {
    source: PathBuf,
    repo: Repo,
    cache: Cache,
    token: Option<String>,
    pub file: Option<String>,
}

enum Event {
    Started(usize),
    Received(usize),
    /// Another process is fetching the same file.
    Waiting,
    Done(Result<PathBuf, ApiError>),
}

#[derive(Clone)]
struct Reporter(Sender<Event>);

impl hf_hub::api::Progress for Reporter {
    fn init(&mut self, size: usize, _: &str) {
        let _ = self.0.send(Event::Started(size));
    }

    fn update(&mut self, size: usize) {
        let _ = self.0.send(Event::Received(size));
    }

    fn finish(&mut self) {}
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
        let folder = |names: &[&str]| {
            variable(names).map(|path| super::manifest::beside(Path::new(""), Path::new(&path)))
        };
        let caches = || folder(&["XDG_CACHE_HOME"]).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = folder(&["HF_HOME"]).or_else(|| Some(caches()?.join("huggingface")));
        let cache =
            folder(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| Some(home.as_ref()?.join("hub")));
        let cache =
            cache.ok_or_else(|| Error::file(source, "there is no folder to download to\n  set HF_HOME"))?;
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
        let snapshot =
            self.cache.path().join(self.repo.folder_name()).join("snapshots").join(self.repo.revision());
        self.cache
            .repo(self.repo.clone())
            .get(file)
            .or(Some(snapshot.join(file)).filter(|path| path.exists()))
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
            return Err(failed(&format!(
                "HF_HUB_OFFLINE is set, and it is not in {}",
                self.cache.path().display()
            )));
        }
        // The client sets no time limit on reading, so it runs where it can be left behind.
        let (sender, events) = mpsc::channel();
        let (repository, name) = (self.clone(), file.to_owned());
        let download =
            move || sender.send(Event::Done(repository.download(&name, &Reporter(sender.clone()))));
        std::thread::Builder::new().spawn(download).map_err(|error| failed(&error))?;

        let patience =
            variable(&["HF_HUB_DOWNLOAD_TIMEOUT"]).and_then(|text| text.parse().ok()).unwrap_or(PATIENCE);
        let mut progress = Progress { bar: ProgressBar::hidden(), file, logged: 0 };
        loop {
            match events.recv_timeout(Duration::from_secs(patience)) {
                Ok(Event::Started(size)) => progress.start(size as u64),
                Ok(Event::Received(size)) => progress.advance(size as u64),
                Ok(Event::Waiting) => tracing::info!("waiting for another process that downloads {file}"),
                Ok(Event::Done(Ok(path))) => return Ok(Some(path)),
                Ok(Event::Done(Err(ApiError::RequestError(error)))) => {
                    return match *error {
                        ureq::Error::Status(404, _) => Ok(None),
                        ureq::Error::Status(code @ (401 | 403), _) => Err(failed(&format!(
                            "the hub answers {code}: the name is wrong, or the model is private and HF_TOKEN is needed"
                        ))),
                        other => Err(failed(&other)),
                    };
                }
                Ok(Event::Done(Err(error))) => return Err(failed(&error)),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(failed(&format!("nothing arrived for {patience} s")));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(failed(&"the hub's answer is malformed")),
            }
        }
    }

    fn download(&self, file: &str, reporter: &Reporter) -> Result<PathBuf, ApiError> {
        let mut builder =
            ApiBuilder::from_cache(self.cache.clone()).with_token(self.token.clone()).with_retries(3);
        if let Some(endpoint) = variable(&["HF_ENDPOINT"]) {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/').into());
        }
        let repo = builder.build()?.repo(self.repo.clone());
        loop {
            match self.cached(file).map_or_else(|| repo.download_with_progress(file, reporter.clone()), Ok) {
                Err(ApiError::LockAcquisition(_)) if reporter.0.send(Event::Waiting).is_ok() => {}
                outcome => return outcome,
            }
        }
    }
}

/// A bar on a terminal; elsewhere a line in the log for each quarter of a large file.
struct Progress<'a> {
    bar: ProgressBar,
    file: &'a str,
    logged: u64,
}

impl Progress<'_> {
    fn start(&mut self, size: u64) {
        if self.bar.length().is_none() {
            tracing::info!("downloading {} ({})", self.file, HumanBytes(size));
            if std::io::stderr().is_terminal() && !is_set(&["HF_HUB_DISABLE_PROGRESS_BARS"]) {
                let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}");
                self.bar =
                    ProgressBar::new(size).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            }
        }
        self.bar.set_length(size);
        self.bar.set_position(0);
    }

    fn advance(&mut self, bytes: u64) {
        self.bar.inc(bytes);
        let size = self.bar.length().unwrap_or(0);
        let quarters = self.bar.position() * 4 / size.max(1);
        if self.bar.is_hidden() && size > 1 << 20 && quarters > self.logged {
            self.logged = quarters;
            tracing::info!("{}: {}%", self.file, quarters * 25);
        }
    }
}
