//! The mapping from tracked objects to `objects` and `objects/points`, and from a lidar's boxes to `detections_3d`.

use nalgebra::UnitQuaternion;

use super::layout::*;
use super::mapping::{results, with_covariance};
use crate::data::object::{Box3d, Cuboid, Object};
use crate::settings::ClassId;

const FIELDS: [(&str, u8); 9] = {
    let (float, whole) = (PointField::FLOAT32, PointField::UINT32);
    [
        ("x", float),
        ("y", float),
        ("z", float),
        ("vx", float),
        ("vy", float),
        ("vz", float),
        ("score", float),
        ("id", whole),
        ("class", whole),
    ]
};

/// The bits of one object's [`FIELDS`].
pub(crate) type Row = [u32; FIELDS.len()];

pub(super) fn pose(cuboid: &Cuboid) -> Pose {
    Pose { position: cuboid.centre.into(), orientation: UnitQuaternion::from_euler_angles(0.0, 0.0, cuboid.yaw).into() }
}

/// With the variances that its model gives, and zeros for the others.
pub(super) fn measured_pose(Box3d { cuboid, yaw_variance, .. }: &Box3d) -> PoseWithCovariance {
    let mut measured = with_covariance(pose(cuboid), cuboid.covariance);
    (3..6).zip([0.0, 0.0, *yaw_variance]).for_each(|(angle, variance)| measured.covariance[angle][angle] = variance);
    measured
}

fn detection(header: &Header, cuboid: &Cuboid, results: Vec<ObjectHypothesisWithPose>, id: String) -> Detection3D {
    let bbox = BoundingBox3D { center: pose(cuboid), size: cuboid.size.into() };
    Detection3D { header: header.clone(), results, bbox, id }
}

pub(crate) fn boxes(header: &Header, objects: &[Object], class_id: ClassId) -> Detection3DArray {
    let map = |Object { id, cuboid, .. }: &Object| {
        let results = results(&cuboid.label, class_id, with_covariance(pose(cuboid), cuboid.covariance));
        detection(header, cuboid, results, id.to_string())
    };
    Detection3DArray { header: header.clone(), detections: objects.iter().map(map).collect() }
}

/// What a lidar model found in one sweep.
pub(crate) fn found(header: &Header, boxes: &[Box3d], class_id: ClassId) -> Detection3DArray {
    let map = |one: &Box3d| {
        detection(header, &one.cuboid, results(&one.cuboid.label, class_id, measured_pose(one)), String::new())
    };
    Detection3DArray { header: header.clone(), detections: boxes.iter().map(map).collect() }
}

pub(crate) fn row(Object { id, cuboid, velocity, .. }: &Object) -> Row {
    let [[x, y, z], [vx, vy, vz]] =
        [cuboid.centre, *velocity].map(|vector| <[f64; 3]>::from(vector).map(|axis| (axis as f32).to_bits()));
    [x, y, z, vx, vy, vz, cuboid.label.score.to_bits(), *id as u32, cuboid.label.class_index]
}

pub(crate) fn points<'a>(header: &Header, rows: &'a [Row]) -> PointCloud2<'a> {
    PointCloud2::packed(header, &FIELDS, (rows.len() as u32, 1), bytemuck::cast_slice(rows))
}
