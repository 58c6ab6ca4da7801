"""Seeded models of each task against NumPy's reading of their outputs, and what is refused."""

import json

import pytest
import task_oracles
from task_models import Design, cv2, grey, np, onnx, picture

from support import matching, scoring

DESIGNS = {
    "segment": Design("segment"),
    "segment, 1 class, 8 prototypes": Design("segment", classes=1, prototypes=8),
    "segment, end to end": Design("segment", end_to_end=True),
    "pose": Design("pose", classes=1, kpt_shape=(17, 3)),
    "pose, 2 classes, no scores": Design("pose", classes=2, kpt_shape=(6, 2)),
    "pose, end to end": Design("pose", end_to_end=True),
    "obb": Design("obb"),
    "obb, 1 class": Design("obb", classes=1),
    "obb, end to end": Design("obb", end_to_end=True),
}
# Padded above and below, padded at the sides, smaller than the prototypes, and with nothing in it.
PICTURES = [
    picture(0),
    picture(1, (201, 419)),
    picture(2, (37, 29)),
    grey(),
    picture(3, (640, 512)),
]


def found_in(cli, model, files, *flags, backend="cpu"):
    lines = cli.detect(model, *files, "--backends", backend, "--precision=fp32", *flags)
    return [line["detections"] for line in lines]


def manifest(model, **keys):
    path = model.with_name("stated.yaml")
    path.write_text(json.dumps({"model": model.name, **keys}))
    return path


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_model_is_read_by_its_path_in_batches(cli, seeded, saved, backend, design):
    model = seeded(design)
    found = found_in(cli, model, saved(PICTURES), "--max-batch=2", backend=backend)
    expected = [task_oracles.detect(model, design, one) for one in PICTURES]
    assert [len(one) > 3 for one in expected] == [True, True, True, False, True]
    task_oracles.assert_match(found, expected, share=matching.POOLED_SHARE)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_picture_that_needs_no_resize_gives_the_very_same_numbers(cli, seeded, saved, design):
    model, pixels = seeded(design), picture(4, (160, 90))
    (found,) = found_in(cli, model, saved([pixels]))
    expected = task_oracles.detect(model, design, pixels)
    assert len(found) == len(expected) > 3
    for one, other in zip(found, expected, strict=True):
        assert one["box"] == pytest.approx(other["box"], abs=1e-3)
        if design.task == "segment":
            differ = task_oracles.decode(one["mask"]) ^ task_oracles.decode(other["mask"])
            assert differ.sum() <= 1
        elif design.task == "pose":
            assert np.array(one["keypoints"]) == pytest.approx(other["keypoints"], abs=1e-3)
        else:
            assert 0 <= one["rbox"][4] < np.pi / 2
            corners = [scoring.outline(own["rbox"]) for own in (one, other)]
            assert np.sort(corners[0], axis=0) == pytest.approx(
                np.sort(corners[1], axis=0), abs=1e-3
            )


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_graph_or_manifest_says_what_metadata_would(cli, seeded, saved, design):
    files, bare = saved(PICTURES[:1]), seeded(design, {})
    labels = list(design.metadata["names"].values())
    expected = found_in(cli, seeded(design), files)
    assert found_in(cli, manifest(bare, labels=labels), files) == expected
    keys = {"head": "end_to_end" if design.end_to_end else "yolov8", "task": design.task}
    keys |= {"kpt_shape": design.kpt_shape} if design.task == "pose" else {}
    assert found_in(cli, manifest(bare, labels=labels, **keys), files) == expected


@pytest.mark.parametrize("keys", [{"head": "yolov8", "classes": 3}, {"task": "detect"}], ids=str)
@pytest.mark.parametrize("task", ["segment", "pose"])
def test_manifest_that_asks_only_for_the_boxes_gets_just_those(cli, seeded, saved, task, keys):
    model, files = seeded(Design(task)), saved(PICTURES[:1])
    (whole,) = found_in(cli, model, files)
    boxes = [{key: one[key] for key in one.keys() - {"mask", "keypoints"}} for one in whole]
    assert found_in(cli, manifest(model, **keys), files) == [boxes] != [whole]


def rewritten(model, output, operator, shape, *constants, **attributes):
    """Puts one more operator before an output."""
    graph = onnx.load(model)
    for node in graph.graph.node:
        node.output[:] = [f"{name}_before" if name == output else name for name in node.output]
    names = [f"{output}_constant{at}" for at in range(len(constants))]
    graph.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants, names))
    inputs = [f"{output}_before", *names]
    graph.graph.node.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
    (declared,) = (one for one in graph.graph.output if one.name == output)
    declared.CopyFrom(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))
    onnx.save(graph, model)
    return model


def test_prototypes_may_have_their_channels_last(cli, seeded, saved):
    design, files = Design("segment"), saved(PICTURES[:2])
    turned = rewritten(seeded(design), "output1", "Transpose", [1, 32, 40, 32], perm=[0, 2, 3, 1])
    assert found_in(cli, turned, files) == found_in(cli, seeded(design), files)


def test_boxes_and_keypoints_may_be_fractions(cli, seeded, saved):
    design, files = Design("pose", classes=1, kpt_shape=(2, 3)), saved(PICTURES[:2])
    sides = np.float32([160, 128, 160, 128, 1, 160, 128, 1, 160, 128, 1])[:, None]
    in_fractions = rewritten(seeded(design), "output0", "Div", [1, 11, 420], sides)
    task_oracles.assert_match(
        found_in(cli, in_fractions, files), found_in(cli, seeded(design), files)
    )


def test_stretched_oriented_box_keeps_its_centre_area_and_direction(cli, seeded, saved):
    model, small = seeded(Design("obb")), picture(5, (160, 128))
    files = saved([small, cv2.resize(small, (480, 128), interpolation=cv2.INTER_NEAREST)])
    plain, wide = found_in(cli, manifest(model, input={"resize": "stretch"}), files)
    assert len(plain) == len(wide) > 3
    for (x, y, width, height, angle), other in (
        (a["rbox"], b["rbox"]) for a, b in zip(plain, wide, strict=True)
    ):
        assert [*other[:2], other[2] * other[3]] == pytest.approx(
            [3 * x, y, 3 * width * height], rel=1e-4
        )
        # Which of the two sides was the network's width is lost when the angle is regularised.
        sides = [np.arctan2(np.sin(side), 3 * np.cos(side)) for side in (angle, angle + np.pi / 2)]
        assert min(abs(np.sin(2 * (side - other[4]))) for side in sides) < 1e-3


@pytest.mark.parametrize("task", ["pose", "obb"])
def test_numbers_that_are_not_finite_never_come_out(cli, seeded, saved, backend, task):
    design = Design(task, kpt_shape=(2, 3))
    poison = np.zeros((7 + design.extra, 420), np.float32)
    poison[7, ::2] = np.nan
    model = rewritten(seeded(design), "output0", "Add", [1, *poison.shape], poison)
    (found,) = found_in(cli, model, saved(PICTURES[:1]), backend=backend)
    numbers = np.float64([one.get("keypoints") or one["rbox"] for one in found])
    assert len(numbers) > 3 and np.isfinite(numbers).all()
    assert task == "obb" or (numbers[:, 0] == 0).all(axis=1).any()


@pytest.mark.parametrize(
    ("design", "keys", "cause"),
    [
        (Design("pose"), {"kpt_shape": [5, 4]}, "then 2 for x and y or 3"),
        (Design("pose"), {"kpt_shape": [2000, 3]}, "number of keypoints"),
        (Design("pose"), {"kpt_shape": [17, 3]}, "51 more numbers"),
        (Design("pose", end_to_end=True), {"kpt_shape": [4, 3]}, "12 more numbers"),
        (Design("pose"), {"head": "yolov8", "task": "pose", "classes": 2}, "`classes` is 2"),
        (Design("pose"), {"head": "yolov8", "kpt_shape": [5, 3]}, "goes with `task: pose`"),
        (Design("pose"), {"head": "yolox", "task": "pose"}, "gives only boxes"),
        (Design("pose"), {"task": "segment"}, "a segment model has prototypes"),
        (Design("pose"), {"task": "poses"}, "did you mean `pose`"),
        (Design("segment"), {"outputs": {"prototypes": "masks"}}, "prototypes is `masks`"),
        (Design("obb"), {"task": "detect"}, "wrong without their angles"),
        (Design("obb"), {"head": "yolov8", "task": "pose"}, "how many keypoints"),
    ],
)
def test_manifest_that_does_not_fit_is_refused_with_the_cause(cli, seeded, design, keys, cause):
    assert cause in cli("inspect", manifest(seeded(design), **keys), check=1).stderr


def test_masks_beyond_the_limit_reject_the_frame_and_the_next_is_served(cli, seeded, saved):
    files = saved([picture(0, (3840, 2160)), PICTURES[0]])
    flags = "--model", seeded(Design("segment")), "--backends=cpu", "--max-detections=10000"
    done = cli("detect", *files, *flags, check=3)
    assert "`max_detections` masks" in done.stderr
    assert [line["source"] for line in done.lines] == [str(files[1])]


@pytest.mark.gpu
def test_masks_that_outgrow_their_memory_are_whole_also_with_batches_in_flight(cli, seeded, saved):
    model = seeded(Design("segment"))
    sizes = [(320, 240), (3840, 2160), (320, 240), (5000, 4000), (3840, 2160), (320, 240)]
    files, flags = saved([picture(at, size) for at, size in enumerate(sizes)]), "--iou-threshold=1"
    found = found_in(cli, model, files, flags, "--max-batch=2", backend="tensorrt")
    task_oracles.assert_match(found, found_in(cli, model, files, flags), matching.POOLED_SHARE)


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_tracks_keep_their_shapes_and_pictures_show_them(cli, seeded, saved, tmp_path, task):
    model, files = seeded(Design(task)), saved([PICTURES[0]] * 4)
    tracked = found_in(cli, model, files, "--tracking", "--annotate", tmp_path / "drawn")[-1]
    (plain,) = found_in(cli, model, files[:1])
    assert sum("track_id" in one for one in tracked) > 3
    assert [{key: one[key] for key in one.keys() - {"track_id"}} for one in tracked] == plain

    (best,) = found_in(
        cli, model, files[:1], "--max-detections=1", "--annotate", tmp_path / "one.png"
    )[0]
    changed = (cv2.imread(tmp_path / "one.png") != PICTURES[0]).any(axis=2)
    if task == "segment":
        assert changed[task_oracles.decode(best["mask"])].mean() > 0.99
    else:
        places = scoring.outline(best["rbox"]) if task == "obb" else np.array(best["keypoints"])
        places = [place for place in places if task == "obb" or place[2] >= 0.5]
        shown = [changed[int(y), int(x)] for x, y, *_ in places if 0 <= x < 333 and 0 <= y < 217]
        assert shown and all(shown)
