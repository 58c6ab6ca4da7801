//! Takes what is found in KITTI's sweeps to the camera's frame, in which KITTI's labels are.

use std::path::Path;

use nalgebra::{Matrix3, Matrix3x4, Point3};

use super::kitti::number_in;
use super::scenes::{Scenes, Solid};
use crate::base::{files, limits};
use crate::data::object::Box3d;
use crate::{Error, Result};

struct Calibration {
    to_camera: Matrix3x4<f64>,
    projection: Matrix3x4<f64>,
}

impl Calibration {
    /// It is `calib/000008.txt` for `velodyne/000008.bin`, or else `000008.calib.txt` beside the sweep.
    fn of(sweep: &Path) -> Result<Self> {
        let beside = sweep.with_extension("calib.txt");
        let apart = sweep.with_file_name("../calib").join(sweep.file_name().unwrap_or_default()).with_extension("txt");
        let missing = || {
            let places = format!("{} or {}", apart.display(), beside.display());
            Error::file(sweep, format!("has no calibration, which KITTI's labels need: there is no {places}"))
        };
        let path = [&apart, &beside].into_iter().find(|path| path.exists()).ok_or_else(missing)?;
        let text = files::read_text(path, limits::TEXT_BYTES)?;
        let matrix = |name: &str, count: usize| {
            let words = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default();
            let numbers =
                words.split_whitespace().map(|word| word.parse().ok().filter(|number: &f64| number.is_finite()));
            let numbers = numbers.collect::<Option<Vec<_>>>().filter(|numbers| numbers.len() == count);
            numbers.ok_or_else(|| Error::file(path, format!("has no line `{name}:` of {count} numbers")))
        };
        Ok(Self {
            to_camera: Matrix3::from_row_slice(&matrix("R0_rect", 9)?)
                * Matrix3x4::from_row_slice(&matrix("Tr_velo_to_cam", 12)?),
            projection: Matrix3x4::from_row_slice(&matrix("P2", 12)?),
        })
    }

    /// `None` outside the picture, where nothing is labelled. The picture's middle is taken for its optical axis.
    fn solid(&self, Box3d { cuboid, .. }: &Box3d) -> Option<Solid> {
        let centre = Point3::from(self.to_camera * cuboid.centre.push(1.0));
        let pixel = self.projection * centre.to_homogeneous();
        let is_seen = pixel.z > 0.0 && (0.0..2.0 * self.projection.m13).contains(&(pixel.x / pixel.z));
        is_seen.then(|| Solid { class: cuboid.label.class.to_string(), score: cuboid.label.score.into(), centre })
    }
}

/// Adds the `boxes` of the file `sweep` to `set`, under the number in its name.
pub(super) fn add(set: &mut Scenes, sweep: &Path, boxes: &[Box3d]) -> Result<()> {
    let number =
        number_in(sweep).ok_or_else(|| Error::file(sweep, "has no frame's number in its name, as 000008.bin has"))?;
    if set.scenes.contains_key(&number) {
        return Err(Error::file(sweep, "has the number of another file"));
    }
    let calibration = Calibration::of(sweep)?;
    set.scenes.entry(number).or_default().solids.extend(boxes.iter().filter_map(|found| calibration.solid(found)));
    Ok(())
}
