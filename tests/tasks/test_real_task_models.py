"""Ultralytics' trained models against their reference results, in fp16 on a GPU."""

import gzip
import json
from pathlib import Path

import pytest
import task_oracles

from support import matching, scoring
from support.flavour import BUILD_SECONDS

AP_TOLERANCE, ORIENTED_AP_TOLERANCE = 0.005, 0.02
PROTOCOL = "--multi-label", "--score-threshold=0.005"


@pytest.fixture
def case(cli, testdata, backend):
    """`case(name, labels, pictures)` gives the truth, our lines and the reference's results."""

    def run(name, labels, pictures, *flags):
        truth = json.loads(testdata(f"tasks/{labels}").read_text())
        files = [testdata(pictures) / image["file_name"] for image in truth["images"]]
        model = testdata(f"tasks/models/{name}.onnx")
        flags = *PROTOCOL, "--backends", backend, "--precision=fp16", *flags
        lines = cli.detect(model, *files, *flags, timeout=BUILD_SECONDS)
        results = json.loads(
            gzip.decompress(testdata(f"tasks/reference/{name}.json.gz").read_bytes())
        )
        figures = json.loads(testdata("tasks/reference/metrics.json").read_text())[name]
        return truth, lines, results, figures

    return run


def in_frames(truth, lines, results):
    """Our detections and the reference's for each picture, in one form."""
    ids = {image["file_name"]: image["id"] for image in truth["images"]}
    classes = sorted(category["id"] for category in truth["categories"])
    theirs = {image: [] for image in ids.values()}
    for one in results:
        left, top, width, height = one["bbox"]
        found = {"class_index": classes.index(one["category_id"]), "score": one["score"]}
        found["box"] = [left, top, left + width, top + height]
        if "keypoints" in one:
            found["keypoints"] = scoring.np.reshape(one["keypoints"], (-1, 3))
        found |= {
            ours: one[key]
            for key, ours in (("segmentation", "mask"), ("rbox", "rbox"))
            if key in one
        }
        theirs[one["image_id"]].append(found)
    order = [ids[Path(line["source"]).name] for line in lines]
    return [line["detections"] for line in lines], [theirs[image] for image in order]


@pytest.mark.parametrize(
    ("name", "kind", "labels"),
    [
        ("yolov8n-seg", "segm", "coco/instances_segm.json"),
        ("yolov8n-pose", "keypoints", "coco/person_keypoints.json"),
        ("yolo26n-pose", "keypoints", "coco/person_keypoints.json"),
    ],
)
def test_masks_and_poses_have_the_reference_ap(case, name, kind, labels):
    truth, lines, results, figures = case(name, labels, "coco/images")
    for own in (kind, "bbox"):
        found = scoring.evaluate(truth, scoring.as_results(truth, lines, own), own).stats[0]
        print(f"{name}: {own} AP {found:.4f}, the reference's {figures[own]['AP']:.4f}")
        assert found == pytest.approx(figures[own]["AP"], abs=AP_TOLERANCE)
    share = task_oracles.assert_match(*in_frames(truth, lines, results), matching.POOLED_SHARE)
    print(f"{name}: {share:.1%} match")


def test_oriented_boxes_have_the_reference_ap_and_match_box_by_box(case):
    truth, lines, results, figures = case(
        "yolov8n-obb", "dota/labels.json", "tasks/dota/images", "--max-detections=1000"
    )
    found = scoring.oriented_figures(truth, scoring.as_results(truth, lines, "obb"))["AP"]
    share = task_oracles.assert_match(*in_frames(truth, lines, results), matching.POOLED_SHARE)
    expected = figures["obb"]["AP"]
    print(f"yolov8n-obb: AP {found:.4f}, the reference's {expected:.4f}; {share:.1%} match")
    assert found == pytest.approx(expected, abs=ORIENTED_AP_TOLERANCE)
