"""`eval` gives pycocotools' figures, and thresholds that do what it says."""

import gzip
import json

import pytest

from support import scoring
from support.scoring import figures

REFERENCES = """deimv2_atto detr-resnet-50 ssd_mobilenet_v1 ssd_mobilenet_v1_quant yolo-fastest-1.1
yolo26n yolov4-tiny yolov5n_fp16 yolov8n yolov8n_dynamic_int8 yolox_nano""".split()


@pytest.mark.parametrize("name", REFERENCES)
def test_each_reference_file_gets_pycocotools_figures(score, testdata, name):
    truth, results = testdata("coco/instances.json"), testdata(f"reference/{name}.json.gz")
    run = score(truth, results)
    assert figures(run.json) == scoring.expected(truth, json.load(gzip.open(results)))
    assert run.stderr == ""


@pytest.mark.parametrize("seed", range(25))
def test_crowds_ties_and_empty_images_get_pycocotools_figures(score, write, seed):
    truth, results = scoring.hard_case(seed)
    ours = score(write("truth.json", truth), write("results.json", results)).json
    assert figures(ours) == scoring.expected(truth, results)


def test_each_class_gets_pycocotools_ap(score, write):
    truth, results = scoring.hard_case(1)
    ours = score(write("truth.json", truth), write("results.json", results)).json["classes"]
    scorer = scoring.evaluate(truth, results)
    precision = scorer.eval["precision"][..., 0, -1]
    for at, category in enumerate(scorer.params.catIds):
        (own,) = (one for one in ours if one["name"] == f"class {category}")
        expected = [precision[steps, :, at].mean() for steps in (slice(None), 0, 5)]
        assert [own["AP"], own["AP50"], own["AP75"]] == pytest.approx(expected, abs=1e-6)


def test_coco_results_go_by_image_id_where_file_names_repeat(score, write):
    truth, results = scoring.hard_case(2)
    for image in truth["images"]:
        image["file_name"] = "frame.jpg"
    ours = score(write("truth.json", truth), write("results.json", results)).json
    assert figures(ours) == scoring.expected(truth, results)


def test_a_detector_that_finds_nothing_scores_zero(score, write, drive, truth):
    nothing = [{**line, "detections": []} for line in drive.lines]
    for detections in (write("none.json", []), write("none.jsonl", nothing)):
        ours = score(truth, detections).json
        assert set(figures(ours).values()) == {0} and ours["best_f1"] is None


def counts_at(truth, results, threshold):
    """pycocotools' hits, false alarms and objects at IoU 0.5, for the boxes above `threshold`."""
    scorer = scoring.evaluate(truth, [one for one in results if one["score"] > threshold])
    own = [one for one in scorer.evalImgs if one and one["aRng"] == scorer.params.areaRng[0]]
    hits = sum(int((one["dtMatches"][0] > 0).sum()) for one in own)
    return hits, sum(len(one["dtIds"]) for one in own) - hits, len(truth["annotations"])


def test_no_threshold_gives_a_better_f1_than_the_one_that_is_named(score, drive, truth, found):
    results = scoring.as_results(drive.truth, drive.lines)

    def at(threshold):
        hits, wrong, objects = counts_at(drive.truth, results, threshold)
        rates = {"precision": hits / (hits + wrong), "recall": hits / objects}
        return {"threshold": threshold, "f1": 2 * hits / (hits + wrong + objects), **rates}

    best = score(truth, found).json["best_f1"]
    assert best == pytest.approx(at(best["threshold"]))
    assert best["f1"] == pytest.approx(max(at(one["score"] - 1e-9)["f1"] for one in results))


def test_a_box_of_another_class_on_a_missed_object_is_a_confusion(score, write, drive):
    def line(boxes):
        keys = ("class_index", "class_name", "box")
        detections = [{**dict(zip(keys, one, strict=True)), "score": 0.9} for one in boxes]
        return [{**drive.lines[0], "detections": detections}]

    places = [[x, 0, x + 40, 40] for x in (0, 50, 100, 150)]
    truth = line([(1, "car", place) for place in places[:3]] + [(2, "truck", places[3])])
    found = line([(1, "car", places[0])] + [(2, "truck", place) for place in places[1:]])
    ours = score(write("truth.jsonl", truth), write("found.jsonl", found)).json
    assert ours["confusions"] == [{"truth": "car", "found": "truck", "count": 2}]


def test_a_config_is_scored_as_the_robot_runs_it(cli, score, write, drive, truth, found):
    parameters = {"model": str(drive.model), "backends": ["cpu"], "score_threshold": 0.5}
    parameters |= {"class_map": ["car=vehicle", "truck=vehicle"], "classes": ["person", "vehicle"]}
    config = write("robot.yaml", {"/**": {"ros__parameters": parameters}})
    merged = {
        "images": drive.truth["images"],
        "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "vehicle"}],
        "annotations": [
            {**one, "category_id": {3: 2}.get(one["category_id"], one["category_id"])}
            for one in drive.truth["annotations"]
        ],
    }
    published = cli("detect", "--config", config, drive.pictures).lines
    expected = scoring.expected(merged, scoring.as_results(merged, published))
    live = cli("eval", "--truth", truth, "--config", config, drive.pictures, "--json").json
    assert figures(live) == expected and live["left_out"]["truth"]["classes"] == ["dog"]
    for stored in (found, write("published.jsonl", published)):
        assert figures(score(truth, stored, "--config", config).json) == expected


def test_stored_detections_take_a_limit_and_say_which_flags_do_nothing(score, drive, truth, found):
    run = score(truth, found, "--max-detections", "2", "--iou-threshold", "0.3")
    best_two = [{**line, "detections": line["detections"][:2]} for line in drive.lines]
    results = scoring.as_results(drive.truth, best_two)
    assert figures(run.json) == scoring.expected(drive.truth, results)
    assert "--iou-threshold" in run.stderr and "--max-detections" not in run.stderr


def test_min_ap_sets_the_exit_code_and_the_figures_are_still_printed(cli, score, truth, found):
    ap = score(truth, found).json["AP"]
    assert score(truth, found, "--min-ap", ap).stderr == ""
    below = score(truth, found, "--min-ap", ap + 0.001, check=4)
    assert below.json["AP"] == ap and "below --min-ap" in below.stderr
    assert "from 0 to 1" in score(truth, found, "--min-ap", "35", check=2).stderr
    assert f"{ap:.3f}" in cli("eval", "--truth", truth, "--detections", found).stdout
