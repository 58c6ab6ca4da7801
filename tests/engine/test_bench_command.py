"""`bench` times real work: its frames give OpenCV's boxes. No time is held to a limit."""

import pytest

from support import oracles
from support.matching import assert_pooled_match

cv2 = oracles.cv2


@pytest.fixture(scope="module")
def bench(cli, testdata):
    fixed = "bench", "--model", testdata("models/yolo-fastest-1.1.cfg"), "--backends=cpu"
    return lambda *flags, **options: cli(*fixed, "--frames=3", *flags, **options)


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8"])
def test_report_holds_the_boxes_and_each_stage(bench, testdata, photos, tmp_path, encoding):
    pictures = [cv2.resize(cv2.imread(str(photo)), (640, 480)) for photo in photos(4)]
    paths = [tmp_path / f"{index}.png" for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        cv2.imwrite(str(path), picture)
    report = bench("--frame-size=640x480", "--encoding", encoding, "--jpeg", "--json", *paths).json

    assert report["frame"] == f"640x480 {encoding} in host memory" and report["frames"] == 3
    assert 0 < report["p50_ms"] <= report["p99_ms"]
    stages = ["preprocess", "network", "decode and NMS", "JPEG", "JPEG on the CPU"]
    assert [name for name, _ in report["stages_ms"]] == stages
    keys, model = ("class_index", "score", "box"), testdata("models/yolo-fastest-1.1.cfg")
    found = [[dict(zip(keys, box, strict=True)) for box in boxes] for boxes in report["boxes"]]
    assert_pooled_match(found, [oracles.darknet(model, picture) for picture in pictures])


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--frame-size=0x5", "expected a size"),
        ("--encoding=nv12", "cannot make nv12"),
        ("--memory=pinned", "need the tensorrt back end"),
    ],
)
def test_frame_that_cannot_be_made_is_refused(bench, flag, cause):
    assert cause in bench(flag, check=2).stderr
