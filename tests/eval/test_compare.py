"""`compare`: agreement by the rule of `support.matching`, scores, cameras and the worst frames."""

import copy

import pytest

from support import bags, matching, scoring
from support.scoring import figures


def agreement(a, b, threshold=0.25):
    """The share of boxes that match, both ways, between two lists of `detect`'s lines."""
    total = lonely = 0
    for pair in zip(a, b, strict=True):
        sides = [[one for one in line["detections"] if one["score"] > threshold] for line in pair]
        for boxes, others in (sides, sides[::-1]):
            total += len(matching.unmatched(boxes, [], threshold))
            lonely += len(matching.unmatched(boxes, others, threshold))
    return 1 - lonely / total


def reported(line, threshold=0.25):
    return sum(one["score"] > threshold for one in line["detections"])


@pytest.fixture
def worse(drive):
    """The drive's lines with frame 5 lost, and a box of frame 2 moved a little."""
    lines = copy.deepcopy(drive.lines)
    lines[5]["detections"] = []
    box = lines[2]["detections"][0]["box"]
    box[2] += (box[2] - box[0]) / 4
    return lines


def test_a_model_agrees_with_its_own_stored_lines(cli, drive, found):
    ours = cli("compare", drive.model, found, drive.pictures, "--backends", "cpu", "--json").json
    assert (ours["agreement"], ours["frames"], ours["most_different"]) == (1, 12, [])
    assert ours["both"] == sum(map(reported, drive.lines))
    assert ours["a"]["latency_ms"]["p50"] > 0 and ours["b"]["latency_ms"] is None


def test_stored_sides_give_agreement_scores_and_the_frames_that_differ(
    cli, write, drive, truth, found, worse
):
    words = ["compare", found, write("worse.jsonl", worse), "--truth", truth]
    ours = cli(*words, "--json").json
    assert ours["agreement"] == pytest.approx(agreement(drive.lines, worse))
    assert (ours["only_a"], ours["only_b"]) == (reported(drive.lines[5]), 0)
    assert [frame["name"] for frame in ours["most_different"]] == ["005.png", "002.png"]
    assert figures(ours["a"]["scores"]) == drive.expected()
    results = scoring.as_results(drive.truth, worse)
    assert figures(ours["b"]["scores"]) == scoring.expected(drive.truth, results)
    text = cli(*words).stdout
    assert f"{ours['agreement']:.1%}" in text and "005.png" in text and "AP50" in text


def test_both_sides_are_scored_on_the_frames_that_both_have(cli, write, drive, truth, found):
    run = cli("compare", found, write("half.jsonl", drive.lines[:6]), "--truth", truth, "--json")
    for side in "ab":
        assert figures(run.json[side]["scores"]) == drive.expected(range(6))
    assert "006.png" in run.stderr


def test_sides_may_be_configs_or_differ_in_one_setting(cli, write, drive):
    parameters = {"model": str(drive.model), "score_threshold": 0.6}
    config = write("strict.yaml", {"/**": {"ros__parameters": parameters}})
    lost = sum(reported(line) - reported(line, 0.6) for line in drive.lines)
    for b, name in (
        ([config], "strict.yaml"),
        ([drive.model, "--set-b", "score_threshold=0.6"], "=0.6"),
    ):
        ours = cli("compare", drive.model, *b, drive.pictures, "--backends", "cpu", "--json").json
        assert (ours["only_a"], ours["only_b"], ours["b"]["threshold"]) == (lost, 0, 0.6)
        assert name in ours["b"]["name"] and name not in ours["a"]["name"]


def test_each_bag_and_camera_has_a_row(cli, write, drive, tmp_path):
    front, rear = "/front/image/compressed", "/rear/image/compressed"
    first = bags.camera(drive.files[:4], front) + bags.camera(drive.files[4:7], rear)
    drives = [
        bags.write_mcap(tmp_path / "first.mcap", first),
        bags.write_mcap(tmp_path / "second.mcap", bags.camera(drive.files[7:], front, first=50)),
    ]
    saving = [
        "--backends",
        "cpu",
        "--score-threshold",
        "0.005",
        "--save-frames",
        tmp_path / "saved",
    ]
    lines = cli.detect(drive.model, *drives, *saving)
    blind = [{**line, "detections": []} if line["topic"] == rear else line for line in lines]
    saved = zip(drive.truth["images"], sorted((tmp_path / "saved").iterdir()), strict=True)
    images = [{**image, "file_name": file.name} for image, file in saved]
    truth = write("truth.json", {**drive.truth, "images": images})

    sides = [drive.model, write("blind.jsonl", blind), *drives, "--backends", "cpu"]
    rows = cli("compare", *sides, "--truth", truth, "--json").json["cameras"]
    assert [(row["source"], row["topic"], row["frames"], row["agreement"]) for row in rows] == [
        (str(drives[0]), front, 4, 1),
        (str(drives[0]), rear, 3, 0),
        (str(drives[1]), front, 5, 1),
    ]
    for row, frames in zip(rows, (range(4), range(4, 7), range(7, 12)), strict=True):
        ap = pytest.approx(drive.expected(frames).expected["AP"], abs=1e-6)
        assert (row["a"]["AP"], row["b"]["AP"]) == (ap, 0 if row["topic"] == rear else ap)


def test_a_replay_compares_with_the_lines_of_its_bag(cli, write, drive, tmp_path):
    bag = bags.write_mcap(tmp_path / "drive.mcap", bags.camera(drive.files))
    cli("replay", "--model", drive.model, "--backends", "cpu", bag, "--output", tmp_path / "o.mcap")
    lines = write("lines.jsonl", cli.detect(drive.model, bag, "--backends", "cpu"))
    ours = cli("compare", tmp_path / "o.mcap", lines, "--json").json
    assert (ours["agreement"], ours["frames"], ours["notes"]) == (1, 12, [])


def test_two_nodes_in_one_bag_are_chosen_by_topic(cli, box_topic, tmp_path):
    car, dog = ("car", [10, 10, 50, 50], 0.9), ("dog", [90, 10, 20, 20], 0.8)
    entries = box_topic("/old/output", [[car, dog]] * 3) + box_topic("/new/boxes", [[car]] * 3)
    bag = bags.write_mcap(tmp_path / "both.mcap", entries)
    assert "choose with --topic-a" in cli("compare", bag, bag, check=2).stderr
    topics = ["--topic-a", "/old/output", "--topic-b", "/new/boxes"]
    ours = cli("compare", bag, bag, *topics, "--json").json
    assert (ours["both"], ours["only_a"], ours["only_b"]) == (3, 3, 0)


def test_coco_results_compare_with_no_truth(cli, write, drive, worse):
    a, b = (
        write(f"{name}.json", scoring.as_results(drive.truth, lines))
        for name, lines in (("a", drive.lines), ("b", worse))
    )
    assert cli("compare", a, b, "--json").json["agreement"] == pytest.approx(
        agreement(drive.lines, worse)
    )


def test_mistakes_in_the_command_are_usage_errors(cli, drive, found):
    for words, cause in [
        ([drive.model, found], "needs an INPUT"),
        ([found, found, "--model", drive.model], "takes no --model"),
        ([found, found, "--set-b", "precison=fp32"], "did you mean `precision`"),
        ([found, found, "--set-b", "fp32"], "precision=fp32"),
        ([found, found, "--every", "2"], "choose frames of an INPUT"),
    ]:
        assert cause in cli("compare", *words, check=2).stderr
