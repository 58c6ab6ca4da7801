//! Compiles the bridge and the plugins, from the sources that the program carries, for the installed TensorRT.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tracing::info;

use super::download::Home;
use super::headers::Headers;
use super::system::{run, variable};
use crate::base::files;
use crate::gpu::sources::SOURCES;
use crate::{Error, Result};

const FLAGS: [&str; 5] = ["-std=c++17", "-O2", "-fPIC", "-shared", "-fvisibility=hidden"];

/// Part of each library's file name, so that programs of different versions can share a home folder.
static SOURCES_HASH: LazyLock<String> = LazyLock::new(|| {
    let all: String = SOURCES.iter().flat_map(|(path, text)| [*path, "\0", text, "\0"]).collect();
    let mut hash = files::sha256(all.as_bytes());
    hash.truncate(12);
    hash
});

/// A library made of the `.cpp` files in one folder of the sources.
pub(super) struct Target {
    folder: &'static str,
}

pub(super) const BRIDGE: Target = Target { folder: "bridge" };
pub(super) const PLUGINS: Target = Target { folder: "plugins" };

impl Target {
    pub(super) fn file_name(&self) -> String {
        format!("libtrt_detector_{}.{}.so", self.folder, *SOURCES_HASH)
    }

    /// Compiles the library and links it to `libraries`, unless that has been done with the same inputs.
    pub(super) fn compile(&self, home: &Home, headers: &Headers, libraries: &[&Path]) -> Result<()> {
        let place = format!("lib/{}", self.file_name());
        let linking = link_arguments(&home.path.join("lib"), libraries);
        let origin = files::sha256(format!("{linking:?} {}", headers.version).as_bytes());
        if !home.has(&place, &origin) {
            info!("compiling {}", home.path.join(&place).display());
            let scratch = home.scratch()?;
            for (path, text) in SOURCES {
                files::write_atomically(&scratch.path().join(path), &[text.as_bytes()])?;
            }
            let output = scratch.path().join("library.so");
            let mut compiler = Command::new(variable("CXX").unwrap_or_else(|| "c++".into()));
            compiler.args(FLAGS).arg("-I").arg(scratch.path()).arg("-o").arg(&output);
            // The compiler searches /usr/include last. Named here, it would come before the C++ library's
            // headers, whose `#include_next <stdlib.h>` would then find nothing.
            let is_default = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == Path::new("/usr/include"));
            for folder in headers.folders.iter().filter(|folder| !is_default(folder)) {
                compiler.arg("-isystem").arg(folder);
            }
            compiler.args(self.sources().map(|path| scratch.path().join(path)));
            for folder in libraries.iter().filter_map(|library| library.parent()) {
                compiler.arg("-L").arg(folder);
            }
            let remedy = "install a C++17 compiler (the Debian package is g++), or name one in CXX";
            run(compiler.args(linking), &format!("compile the {}", self.folder), remedy)?;
            home.put(&output, &place, &origin)?;
        }
        // Gives other programs, such as `trtexec`, a name that outlives an upgrade.
        link(home, &format!("libtrt_detector_{}.so", self.folder), &home.path.join(place))
    }

    fn sources(&self) -> impl Iterator<Item = &'static Path> {
        let paths = SOURCES.iter().map(|(path, _)| Path::new(path));
        paths.filter(|path| path.starts_with(self.folder) && path.extension().is_some_and(|e| e == "cpp"))
    }
}

/// Makes `name`, in the home's library folder, a link to `library`. A link within that folder moves with it.
pub(super) fn link(home: &Home, name: &str, library: &Path) -> Result<()> {
    let (folder, scratch) = (home.path.join("lib"), home.scratch()?);
    let (made, place) = (scratch.path().join("link"), folder.join(name));
    std::os::unix::fs::symlink(library.strip_prefix(&folder).unwrap_or(library), &made)
        .and_then(|()| std::fs::rename(&made, &place))
        .map_err(Error::io("write", &place))
}

/// Names each library and where it will be at run time. Those in `own_folder` move with it.
///
/// The path is an RPATH, not a RUNPATH, so that it also serves the libraries that TensorRT itself opens by name,
/// such as its builder resource.
fn link_arguments(own_folder: &Path, libraries: &[&Path]) -> Vec<OsString> {
    let mut arguments: Vec<OsString> =
        ["-Wl,--no-as-needed,--disable-new-dtags", "-ldl", "-pthread"].map(Into::into).into();
    for library in libraries {
        let folder = library.parent().filter(|folder| *folder != own_folder).unwrap_or(Path::new("$ORIGIN"));
        let mut name = OsString::from("-l:");
        name.push(library.file_name().unwrap_or_default());
        arguments.extend([name, "-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder.into()]);
    }
    arguments
}
