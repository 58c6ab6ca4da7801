//! Finds, or downloads, the headers that belong to the installed TensorRT.

use std::path::{Path, PathBuf};

use super::download::Home;
use super::pins;
use super::system::{self, TensorRtFiles, variable};
use crate::base::{files, limits};
use crate::{Error, Result};

/// The folders to compile with.
pub(super) struct Headers {
    /// TensorRT's, then CUDA's.
    pub(super) folders: Vec<PathBuf>,
    /// The text of `NvInferVersion.h`.
    pub(super) version: String,
}

impl Headers {
    pub(super) fn for_tensorrt(home: &Home, tensorrt: &TensorRtFiles) -> Result<Self> {
        let folder = tensorrt_folder(home, tensorrt)?;
        let version = version_header(&folder)?;
        Ok(Self { folders: [vec![folder], cuda_folders(home)?].concat(), version })
    }
}

fn version_header(folder: &Path) -> Result<String> {
    files::read_text(&folder.join("NvInferVersion.h"), limits::TEXT_BYTES)
}

/// Major and minor from the text of `NvInferVersion.h`, where newer releases go through a second macro.
fn parse_version(header: &str) -> Option<(u32, u32)> {
    let value = |name: &str| {
        header.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            (words.next()? == "#define" && words.next()? == name).then(|| words.next())?
        })
    };
    let number = |name| value(name).and_then(|word| value(word).unwrap_or(word).parse().ok());
    Some((number("NV_TENSORRT_MAJOR")?, number("NV_TENSORRT_MINOR")?))
}

fn tensorrt_folder(home: &Home, tensorrt: &TensorRtFiles) -> Result<PathBuf> {
    let wanted = tensorrt.version();
    // Where the library does not load, as in a container build with no driver, the headers are trusted.
    let fits = |folder: &Path| {
        let found = version_header(folder).ok().and_then(|header| parse_version(&header));
        found.is_some_and(|found| wanted.as_ref().map_or(true, |wanted| *wanted == found))
    };
    let named = variable("TENSORRT_INCLUDE_DIR");
    let beside = tensorrt.core.parent().and_then(Path::parent).map(|prefix| prefix.join("include"));
    let candidates = match &named {
        Some(folder) => vec![folder.clone()],
        None => beside.into_iter().chain(system::include_folders()).collect(),
    };
    if let Some(folder) = candidates.into_iter().find(|folder| fits(folder)) {
        return Ok(folder);
    }

    let version @ (major, minor) = wanted?;
    let library = format!("{} (version {major}.{minor})", tensorrt.core.display());
    if let Some(folder) = named {
        return Err(Error::Missing {
            what: format!("TENSORRT_INCLUDE_DIR names {}, which has no headers for {library}", folder.display()),
            remedy: "give it the folder of that version's NvInfer.h, or unset it".to_owned(),
        });
    }
    let (package, inside) = pins::tensorrt_headers(version).ok_or_else(|| Error::Missing {
        what: format!("there are no headers for {library}"),
        remedy: "install libnvinfer-dev and libnvonnxparsers-dev, or name their folder in TENSORRT_INCLUDE_DIR"
            .to_owned(),
    })?;
    let place = format!("include/tensorrt-{major}.{minor}");
    home.install_from_crate(&package, &inside, &place)?;
    Ok(home.path.join(place))
}

fn cuda_folders(home: &Home) -> Result<Vec<PathBuf>> {
    let complete = |folder: &PathBuf| {
        ["cuda_runtime_api.h", "cuda.h", "crt/host_defines.h"].iter().all(|name| folder.join(name).is_file())
    };
    if let Some(folder) = system::include_folders().into_iter().find(complete) {
        return Ok(vec![folder]);
    }
    let mut folders = Vec::new();
    for wheel in &pins::CUDA_HEADERS {
        home.install_wheel(wheel)?;
        folders.extend(wheel.contents.iter().map(|(_, place)| home.path.join(place)));
    }
    Ok(folders)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_is_read_in_the_older_form_and_the_newer() {
        let older = "#define NV_TENSORRT_MAJOR 10 //!< major\n#define NV_TENSORRT_MINOR\t3\n";
        assert_eq!(parse_version(older), Some((10, 3)));
        let newer = "#define A 1\n#define B 6\n#define NV_TENSORRT_MAJOR A // a\n#define NV_TENSORRT_MINOR B";
        assert_eq!(parse_version(newer), Some((1, 6)));
        assert_eq!(parse_version("#define NV_TENSORRT_MAJOR\n#define NV_TENSORRT_MINOR X"), None);
    }
}
