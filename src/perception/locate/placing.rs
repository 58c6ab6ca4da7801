//! Places the boxes of one frame, with the scan and the transforms that belong to it.

use std::sync::mpsc::Sender;

use nalgebra::{Isometry3, Vector3};

use super::located::{CameraPose, Located};
use super::scans::{Ranges, Scan};
use super::{Camera, Mounting, Position, Sweep, Unlocated};
use crate::Detection;
use crate::data::crop::Crop;
use crate::io::messages::Header;
use crate::perception::transforms::{TransformTree, frame_name};
use crate::settings::ClassSizes;

/// Where the range comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Depth,
    /// With no mounting, the ground is the plane z = 0 of the target frame.
    Ground(Option<Mounting>),
    Lidar,
}

impl Method {
    /// Whether an object's mask gives it a better position than its box does.
    pub(crate) fn uses_masks(self) -> bool {
        self.uses_scans()
    }

    pub(super) fn uses_scans(self) -> bool {
        !matches!(self, Self::Ground(_))
    }
}

/// How one camera's boxes are placed.
#[derive(Clone, Debug)]
pub(crate) struct Placing {
    pub method: Method,
    pub max_range: Option<f64>,
    pub target_frame: Option<String>,
    pub fixed_frame: Option<String>,
    pub sizes: ClassSizes,
}

/// The published boxes of a frame.
#[derive(Debug)]
pub(crate) struct Unplaced<T> {
    pub tag: T,
    pub header: Header,
    /// The part of the frame that was looked at.
    pub region: Crop,
    pub detections: Vec<Detection>,
    /// Gets each detection's distance from the camera, or none at all if the frame has no positions.
    pub ranges: Option<Sender<Vec<Option<f64>>>>,
}

fn camera_in(frame: &str, image: &Header, tree: &TransformTree) -> Result<CameraPose, Unlocated> {
    let pose = tree.lookup(frame, &image.frame_id, image.stamp.ns()).map_err(Unlocated::NoTransform)?;
    Ok(CameraPose { header: Header { stamp: image.stamp, frame_id: frame_name(frame).into() }, pose })
}

impl Placing {
    /// With no limit, no other frames and the default sizes.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn plain(method: Method) -> Self {
        Self { method, max_range: None, target_frame: None, fixed_frame: None, sizes: ClassSizes::default() }
    }

    pub(crate) fn uses_tf(&self) -> bool {
        self.method == Method::Lidar || self.target_frame.is_some() || self.fixed_frame.is_some()
    }

    /// The first of the transforms that a frame needs and that `tree` lacks.
    pub(super) fn missing_transform(
        &self,
        image: &Header,
        scan: Option<&Scan>,
        tree: &TransformTree,
    ) -> Option<Unlocated> {
        let mut frames = self.target_frame.iter().chain(&self.fixed_frame);
        let sweep = scan.filter(|_| self.method == Method::Lidar);
        (frames.find_map(|frame| camera_in(frame, image, tree).err()))
            .or_else(|| self.sweep_to_camera(&sweep?.header, image, tree).err())
    }

    /// Through the fixed frame, this also undoes the robot's motion between the two stamps.
    fn sweep_to_camera(
        &self,
        sweep: &Header,
        image: &Header,
        tree: &TransformTree,
    ) -> Result<Isometry3<f64>, Unlocated> {
        let in_frame = |frame: &str| -> Result<_, String> {
            let camera = tree.lookup(frame, &image.frame_id, image.stamp.ns())?;
            Ok(camera.inv_mul(&tree.lookup(frame, &sweep.frame_id, sweep.stamp.ns())?))
        };
        let fixed = self.fixed_frame.as_ref().filter(|_| sweep.stamp != image.stamp);
        in_frame(fixed.unwrap_or(&image.frame_id)).map_err(Unlocated::NoTransform)
    }

    /// `scan` is an error where the method needs none.
    pub(super) fn place<T>(
        &self,
        Unplaced { tag, header, region, detections, ranges }: Unplaced<T>,
        camera: Result<Camera, Unlocated>,
        scan: Result<&Scan, Unlocated>,
        tree: &TransformTree,
    ) -> Located<T> {
        let own = || Ok(CameraPose { header: header.clone(), pose: Isometry3::identity() });
        let mut frame = Located {
            in_target: self.target_frame.as_ref().map_or_else(own, |target| camera_in(target, &header, tree)),
            in_fixed: self.fixed_frame.as_ref().map(|fixed| camera_in(fixed, &header, tree)),
            positions: Ok(Vec::new()),
            keypoints: Vec::new(),
            doubt: None,
            tag,
            header,
            region,
            detections,
        };
        let limit = |position: Result<Position, Unlocated>| match position? {
            position if self.max_range.is_some_and(|most| position.range() > most) => Err(Unlocated::BeyondRange),
            position => Ok(position),
        };
        let positions = camera.and_then(|camera| match self.method {
            Method::Ground(mounting) => on_ground(&frame, &camera, mounting),
            Method::Depth | Method::Lidar => self.in_scan(&mut frame, &camera, scan?, tree),
        });
        frame.positions = positions.map(|positions| positions.into_iter().map(limit).collect());
        if let Some(ranges) = ranges {
            // Nobody listens unless the frame is drawn.
            let positions = frame.positions.iter().flatten();
            let _ = ranges.send(positions.map(|position| position.as_ref().ok().map(Position::range)).collect());
        }
        frame
    }

    /// With depth, it also gives `frame` its keypoints' places.
    fn in_scan<T>(
        &self,
        frame: &mut Located<T>,
        camera: &Camera,
        scan: &Scan,
        tree: &TransformTree,
    ) -> Result<Vec<Result<Position, Unlocated>>, Unlocated> {
        match &scan.ranges {
            Ranges::Points(points) => {
                let to_camera = self.sweep_to_camera(&scan.header, &frame.header, tree)?;
                let in_fixed = frame.in_fixed.iter().flatten().next();
                let up = in_fixed.map(|camera| camera.pose.inverse_transform_vector(&Vector3::z()));
                Ok(camera.locate_in_sweep(
                    &frame.detections,
                    &Sweep::at(points, &to_camera, up, frame.region.rotation),
                    &self.sizes,
                ))
            }
            Ranges::Depth(depth) => {
                let (depth, detections) = (depth.as_ref().map_err(Clone::clone)?, frame.detections.iter());
                let place = |point| camera.locate_keypoint_in_depth(point, depth).ok();
                frame.keypoints = detections.clone().map(|found| found.keypoints.iter().map(place).collect()).collect();
                frame.doubt = misalignment((&frame.header, frame.region.frame.into()), (&scan.header, depth.size()));
                Ok(detections.map(|found| camera.locate_object_in_depth(found, depth)).collect())
            }
        }
    }
}

fn on_ground<T>(
    frame: &Located<T>,
    camera: &Camera,
    mounting: Option<Mounting>,
) -> Result<Vec<Result<Position, Unlocated>>, Unlocated> {
    let mounting = match mounting {
        Some(mounting) => mounting.turned(frame.region.rotation),
        None => {
            let CameraPose { header, pose } = frame.in_target.as_ref().map_err(Clone::clone)?;
            Mounting::over(pose).ok_or_else(|| Unlocated::UnderGround(header.frame_id.clone()))?
        }
    };
    Ok(frame.detections.iter().map(|found| camera.locate_on_ground(&found.bounds, &mounting)).collect())
}

/// A depth image that is aligned with the image is in its frame, and has its shape.
fn misalignment((image, size): (&Header, (u32, u32)), (depth, depth_size): (&Header, (u32, u32))) -> Option<String> {
    const SHAPE_TOLERANCE: f64 = 0.02;
    let (own, other) = (frame_name(&image.frame_id), frame_name(&depth.frame_id));
    let shape = |(width, height): (u32, u32)| f64::from(width) / f64::from(height);
    let is_stretched = (shape(size) / shape(depth_size) - 1.0).abs() > SHAPE_TOLERANCE;
    (is_stretched || (own != other && !own.is_empty() && !other.is_empty())).then(|| {
        format!(
            "the depth image ({}x{} in `{other:.64}`) is taken to be aligned with the image ({}x{} in `{own:.64}`); \
             if it is not, make the aligned one the depth_topic",
            depth_size.0, depth_size.1, size.0, size.1
        )
    })
}
