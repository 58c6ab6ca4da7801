"""Tracks through the command line, and their scores against motmetrics."""

import json
import random

import pytest

from support import bags, puppet, scoring

FIGURES = ["MOTA", "IDF1", "switches", "misses", "false_positives"]


def figures(score):
    return pytest.approx({name: score[name] for name in FIGURES}, abs=1e-9)


def write_rows(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def as_rows(lines):
    """The people with a track in `detect`'s lines, as MOT rows."""
    return [
        [line["frame"] + 1, one["track_id"], *scoring.rectangle(one["box"])]
        for line in lines
        for one in line["detections"]
        if one["class_name"] == "person" and "track_id" in one
    ]


def walkers(ms):
    """Two people in file, at 100 pixels a second: after 0.6 s one is where the other was."""
    return [
        [x + ms / 10, 80, x + ms / 10 + 25, 160, score, 0] for x, score in ((5, 0.9), (65, 0.8))
    ]


def camera(topic, frames):
    """Entries for pairs of a stamp in milliseconds and boxes, recorded 100 ms apart."""
    entries = [
        bags.compressed(topic, bags.stamp(0) + ms * 10**6, puppet.png(boxes))
        for ms, boxes in frames
    ]
    for at, entry in enumerate(entries):
        entry.log_time = bags.stamp(at)
    return entries


def ids(line):
    return [one.get("track_id") for one in line["detections"]]


def test_tracks_step_by_the_stamps_and_start_anew_when_the_bag_loops(puppeteer, tmp_path):
    times = [0, 50, 100, 150, 200, 800, 850, 1500, 0, 50]
    entries = camera("/front/image/compressed", [(ms, walkers(ms)) for ms in times])
    lines = puppeteer("detect", bags.write_mcap(tmp_path / "a.mcap", entries), "--tracking").lines
    assert list(map(ids, lines)) == [[1, 2]] * 8 + [[3, 4]] * 2


def test_cameras_never_share_an_id_and_replay_gives_the_ids_of_detect(puppeteer, tmp_path):
    frames = [(ms, walkers(ms)) for ms in range(0, 500, 100)]
    entries = camera("/front/image/compressed", frames) + camera("/rear/image/compressed", frames)
    bag = bags.write_mcap(tmp_path / "a.mcap", sorted(entries, key=lambda entry: entry.log_time))
    lines = puppeteer("detect", bag, "--tracking").lines
    assert list(map(ids, lines)) == [[1, 2], [3, 4]] * 5
    puppeteer("replay", bag, "--tracking", "--output", tmp_path / "out.mcap")
    topics = bags.read(tmp_path / "out.mcap")
    for name, own in (("front", ["1", "2"]), ("rear", ["3", "4"])):
        arrays = topics[f"/{name}/detections"]
        assert [[one.id for one in array.detections] for _, array in arrays] == [own] * 5


def test_a_weak_box_is_reported_only_where_it_continues_a_confirmed_track(puppeteer, tmp_path):
    here, there = [20, 80, 60, 160], [200, 80, 240, 160]
    scores = [(0, 0.2), (0.9, 0.2), (0.9, 0.2), (0.15, 0.2), (0.05, 0.2), (0.9, 0.2)]
    for at, (own, other) in enumerate(scores):
        (tmp_path / f"{at}.png").write_bytes(puppet.png([[*here, own, 0], [*there, other, 0]]))
    lines = puppeteer("detect", tmp_path, "--tracking").lines
    assert list(map(ids, lines)) == [[], [None], [1], [1], [], [1]]
    assert list(map(ids, puppeteer("detect", tmp_path).lines)) == [
        [],
        [None],
        [None],
        [],
        [],
        [None],
    ]


@pytest.mark.parametrize("seed", range(8))
def test_mota_and_idf1_equal_motmetrics_in_a_crowd_with_gaps_and_swaps(cli, tmp_path, seed):
    rng, truth, found = random.Random(seed), [], []
    people = [[rng.uniform(0, 120), rng.uniform(-2, 2), who] for who in range(8)]
    for frame in range(1, 61):
        if rng.random() < 0.2:
            one, other = rng.sample(people, 2)
            one[2], other[2] = other[2], rng.choice([one[2], 100 + frame])
        for who, (start, speed, track) in enumerate(people):
            box = [start + speed * frame, 3.0 * who, 40.0, 90.0]
            if rng.random() < 0.9 and frame != 30:
                truth.append([frame, who, *box])
            if rng.random() < 0.85 and frame != 40:
                found.append([frame, track, *(value + rng.gauss(0, 4) for value in box), -1])
    files = write_rows(tmp_path / "gt.txt", truth), write_rows(tmp_path / "tracks.txt", found)
    ours = cli("eval", "--truth", files[0], "--detections", files[1], "--json").json
    assert figures(ours) == scoring.track_figures(truth, found) and ours["switches"] > 3


def test_mot_truth_means_people_unless_classes_are_given(cli, puppeteer, tmp_path):
    boxes = [[20, 80, 60, 160, 0.9, 0], [150, 80, 250, 160, 0.8, 1]]
    for at in range(3):
        (tmp_path / f"{at}.png").write_bytes(puppet.png(boxes))
    rows = [[at, box[5], *scoring.rectangle(box[:4])] for at in (1, 2, 3) for box in boxes]
    words = ["--truth", write_rows(tmp_path / "gt.txt", rows), "--json"]
    people = puppeteer("eval", tmp_path, *words)
    assert people.json["MOTA"] == 0.5 and "left out (1): car" in people.stderr
    assert puppeteer("eval", tmp_path, *words, "--classes", "person,car").json["MOTA"] == 1

    untracked = puppeteer("detect", tmp_path).stdout
    run = cli("eval", *words, "--detections", "/dev/stdin", input=untracked)
    assert "MOTA" not in run.json and "--tracking" in run.stderr


def on_pets(cli, testdata, model, video, frames):
    """motmetrics' figures for a model with default settings. `eval` must give the same."""
    columns = testdata("sequences/pets09/gt.txt")
    truth = [row for row in scoring.np.loadtxt(columns, delimiter=",") if row[0] <= frames]
    lines = cli.detect(testdata(f"models/{model}"), video, "--tracking", timeout=3000)
    assert len(lines) == frames
    stored = "".join(json.dumps(line) + "\n" for line in lines)
    ours = cli("eval", "--truth", columns, "--detections", "/dev/stdin", "--json", input=stored)
    theirs = scoring.track_figures(truth, as_rows(lines))
    assert figures(ours.json) == theirs
    return theirs


def test_a_small_model_on_100_frames_is_ahead_of_the_public_bytetrack(cli, testdata, tmp_path):
    video = puppet.cv2.VideoCapture(str(testdata("sequences/pets09/vtest.avi")))
    for at in range(100):
        puppet.cv2.imwrite(str(tmp_path / f"{at:03}.bmp"), video.read()[1])
    scores = on_pets(cli, testdata, "yolox_nano.onnx", tmp_path, 100)
    # What the ByteTrack of supervision 0.25.1 gets with this model on these frames.
    assert scores["MOTA"] > 0.539 and scores["IDF1"] > 0.618


@pytest.mark.slow
def test_yolov8n_on_pets09_is_ahead_of_the_public_bytetrack(cli, testdata):
    video = testdata("sequences/pets09/vtest.avi")
    scores = on_pets(cli, testdata, "yolov8n.onnx", video, 795)
    assert scores["MOTA"] >= 0.84 and scores["IDF1"] >= 0.77
