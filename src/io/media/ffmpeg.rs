//! Runs `ffmpeg` and `ffprobe` as child processes.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use serde_json::Value;

use crate::base::files;
use crate::{Error, Result};

/// A running program, which is stopped if dropped.
pub(super) struct Process {
    pub child: Child,
    complaints: File,
}

impl Process {
    pub fn start(program: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let complaints = tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
        let (log, complaints) = complaints.map_err(Error::io("write in", std::env::temp_dir()))?;
        let mut command = Command::new(program);
        // In a group of its own it does not see Ctrl-C, and so ends in order when its pipe closes.
        command.args(["-v", "error"]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).process_group(0);
        let child = configure(&mut command).spawn().map_err(|error| Error::Missing {
            what: format!("video needs `{program}`, which cannot be started: {error}"),
            remedy: "install it with `sudo apt install ffmpeg`".into(),
        })?;
        Ok(Self { child, complaints })
    }

    /// Waits for its end, and gives its first complaints, if it had any or failed.
    pub fn finish(&mut self) -> Result<(), String> {
        let status = self.child.wait().map_err(|error| error.to_string())?;
        let mut text = Vec::new();
        // If its messages cannot be read, the exit status is reported in their place.
        let _ = self.complaints.rewind().and_then(|()| (&self.complaints).take(2000).read_to_end(&mut text));
        match files::decode_text(&text).lines().take(3).collect::<Vec<_>>().join("\n  ") {
            text if !text.is_empty() => Err(text),
            _ if status.success() => Ok(()),
            _ => Err(format!("it ended with {status}")),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only for a process that has already ended.
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// What `ffprobe` reports when `configure` has added its arguments, and its complaints.
pub(super) fn probe(configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<(Value, Option<String>)> {
    let mut process = Process::start("ffprobe", |command| configure(command.args(["-of", "json"])))?;
    let report = process.child.stdout.take().and_then(|pipe| serde_json::from_reader(pipe).ok());
    Ok((report.unwrap_or_default(), process.finish().err()))
}

/// The option that stops frames from being repeated or dropped, which ffmpeg 5.1 renamed. It fails where ffmpeg is not
/// installed, and is otherwise asked for once.
pub(super) fn sync_option() -> Result<&'static str> {
    static OPTION: OnceLock<&str> = OnceLock::new();
    if let Some(option) = OPTION.get() {
        return Ok(option);
    }
    let is_old = |library: &Value| {
        library["name"] == "libavformat"
            && (library["major"].as_u64(), library["minor"].as_u64()) < (Some(59), Some(27))
    };
    let (report, _) = probe(|command| command.arg("-show_library_versions"))?;
    let old = report["library_versions"].as_array().is_some_and(|libraries| libraries.iter().any(is_old));
    Ok(OPTION.get_or_init(|| if old { "-vsync" } else { "-fps_mode" }))
}
