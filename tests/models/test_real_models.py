"""The test data's models and the default model, against their reference detections."""

import gzip
import json
import re
import sys

import pytest

from support import REPO
from support.cli import run
from support.matching import assert_match, assert_pooled_match

DETR = "hf://facebook/detr-resnet-50"
# The operator that TensorRT for RTX lacks.
UNPARSED = {
    "yolov8n_dynamic_int8.onnx": "DynamicQuantizeLinear",
    "ssd_mobilenet_v1.onnx": "NonMaxSuppression",
}
PARSED = """yolov4-tiny.cfg yolo-fastest-1.1.cfg yolov5n_fp16.onnx yolov8n.onnx yolo26n.onnx
yolox_nano.onnx deimv2_atto.onnx ssd_mobilenet_v1_quant.tflite""".split()


@pytest.fixture(scope="session")
def model(cli, testdata):
    def find(name):
        if name != DETR:
            return testdata(f"models/{name}")
        error = cli("inspect", name, check=None).stderr
        if re.search("Dns Failed|Connection Failed|HF_HUB_OFFLINE", error):
            pytest.skip(f"needs the hub: {error.splitlines()[0]}")
        return name

    return find


@pytest.fixture(scope="session")
def assert_gives_the_reference(testdata):
    truth = json.loads(testdata("coco/instances.json").read_text())
    categories = {category["name"]: category["id"] for category in truth["categories"]}
    images = {image["file_name"]: image["id"] for image in truth["images"]}

    def check(name, lines):
        stem = name.rpartition("/")[2] if name == DETR else name.rpartition(".")[0]
        results = json.loads(gzip.decompress(testdata(f"reference/{stem}.json.gz").read_bytes()))
        got, expected = [], []
        for line in lines:
            image = images[line["source"].rpartition("/")[2]]
            got.append(
                [
                    {**box, "class_index": categories[box["class_name"]]}
                    for box in line["detections"]
                ]
            )
            expected.append([as_box(result) for result in results if result["image_id"] == image])
        assert_pooled_match(got, expected)

    return check


def as_box(result):
    left, top, width, height = result["bbox"]
    box = [left, top, left + width, top + height]
    return {"class_index": result["category_id"], "score": result["score"], "box": box}


@pytest.mark.parametrize("name", PARSED)
def test_a_model_gives_its_reference_boxes_by_its_path_alone(
    cli, model, photos, assert_gives_the_reference, backend, name
):
    pictures = photos(16)
    done = cli("detect", "--model", model(name), *pictures, "--backends", backend, "--multi-label")
    assert f"back end: {backend}" in done.stderr
    assert_gives_the_reference(name, done.lines)


def test_the_default_model_gives_its_reference_boxes(
    cli, model, photos, assert_gives_the_reference, tmp_path, backend
):
    """The last bit of a pixel moves DETR's weaker boxes, so OpenCV decodes and resizes for it."""
    cv2 = pytest.importorskip("cv2")
    model(DETR)
    sizes = []
    for photo in photos(3 if backend == "cpu" else 48):
        pixels = cv2.imread(str(photo))
        sizes.append(pixels.shape[1::-1])
        (tmp_path / photo.name).write_bytes(cv2.imencode(".png", cv2.resize(pixels, (640, 480)))[1])
    done = cli("detect", tmp_path, "--backends", backend, "--precision", "fp32")
    assert f"back end: {backend}" in done.stderr
    lines = done.lines
    for line, (width, height) in zip(lines, sizes, strict=True):
        for found in line["detections"]:
            found["box"] = [
                edge * scale
                for edge, scale in zip(found["box"], [width / 640, height / 480] * 2, strict=True)
            ]
    assert_gives_the_reference(DETR, lines)


def test_the_ssds_label_file_names_its_90_classes(report, model):
    labels = ("--labels", model("ssd_mobilenet_v1.labels.txt"))
    for name in ("ssd_mobilenet_v1_quant.tflite", "ssd_mobilenet_v1.onnx"):
        lines = report(model(name), *labels)
        assert lines["labels"].startswith("90, from ") and lines["names"].startswith("person, ")


@pytest.mark.parametrize("name", UNPARSED)
def test_a_model_that_tensorrt_cannot_parse_gives_its_boxes_on_the_cpu(
    cli, model, photos, assert_gives_the_reference, backend, name
):
    backends = "cpu" if backend == "cpu" else "tensorrt,cpu"
    done = cli(
        "detect", "--model", model(name), *photos(24), "--backends", backends, "--multi-label"
    )
    assert_gives_the_reference(name, done.lines)


@pytest.mark.parametrize("name", PARSED)
def test_a_model_gives_the_same_boxes_in_a_batch(cli, model, photos, name):
    detect = ("detect", "--model", model(name), *photos(3), "--backends", "cpu")
    batched = cli(*detect, "--max-batch", 3)
    assert "batches of up to 3" in batched.stderr
    for got, expected in zip(batched.lines, cli(*detect).lines, strict=True):
        assert_match(got["detections"], expected["detections"])


@pytest.mark.tensorrt
@pytest.mark.parametrize("batch", [1, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [*PARSED, pytest.param(DETR, marks=pytest.mark.slow)])
def test_a_model_builds_in_fp16(cli, model, engine_cache, name, batch):
    done = cli(
        "build", "--model", model(name), "--max-batch", batch, "--engine-cache", engine_cache
    )
    assert done.stdout.split() == [str(path) for path in engine_cache.rglob("*.engine")]
    assert "frame by frame" not in done.stderr


@pytest.mark.tensorrt
@pytest.mark.parametrize("name", UNPARSED)
def test_a_build_that_fails_names_the_operator(cli, model, engine_cache, name):
    if "RTX" not in cli("doctor", check=None).stdout:
        pytest.skip("needs TensorRT for RTX, which lacks these operators")
    build = ("build", "--model", model(name), "--engine-cache", engine_cache)
    assert UNPARSED[name] in cli(*build, check=1).stderr


@pytest.mark.slow
def test_the_accuracy_script_holds_a_model_to_its_reference(cli, model, backend):
    pytest.importorskip("pycocotools")
    accuracy = (sys.executable, REPO / "scripts/accuracy", "--backends", backend)
    assert f"| yolo-fastest-1.1 | {backend} |" in run(*accuracy, "yolo-fastest-1.1").stdout
    assert "OFF" in run(*accuracy, f"yolov8n={model('yolo-fastest-1.1.cfg')}", check=1).stdout
