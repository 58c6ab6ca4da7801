//! The kernels for keypoints, angles and masks against their references.

use super::*;
use crate::model::head::{Extra, Meaning, Points, Prototypes};

const CLASSES: usize = 3;

/// A head of `count` boxes in planes, as YOLOv8 has them, with seeded values. Sides are up to `largest` pixels.
fn seeded(count: usize, largest: f32, meaning: Meaning, extra: [f32; 2]) -> (Head, Vec<f32>) {
    let (fields, mut random) = (4 + CLASSES + meaning.fields(), Random::new(count as u64));
    let range = |field: usize| match field {
        0 | 1 => [-4.0, NETWORK[field] as f32 + 4.0],
        2 | 3 => [0.1, largest],
        _ if field < 4 + CLASSES => [0.0, 1.0],
        _ => extra,
    };
    let values = (0..FRAMES * fields * count).map(|at| range(at / count % fields));
    let values = values.map(|[low, high]| random.between(low, high)).collect();
    let boxes = View::planes("boxes", fields, count);
    let extra = Some(Extra { view: boxes.skip(4 + CLASSES), meaning });
    let scores = Scores::PerClass(boxes.skip(4), Activation::None);
    let parts = vec![part(count, boxes, Coding::Centre { scale: [1.0; 2], axes: Axes::Xy }, scores)];
    (Head { extra, ..Head::new(CLASSES, true, parts) }, values)
}

#[test]
#[ignore = "needs a GPU"]
fn keypoints_equal_the_reference_for_few_boxes_and_for_many() {
    for (count, fields, data_type) in [(17, 3, DataType::F32), (133, 2, DataType::F16)] {
        let meaning = Meaning::Keypoints(Points { count, fields, scale: [1.0; 2] });
        let (head, values) = seeded(2100, 30.0, meaning, [-9.0, 700.0]);
        let settings: [&[_]; 3] = [
            &[("max_detections", Value::Int(3))],
            &[("max_detections", Value::Int(1500))],
            &[("score_threshold", Value::Int(1))],
        ];
        let totals = kept_alike(&head, Labelling::Best, &[("boxes", data_type, values)], &settings);
        assert!(totals[0] == 3 * FRAMES && totals[1] > 1000 * FRAMES && totals[2] == 0, "{totals:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn oriented_boxes_are_suppressed_as_in_the_reference() {
    let many = ("max_detections", Value::Int(10000));
    let settings: [&[_]; 5] = [
        &[many.clone(), ("iou_threshold", Value::Int(1))],
        std::slice::from_ref(&many),
        &[many.clone(), ("class_agnostic_nms", Value::Bool(true))],
        &[many.clone(), ("class_map", text("0=a,1=a")), ("iou_threshold", Value::Float(0.2))],
        &[("max_detections", Value::Int(7))],
    ];
    for (labelling, needs_nms) in [(Labelling::Best, true), (Labelling::Every, true), (Labelling::Best, false)] {
        let (head, values) = seeded(1500, 90.0, Meaning::Angle, [-7.0, 7.0]);
        let totals = kept_alike(&Head { needs_nms, ..head }, labelling, &[("boxes", DataType::F32, values)], &settings);
        assert!(totals[2] < totals[1] && (totals[1] < totals[0]) == needs_nms && totals[4] == 7 * FRAMES, "{totals:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn only_the_best_oriented_candidates_are_looked_at() {
    let (head, values) = seeded(14_000, 40.0, Meaning::Angle, [0.0, 3.0]);
    let settings: [&[_]; 1] = [&[("score_threshold", Value::Int(0)), ("max_detections", Value::Int(10000))]];
    let totals = kept_alike(&head, Labelling::Every, &[("boxes", DataType::F32, values)], &settings);
    assert!(totals[0] > 1000 * FRAMES, "{totals:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn masks_equal_the_reference_also_where_they_outgrow_their_room() {
    let grid = NETWORK.map(|side| side as usize / 4);
    let cells = grid[0] * grid[1];
    for (count, view, data_type) in
        [(32, View::planes("prototypes", 32, cells), DataType::F32), (5, View::rows("prototypes", 5), DataType::F16)]
    {
        let meaning = Meaning::MaskWeights(Prototypes { view, count, grid, density: [0.25; 2] });
        let (head, values) = seeded(300, 900.0, meaning, [-1.0, 1.0]);
        let prototypes = noise(&mut Random::new(1), count * cells, -1.0, 1.0);
        let outputs = [("boxes", DataType::F32, values), ("prototypes", data_type, prototypes)];
        let settings: [&[_]; 3] = [
            &[("max_detections", Value::Int(2))],
            &[("max_detections", Value::Int(60)), ("iou_threshold", Value::Int(1))],
            &[("score_threshold", Value::Int(1))],
        ];
        assert_eq!(kept_alike(&head, Labelling::Best, &outputs, &settings), [2 * FRAMES, 60 * FRAMES, 0]);
    }
}
