"""Each kind of truth meets each kind of detections, and what cannot be matched is reported."""

import gzip
import json

import pytest

from support import bags, scoring
from support.scoring import figures

DARKNET = {
    "motorcycle": "motorbike",
    "airplane": "aeroplane",
    "couch": "sofa",
    "potted plant": "pottedplant",
    "dining table": "diningtable",
    "tv": "tvmonitor",
}


@pytest.fixture
def run_model(cli, drive):
    return lambda truth, *words, **options: cli(
        "eval", "--truth", truth, "--model", drive.model, "--backends", "cpu", "--json", *words,
        **options,
    )  # fmt: skip


@pytest.fixture
def labelled(drive):
    """Each frame's truth, for `box_topic`."""
    frames = map(drive.labels, range(len(drive.lines)))
    return [[(drive.names[kind], rect, 1.0) for kind, rect in frame] for frame in frames]


def detected(drive, key="class_name"):
    """Each frame's detections, for `box_topic`."""
    return [
        [(str(one[key]), scoring.rectangle(one["box"]), one["score"]) for one in line["detections"]]
        for line in drive.lines
    ]


def record(path, *topics):
    return bags.write_mcap(path, sorted(sum(topics, []), key=lambda entry: entry.log_time))


def renamed(lines, names):
    def rename(one):
        return {**one, "class_name": names.get(one["class_name"], one["class_name"])}

    return [{**line, "detections": list(map(rename, line["detections"]))} for line in lines]


def test_coco_truth_scores_a_model_its_lines_and_its_results_alike(
    score, run_model, write, drive, truth, found
):
    results = write("results.json", scoring.as_results(drive.truth, drive.lines))
    piped = score(truth, "/dev/stdin", input=found.read_text())
    for run in (
        run_model(truth, drive.pictures),
        score(truth, found),
        score(truth, results),
        piped,
    ):
        assert figures(run.json) == drive.expected() and run.json["notes"] == []


def test_yolo_truth_takes_its_names_from_data_yaml_or_else_goes_by_index(
    score, run_model, write, drive, yolo, found
):
    numbered = score(yolo, found)
    assert figures(numbered.json) == drive.expected() and "matched by index" in numbered.stderr
    write("set/data.yaml", f"nc: 4\nnames: {drive.names}\n")
    # The detections' indices are now wrong, and only their names are right.
    shifted = json.loads(json.dumps(drive.lines).replace('"class_index": ', '"class_index": 1'))
    for run in (score(yolo, write("shifted.jsonl", shifted)), run_model(yolo, drive.pictures)):
        assert figures(run.json) == drive.expected() and run.json["notes"] == []


def test_yolo_truth_scores_coco_results_by_cocos_own_ids(score, write, testdata):
    truth = json.loads(testdata("coco/instances.json").read_text())
    truth["annotations"] = [one for one in truth["annotations"] if not one["iscrowd"]]
    ids = [category["id"] for category in truth["categories"]]
    names = write("names.txt", "\n".join(category["name"] for category in truth["categories"]))
    for image in truth["images"]:
        rows, width, height = [], image["width"], image["height"]
        for one in (one for one in truth["annotations"] if one["image_id"] == image["id"]):
            x, y, w, h = one["bbox"]
            one["area"] = w * h
            fractions = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
            rows.append(" ".join(map(str, [ids.index(one["category_id"]), *fractions])))
        folder = write(f"labels/{image['file_name'][:-4]}.txt", "\n".join(rows)).parent
    results = testdata("reference/ssd_mobilenet_v1.json.gz")
    stderr = score(folder, results, "--truth-labels", names, check=1).stderr
    assert "need the size of" in stderr and "INPUT" in stderr
    ours = score(folder, results, "--truth-labels", names, testdata("coco/images")).json
    plain = write("results.json", gzip.decompress(results.read_bytes()))
    assert figures(ours) == scoring.expected(truth, plain)


def test_a_topic_is_truth_for_a_model_for_its_replay_and_for_any_node(
    cli, score, run_model, box_topic, drive, labelled, tmp_path
):
    bag = record(
        tmp_path / "drive.mcap",
        bags.camera(drive.files),
        box_topic("/front/truth", labelled),
        box_topic("/other_node/output", detected(drive)),
    )
    replayed = tmp_path / "replayed.mcap"
    flags = ["--backends", "cpu", "--score-threshold", "0.005", "--class-id", "index"]
    cli("replay", "--model", drive.model, bag, "--output", replayed, *flags)
    assert "choose with --truth-topic" in score(bag, bag, check=2).stderr
    topic = ["--truth-topic", "/front/truth"]
    for run in (run_model(bag, bag, *topic), score(bag, replayed, *topic), score(bag, bag, *topic)):
        assert figures(run.json) == drive.expected()
    assert "are the same boxes" in score(replayed, replayed).stderr


def test_a_replay_with_merged_classes_takes_the_config_that_made_it(
    cli, score, box_topic, drive, labelled, tmp_path
):
    bag = record(tmp_path / "a.mcap", bags.camera(drive.files), box_topic("/front/truth", labelled))
    merging = ["--class-map", "car=vehicle,truck=vehicle", "--score-threshold", "0.1"]
    model = ["--model", drive.model, "--backends", "cpu", *merging]
    cli("replay", bag, "--output", tmp_path / "out.mcap", *model)
    stored = score(bag, tmp_path / "out.mcap", *merging).json
    assert figures(stored) == figures(cli("eval", "--truth", bag, bag, "--json", *model).json)
    assert [one["name"] for one in stored["classes"] if one["name"] in ("car", "vehicle")] == [
        "vehicle"
    ]


def test_a_node_that_numbers_its_classes_needs_labels(
    score, write, box_topic, drive, labelled, tmp_path
):
    truth = bags.write_rosbag2(tmp_path / "truth", box_topic("/truth", labelled), "sqlite3")
    node = record(tmp_path / "node.mcap", box_topic("/output", detected(drive, "class_index")))
    assert "--labels" in score(truth, node, check=1).stderr
    labels = write("labels.txt", "\n".join(drive.names))
    assert figures(score(truth, node, "--labels", labels).json) == drive.expected()


@pytest.mark.parametrize(
    ("topic", "frame_id"), [("/rear/truth", ""), ("/labels/rear", ""), ("/truth", "rear")]
)
def test_cameras_that_fire_together_are_told_apart_by_topic_or_frame_id(
    run_model, box_topic, drive, labelled, tmp_path, topic, frame_id
):
    cameras = bags.camera(drive.files[::-1]) + bags.camera(drive.files, "/rear/image/compressed")
    bag = record(tmp_path / "drive.mcap", cameras, box_topic(topic, labelled, frame_id))
    ours = run_model(bag, bag).json
    assert figures(ours) == drive.expected() and len(ours["left_out"]["detections"]["frames"]) == 12


def test_truth_that_fits_two_cameras_is_refused_and_not_guessed(
    run_model, box_topic, drive, labelled, tmp_path
):
    cameras = bags.camera(drive.files[::-1]) + bags.camera(drive.files, "/rear/image/compressed")
    bag = record(tmp_path / "drive.mcap", cameras, box_topic("/truth", labelled))
    assert "several cameras" in run_model(bag, bag, check=1).stderr
    chosen = run_model(bag, bag, "--topic", "/rear/image/compressed")
    assert figures(chosen.json) == drive.expected()


def test_labels_of_saved_frames_score_a_model_and_a_recorded_topic(
    cli, score, run_model, write, box_topic, drive, tmp_path
):
    node = box_topic("/front/detections", detected(drive))
    bag = record(tmp_path / "drive.mcap", bags.camera(drive.files), node)
    saving = ["--backends", "cpu", "--every", "3", "--save-frames", tmp_path / "saved"]
    cli.detect(drive.model, bag, *saving)
    saved = sorted((tmp_path / "saved").iterdir())
    images = [
        {**image, "file_name": file.name}
        for image, file in zip(drive.truth["images"][::3], saved, strict=True)
    ]
    annotations = [one for one in drive.truth["annotations"] if one["image_id"] % 3 == 0]
    truth = write("truth.json", {**drive.truth, "images": images, "annotations": annotations})
    for run in (run_model(truth, bag), score(truth, bag)):
        assert figures(run.json) == drive.expected(range(0, 12, 3))


def test_darknets_spellings_and_letter_case_are_the_same_classes(score, write, drive):
    for pairs in (list(DARKNET.items())[:4], [*list(DARKNET.items())[3:], ("person", "Person")]):
        categories = [{"id": at, "name": name} for at, (name, _) in enumerate(pairs, 1)]
        truth = write("truth.json", {**drive.truth, "categories": categories})
        spelt = dict(zip(drive.names, (name for _, name in pairs), strict=True))
        run = score(truth, write("found.jsonl", renamed(drive.lines, spelt)))
        assert figures(run.json) == drive.expected() and run.stderr == ""


def test_a_class_that_only_one_side_has_is_named_and_left_out(run_model, write, drive):
    categories = [*drive.truth["categories"][:3], {"id": 4, "name": "wolf"}]
    run = run_model(write("truth.json", {**drive.truth, "categories": categories}), drive.pictures)
    assert figures(run.json) == drive.expected(without=["dog"])
    assert [side["classes"] for side in run.json["left_out"].values()] == [["dog"], ["wolf"]]
    assert "wolf" in run.stderr and "dog" in run.stderr


def test_a_class_that_stored_lines_never_have_counts_as_missed_with_a_warning(
    score, write, drive, truth
):
    lines = renamed(drive.lines, {"dog": "hound"})
    run = score(truth, write("found.jsonl", lines))
    assert figures(run.json) == scoring.expected(
        drive.truth, scoring.as_results(drive.truth, lines)
    )
    assert "count as missed (1): dog" in run.stderr and "left out (1): hound" in run.stderr
    mended = score(truth, write("found.jsonl", lines), "--class-map", "hound=dog")
    assert figures(mended.json) == drive.expected()


def test_a_frame_that_only_one_side_has_is_named_and_left_out(score, write, drive, truth):
    lines = [*drive.lines[2:], {**drive.lines[0], "source": "stray.png"}]
    run = score(truth, write("found.jsonl", lines))
    assert figures(run.json) == drive.expected(range(2, 12)) and run.json["frames"] == 10
    assert run.json["left_out"]["truth"]["frames"] == ["000.png", "001.png"]
    assert "000.png, 001.png" in run.stderr and "stray.png" in run.stderr


def test_results_with_ids_that_the_truth_lacks_are_named(score, write, drive, truth):
    results = scoring.as_results(drive.truth, drive.lines)
    strays = [{**results[0], "image_id": 777}, {**results[0], "category_id": 888}]
    run = score(truth, write("results.json", results + strays))
    assert figures(run.json) == drive.expected() and "777" in run.stderr and "888" in run.stderr


def test_with_no_frame_or_no_class_in_common_there_is_no_score(score, write, drive, truth):
    elsewhere = [{**line, "source": f"x{at}.png"} for at, line in enumerate(drive.lines)]
    foreign = renamed(drive.lines, {name: f"le {name}" for name in drive.names})
    for lines, cause in ((elsewhere, "no frame is in both"), (foreign, "no class is in both")):
        run = score(truth, write("found.jsonl", lines), check=1)
        assert cause in run.stderr and run.stdout == ""


def test_labels_for_pictures_of_another_size_are_reported(score, write, drive, found):
    images = [{**image, "width": 640} for image in drive.truth["images"]]
    stderr = score(write("truth.json", {**drive.truth, "images": images}), found).stderr
    assert "000.png (640x256 and 320x256)" in stderr


def test_a_rejected_frame_is_left_out_with_exit_code_3(run_model, write, drive, truth):
    broken = write("000.png", drive.files[0].read_bytes()[:60])
    run = run_model(truth, broken, *drive.files[1:], check=3)
    assert figures(run.json) == drive.expected(range(1, 12))
    assert "damaged" in run.json["notes"][0]


def test_a_cut_off_bag_gives_its_whole_messages_with_exit_code_3(
    score, write, box_topic, drive, labelled, tmp_path
):
    truth = record(tmp_path / "truth.mcap", box_topic("/truth", labelled))
    whole = record(tmp_path / "node.mcap", box_topic("/output", detected(drive))).read_bytes()
    ours = score(truth, write("cut.mcap", whole[: len(whole) // 2]), check=3).json
    assert 2 < ours["frames"] < 12 and figures(ours) == drive.expected(range(ours["frames"]))
