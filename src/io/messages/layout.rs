//! The ROS messages that we read and write. Each declaration gives the struct, its CDR, its schema and its hash.

use super::schema::{Described, Field, Message, RosType, message, messages};

const NS_PER_S: i64 = 1_000_000_000;

messages! {
    #[derive(Copy)]
    builtin_interfaces/Time { sec: i32, nanosec: u32 }
    std_msgs/Header { stamp: Time, frame_id: String }

    #[derive(Copy)]
    geometry_msgs/Vector3 { x: f64, y: f64, z: f64 }
    #[derive(Copy)]
    geometry_msgs/Quaternion { x: f64 = 0, y: f64 = 0, z: f64 = 0, w: f64 = 1 }
    #[derive(Copy)]
    geometry_msgs/Pose { position: Vector3 as "geometry_msgs/Point", orientation: Quaternion }
    /// The covariance is that of x, y, z, then the three rotations.
    geometry_msgs/PoseWithCovariance { pose: Pose, covariance: [[f64; 6]; 6] }
    geometry_msgs/Transform { translation: Vector3, rotation: Quaternion }
    geometry_msgs/TransformStamped { header: Header, child_frame_id: String, transform: Transform }
    tf2_msgs/TFMessage { transforms: Vec<TransformStamped> }

    /// A raw picture or depth map, whose pixels stay in the buffer that it was decoded from.
    sensor_msgs/Image<'a> {
        header: Header,
        height: u32,
        width: u32,
        encoding: String,
        is_bigendian: u8,
        step: u32,
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
    }
    /// A JPEG or PNG, whose bytes stay in the buffer that it was decoded from.
    sensor_msgs/CompressedImage<'a> { header: Header, format: String, #[serde(with = "serde_bytes")] data: &'a [u8] }
    sensor_msgs/RegionOfInterest { x_offset: u32, y_offset: u32, height: u32, width: u32, do_rectify: bool }
    sensor_msgs/PointField { name: String, offset: u32, datatype: u8, count: u32 }
    /// Points whose bytes stay in the buffer that they were decoded from.
    sensor_msgs/PointCloud2<'a> {
        header: Header,
        height: u32,
        width: u32,
        fields: Vec<PointField>,
        is_bigendian: bool,
        point_step: u32,
        row_step: u32,
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
        is_dense: bool,
    }
    sensor_msgs/CameraInfo {
        header: Header,
        height: u32,
        width: u32,
        distortion_model: String,
        d: Vec<f64>,
        k: [f64; 9],
        r: [f64; 9],
        p: [f64; 12],
        binning_x: u32,
        binning_y: u32,
        roi: RegionOfInterest,
    }

    /// One packet of video, as `ffmpeg_image_transport` sends it.
    ffmpeg_image_transport_msgs/FFMPEGPacket<'a> {
        header: Header,
        width: i32,
        height: i32,
        encoding: String,
        pts: u64,
        flags: u8,
        is_bigendian: bool,
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
    }
    /// One packet of video. Its first two fields are laid out as a `Header` is.
    foxglove_msgs/CompressedVideo<'a> {
        timestamp: Time,
        frame_id: String,
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
        format: String,
    }

    vision_msgs/ObjectHypothesis { class_id: String, score: f64 }
    vision_msgs/ObjectHypothesisWithPose { hypothesis: ObjectHypothesis, pose: PoseWithCovariance }
    vision_msgs/Point2D { x: f64, y: f64 }
    vision_msgs/Pose2D { position: Point2D, theta: f64 }
    vision_msgs/BoundingBox2D { center: Pose2D, size_x: f64, size_y: f64 }
    vision_msgs/Detection2D { header: Header, results: Vec<ObjectHypothesisWithPose>, bbox: BoundingBox2D, id: String }
    vision_msgs/Detection2DArray { header: Header, detections: Vec<Detection2D> }
    vision_msgs/BoundingBox3D { center: Pose, size: Vector3 }
    vision_msgs/Detection3D { header: Header, results: Vec<ObjectHypothesisWithPose>, bbox: BoundingBox3D, id: String }
    vision_msgs/Detection3DArray { header: Header, detections: Vec<Detection3D> }
    vision_msgs/VisionInfo { header: Header, method: String, database_location: String, database_version: i32 }
    vision_msgs/VisionClass { class_id: u16, class_name: String }
    vision_msgs/LabelInfo { header: Header, class_map: Vec<VisionClass>, threshold: f32 }
}

impl PointField {
    pub(crate) const UINT32: u8 = 6;
    pub(crate) const FLOAT32: u8 = 7;
}

impl From<[f64; 3]> for Vector3 {
    fn from([x, y, z]: [f64; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<nalgebra::Vector3<f64>> for Vector3 {
    fn from(vector: nalgebra::Vector3<f64>) -> Self {
        Self { x: vector.x, y: vector.y, z: vector.z }
    }
}

impl From<Vector3> for [f64; 3] {
    fn from(Vector3 { x, y, z }: Vector3) -> Self {
        [x, y, z]
    }
}

impl From<nalgebra::UnitQuaternion<f64>> for Quaternion {
    fn from(turn: nalgebra::UnitQuaternion<f64>) -> Self {
        Self { x: turn.i, y: turn.j, z: turn.k, w: turn.w }
    }
}

impl Time {
    /// The stamp `ns` nanoseconds after the epoch. Seconds that do not fit saturate.
    pub(crate) fn from_ns(ns: i64) -> Self {
        let sec = ns.div_euclid(NS_PER_S).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        Self { sec, nanosec: ns.rem_euclid(NS_PER_S) as u32 }
    }

    /// Nanoseconds since the epoch.
    pub(crate) fn ns(self) -> i64 {
        i64::from(self.sec) * NS_PER_S + i64::from(self.nanosec)
    }
}

#[cfg(test)]
mod tests {
    use super::super::find_type;
    use super::*;

    #[test]
    fn hashes_equal_those_that_rosidl_generates() {
        for (name, hash) in [
            ("vision_msgs/msg/Detection2DArray", "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"),
            ("vision_msgs/msg/LabelInfo", "3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783"),
            ("vision_msgs/msg/VisionInfo", "95d3116a17484ad91c9a2686e1d54890bbfc3ff6c6a2de137738c4950d45d284"),
            ("sensor_msgs/msg/Image", "d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47"),
            ("sensor_msgs/msg/CompressedImage", "15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a"),
            ("sensor_msgs/msg/CameraInfo", "b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275"),
        ] {
            assert_eq!(find_type(name).map(RosType::hash), Some(format!("RIHS01_{hash}")), "{name}");
        }
        assert!(find_type("nav_msgs/msg/Odometry").is_none());
    }

    #[test]
    fn a_definition_holds_each_nested_type_once() {
        let text = Detection3DArray::ROS_TYPE.definition();
        assert!(text.starts_with("std_msgs/Header header\nvision_msgs/Detection3D[] detections\n===="));
        for nested in text.split([' ', '[', '\n']).filter(|word| word.contains('/')) {
            assert_eq!(text.matches(&format!("MSG: {nested}\n")).count(), 1, "{nested}");
        }
    }

    #[test]
    fn a_definition_has_the_defaults_the_flat_arrays_and_the_other_names() {
        let text = PoseWithCovariance::ROS_TYPE.definition();
        assert!(text.starts_with("geometry_msgs/Pose pose\nfloat64[36] covariance\n"), "{text}");
        assert!(text.contains("MSG: geometry_msgs/Point\nfloat64 x\n") && !text.contains("Vector3"), "{text}");
        assert!(text.ends_with("float64 x 0\nfloat64 y 0\nfloat64 z 0\nfloat64 w 1\n"), "{text}");
    }
}
