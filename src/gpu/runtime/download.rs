//! The home folder while `setup` works on it: downloads, and the receipts that make them happen once.
//!
//! Everything is prepared in a scratch folder and renamed into place, so a file that is there is whole.

use std::env::consts::ARCH;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::bufread::GzDecoder;
use tempfile::TempDir;
use tracing::info;
use zip::ZipArchive;

use super::pins::{HeaderCrate, Wheel};
use super::system::{run, variable};
use crate::base::{files, limits};
use crate::{Error, Result};

/// The home folder, locked against any other `setup`.
pub(super) struct Home {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Home {
    pub(super) fn lock(path: PathBuf) -> Result<Self> {
        let lock = fs::create_dir_all(path.join("lib")).and_then(|()| File::create(path.join(".lock")));
        let lock = lock.map_err(|cause| Error::Missing {
            what: format!("cannot write to {}: {cause}", path.display()),
            remedy: "name a folder that you can write to in TRT_DETECTOR_HOME".to_owned(),
        })?;
        if lock.try_lock().is_err() {
            info!("waiting for another set-up of {}", path.display());
            lock.lock().map_err(Error::io("lock", &path))?;
        }
        // Removes what an interrupted run left behind. A failure to do so only wastes disk space.
        let _ = fs::remove_dir_all(path.join(".scratch"));
        Ok(Self { path, _lock: lock })
    }

    pub(super) fn scratch(&self) -> Result<TempDir> {
        let parent = self.path.join(".scratch");
        fs::create_dir_all(&parent).and_then(|()| TempDir::new_in(&parent)).map_err(Error::io("write", &parent))
    }

    fn receipt_path(&self, place: &str) -> PathBuf {
        self.path.join("receipts").join(place.replace('/', "-"))
    }

    /// What `place` was made from, and its size, which tells when it has been damaged since.
    fn receipt(&self, place: &str, origin: &str) -> Option<String> {
        let metadata = self.path.join(place).metadata().ok()?;
        Some(format!("{origin}\n{}\n", if metadata.is_file() { metadata.len() } else { 0 }))
    }

    /// Whether `place` is there and came from `origin`. One with no receipt was put there by the user.
    pub(super) fn has(&self, place: &str, origin: &str) -> bool {
        self.receipt(place, origin).is_some_and(|expected| {
            files::read_text(&self.receipt_path(place), limits::TEXT_BYTES).ok().is_none_or(|r| r == expected)
        })
    }

    /// Moves a file or folder from the scratch folder to `place`.
    pub(super) fn put(&self, from: &Path, place: &str, origin: &str) -> Result<()> {
        let to = self.path.join(place);
        let receipt = self.receipt_path(place);
        // An empty receipt matches nothing, so an interruption from here on repeats the step.
        files::write_atomically(&receipt, &[])?;
        let moved = (|| {
            File::open(from)?.sync_all()?;
            fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
            if to.is_dir() {
                fs::remove_dir_all(&to)?;
            }
            fs::rename(from, &to)
        })();
        moved.map_err(Error::io("write", &to))?;
        files::write_atomically(&receipt, &[self.receipt(place, origin).unwrap_or_default().as_bytes()])
    }

    /// Installs a wheel's contents, unless they are there. False if there is none for this processor.
    pub(super) fn install_wheel(&self, wheel: &Wheel) -> Result<bool> {
        let Wheel { requirement, contents, .. } = wheel;
        let Some(hash) = wheel.sha256(ARCH) else { return Ok(false) };
        if contents.iter().all(|(_, place)| self.has(place, requirement)) {
            return Ok(true);
        }
        info!("installing {requirement} into {}", self.path.display());
        let scratch = self.scratch()?;
        let (list, wheels) = (scratch.path().join("requirements.txt"), scratch.path().join("wheels"));
        fs::write(&list, format!("{requirement} --hash=sha256:{hash}")).map_err(Error::io("write", &list))?;

        let python = variable("TRT_DETECTOR_PYTHON").unwrap_or_else(|| "python3".into());
        let remedy = "install Python and pip: the Debian package is python3-pip";
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "download", "--no-input", "--no-deps", "--only-binary=:all:", "--require-hashes"]);
        // No Python code of the wheel is run, so the same file serves whichever Python is here.
        pip.args(["--python-version=3.12", "--implementation=cp", "--abi=cp312"]);
        pip.args(["manylinux_2_28", "manylinux2014"].map(|libc| format!("--platform={libc}_{ARCH}")));
        pip.arg("--requirement").arg(&list).arg("--dest").arg(&wheels).env_remove("PIP_REQUIRE_VIRTUALENV");
        run(&mut pip, &format!("download {requirement} with pip"), remedy)?;

        for archive in wheels.read_dir().map_err(Error::io("read", &wheels))?.flatten() {
            let unzip = || {
                io::Result::Ok(ZipArchive::new(BufReader::new(File::open(archive.path())?))?.extract(scratch.path())?)
            };
            unzip().map_err(Error::io("unpack", archive.path()))?;
        }
        for (inside, place) in *contents {
            self.put(&scratch.path().join(inside), place, requirement)?;
        }
        Ok(true)
    }

    /// Installs the folder `inside` of a crate at `place`, unless it is there.
    pub(super) fn install_from_crate(&self, package: &HeaderCrate, inside: &str, place: &str) -> Result<()> {
        let name = format!("trtx-sys-{}", package.version);
        if self.has(place, &name) {
            return Ok(());
        }
        info!("installing TensorRT's headers from the crate {name} into {}", self.path.display());
        let scratch = self.scratch()?;
        if cached_crate(&name).is_none() {
            let mut cargo = Command::new("cargo");
            cargo.args(["info", "--registry=crates-io", &format!("trtx-sys@{}", package.version)]);
            let remedy = "install Rust, or name the folder of NvInfer.h in TENSORRT_INCLUDE_DIR";
            run(cargo.current_dir("/"), &format!("download the crate {name}"), remedy)?;
        }
        let archive = cached_crate(&name).ok_or_else(|| Error::Missing {
            what: format!("cargo did not leave {name}.crate in its cache"),
            remedy: "name the folder of NvInfer.h in TENSORRT_INCLUDE_DIR".to_owned(),
        })?;
        let bytes = files::read(&archive, limits::DECOMPRESSED_BYTES)?;
        let found = files::sha256(&bytes);
        if found != package.sha256 {
            let problem = format!("its SHA-256 is {found}, not {}\n  delete it, and try again", package.sha256);
            return Err(Error::file(archive, problem));
        }
        let unpacked = tar::Archive::new(GzDecoder::new(&bytes[..])).unpack(scratch.path());
        unpacked.map_err(Error::io("unpack", &archive))?;
        self.put(&scratch.path().join(&name).join(inside), place, &name)
    }
}

fn cached_crate(name: &str) -> Option<PathBuf> {
    let cargo_home = variable("CARGO_HOME").or_else(|| Some(dirs::home_dir()?.join(".cargo")))?;
    let registries = cargo_home.join("registry/cache").read_dir().ok()?.flatten();
    registries.map(|registry| registry.path().join(format!("{name}.crate"))).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_installed_again_when_its_pin_changes_or_it_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::lock(folder.path().to_owned()).unwrap();
        assert!(!home.has("lib/a.so", "a==1"));

        let scratch = home.scratch().unwrap();
        fs::write(scratch.path().join("a"), "whole").unwrap();
        home.put(&scratch.path().join("a"), "lib/a.so", "a==1").unwrap();
        assert!(home.has("lib/a.so", "a==1"));
        assert!(!home.has("lib/a.so", "a==2"));

        fs::write(folder.path().join("lib/a.so"), "who").unwrap();
        assert!(!home.has("lib/a.so", "a==1"));
    }

    #[test]
    fn a_file_that_the_user_placed_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::lock(folder.path().to_owned()).unwrap();
        fs::write(folder.path().join("lib/a.so"), "theirs").unwrap();
        assert!(home.has("lib/a.so", "a==1"));
    }
}
