//! Which sections of a parameter file apply, and how its values are read.

use super::*;
use crate::settings::Transport;

fn settings(text: &str) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.apply_parsed(&ParameterFile::parse(text)?, Path::new("robot.yaml")).map(|()| settings)
}

#[test]
fn every_wildcard_form_matches_as_in_ros() {
    let matches = |pattern: &str, node| Section { pattern: pattern.into(), parameters: Vec::new() }.matches(node);
    let node = "/robot/head/detector";
    for pattern in ["/**", "**", "/**/detector", "/robot/**", "/robot/*/detector", "/*/*/*", "detector", node] {
        assert!(matches(pattern, node), "{pattern}");
    }
    for pattern in ["/*", "/robot/*", "/detector", "/**/head", "/other/**", "head/detector", "/*/detector"] {
        assert!(!matches(pattern, node), "{pattern}");
    }
    assert!(matches("/**/detector", "/detector") && matches("/*", "/detector"));
}

#[test]
fn nested_namespaces_and_cameras_are_joined() {
    let text = "/**: {ros__parameters: {score_threshold: 1, tracking: Yes, use_sim_time: on, wheel_base: 2}}\n\
        /robot/*: {ros__parameters: {device: 1}}\n\
        /other/*: {ros__parameters: {device: 2}}\n\
        robot:\n  driver: {ros__parameters: {device: /dev/video0, fps: 30}}\n  \
        detector: {ros__parameters: {cameras: [front], front: {transport: compressed}, classes: [0, car]}}\n\
        ---\n/**: {ros__parameters: {iou_threshold: .5}}\n/**: {ros__parameters: {iou_threshold: 6e-1}}\n";
    let found = settings(text).unwrap();
    assert_eq!((found.score_threshold, found.iou_threshold, found.tracking, found.device), (1.0, 0.6, true, 1));
    assert_eq!(found.classes, ["0", "car"]);
    assert_eq!(found.for_camera("front").unwrap().transport, Transport::Compressed);
}

#[test]
fn other_nodes_names_that_resemble_later_settings_are_still_left_to_them() {
    let text =
        "/**: {ros__parameters: {device: 1, enable: true, files: a, manager: b, max_ranges: 3, roi: [1, 2, 3, 4]}}";
    assert_eq!(settings(text).map(|found| (found.device, found.roi)).unwrap(), (1, Some([1, 2, 3, 4])));
}

#[test]
fn renamed_detector_is_told_by_its_parameters() {
    let text = "lidar: {ros__parameters: {rpm: 600, model: vlp16}}\neyes: {ros__parameters: {max_detections: 7}}";
    assert_eq!(settings(text).unwrap().max_detections, 7);
}

#[test]
fn wrong_files_are_refused_with_the_cause() {
    let deep: String = (0..40).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
    for (text, cause) in [
        ("", "empty"),
        ("<!DOCTYPE html><html>", "web page"),
        ("model: a.onnx", "`model` is not under `ros__parameters`"),
        ("detector: {ros_parameters: {model: a}}", "ros_parameters/model"),
        ("detector:\n  ros__parameters:\n    classes: [a\n", "line"),
        ("/**: {ros__parameters: {scor_threshold: 0.5}}", "did you mean `score_threshold`?"),
        ("/**: {ros__parameters: {iou_thr: 0.5}}", "did you mean `iou_threshold`?"),
        ("detector: {ros__parameters: {wheel_base: 2}}", "no setting `wheel_base`"),
        ("detector: {ros__parameters: {score_threshold: high}}", "robot.yaml: score_threshold: expected a number"),
        ("/robot_*/detector: {ros__parameters: {device: 1}}", "`/robot_*/detector`"),
        ("/a/detector: {ros__parameters: {}}\n/b/detector: {ros__parameters: {}}", "/a/detector, /b/detector"),
        ("lidar: {ros__parameters: {rpm: 600}}", "only for lidar"),
        (&deep, "nesting"),
        (&"[".repeat(2_000_000), "nesting"),
    ] {
        let error = settings(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:.80}: {error}");
        fuzz_parameter_file(text.as_bytes());
    }
}

#[test]
fn assignment_is_typed_as_yaml() {
    let value = |name, text| parse_assignment(name, text).unwrap().remove(0).1;
    assert_eq!(value("model", "hf://a/b"), Value::Text("hf://a/b".into()));
    assert_eq!(value("tracking", "True"), Value::Bool(true));
    assert_eq!(value("input_size", "[640, 384]"), Value::List(vec![Value::Int(640), Value::Int(384)]));
    assert_eq!(value("labels", ""), Value::Text(String::new()));
}
