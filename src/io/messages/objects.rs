//! The mapping from tracked objects to `objects` and `objects/points`.

use nalgebra::UnitQuaternion;

use super::layout::*;
use super::mapping::{results, with_covariance};
use crate::data::object::{Cuboid, Object};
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
    Pose {
        position: cuboid.centre.into(),
        orientation: UnitQuaternion::from_euler_angles(0.0, 0.0, cuboid.yaw).into(),
    }
}

pub(crate) fn boxes(header: &Header, objects: &[Object], class_id: ClassId) -> Detection3DArray {
    let map = |Object { id, cuboid, .. }: &Object| Detection3D {
        header: header.clone(),
        results: results(&cuboid.label, class_id, with_covariance(pose(cuboid), cuboid.covariance)),
        bbox: BoundingBox3D { center: pose(cuboid), size: cuboid.size.into() },
        id: id.to_string(),
    };
    Detection3DArray { header: header.clone(), detections: objects.iter().map(map).collect() }
}

pub(crate) fn row(Object { id, cuboid, velocity, .. }: &Object) -> Row {
    let [[x, y, z], [vx, vy, vz]] =
        [cuboid.centre, *velocity].map(|vector| <[f64; 3]>::from(vector).map(|axis| (axis as f32).to_bits()));
    [x, y, z, vx, vy, vz, cuboid.label.score.to_bits(), *id as u32, cuboid.label.class_index]
}

pub(crate) fn points<'a>(header: &Header, rows: &'a [Row]) -> PointCloud2<'a> {
    PointCloud2::packed(header, &FIELDS, (rows.len() as u32, 1), bytemuck::cast_slice(rows))
}
