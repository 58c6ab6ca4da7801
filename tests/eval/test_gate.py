"""`--require` and `--min-ap`, and the figures at the threshold that the robot uses."""

import hashlib
import os
import subprocess

import pytest

from support import scoring


def counted(drive, thresholds, name=None):
    """What pycocotools makes of the boxes above their class's threshold, at IoU 0.5."""
    results = [
        one
        for one in scoring.as_results(drive.truth, drive.lines)
        if one["score"] > thresholds.get(drive.names[one["category_id"] - 1], thresholds[None])
    ]
    scorer = scoring.evaluate(drive.truth, results)
    own = [one for one in scorer.evalImgs if one and one["aRng"] == scorer.params.areaRng[0]]
    own = [one for one in own if name in (None, drive.names[one["category_id"] - 1])]
    found = sum((one["dtMatches"][0] > 0).sum() for one in own)
    objects, boxes = (sum(len(one[key]) for one in own) for key in ("gtIds", "dtIds"))
    counts = {"found": found, "missed": objects - found, "false_alarms": boxes - found}
    rest = {"threshold": thresholds.get(name, thresholds[None]), "precision": found / boxes}
    return pytest.approx({**counts, **rest, "recall": found / objects})


@pytest.mark.parametrize("source", ["model", "stored", "config"])
@pytest.mark.parametrize(
    ("flags", "thresholds"),
    [
        ([], {None: 0.25}),
        (["--score-threshold=0.5"], {None: 0.5}),
        (["--class-thresholds=dog=0.6,car=0.1"], {None: 0.25, "dog": 0.6, "car": 0.1}),
    ],
)
def test_counts_are_at_the_robots_threshold(
    cli, write, drive, truth, found, source, flags, thresholds
):
    model = ["--model", drive.model, "--backends", "cpu", drive.pictures]
    config = write("robot.yaml", {"/**": {"ros__parameters": {"max_detections": 99}}})
    words = {
        "model": model,
        "stored": ["--detections", found],
        "config": [*model, "--config", config],
    }
    ours = cli("eval", "--truth", truth, *words[source], *flags, "--json").json
    for own in [ours, *ours["classes"]]:
        expected = counted(drive, thresholds, own.get("name"))
        assert {key: own[key] for key in expected.expected} == expected


def test_each_condition_is_given_with_its_value_and_verdict(cli, score, drive, truth, found):
    ap, recall = (
        drive.expected().expected["AP"],
        counted(drive, {None: 0.25}, "dog").expected["recall"],
    )
    holding = f"AP>={ap - 1e-6}, DOG.recall > {recall - 0.01},frames==12,best_f1.f1<=1"
    run = score(truth, found, "--require", holding)
    assert run.json["gate"]["passed"] and run.stderr == ""
    failing = ["--require", holding, "--require", f"classes.dog.recall<{recall}"]
    gate = score(truth, found, *failing, check=4).json["gate"]
    assert [one["passed"] for one in gate["conditions"]] == [True] * 4 + [False]
    assert [one["value"] for one in gate["conditions"][:3]] == pytest.approx([ap, recall, 12])
    run = cli("eval", "--truth", truth, "--detections", found, *failing, check=4)
    *_, holds, fails, _, last = (line.split() for line in run.stdout.splitlines())
    assert holds[::2] == ["best_f1.f1<=1", "passes"] and fails[1:] == [f"{recall:.4f}", "FAILS"]
    assert last == ["The", "gate", "fails."] and "error: classes.dog.recall is" in run.stderr


def test_a_class_may_have_any_name(score, write, drive, truth, found):
    name = "a, b. c<d"
    sides = (
        write(file.name, file.read_text().replace('"dog"', f'"{name}"')) for file in (truth, found)
    )
    gate = score(*sides, "--require", f"{name}.found>0,AP>0").json["gate"]
    assert gate["conditions"][0]["value"] == counted(drive, {None: 0.25}, "dog").expected["found"]


def test_latency_and_tracks_can_be_required(cli, score, write, drive, truth):
    model = ["eval", "--truth", truth, "--model", drive.model, "--backends=cpu", drive.pictures]
    cli(*model, "--require", "latency_ms.p99>0")
    cli(*model, "--require", "latency_ms.p99<=0", check=4)
    tracks = write("gt.txt", "1,7,10,20,30,40\n2,7,12,20,30,40\n")
    switched = write("found.txt", "1,1,10,20,30,40\n2,2,12,20,30,40\n")
    score(tracks, switched, "--require", "MOTA==0.5,switches<=1")
    score(tracks, switched, "--require", "IDF1>0.5", check=4)


@pytest.mark.parametrize("condition", ["latency_ms.p99<=20", "APl<=1", "precision<=1"])
def test_a_figure_that_was_not_measured_fails(score, write, condition):
    tracks = write("gt.txt", "1,7,10,20,30,30\n")
    weak = write("found.txt", "1,-1,10,20,30,30,0.1\n")
    assert "could not be measured" in score(tracks, weak, "--require", condition, check=4).stderr


def test_a_wrong_condition_is_a_usage_error_and_loses_no_figure(score, truth, found):
    for text in ("", "AP", "AP>=", "AP>=nan", ">=1", "AP=>1", "AP!=1", "AP>=0,3", "AP>=0.3,"):
        run = score(truth, found, "--require", text, check=2)
        assert "is not of the form" in run.stderr and run.stdout == "", text
    assert (
        "over the limit"
        in score(truth, found, "--require", "AP>0" + ",AP>0" * 1000, check=2).stderr
    )
    run = score(truth, found, "--require", "persn.recall>=0", check=2)
    assert "did you mean `person.recall`" in run.stderr
    assert run.json["AP"] > 0 and not run.json["gate"]["passed"]


@pytest.mark.parametrize("gate", ["--min-ap=0.01", "--require=AP>=0.01"])
@pytest.mark.parametrize("lacks", ["frames", "class", "chosen class"])
def test_a_gate_fails_on_labels_that_went_unscored(cli, write, drive, truth, gate, lacks):
    if lacks == "class":
        truth = write("renamed.json", truth.read_text().replace('"person"', '"walker"'))
    inputs = drive.files[:3] if lacks == "frames" else [drive.pictures]
    words = ["eval", "--truth", truth, "--model", drive.model, "--backends=cpu", *inputs, "--json"]
    words += ["--classes=car,truck,dog"] * (lacks == "chosen class")
    run = cli(*words, gate, check=4)
    classes = {"frames": [], "class": ["walker"], "chosen class": ["person"]}[lacks]
    assert run.json["gate"]["unscored"] == {"frames": 0 if classes else 9, "classes": classes}
    assert "--allow-partial" in run.stderr and run.json["gate"]["conditions"][0]["passed"]
    assert cli(*words, gate, "--allow-partial").json["gate"]["passed"]
    assert cli(*words).json["gate"] is None


def test_a_comparison_is_gated_on_the_change_and_on_either_side(cli, write, drive, truth, found):
    blind = [{**line, "detections": line["detections"][:1]} for line in drive.lines]
    words = ["compare", found, write("blind.jsonl", blind), "--json", "--require"]
    loss = scoring.evaluate(drive.truth, scoring.as_results(drive.truth, blind)).stats[0]
    loss -= drive.expected().expected["AP"]
    gate = cli(*words, "AP_change>=-0.01,b.dog.missed>0", "--truth", truth, check=4).json["gate"]
    assert [one["passed"] for one in gate["conditions"]] == [False, True]
    assert gate["conditions"][0]["value"] == pytest.approx(loss)
    cli(*words, "AP_change_interval.high<0,person.recall_change<=0,only_b=0", "--truth", truth)
    assert "did you mean `b.AP`" in cli(*words, "AP>0", "--truth", truth, check=2).stderr
    words[2] = write("half.jsonl", drive.lines[:6])
    for labels in ([], ["--truth", truth]):
        assert cli(*words, "agreement=1", *labels, check=4).json["gate"]["unscored"]["frames"] == 6


def test_a_closed_pipe_changes_no_exit_code(cli, write, drive, truth, found, tmp_path):
    stored = ["--truth", truth, "--detections", found]
    damaged = ["--truth", truth, "--model", drive.model, drive.pictures, write("x.png", "no")]
    for words, code in [
        (["eval", *stored, "--min-ap=0.99", "--report", tmp_path / "r.html"], 4),
        (["eval", *damaged, "--backends=cpu"], 3),
        (["eval", *stored], 0),
    ]:
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as closed:
            assert cli.start(*words, stdout=closed, stderr=subprocess.STDOUT).wait() == code
    assert "The gate fails" in (tmp_path / "r.html").read_text()


def test_the_results_say_what_they_were_made_from(cli, drive, truth):
    words = ["--truth", truth, "--model", drive.model, drive.pictures, "--backends=cpu", "--json"]
    made = cli("eval", *words, "--iou-threshold=0.6").json["provenance"]
    for side, files in (("truth", [truth]), ("detections", drive.model.parent.glob("puppet.*"))):
        hashes = {str(file): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
        assert made[side]["sha256"] == hashes
    settings = {"backends": "[cpu]", "iou_threshold": "0.6", "model": str(drive.model)}
    assert made["detections"]["settings"] == settings | {
        "multi_label": "true",
        "score_threshold": "0.005",
    }
