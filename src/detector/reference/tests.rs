//! Properties of the resize, its inverse, decoding and NMS.

use image::imageops;
use proptest::prelude::*;

use super::nms::suppress;
use super::testing::{cropped, preprocessed, recipe, rules, seeded_crop};
use super::*;
use crate::base::choice::Choice;
use crate::data::crop::Crop;
use crate::data::detection::iou;
use crate::data::frame::testing::{Seeded, config};
use crate::model::head::{Activation, Axes, Coding, Head, Part, Scores, View};
use crate::model::preprocess::{Layout, Preprocess, Resize};
use crate::settings::Value;
use crate::{Encoding, Frame};

fn candidate() -> impl Strategy<Value = Candidate> {
    (0.0..50f32, 0.0..50f32, 1.0..40f32, 1..8u8, 0..3u32).prop_map(|(x, y, side, score, class)| Candidate {
        bounds: NetworkBox([x, y, x + side, y + side]),
        score: f32::from(score) / 8.0,
        class,
        row: 0,
    })
}

proptest! {
    #![proptest_config(config(300))]

    /// Bilinear interpolation of a ramp is the ramp, so each network pixel says where it came from.
    #[test]
    fn the_inverse_finds_the_source_of_each_pixel(
        resize in prop::sample::select(Resize::ALL), width in 20..256u32, height in 20..256u32,
        network in (32..100u32, 32..100u32),
    ) {
        let pixels: Vec<u8> = (0..height).flat_map(|y| (0..width).flat_map(move |x| [x as u8, y as u8, 255])).collect();
        let recipe = recipe(network.0, network.1, resize);
        let input = preprocessed(&Frame::new(&pixels, width, height, width as usize * 3, Encoding::Rgb8)?, &recipe);
        let (placement, plane) = (Placement::new(&recipe, Crop::whole([width, height])), input.len() / 3);
        let inside = (0..plane).filter(|at| input[2 * plane + at] > 0.99);
        prop_assert_eq!(inside.clone().count() as u32, placement.size[0] * placement.size[1]);
        for at in inside {
            let [x, y] = [at as u32 % network.0, at as u32 / network.0].map(|position| position as f32 + 0.5);
            let back = placement.to_source(NetworkBox([x, y, x, y])).centre();
            for axis in 0..2 {
                // A letterbox rounds its size by up to one network pixel, and the edges are clamped.
                let slack = 0.51 + if resize == Resize::Stretch { 0.0 } else { placement.source[axis] as f32 / placement.size[axis] as f32 };
                prop_assert!((input[axis * plane + at] * 255.0 + 0.5 - back[axis]).abs() <= slack);
            }
        }
    }

    #[test]
    fn a_crop_gives_the_input_of_the_picture_that_was_cut_and_turned_first(
        encoding in prop::sample::select(Encoding::ALL), resize in prop::sample::select(Resize::ALL),
        size in [3..70u32, 3..70u32], network in (4..50u32, 4..50u32), channels_last: bool, seed: u64,
    ) {
        let (seeded, crop) = (Seeded::new(encoding, size[0], size[1], 3, seed), seeded_crop(size, seed));
        let layout = if channels_last { Layout::Nhwc } else { Layout::Nchw };
        let (recipe, window) = (Preprocess { layout, ..recipe(network.0, network.1, resize) }, crop.window);
        let mut upright =
            imageops::crop_imm(&seeded.frame().to_rgb()?, window.left, window.top, window.width, window.height).to_image();
        (0..crop.rotation.degrees() / 90).for_each(|_| upright = imageops::rotate90(&upright));
        let (width, height) = upright.dimensions();
        let expected = preprocessed(&Frame::new(&upright, width, height, width as usize * 3, Encoding::Rgb8)?, &recipe);
        for (found, expected) in cropped(&seeded.frame(), crop, &recipe).into_iter().zip(expected) {
            prop_assert!((found - expected).abs() < 1e-6, "{} is not {} for {:?}", found, expected, crop);
        }
    }

    #[test]
    fn boxes_come_back_inside_any_picture(
        resize in prop::sample::select(Resize::ALL), source in [1..=32_768u32, 1..=32_768u32], side in 1..=8_192u32,
        corners in [-1e30..1e30f32, -9e3..9e3f32, -9e3..9e3f32, -9e3..9e3f32],
    ) {
        let placement = Placement::new(&recipe(side, side, resize), Crop::whole(source));
        for (at, edge) in placement.to_source(NetworkBox(corners)).corners().into_iter().enumerate() {
            prop_assert!((0.0..=source[at % 2] as f32).contains(&edge));
            prop_assert!(placement.frame_tap(at % 2, placement.size[at % 2] - 1).second < source[at % 2] as usize);
        }
    }

    #[test]
    fn nms_keeps_just_the_boxes_that_no_better_kept_one_overlaps(
        all in prop::collection::vec(candidate(), 0..60), threshold in 0.0..1.0f32, agnostic: bool, most in 1..20usize,
    ) {
        let mut changes = vec![("iou_threshold", Value::Float(threshold.into())), ("class_agnostic_nms", Value::Bool(agnostic))];
        let mut kept = all.clone();
        suppress(&mut kept, &rules(3, &changes), true);
        let clash = |a: &Candidate, b: &Candidate| (agnostic || a.class == b.class) && iou(a.bounds.0, b.bounds.0) > threshold;
        prop_assert!(kept.is_sorted_by(|a, b| a.score >= b.score));
        prop_assert!(kept.iter().enumerate().all(|(at, one)| !kept[..at].iter().any(|other| clash(one, other))));
        prop_assert!(all.iter().all(|one| kept.contains(one) || kept.iter().any(|other| other.score >= one.score && clash(one, other))));

        changes.push(("max_detections", Value::Int(most as i64)));
        let mut fewer = all;
        suppress(&mut fewer, &rules(3, &changes), true);
        prop_assert_eq!(&fewer[..], &kept[..kept.len().min(most)]);
    }

    #[test]
    fn nothing_that_is_not_finite_becomes_a_candidate(
        values in prop::collection::vec(prop_oneof![4 => 0.0..1f32, 1 => prop::num::f32::ANY, 1 => Just(f32::INFINITY)], 0..140),
        labelling in prop::sample::select(&[Labelling::Best, Labelling::Every][..]),
    ) {
        let rows = View::rows("out", 7);
        let (objectness, scores) = (Some((rows.skip(4), Activation::None)), Scores::PerClass(rows.skip(5), Activation::None));
        let part = Part { count: 20, boxes: rows, coding: Coding::Centre { scale: [640.0; 2], axes: Axes::Xy }, objectness, scores, valid: None };
        let mut found = Vec::new();
        decode(&Head::new(2, true, vec![part]), &[("out", &values)], &rules(2, &[]), labelling, &mut found)?;
        prop_assert!(found.iter().all(|one| one.score > 0.25 && one.score.is_finite() && one.bounds.0.iter().all(|edge| edge.is_finite())));
    }
}

#[test]
fn without_nms_only_merged_classes_compete() {
    let at = |score, class| Candidate { bounds: NetworkBox([0.0, 0.0, 9.0, 9.0]), score, class, row: 0 };
    let mut all = vec![at(0.9, 0), at(0.8, 0), at(0.7, 1), at(0.6, 2)];
    suppress(&mut all, &rules(3, &[("class_map", Value::Text("0=a,1=a".into()))]), false);
    assert_eq!(all, [at(0.9, 0), at(0.8, 0), at(0.6, 2)]);
}

#[test]
fn kept_boxes_have_their_rows_counted_through_the_parts() {
    let part = |output: &str, count| {
        let boxes = View::rows(output, 6);
        let (coding, scores) =
            (Coding::Centre { scale: [1.0; 2], axes: Axes::Xy }, Scores::PerClass(boxes.skip(4), Activation::None));
        Part { count, boxes, coding, objectness: None, scores, valid: None }
    };
    let head = Head::new(2, true, vec![part("fine", 3), part("coarse", 2)]);
    let row = |x: f32, scores: [f32; 2]| [x, 10.0, 8.0, 8.0, scores[0], scores[1]];
    // Row 0 scores too little, and row 4 suppresses row 1.
    let fine = [row(10.0, [0.1, 0.0]), row(30.0, [0.5, 0.0]), row(50.0, [0.6, 0.7])];
    let coarse = [row(70.0, [0.0, 0.4]), row(31.0, [0.9, 0.0])];
    let (outputs, rules) = ([("fine", fine.as_flattened()), ("coarse", coarse.as_flattened())], rules(2, &[]));
    for (labelling, expected) in [(Labelling::Best, &[4, 2, 3][..]), (Labelling::Every, &[4, 2, 2, 3])] {
        let mut kept = Vec::new();
        decode(&head, &outputs, &rules, labelling, &mut kept).unwrap();
        suppress(&mut kept, &rules, true);
        assert_eq!(kept.iter().map(|kept| kept.row).collect::<Vec<_>>(), expected);
    }
}
