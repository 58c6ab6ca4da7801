"""Seeded mask, pose and OBB exports of `ultralytics`, against that package, if installed."""

import pytest
import task_oracles
from task_models import cv2, np, onnx

from support import matching
from support.ultralytics_models import listed, seeded, ultralytics

pytestmark = pytest.mark.slow

COLOURS = np.random.default_rng(0).integers(0, 256, (11, 20, 3), np.uint8)
PICTURE = cv2.resize(COLOURS, (1280, 704), interpolation=cv2.INTER_NEAREST)
SUFFIXES = {"segment": "seg", "pose": "pose", "obb": "obb"}
# The architecture, its classes and keypoints, and how it is exported.
EXPORTS = {
    "v8": ("yolov8n", 1, (17, 3), {}),
    "11 with a dynamic batch": ("yolo11n", 3, (4, 2), {"dynamic": True}),
    "11 with NMS": ("yolo11n", 2, (6, 3), {"nms": True, "conf": 0.25, "iou": 0.45}),
    "26": ("yolo26n", 2, (21, 3), {}),
    "26 end to end": ("yolo26n", 3, (3, 2), {"nms": False}),
}


def comparable(one):
    if "mask" in one:
        return one | {"mask": task_oracles.encode(one["mask"])}
    if "keypoints" in one:
        missing = 3 - one["keypoints"].shape[1]
        return one | {
            "keypoints": np.pad(one["keypoints"], ((0, 0), (0, missing)), constant_values=1)
        }
    return one


def is_visible(one):
    """Ultralytics drops empty masks, and keeps boxes that lie wholly in the padding."""
    left, top, right, bottom = np.clip(one["box"], 0, PICTURE.shape[1::-1] * 2)
    is_empty = "mask" in one and not task_oracles.coco_mask.area(one["mask"])
    return left < right and top < bottom and not is_empty


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize("task", SUFFIXES)
def test_export_gives_the_packages_results_with_or_without_its_metadata(
    cli, saved, tmp_path, task, export
):
    architecture, classes, kpt_shape, options = export
    name, shape = f"{architecture}-{SUFFIXES[task]}.yaml", {"data_kpt_shape": kpt_shape}
    model = seeded(
        name, classes, tmp_path / "best.pt", PICTURE, task, **(shape if task == "pose" else {})
    )
    exported = model.export(format="onnx", imgsz=(384, 640), **options)
    settings = {"imgsz": (384, 640), "conf": 0.25, "iou": 0.45, "max_det": 300, "rect": False}
    (result,) = ultralytics.YOLO(exported, task=task).predict(
        PICTURE, retina_masks=True, **settings
    )
    expected = list(filter(is_visible, map(comparable, listed(result))))
    assert sum(one["score"] > 0.3 for one in expected) >= 3

    bare = onnx.load(exported)
    del bare.metadata_props[:]
    onnx.save(bare, tmp_path / "bare.onnx")
    flags = "--backends=cpu", "--max-detections=300", "--max-batch=2", "--input-size=640,384"
    for path in [exported] if options.get("dynamic") else [exported, tmp_path / "bare.onnx"]:
        (line,) = cli.detect(path, *saved([PICTURE]), *flags)
        found = list(filter(is_visible, line["detections"]))
        task_oracles.assert_match([found], [expected], matching.POOLED_SHARE)


@pytest.mark.parametrize("simplify", [True, False], ids=["simplified", "as traced"])
@pytest.mark.parametrize("architecture", ["yolov8n", "yolo11n", "yolo26n"])
@pytest.mark.parametrize("task", ["detect", *SUFFIXES])
def test_square_export_with_an_input_size_gives_the_results_of_an_export_at_that_size(
    cli, saved, tmp_path, task, architecture, simplify
):
    name = architecture if task == "detect" else f"{architecture}-{SUFFIXES[task]}"
    model = seeded(f"{name}.yaml", 2, tmp_path / "best.pt", PICTURE, task)
    flags = "--backends=cpu", "--max-detections=300", "--input-size=640,384"
    options = {"simplify": simplify} | ({"nms": False} if architecture == "yolo26n" else {})
    found, expected = (
        cli.detect(model.export(format="onnx", imgsz=size, **options), *saved([PICTURE]), *flags)
        for size in ((640, 640), (384, 640))
    )
    assert len(expected[0]["detections"]) >= 3
    assert found == expected


@pytest.mark.parametrize(("name", "options"), [("yolo12n", {}), ("yolo11n", {"nms": True})])
def test_export_that_is_tied_to_its_size_refuses_another(cli, tmp_path, name, options):
    model = seeded(f"{name}.yaml", 2, tmp_path / "best.pt", PICTURE)
    exported = model.export(format="onnx", imgsz=640, **options)
    assert (
        "cannot be carried over" in cli("inspect", exported, "--input-size=640,384", check=1).stderr
    )
