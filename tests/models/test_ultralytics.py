"""Seeded exports of the `ultralytics` package, against that package. Install it to run these."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from model_files import blocks, onnx, visible

from support.matching import assert_match
from support.oracles import cv2
from support.ultralytics_models import listed, seeded, ultralytics

pytestmark = pytest.mark.slow

PICTURE = blocks(1280, 704, side=64)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("architecture", "classes"),
    [
        ("yolo11n", 1),
        ("yolo11n", 2),
        ("yolo11n", 3),
        ("yolo12n", 2),
        ("yolov10n", 2),
        ("yolo26n", 1),
    ],
)
def test_an_export_gives_the_packages_boxes_and_names(
    boxes, report, tmp_path, architecture, classes, dynamic
):
    model = seeded(f"{architecture}.yaml", classes, tmp_path / "best.pt", PICTURE)
    exported = model.export(format="onnx", imgsz=(384, 640), dynamic=dynamic)
    cv2.imwrite(str(tmp_path / "wide.png"), PICTURE)
    options = {"imgsz": (384, 640), "conf": 0.25, "iou": 0.45, "max_det": 300, "rect": False}
    (result,) = ultralytics.YOLO(exported, task="detect").predict(PICTURE, **options)
    expected = listed(result)
    assert sum(box["score"] > 0.3 for box in expected) >= 3
    for batch in (1, 2):
        flags = ("--max-detections", 300, "--max-batch", batch)
        found = boxes(exported, *flags, source=tmp_path / "wide.png")
        assert_match(found, visible(expected))
    assert all(box["class_name"] == result.names[box["class_index"]] for box in found)
    assert report(exported)["batches"] == "yes"


def test_the_command_that_an_error_prints_exports_a_checkpoint(refusal, boxes, save, tmp_path):
    model = seeded("yolo11n.yaml", 3, tmp_path / "my best.pt", PICTURE)
    error = refusal(tmp_path / "my best.pt")
    program, *words = shlex.split(error[error.index("yolo export") :].splitlines()[0])
    subprocess.run([Path(sys.executable).with_name(program), *words], check=True)
    (result,) = model.predict(PICTURE, conf=0.25, iou=0.45, max_det=300, rect=False)
    source = save("wide.png", cv2.imencode(".png", PICTURE)[1].tobytes())
    found = boxes(tmp_path / "my best.onnx", "--max-detections", 300, source=source)
    assert_match(found, visible(listed(result)))


def test_a_classifier_is_refused(refusal, save, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exported = ultralytics.YOLO("yolo11n-cls.yaml").export(format="onnx", imgsz=160)
    assert "classification" in refusal(exported)
    model = onnx.load(exported)
    del model.metadata_props[:]
    assert "classification" in refusal(save("bare.onnx", model))
