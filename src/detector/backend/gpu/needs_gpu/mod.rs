//! Each kernel against its plain Rust reference, on seeded inputs.

mod extras;

use std::iter::repeat;
use std::sync::Arc;

use crate::base::seeded::Random;
use crate::data::crop::{Crop, Rotation};
use crate::data::frame::Memory;
use crate::data::frame::testing::Seeded;
use crate::detector::backend::gpu::abi::Batch;
use crate::detector::backend::gpu::kernels::{self, Kernels};
use crate::detector::backend::gpu::mailbox::Mailbox;
use crate::detector::backend::gpu::staging::Staging;
use crate::detector::backend::gpu::upload::Uploader;
use crate::detector::backend::runner::{BatchItem, Lifetime};
use crate::detector::reference::testing::{cropped, recipe, rules, seeded_crop};
use crate::detector::reference::{Kept, Labelling, Placement, Results};
use crate::gpu::cuda::{Buffer, PinnedBuffer, Stream};
use crate::gpu::tensorrt::{DataType, EngineCache, Tensor};
use crate::model::head::{Activation, Axes, Coding, Growth, Head, Part, Prior, Scores, View};
use crate::model::preprocess::{Layout, Order, Preprocess, Resize};
use crate::settings::Value;
use crate::{Encoding, Frame, Rules};

/// CUDA's `expf` is within two units in the last place.
const EXP_TOLERANCE: f32 = 1e-5;
const FRAMES: usize = 3;
/// The network's input, and the frames whose results are compared: large, odd, and smaller than mask prototypes.
const NETWORK: [u32; 2] = [640, 512];
const SOURCES: [[u32; 2]; FRAMES] = [[1920, 1080], [333, 517], [101, 83]];
/// The share of a frame's mask pixels whose logit is so near 0 that the order of a sum decides.
const MASK_TOLERANCE: f64 = 1e-4;

/// The kernels with no engine between them. The test fills the outputs, and reads the input.
struct Harness {
    kernels: Kernels,
    mailbox: Mailbox,
    pixels: Staging,
    tensors: Vec<(String, Tensor)>,
    stream: Stream,
}

impl Harness {
    fn new(
        recipe: &Preprocess,
        input: DataType,
        head: &Head,
        labelling: Labelling,
        outputs: &[(&str, DataType, Vec<f32>)],
    ) -> Self {
        // Keeping the device open spares each case the making of a context.
        thread_local!(static STREAM: Stream = Stream::new(0).unwrap());
        let stream = STREAM.with(Stream::clone);
        let mut tensors = vec![(recipe.input.clone(), Tensor::zeros(&stream, input, &recipe.shape(FRAMES)).unwrap())];
        for (name, data_type, values) in outputs {
            let mut tensor = Tensor::zeros(&stream, *data_type, &[values.len() as i64]).unwrap();
            tensor.write_bytes(&data_type.narrow(values)).unwrap();
            tensors.push((name.to_string(), tensor));
        }
        let module = kernels::compile(kernels::CAMERA, stream.device(), &EngineCache::default()).unwrap();
        let batch = Batch { tensors: &tensors, frames: FRAMES };
        // SAFETY: the harness keeps the tensors.
        let kernels = unsafe { Kernels::new(&module, &stream, recipe, head, labelling, batch) }.unwrap();
        Self {
            kernels,
            mailbox: Mailbox::new(stream.device(), FRAMES, head).unwrap(),
            pixels: Staging::new(&stream, 0).unwrap(),
            tensors,
            stream,
        }
    }

    fn preprocess(
        &mut self,
        uploader: &mut Uploader,
        frames: &[Frame<'_>],
        items: &[BatchItem],
        lifetime: Lifetime,
    ) -> Vec<f32> {
        self.pixels = Staging::new(&self.stream, 0).unwrap();
        self.mailbox
            .post(uploader.upload(frames, items, lifetime, &mut self.pixels, &self.stream).unwrap().0, items)
            .unwrap();
        // SAFETY: the frames and their copies outlive the read below.
        unsafe { self.kernels.preprocess(&self.mailbox, FRAMES) }.unwrap();
        let input = &self.tensors[0].1;
        input.data_type().widen(&input.to_bytes().unwrap())
    }

    fn postprocess(&mut self) {
        // SAFETY: the mailbox was made for these kernels.
        unsafe { self.kernels.postprocess(&self.mailbox, FRAMES) }.unwrap();
        self.stream.synchronize().unwrap();
        if self.mailbox.grow_for_masks().unwrap() {
            // SAFETY: the job's frames are still in `self.pixels`.
            unsafe { self.kernels.preprocess(&self.mailbox, FRAMES) }.unwrap();
            self.postprocess();
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn preprocess_equals_the_reference_for_every_encoding_route_and_crop() {
    let no_head = Head::new(1, true, Vec::new());
    let normalised =
        Preprocess { mean: [123.7, 116.3, 103.5], std: [58.4, 57.1, 57.4], ..recipe(70, 45, Resize::Stretch) };
    let cases = [
        (recipe(64, 64, Resize::Letterbox), DataType::F16),
        (normalised, DataType::F32),
        (
            Preprocess {
                order: Order::Bgr,
                layout: Layout::Nhwc,
                std: [1.0; 3],
                ..recipe(33, 50, Resize::LetterboxTopLeft)
            },
            DataType::U8,
        ),
        (Preprocess { order: Order::Luma, ..recipe(96, 32, Resize::LetterboxDarknet) }, DataType::F32),
    ];
    // Tiny, odd, enlarged, reduced by a whole factor, and large enough for several tasks.
    let sizes = [[(3, 3), (192, 135), (101, 67)], [(17, 301), (641, 479), (192, 108)]];
    for (recipe, data_type) in cases {
        let mut harness = Harness::new(&recipe, data_type, &no_head, Labelling::Best, &[]);
        let mut uploaders = [false, true].map(|shared_memory| Uploader::new(&recipe, shared_memory));
        for (seed, (&encoding, sizes)) in
            Encoding::ALL.iter().flat_map(|encoding| sizes.map(|sizes| (encoding, sizes))).enumerate()
        {
            let seeded = sizes.map(|(width, height)| Seeded::new(encoding, width, height, seed % 3 * 7, seed as u64));
            let on_host = seeded.each_ref().map(Seeded::frame);
            let part = |(at, frame): (usize, usize)| BatchItem {
                frame,
                crop: seeded_crop(on_host[frame].size(), (seed * FRAMES + at) as u64),
                rules: Arc::new(Rules::none()),
            };
            // Whole frames, and then a crop of one frame beside two that share another.
            let batches =
                [BatchItem::wholes(&on_host, Rules::none()), [0, 2, 2].into_iter().enumerate().map(part).collect()];
            let expected = batches.each_ref().map(|items| {
                let inputs = items.iter().flat_map(|item| cropped(&on_host[item.frame], item.crop, &recipe));
                data_type.widen(&data_type.narrow(&inputs.collect::<Vec<_>>()))
            });
            let on_device = seeded.each_ref().map(|seeded| Buffer::holding(&harness.stream, &seeded.bytes).unwrap());
            let pinned = seeded.each_ref().map(|seeded| {
                let mut pinned = PinnedBuffer::on(harness.stream.device(), seeded.bytes.len()).unwrap();
                pinned.copy_from_slice(&seeded.bytes);
                assert!(
                    crate::gpu::cuda::pinned_address(&pinned[1..]).is_some()
                        && crate::gpu::cuda::pinned_address(&seeded.bytes).is_none()
                );
                pinned
            });
            for (turn, (items, expected)) in (0..12).flat_map(|turn| repeat(turn).zip(batches.iter().zip(&expected))) {
                let frames = [0, 1, 2].map(|at| match (at + turn) % 3 {
                    0 => seeded[at].frame(),
                    1 => seeded[at].over(Memory::Host(&pinned[at])),
                    _ => seeded[at].over(Memory::Device(on_device[at].address())),
                });
                let lifetime = [Lifetime::UntilCollected, Lifetime::UntilSubmitted][turn % 2];
                harness.tensors[0].1.write_bytes(&vec![0x7b; expected.len() * data_type.bytes()]).unwrap();
                let found = harness.preprocess(&mut uploaders[turn / 6], &frames, items, lifetime);
                let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
                assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "{frames:?}, turn {turn}, {recipe:?}");
            }
        }
    }
}

/// The second frame is on its side. A change that is named `last.` and a setting applies to the last frame alone.
fn item(frame: usize, classes: usize, changes: &[(&str, Value)]) -> BatchItem {
    let own = changes.iter().filter_map(|(name, value)| match name.strip_prefix("last.") {
        Some(name) => (frame == FRAMES - 1).then(|| (name, value.clone())),
        None => Some((*name, value.clone())),
    });
    let rotation = if frame == 1 { Rotation::Quarter } else { Rotation::None };
    let rules = Arc::new(rules(classes, &own.collect::<Vec<_>>()));
    BatchItem { frame, crop: Crop { rotation, ..Crop::whole(SOURCES[frame]) }, rules }
}

/// Checks every frame under each set of changes to the settings, and returns how many boxes were kept.
fn kept_alike(
    head: &Head,
    labelling: Labelling,
    outputs: &[(&str, DataType, Vec<f32>)],
    settings: &[&[(&str, Value)]],
) -> Vec<usize> {
    let recipe = recipe(NETWORK[0], NETWORK[1], Resize::Letterbox);
    let (mut harness, mut uploader) =
        (Harness::new(&recipe, DataType::F32, head, labelling, outputs), Uploader::new(&recipe, false));
    let stored: Vec<_> =
        outputs.iter().map(|(name, data_type, values)| (*name, data_type.widen(&data_type.narrow(values)))).collect();
    let (seeded, mut totals) =
        (SOURCES.map(|[width, height]| Seeded::new(Encoding::Mono8, width, height, 0, 0)), Vec::new());
    for changes in settings {
        let frames = seeded.each_ref().map(Seeded::frame);
        let items: Vec<_> = (0..FRAMES).map(|frame| item(frame, head.classes, changes)).collect();
        harness.preprocess(&mut uploader, &frames, &items, Lifetime::UntilCollected);
        harness.postprocess();
        let kept = harness.mailbox.kept().collect::<crate::Result<Vec<_>>>().unwrap();
        assert!(harness.mailbox.is_answered() == head.extra.is_none() && kept.len() == FRAMES);
        for (frame, found) in kept.iter().enumerate() {
            let shares: Vec<_> =
                stored.iter().map(|(name, all)| (*name, all.chunks(all.len() / FRAMES).nth(frame).unwrap())).collect();
            let BatchItem { crop, rules, .. } = &items[frame];
            let results = Results::of(head, &shares, rules, labelling, &Placement::new(&recipe, *crop)).unwrap();
            let expected = results.kept();
            assert_eq!(found.boxes.len(), expected.boxes.len(), "frame {frame}, {labelling:?}, {changes:?}");
            for (found, expected) in found.boxes.iter().zip(expected.boxes) {
                let near = |a: f32, b: f32, scale: f32| (a - b).abs() <= EXP_TOLERANCE * scale;
                let same_box = found.bounds.0.iter().zip(expected.bounds.0).all(|(&a, b)| near(a, b, 640.0));
                let same_place = (found.row, found.class) == (expected.row, expected.class);
                let same = same_place && near(found.score, expected.score, 1.0) && same_box;
                assert!(same, "frame {frame}, {labelling:?}, {changes:?}: {found:?} is not {expected:?}");
            }
            assert_eq!(found.numbers, expected.numbers, "frame {frame}, {changes:?}");
            assert_same_masks(*found, expected);
        }
        totals.push(kept.iter().map(|found| found.boxes.len()).sum());
    }
    totals
}

fn assert_same_masks(found: Kept<'_>, expected: Kept<'_>) {
    let windows = |kept: Kept<'_>| kept.masks.iter().map(|place| place.window).collect::<Vec<_>>();
    assert_eq!(windows(found), windows(expected));
    let words = found.masks.iter().flat_map(|place| &found.words[place.words()]);
    let wrong: u32 = words.zip(expected.words).map(|(found, expected)| (found ^ expected).count_ones()).sum();
    let set: u32 = expected.words.iter().map(|word| word.count_ones()).sum();
    assert!(f64::from(wrong) <= MASK_TOLERANCE * f64::from(set), "{wrong} of {set} pixels differ");
}

fn noise(random: &mut Random, count: usize, low: f32, high: f32) -> Vec<f32> {
    (0..count * FRAMES).map(|_| random.between(low, high)).collect()
}

fn part(count: usize, boxes: View, coding: Coding, scores: Scores) -> Part {
    Part { count, boxes, coding, objectness: None, scores, valid: None }
}

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

#[test]
#[ignore = "needs a GPU"]
fn decoding_equals_the_reference_for_every_coding() {
    let (mut random, classes, count) = (Random::new(1), 5, 3 * 7 * 11);
    let priors: Vec<_> = (0..count)
        .map(|at| Prior { origin: [at as f32 * 2.0, at as f32 % 50.0], gain: [30.0, 20.0], size: [40.0, 25.0] })
        .collect();
    let against = |size, centre, axes| Coding::Priors { priors: priors.clone(), centre, size, axes };
    let codings = [
        Coding::Corners { scale: [100.0, 50.0], axes: Axes::Yx },
        Coding::Centre { scale: [64.0, 32.0], axes: Axes::Xy },
        Coding::TopLeft { scale: [64.0, 32.0], axes: Axes::Xy },
        against(Growth::Linear, Activation::None, Axes::Xy),
        against(Growth::Exp([0.2, 0.5]), Activation::Sigmoid, Axes::Yx),
        against(Growth::Square, Activation::None, Axes::Xy),
        against(Growth::Square, Activation::Sigmoid, Axes::Xy),
        against(Growth::Sigmoid, Activation::Tanh, Axes::Xy),
        Coding::Centre { scale: [64.0, 32.0], axes: Axes::Yx },
        Coding::Bins { priors: priors.clone(), bins: 2 },
    ];
    let filtered =
        [("classes", text("0,both")), ("class_map", text("1=both,3=both")), ("class_thresholds", text("0=0.5"))];
    let settings = [
        &[][..],
        &filtered,
        &[("class_agnostic_nms", Value::Bool(true))],
        &[("score_threshold", Value::Int(1))],
        &[
            ("score_threshold", Value::Float(0.6)),
            ("last.score_threshold", Value::Float(0.1)),
            ("last.classes", text("2")),
        ],
    ];
    for (index, coding) in codings.into_iter().enumerate() {
        let mut values = noise(&mut random, 2 * count * 11, -3.0, 3.0);
        (0..values.len())
            .step_by(97)
            .zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().cycle())
            .for_each(|(at, bad)| values[at] = bad);
        let (planes, rows) = (View::planes("out", 11, 7 * 11), View { offset: count * 11, ..View::rows("out", 11) });
        let weighted = Part {
            objectness: Some((planes.skip(4), Activation::Sigmoid)),
            ..part(count, planes.clone(), coding.clone(), Scores::PerClass(planes.skip(5), Activation::Sigmoid))
        };
        let scores = Scores::Softmax { view: rows.skip(5), fields: 6, first: index % 2 };
        let softmax = part(count - 30, rows.clone(), coding, scores);
        let head = Head::new(classes, index != 1, vec![weighted, softmax]);
        for (labelling, data_type) in [(Labelling::Best, DataType::F16), (Labelling::Every, DataType::F32)] {
            let kept = kept_alike(&head, labelling, &[("out", data_type, values.clone())], &settings);
            assert!(kept[..3].iter().all(|&kept| kept > 20) && kept[3] == 0, "{kept:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn blended_scores_equal_the_reference() {
    let (rows, coding) = (View::rows("out", 8), Coding::Centre { scale: [64.0; 2], axes: Axes::Xy });
    let blended = Part {
        objectness: Some((rows.skip(4), Activation::None)),
        ..part(200, rows.clone(), coding, Scores::Blended { view: rows.skip(5), power: 0.6 })
    };
    let head = Head::new(3, true, vec![blended]);
    let outputs = [("out", DataType::F32, noise(&mut Random::new(5), 200 * 8, 0.0, 1.0))];
    for labelling in [Labelling::Best, Labelling::Every] {
        assert!(kept_alike(&head, labelling, &outputs, &[&[]])[0] > 20);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn finished_boxes_keep_their_labels_and_their_count() {
    let mut random = Random::new(2);
    let scores = Scores::Labelled { score: View::rows("scores", 1), class: View::rows("labels", 1), shift: -1 };
    let corners = Coding::Corners { scale: [1.0; 2], axes: Axes::Xy };
    let parts = vec![Part { valid: Some("count".into()), ..part(300, View::rows("boxes", 4), corners, scores) }];
    let outputs = [
        ("boxes", DataType::F32, noise(&mut random, 1200, 0.0, 640.0)),
        ("scores", DataType::F16, noise(&mut random, 300, 0.0, 1.0)),
        ("labels", DataType::I64, noise(&mut random, 300, 0.0, 8.0)),
        ("count", DataType::I32, vec![0.0, 40.0, 1000.0]),
    ];
    let kept = kept_alike(&Head::new(4, false, parts), Labelling::Best, &outputs, &[&[], &[("classes", text("2"))]]);
    assert!(kept[0] > 110 && kept[1] > 10, "{kept:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn nms_keeps_the_best_of_tied_scores_and_of_more_candidates_than_it_looks_at() {
    let every = Value::Int(crate::base::limits::DETECTIONS.max() as i64);
    let open = ("score_threshold", Value::Int(0));
    let settings = [
        &[][..],
        &[open.clone(), ("max_detections", every)],
        &[open, ("class_agnostic_nms", Value::Bool(true)), ("iou_threshold", Value::Float(0.05))],
    ];
    for (count, levels) in [(1, 4.0), (341, 1.0), (342, 7.0), (1025, 1e6), (20_001, 3.0), (20_001, 1e6)] {
        let mut random = Random::new(count as u64);
        let mut values = noise(&mut random, count * 7, 0.0, 1.0);
        for row in values.chunks_mut(7) {
            row[2..4].iter_mut().for_each(|side| *side = 0.1 + *side / 4.0);
            row[4..].iter_mut().for_each(|score| *score = (*score * levels).ceil() / levels);
        }
        let rows = View::rows("out", 7);
        let parts = vec![part(
            count,
            rows.clone(),
            Coding::Centre { scale: [640.0; 2], axes: Axes::Xy },
            Scores::PerClass(rows.skip(4), Activation::None),
        )];
        let head = Head::new(3, true, parts);
        for labelling in [Labelling::Best, Labelling::Every] {
            let kept = kept_alike(&head, labelling, &[("out", DataType::F32, values.clone())], &settings);
            assert!(kept[1] >= kept[2] && kept[2] >= FRAMES, "{kept:?}");
        }
    }
}
