"""`eval` and `compare` with a real model, on each back end."""

import json

from support import matching, scoring
from support.scoring import figures


def test_a_model_is_scored_on_what_detect_finds_with_the_scoring_settings(
    cli, backend, testdata, photos
):
    truth = json.loads(testdata("coco/instances.json").read_text())
    files = photos(6)
    words = ["--model", testdata("models/yolox_nano.onnx"), "--backends", backend, *files]
    run = cli("eval", "--truth", testdata("coco/instances.json"), "--json", *words)
    lines = cli("detect", "--multi-label", "--score-threshold", "0.005", *words).lines
    names = {file.name for file in files}
    truth["images"] = [image for image in truth["images"] if image["file_name"] in names]
    assert figures(run.json) == scoring.expected(truth, scoring.as_results(truth, lines))
    assert run.json["AP"] > 0.1 and run.json["latency_ms"]["p50"] > 0
    assert f"on {backend}" in run.json["detections"]


def test_two_precisions_agree_on_photos(cli, backend, testdata, photos):
    model = testdata("models/yolox_nano.onnx")
    sides = ["--set-a", "precision=fp32", "--set-b", "precision=fp16", "--backends", backend]
    run = cli("compare", model, model, *photos(24 if backend != "cpu" else 3), *sides, "--json")
    assert run.json["agreement"] >= matching.POOLED_SHARE and run.json["both"] > 3
    assert all(f"on {backend}" in run.json[side]["name"] for side in "ab")
    assert ("always computes in fp32" in run.stderr) == (backend == "cpu")
