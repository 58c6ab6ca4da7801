//! One file over HTTP: what the hub says of it, and a download that resumes and is checked.
//!
//! The client in `hf-hub` asks for a file's identity with a ranged GET, which mirrors answer without it, and it
//! waits for ever on a stalled connection.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use ureq::{AgentBuilder, RedirectAuthHeaders, Request};

use super::{is_set, variable};
use crate::base::{files, limits};
use crate::{Error, Result};

/// Seconds without a byte after which a request is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const PATIENCE: u64 = 60;
const REDIRECTS: u32 = 5;
const ATTEMPTS: usize = 4;

/// A file on the hub.
pub(super) struct Remote<'a> {
    url: &'a str,
    token: Option<&'a str>,
    pub commit: String,
    /// For a large file, its SHA-256.
    pub etag: String,
    size: u64,
}

fn request(method: &str, url: &str, token: Option<&str>, redirects: u32) -> Request {
    let seconds = variable(&["HF_HUB_DOWNLOAD_TIMEOUT"]).and_then(|text| text.parse().ok());
    let patience = Duration::from_secs(seconds.unwrap_or(PATIENCE).clamp(1, 86_400));
    let agent = AgentBuilder::new()
        .try_proxy_from_env(true)
        .timeout_connect(patience)
        .timeout_read(patience)
        .redirects(redirects)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
    let request = agent.build().request(method, url).set("Accept-Encoding", "identity");
    token.iter().fold(request, |request, token| request.set("Authorization", &format!("Bearer {token}")))
}

fn invalid(problem: impl ToString) -> Error {
    Error::Invalid(problem.to_string())
}

impl<'a> Remote<'a> {
    /// `None` where the hub has no such file.
    pub(super) fn find(url: &'a str, token: Option<&'a str>) -> Result<Option<Self>> {
        let (origin, mut at) = (url.split('/').take(3).collect::<Vec<_>>().join("/"), url.to_owned());
        for _ in 0..REDIRECTS {
            let response = match request("HEAD", &at, token, 0).call() {
                Err(ureq::Error::Status(404, _)) => return Ok(None),
                Err(ureq::Error::Status(code @ (401 | 403), _)) => {
                    return Err(invalid(format!(
                        "the hub answers {code}: the name is wrong, or the model is private and HF_TOKEN is needed"
                    )));
                }
                response => response.map_err(invalid)?,
            };
            // A redirection within the hub is followed. One to a file store has the facts itself.
            if let Some(path) = response.header("Location").filter(|path| path.starts_with('/')) {
                at = format!("{origin}{path}");
                continue;
            }
            let header = |names: &[&str]| {
                let value = names.iter().find_map(|name| response.header(name)).unwrap_or_default();
                let value = value.trim_start_matches("W/").trim_matches('"');
                let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
                plain.then(|| value.to_owned()).ok_or_else(|| invalid(format!("{origin} gives no valid {}", names[0])))
            };
            let (commit, etag) = (header(&["X-Repo-Commit"])?, header(&["X-Linked-Etag", "ETag"])?);
            let size = header(&["X-Linked-Size", "Content-Length"])?.parse().map_err(invalid)?;
            limits::MODEL_BYTES.check(size)?;
            return Ok(Some(Self { url, token, commit, etag, size }));
        }
        Err(invalid("the hub redirects without end"))
    }

    /// Downloads it as `path`, from where an earlier attempt stopped. `name` is for the log.
    pub(super) fn save(&self, name: &str, path: &Path) -> Result<()> {
        let partial = path.with_extension("incomplete");
        let file = File::options().create(true).append(true).open(&partial);
        let mut file = file.map_err(Error::io("write", &partial))?;
        let mut progress = Progress::new(name, self.size);
        let mut attempts = 1;
        while let Err(error) = self.resume(&mut file, &mut progress) {
            if attempts == ATTEMPTS {
                return Err(invalid(error));
            }
            tracing::warn!("{name}: {error}; trying again");
            attempts += 1;
        }
        let bytes = files::read(&partial, limits::MODEL_BYTES)?;
        let digest = files::sha256(&bytes);
        if bytes.len() as u64 != self.size || (self.etag.len() == digest.len() && self.etag != digest) {
            std::fs::remove_file(&partial).map_err(Error::io("remove", &partial))?;
            return Err(invalid("what arrived does not have the size and checksum that the hub states"));
        }
        file.sync_all().and_then(|()| std::fs::rename(&partial, path)).map_err(Error::io("write", path))
    }

    fn resume(&self, file: &mut File, progress: &mut Progress<'_>) -> io::Result<()> {
        let mut held = file.metadata()?.len();
        if held >= self.size {
            return Ok(());
        }
        let mut request = request("GET", self.url, self.token, REDIRECTS);
        if held > 0 {
            request = request.set("Range", &format!("bytes={held}-"));
        }
        let response = request.call().map_err(io::Error::other)?;
        if response.status() != 206 {
            file.set_len(0)?;
            held = 0;
        }
        let (mut body, mut buffer) = (response.into_reader().take(self.size - held), vec![0; 1 << 16]);
        while held < self.size {
            let count = body.read(&mut buffer)?;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            file.write_all(&buffer[..count])?;
            held += count as u64;
            progress.show(held);
        }
        Ok(())
    }
}

/// A bar on a terminal; elsewhere a line in the log for each quarter of a large file.
struct Progress<'a> {
    bar: ProgressBar,
    name: &'a str,
    size: u64,
    logged: u64,
}

impl<'a> Progress<'a> {
    fn new(name: &'a str, size: u64) -> Self {
        tracing::info!("downloading {name} ({})", HumanBytes(size));
        let mut bar = ProgressBar::hidden();
        if io::stderr().is_terminal() && !is_set(&["HF_HUB_DISABLE_PROGRESS_BARS"]) {
            let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}");
            bar = ProgressBar::new(size).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        }
        Self { bar, name, size, logged: 0 }
    }

    fn show(&mut self, held: u64) {
        self.bar.set_position(held);
        let quarters = held * 4 / self.size.max(1);
        if self.bar.is_hidden() && self.size > 1 << 20 && quarters > self.logged {
            self.logged = quarters;
            tracing::info!("{}: {}%", self.name, quarters * 25);
        }
    }
}
