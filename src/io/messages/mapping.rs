//! The one mapping from detections to `vision_msgs`, for the node and for `replay`.

use std::f64::consts::PI;

use nalgebra::{Isometry3, Matrix3, Matrix6};

use super::layout::*;
use crate::Detection;
use crate::data::crop::Rotation;
use crate::data::object::Label;
use crate::data::position::Position;
use crate::settings::ClassId;

/// The variance of an angle that could be anything: a box shows no orientation.
const UNKNOWN_ANGLE: f64 = PI * PI / 3.0;

pub(super) fn results(found: &Label, class_id: ClassId, pose: PoseWithCovariance) -> Vec<ObjectHypothesisWithPose> {
    let class_id = match class_id {
        ClassId::Name => found.class.to_string(),
        ClassId::Index => found.class_index.to_string(),
    };
    vec![ObjectHypothesisWithPose { hypothesis: ObjectHypothesis { class_id, score: found.score.into() }, pose }]
}

fn id(found: &Detection) -> String {
    found.track_id.map(|id| id.to_string()).unwrap_or_default()
}

fn bounding_box(found: &Detection) -> BoundingBox2D {
    // In f64 these sums are exact, so a reader gets the very corners back.
    let [left, top, right, bottom] = found.bounds.corners().map(f64::from);
    let upright = [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top, 0.0];
    let [x, y, size_x, size_y, theta] = found.oriented.map_or(upright, |turned| turned.numbers().map(f64::from));
    BoundingBox2D { center: Pose2D { position: Point2D { x, y }, theta }, size_x, size_y }
}

/// A frame's boxes, with the image's header on the array and on each of them.
pub(crate) fn detections_2d(header: &Header, detections: &[Detection], class_id: ClassId) -> Detection2DArray {
    let map = |found: &Detection| Detection2D {
        header: header.clone(),
        results: results(&Label::of(found), class_id, PoseWithCovariance::default()),
        bbox: bounding_box(found),
        id: id(found),
    };
    Detection2DArray { header: header.clone(), detections: detections.iter().map(map).collect() }
}

/// A pose whose position has this `covariance`, and whose angles could be anything.
pub(super) fn with_covariance(pose: Pose, covariance: Matrix3<f64>) -> PoseWithCovariance {
    let mut whole = Matrix6::from_diagonal_element(UNKNOWN_ANGLE);
    whole.fixed_view_mut::<3, 3>(0, 0).copy_from(&covariance);
    PoseWithCovariance { pose, covariance: whole.into() }
}

/// A frame's positions, in the frame of `header`, where the camera is at `camera`.
///
/// A box has the camera's axes. Its size is its width, its height, and 0 along the optical axis. For a camera that
/// `rotation` says is on its side, the first two change places.
pub(crate) fn detections_3d(
    header: &Header,
    (camera, rotation): (&Isometry3<f64>, Rotation),
    placed: &[(&Detection, Position)],
    class_id: ClassId,
) -> Detection3DArray {
    let map = |(found, position): &(&Detection, Position)| {
        let (centre, covariance) = position.seen_from(camera);
        let pose = Pose { position: centre.into(), orientation: camera.rotation.into() };
        let [x, y] = rotation.swap([position.width, position.height]);
        Detection3D {
            header: header.clone(),
            results: results(&Label::of(found), class_id, with_covariance(pose, covariance)),
            bbox: BoundingBox3D { center: pose, size: [x, y, 0.0].into() },
            id: id(found),
        }
    };
    Detection3DArray { header: header.clone(), detections: placed.iter().map(map).collect() }
}

/// The classes that can be reported, as `Rules::labels` gives them.
pub(crate) fn label_info<'a>(
    header: &Header,
    labels: impl IntoIterator<Item = (u32, &'a str)>,
    threshold: f32,
) -> LabelInfo {
    // `limits::CLASSES` keeps every index within 16 bits.
    let class =
        |(index, name): (u32, &str)| Some(VisionClass { class_id: index.try_into().ok()?, class_name: name.into() });
    LabelInfo { header: header.clone(), class_map: labels.into_iter().filter_map(class).collect(), threshold }
}

/// Says what detects, and where its class names are found.
pub(crate) fn vision_info(header: &Header, method: &str, database_location: &str) -> VisionInfo {
    let (method, database_location) = (method.into(), database_location.into());
    VisionInfo { header: header.clone(), method, database_location, database_version: 0 }
}

#[cfg(test)]
mod tests {
    use super::super::{decode, encode};
    use super::*;

    #[test]
    fn a_box_becomes_its_centre_and_size_under_the_image_s_header() {
        let header = Header { stamp: Time { sec: 3, nanosec: 4 }, frame_id: "front".into() };
        let plain = Detection::new(2, "car", 0.5, [10.0, 20.0, 40.0, 100.0].into());
        let found = [Detection { track_id: Some(7), ..plain.clone() }, plain];
        let array: Detection2DArray = decode(&encode(&detections_2d(&header, &found, ClassId::Name))).unwrap();
        let [tracked, untracked] = &array.detections[..] else { panic!("{array:?}") };
        let BoundingBox2D { center, size_x, size_y } = &tracked.bbox;
        assert_eq!([center.position.x, center.position.y, *size_x, *size_y], [25.0, 60.0, 30.0, 80.0]);
        assert_eq!((&array.header, &tracked.header), (&header, &header));
        assert_eq!((&*tracked.id, &*untracked.id), ("7", ""));
        assert_eq!(tracked.results[0].hypothesis, ObjectHypothesis { class_id: "car".into(), score: 0.5 });
        assert_eq!(detections_2d(&header, &found, ClassId::Index).detections[0].results[0].hypothesis.class_id, "2");
    }

    #[test]
    fn a_position_fills_the_box_the_pose_and_the_top_left_of_the_covariance() {
        let covariance = [[1.0, 0.1, 0.2], [0.1, 2.0, 0.3], [0.2, 0.3, 3.0]];
        let position = Position { centre: [1.0, 2.0, 3.0], width: 0.5, height: 1.5, covariance };
        let found = Detection { track_id: Some(7), ..Detection::new(0, "person", 0.5, [0.0; 4].into()) };
        let array = detections_3d(
            &Header::default(),
            (&Isometry3::identity(), Rotation::None),
            &[(&found, position)],
            ClassId::Name,
        );
        let Detection3D { results, bbox, id, .. } = &array.detections[0];
        assert_eq!((bbox.center.position.z, bbox.center.orientation.w, &**id), (3.0, 1.0, "7"));
        assert_eq!((bbox.size, results[0].pose.pose), (Vector3 { x: 0.5, y: 1.5, z: 0.0 }, bbox.center));
        let flat = results[0].pose.covariance.as_flattened();
        assert_eq!([flat[0], flat[8], flat[14], flat[21], flat[3]], [1.0, 0.3, 3.0, UNKNOWN_ANGLE, 0.0]);
    }
}
