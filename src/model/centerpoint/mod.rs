//! Autoware's CenterPoint, a lidar model: its two networks, and what its parameter files say of them.

mod package;
mod parameters;
mod tensors;

use std::path::{Path, PathBuf};

use crate::data::road_user::RoadUser;
use crate::onnx::Graph;
use crate::settings::Precision;
use crate::{Error, Result, Settings, limits};
use package::Package;
pub(crate) use package::is_lidar_model;
use parameters::Parameters;
pub(crate) use tensors::{Expected, MAPS, Shapes};

/// A pillar keeps its first so many points.
pub(crate) const PILLAR_POINTS: usize = 32;

/// The pillars that space is cut into.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Grid {
    /// In metres. A point is inside if it is at least `min`, and less than `max`.
    pub min: [f32; 3],
    pub max: [f32; 3],
    pub pillar: [f32; 3],
    /// Along x and along y.
    pub cells: [u32; 2],
    /// The pillars along each side of one cell of the head's maps.
    pub downsample: u32,
    pub max_pillars: u32,
    /// The numbers that the encoder takes for each point: 9, 10 or 11.
    pub features: u32,
}

impl Grid {
    /// The cells of the head's maps, along x and along y.
    pub fn map_cells(&self) -> [u32; 2] {
        self.cells.map(|cells| cells / self.downsample)
    }

    pub fn uses_intensity(&self) -> bool {
        self.features == 11
    }
}

/// A box of the class `from` whose footprint has this area, in square metres, is reported as `to`.
pub(crate) struct Remapping {
    pub from: usize,
    pub to: usize,
    pub area: std::ops::RangeInclusive<f64>,
}

/// What turns the head's maps into boxes.
pub(crate) struct Decoding {
    /// Where each band of distance from the origin ends, in metres. Nothing beyond the last is reported.
    pub bands: Vec<f32>,
    /// For each band, the least score of each of the network's classes.
    pub scores: Vec<Vec<f32>>,
    /// For each of those classes, the least length of the vector that gives a box's direction.
    pub yaw_norms: Vec<f32>,
    pub circle_radius: f32,
    pub iou_threshold: f64,
    pub iou_reach: f64,
    pub remappings: Vec<Remapping>,
    pub has_variance: bool,
    pub has_twist: bool,
}

pub(crate) struct CenterPoint {
    /// Its first axis may be open. All other axes of both networks' inputs are fixed.
    pub encoder: Graph,
    pub head: Graph,
    pub shapes: Shapes,
    pub grid: Grid,
    /// The most points of all sweeps together.
    pub max_points: u32,
    pub decoding: Decoding,
    /// The network's classes, and then any that only remapping gives.
    pub labels: Vec<String>,
    /// Its networks and its parameter files.
    pub files: Vec<PathBuf>,
    /// What was taken and why, a line for each topic.
    notes: Vec<String>,
}

impl CenterPoint {
    /// Opens `settings.model`, and logs what was taken for it.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        settings.validate()?;
        let model = Self::open(&settings.model, settings).map_err(|error| error.in_file(&settings.model))?;
        tracing::info!("{}", model.summary(&settings.model));
        Ok(model)
    }

    fn open(source: &Path, settings: &Settings) -> Result<Self> {
        let package = Package::find(source)?;
        let parameter_files = package.parameter_files();
        let stated = Parameters::read(&parameter_files)?;
        let mut labels: Vec<String> = stated.required("class_names")?;
        if labels.is_empty() {
            return Err(stated.refuse("class_names", "is empty"));
        }
        limits::LIDAR_CLASSES.check(labels.len())?;
        let (grid, decoding) = (grid(&stated)?, decoding(&stated, &mut labels)?);
        let paths = package.networks(&stated)?;
        let ((mut encoder, of_encoder), (mut head, of_head)) =
            (Graph::open_listing(&paths[0])?, Graph::open_listing(&paths[1])?);
        let files = [of_encoder, of_head, parameter_files].concat();
        let shapes = Shapes::settle([&mut encoder, &mut head], &paths, &stated, &grid, &decoding)?;
        let max_points: u32 = stated.or("cloud_capacity", 2_000_000)?;
        limits::POINTS.check(max_points)?;

        if stated.or("trt_precision", Precision::Fp16)? == Precision::Fp32 && settings.precision != Precision::Fp32 {
            tracing::warn!("{} is not taken: set `precision: fp32` for that", stated.describe("trt_precision"));
        }
        let Grid { min, max, pillar, cells: [columns, rows], max_pillars, features, .. } = grid;
        let notes = vec![
            format!("format: Autoware's CenterPoint, with {}", stated.file_names()),
            format!("encoder: {}; {}", paths[0].display(), encoder.summary()),
            format!("head: {}; {}", paths[1].display(), head.summary()),
            format!("input: up to {max_points} points from {min:?} to {max:?} m, with {features} features each"),
            format!("pillars: up to {max_pillars} of {columns}x{rows}, each {pillar:?} m"),
            format!("labels: {}", labels.join(", ")),
            match settings.lidar_threshold() {
                Some(threshold) => format!("scores: from {threshold}, by score_threshold"),
                None => format!("scores: from {:?} within {} m, by the model", decoding.scores[0], decoding.bands[0]),
            },
            format!(
                "sweeps: Autoware would add {}, and past_sweeps is {}",
                stated.or("num_past_frames", 1u32)?,
                settings.past_sweeps
            ),
        ];
        Ok(Self { encoder, head, shapes, grid, max_points, decoding, labels, files, notes })
    }

    pub fn summary(&self, source: &Path) -> String {
        format!("model: {}\n  {}", source.display(), self.notes.join("\n  "))
    }
}

fn grid(stated: &Parameters) -> Result<Grid> {
    let range: [f32; 6] = stated.numbers("point_cloud_range")?;
    let pillar: [f32; 3] = stated.numbers("voxel_size")?;
    let [min, max] = [0, 3].map(|first| [0, 1, 2].map(|axis| range[first + axis]));
    let counts = [0, 1, 2].map(|axis| (max[axis] - min[axis]) / pillar[axis]);
    let is_whole = |count: &f32| *count > 0.5 && (count - count.round()).abs() < 0.01;
    if !counts.iter().all(is_whole) || counts[2].round() != 1.0 || pillar.iter().any(|side| *side <= 0.0) {
        let problem =
            format!("does not cut {} into whole pillars of its full height", stated.describe("point_cloud_range"));
        return Err(stated.refuse("voxel_size", &problem));
    }
    let cells = [0, 1].map(|axis| counts[axis].round() as u32);
    limits::PILLAR_CELLS.check(u64::from(cells[0]) * u64::from(cells[1]))?;
    let (downsample, max_pillars): (u32, u32) =
        (stated.required("downsample_factor")?, stated.required("max_voxel_size")?);
    if downsample == 0 || cells.iter().any(|cells| cells % downsample != 0) {
        return Err(stated.refuse("downsample_factor", &format!("does not divide a grid of {cells:?}")));
    }
    if max_pillars == 0 {
        return Err(stated.refuse("max_voxel_size", "leaves no room for a pillar"));
    }
    limits::PILLARS.check(max_pillars)?;
    let features = stated.required("encoder_in_feature_size")?;
    match (features, stated.or("point_feature_size", if features == 11 { 5u32 } else { 4 })?) {
        (9 | 10, 4) | (11, 5) => Ok(Grid { min, max, pillar, cells, downsample, max_pillars, features }),
        (9..=11, _) => {
            let problem =
                format!("does not go with {}: 9 and 10 need 4, and 11 needs 5", stated.describe("point_feature_size"));
            Err(stated.refuse("encoder_in_feature_size", &problem))
        }
        _ => Err(stated.refuse("encoder_in_feature_size", "is not 9, 10 or 11")),
    }
}

/// What the files leave out has Autoware's usual value. The classes that remapping gives are added to `labels`.
fn decoding(stated: &Parameters, labels: &mut Vec<String>) -> Result<Decoding> {
    let bands = stated.list("distance_bin_upper_limits", None)?.unwrap_or(vec![50.0, 90.0, 121.0, 200.0]);
    limits::DISTANCE_BANDS.check(bands.len())?;
    if bands.is_empty() || !bands.is_sorted() {
        return Err(stated.refuse("distance_bin_upper_limits", "must be rising distances"));
    }
    // Earlier versions state one score for all classes, or one for each.
    let for_all = vec![stated.or("score_threshold", 0.35)? as f32; labels.len()];
    let mut scores = vec![stated.list("score_thresholds", Some(labels.len()))?.unwrap_or(for_all); bands.len()];
    for (class, name) in labels.iter().enumerate() {
        let own = stated.list(&format!("min_confidence_scores.{name}"), Some(bands.len()))?;
        scores.iter_mut().zip(own.into_iter().flatten()).for_each(|(band, score)| band[class] = score);
    }
    let usual_norm = |name: &String| if RoadUser::of(name) == Some(RoadUser::Pedestrian) { 0.0 } else { 0.3 };
    let yaw_norms = stated.list("yaw_norm_thresholds", Some(labels.len()))?;
    Ok(Decoding {
        bands,
        scores,
        yaw_norms: yaw_norms.unwrap_or_else(|| labels.iter().map(usual_norm).collect()),
        circle_radius: stated.or("circle_nms_dist_threshold", 0.5f64)?.max(0.0) as f32,
        iou_threshold: stated.or("iou_nms_threshold", 0.1)?,
        iou_reach: stated.or("iou_nms_search_distance_2d", 10.0)?,
        remappings: remappings(stated, labels)?,
        has_variance: stated.or("has_variance", false)?,
        has_twist: stated.or("has_twist", false)?,
    })
}

/// Autoware states them as three square matrices over its own labels, with a row for each class that is found.
fn remappings(stated: &Parameters, labels: &mut Vec<String>) -> Result<Vec<Remapping>> {
    use RoadUser::{Bus, Car, Trailer, Truck};
    const ALLOWED: &str = "allow_remapping_by_area_matrix";
    let mut rules = vec![(Car, Truck, 12.1..=36.0)];
    rules.extend([Car, Truck, Bus].map(|from| (from, Trailer, 36.0..=999.999)));
    if let Some(allowed) = stated.list(ALLOWED, None)? {
        let side = allowed.len().isqrt();
        if side * side != allowed.len() {
            return Err(stated.refuse(ALLOWED, "is not a square matrix"));
        }
        let areas = |name| {
            stated.list(name, Some(allowed.len()))?.ok_or_else(|| Error::Invalid(format!("{ALLOWED} needs {name}")))
        };
        let (least, most) = (areas("min_area_matrix")?, areas("max_area_matrix")?);
        let rule = |at: usize| {
            let (from, to) = (RoadUser::with_label(at / side)?, RoadUser::with_label(at % side)?);
            Some((from, to, f64::from(least[at])..=f64::from(most[at])))
        };
        rules = (0..allowed.len()).filter(|&at| allowed[at] != 0.0).filter_map(rule).collect();
    }
    let (found, mut remappings) = (labels.clone(), Vec::new());
    for (kind, target, area) in rules {
        for from in (0..found.len()).filter(|&class| RoadUser::of(&found[class]) == Some(kind)) {
            let known = labels.iter().position(|name| RoadUser::of(name) == Some(target));
            labels.extend(known.is_none().then(|| target.to_string()));
            remappings.push(Remapping { from, to: known.unwrap_or(labels.len() - 1), area: area.clone() });
        }
    }
    Ok(remappings)
}
