"""The ROS side of `scripts/demo`, with the binaries that are already built."""

import json
import re
import sys

import pytest

from support import REPO, oracles
from support.cli import run
from support.oracles import cv2

pytestmark = pytest.mark.ros


@pytest.fixture
def demo(binary, photos, tmp_path):
    binary("detector_node")
    (tmp_path / "photos").mkdir()
    for at, photo in enumerate(photos(2)):
        cv2.imwrite(str(tmp_path / f"photos/{at}.png"), cv2.imread(str(photo)))
    words = [sys.executable, REPO / "scripts/lib/demo.py", tmp_path / "photos", tmp_path / "drawn"]
    return lambda model, **options: run(*words, model, **options)


def test_each_photo_gets_opencvs_best_box_and_an_annotated_picture(demo, testdata, tmp_path):
    model = testdata("models/yolo-fastest-1.1.cfg")
    names = json.loads(testdata("coco/instances.json").read_text())["categories"]
    printed = demo(model).stdout
    assert "score above 0.5 " in printed
    assert min(map(float, re.findall(r" (\d\.\d\d)   centre", printed))) >= 0.5
    for name in ("0.png", "1.png"):
        photo, drawn = (cv2.imread(str(tmp_path / part / name)) for part in ("photos", "drawn"))
        best = oracles.darknet(model, photo)[0]
        found = re.search(rf"{name}: \d+ on /detections\n  (.*?) +(\d\.\d\d)", printed)
        assert found[1] == names[best["class_index"]]["name"]
        assert float(found[2]) == pytest.approx(best["score"], abs=0.03)
        assert 0 < (photo != drawn).any(axis=2).mean() < 0.5


def test_a_node_that_cannot_start_ends_the_demo_with_its_error(demo, tmp_path):
    failed = demo(tmp_path / "gone.onnx", check=1)
    assert "gone.onnx" in failed.stderr and "detector_node ended with 1" in failed.stderr


@pytest.mark.slow
def test_the_demo_shows_only_what_is_in_its_photos(binary):
    binary("detector_node")
    printed = run(REPO / "scripts/demo", timeout=1500).stdout
    shown = sorted(re.findall(r"^  (\w[\w ]*?) +\d\.\d\d ", printed, re.M))
    assert shown == ["cat", "cup", "dining table", "person", "spoon"] and "above 0.9 " in printed
