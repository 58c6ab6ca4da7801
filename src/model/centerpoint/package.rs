//! Finds the files of one CenterPoint model, in either of the layouts that Autoware ships.
//!
//! In the older one, several models share a folder, and each file has its model's name. In the newer one, each model
//! has a folder, and the files have no name.

use std::path::{Path, PathBuf};

use super::parameters::Parameters;
use crate::{Error, Result};

const PACKAGE: &str = "ml_package.param.yaml";
const SHARED: [&str; 2] = ["detection_class_remapper.param.yaml", "centerpoint_common.param.yaml"];
/// For the encoder and the head: the parameter that may name the file, and how its usual name begins.
const NETWORKS: [(&str, &str); 2] =
    [("encoder_onnx_path", "pts_voxel_encoder"), ("head_onnx_path", "pts_backbone_neck_head")];

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_package(path: &Path) -> bool {
    file_name(path).ends_with(PACKAGE) && !file_name(path).starts_with('.')
}

fn is_network(path: &Path) -> bool {
    NETWORKS.iter().any(|(_, start)| file_name(path).starts_with(start))
}

/// The package files in `folder`, or else in the folders inside it.
fn packages_in(folder: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = entries(folder).filter(|path| is_package(path)).collect();
    if found.is_empty() {
        found.extend(entries(folder).map(|inner| inner.join(PACKAGE)).filter(|path| path.exists()));
    }
    found.sort();
    found
}

/// Whether `path` is meant as a lidar model. It goes by the files' names alone.
pub(crate) fn is_lidar_model(path: &Path) -> bool {
    match path.is_dir() {
        true => !packages_in(path).is_empty() || entries(path).any(|file| is_network(&file)),
        false => is_package(path) || is_network(path),
    }
}

pub(super) struct Package {
    file: PathBuf,
    /// Empty in the newer layout.
    name: String,
}

impl Package {
    pub fn find(source: &Path) -> Result<Self> {
        let mut found = if source.is_dir() { packages_in(source) } else { vec![source.to_owned()] };
        found.retain(|file| is_package(file));
        match &found[..] {
            [] => Err(Error::Invalid(format!(
                "a CenterPoint model is named by its `{PACKAGE}`, or by the folder that holds that file and both networks"
            ))),
            [file] => {
                let name = file_name(file).trim_end_matches(PACKAGE).trim_end_matches('_').to_owned();
                Ok(Self { file: file.clone(), name })
            }
            several => {
                let listing: String = several.iter().map(|file| format!("\n  {}", file.display())).collect();
                Err(Error::Invalid(format!("it holds several models; give one of these:{listing}")))
            }
        }
    }

    /// Those that exist, each of which overrides the ones before it.
    pub fn parameter_files(&self) -> Vec<PathBuf> {
        let shared = SHARED.into_iter().filter_map(|name| {
            let above = self.name.is_empty().then(|| self.file.with_file_name("..").join(name));
            [self.file.with_file_name(name)].into_iter().chain(above).find(|file| file.exists())
        });
        let own = Some(self.file.with_file_name(format!("{}.param.yaml", self.name))).filter(|file| file.exists());
        shared.chain(own).chain([self.file.clone()]).collect()
    }

    /// The encoder's file and the head's. A stated path that holds a launch file's variables is taken to be beside
    /// the package.
    pub fn networks(&self, stated: &Parameters) -> Result<[PathBuf; 2]> {
        let [encoder, head] = NETWORKS.map(|(parameter, start)| -> Result<PathBuf> {
            let usual =
                if self.name.is_empty() { format!("{start}.onnx") } else { format!("{start}_{}.onnx", self.name) };
            let given: String = stated.or(parameter, usual.clone())?;
            let last = given.rsplit('/').next().filter(|last| !last.contains("$("));
            Ok(self.file.with_file_name(if given.contains("$(") { last.unwrap_or(&usual) } else { &given }))
        });
        Ok([encoder?, head?])
    }
}
