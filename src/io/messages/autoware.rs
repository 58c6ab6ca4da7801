//! Autoware's messages, and the mapping from detections and objects to them.

use nalgebra::{Matrix3, Matrix6, Rotation3};

use super::layout::{Header, PointCloud2, PoseWithCovariance, RegionOfInterest, Vector3};
use super::mapping::with_covariance;
use super::objects::{measured_pose, pose};
use super::schema::{Described, Field, Message, RosType, message, messages};
use crate::Detection;
use crate::data::object::{Box3d, Cuboid, Motion, Object};
use crate::data::road_user::RoadUser;

messages! {
    geometry_msgs/Point32 { x: f32, y: f32, z: f32 }
    geometry_msgs/Polygon { points: Vec<Point32> }
    geometry_msgs/Twist { linear: Vector3, angular: Vector3 }
    geometry_msgs/TwistWithCovariance { twist: Twist, covariance: [[f64; 6]; 6] }
    geometry_msgs/Accel { linear: Vector3, angular: Vector3 }
    geometry_msgs/AccelWithCovariance { accel: Accel, covariance: [[f64; 6]; 6] }
    #[allow(clippy::upper_case_acronyms)]
    unique_identifier_msgs/UUID { uuid: [u8; 16] }

    autoware_perception_msgs/ObjectClassification { label: u8, probability: f32 }
    /// Type 0 is a box.
    autoware_perception_msgs/Shape { r#type: u8, footprint: Polygon, dimensions: Vector3 }
    autoware_perception_msgs/DetectedObjectKinematics {
        pose_with_covariance: PoseWithCovariance,
        has_position_covariance: bool,
        orientation_availability: u8,
        twist_with_covariance: TwistWithCovariance,
        has_twist: bool,
        has_twist_covariance: bool,
    }
    autoware_perception_msgs/DetectedObject {
        existence_probability: f32,
        classification: Vec<ObjectClassification>,
        kinematics: DetectedObjectKinematics,
        shape: Shape,
    }
    autoware_perception_msgs/DetectedObjects { header: Header, objects: Vec<DetectedObject> }
    autoware_perception_msgs/TrackedObjectKinematics {
        pose_with_covariance: PoseWithCovariance,
        twist_with_covariance: TwistWithCovariance,
        acceleration_with_covariance: AccelWithCovariance,
        orientation_availability: u8,
        is_stationary: bool,
    }
    autoware_perception_msgs/TrackedObject {
        object_id: UUID,
        existence_probability: f32,
        classification: Vec<ObjectClassification>,
        kinematics: TrackedObjectKinematics,
        shape: Shape,
    }
    autoware_perception_msgs/TrackedObjects { header: Header, objects: Vec<TrackedObject> }

    tier4_perception_msgs/Feature<'a> { #[serde(borrow)] cluster: PointCloud2<'a>, roi: RegionOfInterest }
    tier4_perception_msgs/DetectedObjectWithFeature<'a> { object: DetectedObject, #[serde(borrow)] feature: Feature<'a> }
    tier4_perception_msgs/DetectedObjectsWithFeature<'a> {
        header: Header,
        #[serde(borrow)]
        feature_objects: Vec<DetectedObjectWithFeature<'a>>,
    }
}

/// The values of `orientation_availability`.
const UNAVAILABLE: u8 = 0;
const SIGN_UNKNOWN: u8 = 1;

fn classification(class: &str) -> Vec<ObjectClassification> {
    let label = RoadUser::of(class).map_or(0, RoadUser::label);
    vec![ObjectClassification { label, probability: 1.0 }]
}

fn shape(cuboid: &Cuboid) -> Shape {
    Shape { dimensions: cuboid.size.into(), ..Shape::default() }
}

/// The boxes of a frame of this width and height, in whole pixels, for Autoware's fusion with a lidar.
pub(crate) fn rois(header: &Header, size: (u32, u32), detections: &[Detection]) -> DetectedObjectsWithFeature<'static> {
    let map = |found: &Detection| {
        let [left, top, right, bottom] = found.bounds.corners().map(|edge| edge.round() as u32);
        let (x_offset, y_offset) = (left.min(size.0), top.min(size.1));
        let (width, height) = (right.min(size.0).saturating_sub(x_offset), bottom.min(size.1).saturating_sub(y_offset));
        DetectedObjectWithFeature {
            object: DetectedObject {
                existence_probability: found.score,
                classification: classification(&found.class),
                ..DetectedObject::default()
            },
            feature: Feature {
                roi: RegionOfInterest { x_offset, y_offset, height, width, do_rectify: false },
                ..Feature::default()
            },
        }
    };
    DetectedObjectsWithFeature { header: header.clone(), feature_objects: detections.iter().map(map).collect() }
}

fn object(cuboid: &Cuboid, kinematics: DetectedObjectKinematics) -> DetectedObject {
    let (existence_probability, classification) = (cuboid.label.score, classification(&cuboid.label.class));
    DetectedObject { existence_probability, classification, kinematics, shape: shape(cuboid) }
}

/// What a camera has placed.
pub(crate) fn detected(header: &Header, cuboids: impl Iterator<Item = Cuboid>) -> DetectedObjects {
    let kinematics = |cuboid: &Cuboid| DetectedObjectKinematics {
        pose_with_covariance: with_covariance(pose(cuboid), cuboid.covariance),
        has_position_covariance: true,
        orientation_availability: UNAVAILABLE,
        ..DetectedObjectKinematics::default()
    };
    DetectedObjects {
        header: header.clone(),
        objects: cuboids.map(|cuboid| object(&cuboid, kinematics(&cuboid))).collect(),
    }
}

/// What a lidar model has found.
pub(crate) fn measured(header: &Header, boxes: &[Box3d]) -> DetectedObjects {
    let kinematics = |found @ Box3d { cuboid, velocity, .. }: &Box3d| {
        let has_variance = cuboid.covariance != Matrix3::zeros();
        let is_long = RoadUser::of(&cuboid.label.class).is_some_and(RoadUser::has_four_wheels);
        DetectedObjectKinematics {
            pose_with_covariance: measured_pose(found),
            has_position_covariance: has_variance,
            orientation_availability: if is_long { SIGN_UNKNOWN } else { UNAVAILABLE },
            twist_with_covariance: velocity.map(|velocity| twist(cuboid.yaw, velocity)).unwrap_or_default(),
            has_twist: velocity.is_some(),
            has_twist_covariance: velocity.is_some() && has_variance,
        }
    };
    DetectedObjects {
        header: header.clone(),
        objects: boxes.iter().map(|found| object(&found.cuboid, kinematics(found))).collect(),
    }
}

pub(crate) fn tracked(header: &Header, objects: &[Object]) -> TrackedObjects {
    let map = |object @ Object { id, cuboid, motion, .. }: &Object| TrackedObject {
        object_id: UUID { uuid: u128::from(*id).to_be_bytes() },
        existence_probability: cuboid.label.score,
        classification: classification(&cuboid.label.class),
        kinematics: TrackedObjectKinematics {
            pose_with_covariance: with_covariance(pose(cuboid), cuboid.covariance),
            twist_with_covariance: twist(cuboid.yaw, (object.velocity, object.velocity_covariance)),
            acceleration_with_covariance: AccelWithCovariance::default(),
            // A vehicle may be reversing.
            orientation_availability: if *motion == Motion::Moving { SIGN_UNKNOWN } else { UNAVAILABLE },
            is_stationary: *motion == Motion::Still,
        },
        shape: shape(cuboid),
    };
    TrackedObjects { header: header.clone(), objects: objects.iter().map(map).collect() }
}

/// Autoware wants the velocity along the object's own axes.
fn twist(yaw: f64, (velocity, spread): (nalgebra::Vector3<f64>, Matrix3<f64>)) -> TwistWithCovariance {
    let turn: Matrix3<f64> = Rotation3::from_euler_angles(0.0, 0.0, -yaw).into();
    let mut covariance = Matrix6::zeros();
    covariance.fixed_view_mut::<3, 3>(0, 0).copy_from(&(turn * spread * turn.transpose()));
    let linear = (turn * velocity).into();
    TwistWithCovariance { twist: Twist { linear, ..Twist::default() }, covariance: covariance.into() }
}
