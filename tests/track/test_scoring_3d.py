"""`eval --kind 3d`, against nuScenes' definition of AP written in NumPy, and known errors."""

import itertools
import json

import pytest

from support import REPO, bags, world
from support.world import OPTICAL, Camera, Thing, moved, np, pose

for file in (REPO / "scripts/vision_msgs/msg").glob("*.msg"):
    name = f"vision_msgs/msg/{file.stem}"
    bags.STORE.register(bags.typesys.get_types_from_msg(file.read_text(), name))


def make(name, *fields):
    return world.TYPES[name.replace("/", "/msg/")](*fields)


def array(topic, frame_id, stamp, objects):
    """A `Detection3DArray` of objects that are each a class, a score and a centre."""
    header = world.header(frame_id, stamp)

    def detection(name, score, centre):
        turn = make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        place = make("geometry_msgs/Pose", make("geometry_msgs/Point", *centre), turn)
        result = make(
            "vision_msgs/ObjectHypothesisWithPose",
            make("vision_msgs/ObjectHypothesis", name, score),
            make("geometry_msgs/PoseWithCovariance", place, np.zeros(36)),
        )
        box = make("vision_msgs/BoundingBox3D", place, make("geometry_msgs/Vector3", 1, 1, 1))
        return make("vision_msgs/Detection3D", header, [result], box, "")

    found = [detection(*one) for one in objects]
    return world.entry(topic, make("vision_msgs/Detection3DArray", header, found), stamp)


def kitti(name, centre, score=None):
    """The line of an object whose centre is in the optical frame."""
    x, y, z = centre
    return (
        f"{name} 0 0 0 1 2 3 4 1.5 1.6 4 {x} {y + 0.75} {z} 0.1 {'' if score is None else score}\n"
    )


def nuscenes_ap(truth, found, name, distance):
    free = [[one[2][:2] for one in frame if one[0] == name] for frame in truth]
    count = sum(map(len, free))
    ranked = [
        (one[1], at, one[2][:2])
        for at, frame in enumerate(found)
        for one in frame
        if one[0] == name
    ]
    hits = []
    for index in np.argsort([one[0] for one in ranked], kind="stable")[::-1]:
        _, at, centre = ranked[index]
        gaps = [np.linalg.norm(centre - other) for other in free[at]]
        hits.append(min(gaps, default=np.inf) < distance)
        if hits[-1]:
            del free[at][np.argmin(gaps)]
    right = np.cumsum(hits)
    curve = np.interp(
        np.linspace(0, 1, 101), right / count, right / (np.arange(len(hits)) + 1), right=0
    )
    return np.clip(curve[11:] - 0.1, 0, None).mean() / 0.9


def seeded(seed):
    """Truth and detections in `base_link`, with misses, false alarms and scores that tie."""
    rng, names = np.random.default_rng(seed), ["car", "person"]

    def anything():
        return (
            rng.choice(names).item(),
            round(rng.random(), 1),
            rng.uniform([2, -20, 0], [50, 20, 2]),
        )

    truth = [[anything() for _ in range(rng.integers(at == 19, 8))] for at in range(20)]
    found = [
        [
            (name, score, at + rng.normal(0, 0.8, 3))
            for name, score, at in frame
            if rng.random() < 0.85
        ]
        + [anything() for _ in range(2)]
        for frame in truth
    ]
    return truth, found


@pytest.fixture
def score(cli):
    def score(truth, detections, *flags, **options):
        return cli(
            "eval", "--kind", "3d", "--truth", truth, "--detections", detections, *flags, **options
        )

    return score


def assert_nuscenes(result, truth, found):
    expected = [
        [nuscenes_ap(truth, found, name, at) for at in (0.5, 1, 2, 4)] for name in ("car", "person")
    ]
    got = [
        [one["AP_by_distance"][at] for at in ("0.5", "1", "2", "4")] for one in result["classes"]
    ]
    assert np.array(got) == pytest.approx(np.array(expected), abs=1e-9)
    assert 0.1 < result["AP"] == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("seed", range(3))
def test_topics_in_two_frames_get_nuscenes_ap(score, tmp_path, seed):
    (truth, found), entries = seeded(seed), []
    for at, (labelled, seen) in enumerate(zip(truth, found, strict=True)):
        stamp, base = bags.stamp(at), pose((at, 2, 0), yaw=at / 5)
        in_odom = [(name, score, moved(base, centre)) for name, score, centre in seen]
        entries += [
            array("/truth", "base_link", stamp, labelled),
            array("/found", "odom", stamp, in_odom),
        ]
        entries.append(world.odometry(stamp, base))
    bag = bags.write_mcap(tmp_path / "all.mcap", entries)
    assert "choose with --truth-topic" in score(bag, bag, check=2).stderr
    assert_nuscenes(score(bag, bag, "--truth-topic", "/truth", "--json").json, truth, found)

    bare = bags.write_mcap(tmp_path / "bare.mcap", [one for one in entries if one.topic != "/tf"])
    assert (
        "no transform from `odom`" in score(bare, bare, "--truth-topic", "/truth", check=1).stderr
    )
    assert_nuscenes(score(bare, bare, bag, "--truth-topic", "/truth", "--json").json, truth, found)


@pytest.mark.parametrize("form", ["folder", "sequence"])
def test_kittis_labels_score_its_results_and_a_topic(score, tmp_path, form):
    (truth, found), names = seeded(7), {"car": "Car", "person": "Pedestrian"}

    def write(path, frames, has_scores):
        lines = [
            [
                kitti(names[name], OPTICAL.inv().apply(at), own if has_scores else None)
                for name, own, at in frame
            ]
            for frame in frames
        ]
        if form == "sequence":
            path.write_text(
                "".join(f"{at} 7 {line}" for at, frame in enumerate(lines) for line in frame)
            )
        else:
            path.mkdir()
            for at, frame in enumerate(lines):
                (path / f"{at:06}.txt").write_text("".join(frame))
        return path

    labels = write(tmp_path / "labels", truth, False)
    assert_nuscenes(
        score(labels, write(tmp_path / "results", found, True), "--json").json, truth, found
    )
    entries = [
        array(
            "/found",
            "cam_optical",
            bags.stamp(at),
            [(*one[:2], OPTICAL.inv().apply(one[2])) for one in frame],
        )
        for at, frame in enumerate(found)
    ]
    assert_nuscenes(
        score(labels, bags.write_mcap(tmp_path / "found.mcap", entries), "--json").json,
        truth,
        found,
    )


def test_errors_are_given_by_range_and_the_gate_and_the_report_work(score, tmp_path):
    truth, found, report = tmp_path / "000000.txt", tmp_path / "0.txt", tmp_path / "report.html"
    places = [("Car", 0, 5, 5.5), ("Van", 15, 20, 20), ("<b>", 0, 28, 20), ("Car", -30, 45, None)]
    truth.write_text("".join(kitti(name, (x, 1, z)) for name, x, z, _ in places))
    found.write_text("".join(kitti(name, (x, 0, z), 0.5) for name, x, _, z in places if z))
    bands = score(truth, found, "--json").json["errors_by_range"]
    assert [
        [one[key] for key in ("from", "objects", "found", "mean", "bias")] for one in bands
    ] == [
        [0, 1, 1, 0.5, 0.5],
        [20, 2, 2, 4, -4],
        [50, 1, 0, None, None],
    ]
    assert "20 to 30 m" in score(truth, found, "--min-ap", 0.9, "--report", report, check=4).stdout
    assert "&lt;b&gt;" in report.read_text() and "<b></" not in report.read_text()
    assert score(truth, found, "--json", "--score-threshold", 0.6).json["AP"] == 0
    merged = score(
        truth, found, "--json", "--class-map", "<b>=vehicle", "--classes", "vehicle"
    ).json
    assert [one["objects"] for one in merged["classes"]] == [4]


def write_kitti(folder, frames, has_scores=True):
    folder.mkdir()
    for at, frame in enumerate(frames):
        rows = (
            kitti(name, (x, 0, y), score if has_scores else None)
            for name, score, (x, y, _) in frame
        )
        (folder / f"{at}.txt").write_text("".join(rows))
    return folder


def test_errors_and_classes_can_be_required_and_a_class_left_out_fails_the_gate(score, tmp_path):
    cars = [("Car", 1, (0, y, 0)) for y in (5, 15, 25)]
    truth = write_kitti(tmp_path / "truth", [[*cars, ("Pedestrian", 1, (9, 9, 0))]])
    found = write_kitti(tmp_path / "found", [[("car", 0.5, (0, y, 0)) for y in (5.5, 16, 28)]])
    figures = (
        "errors.median=1,errors_by_range.20.mean=3,car.found=2,missed=2,false_alarms=1,recall=0.5"
    )
    score(truth, found, "--require", figures + ",AP_by_distance.0.5=0")
    score(truth, found, "--require", "errors.p90<3", check=4)
    assert "Pedestrian" in score(truth, found, "--min-ap=0", "--classes=car", check=4).stderr


def test_two_sets_of_positions_compare_by_nuscenes_ap_on_each_draw(cli, tmp_path):
    def ap(found, draw):
        sides = [[side[at] for at in draw] for side in (truth, found)]
        return np.mean([nuscenes_ap(*sides, "car", distance) for distance in (0.5, 1, 2, 4)])

    rng = np.random.default_rng(0)
    truth = [[("car", 1, np.array([10.0 * x, 9, 0])) for x in range(6)]] * 3
    a, b = (
        [
            [("car", rng.random(), one[2] + rng.normal(0, noise, 3)) for one in frame]
            for frame in truth
        ]
        for noise in (0.5, 1.5)
    )
    sides = [write_kitti(tmp_path / name, own) for name, own in (("a", a), ("b", b), ("t", truth))]
    ours = cli("compare", "--kind=3d", *sides[:2], "--truth", sides[2], "--json").json
    draws = itertools.combinations_with_replacement(range(3), 3)
    changes, interval = (
        sorted(ap(b, draw) - ap(a, draw) for draw in draws),
        ours["AP_change_interval"],
    )
    assert ours["AP_change"] == pytest.approx(ap(b, range(3)) - ap(a, range(3)))
    assert (
        pytest.approx(interval["low"]) in changes[:2]
        and pytest.approx(interval["high"]) in changes[-2:]
    )
    assert ours["errors"]["median_change"] > 0
    assert "needs --truth" in cli("compare", "--kind=3d", *sides[:2], check=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0.5 0.5 0.1 0.1\n", "line 1: it has 5 columns"),
        (kitti("Car", (0, 0, 5)) + kitti("Car", (0, np.nan, 5)), "line 2: `nan` is not a number"),
        (kitti("Car", (-1000, -1000, -1000)), "no place in 3D"),
        ("4000000000 1 " + kitti("Car", (0, 0, 5)), "over the limit"),
        ("0 1 " + kitti("Car", (0, 0, 5)) + kitti("Car", (0, 0, 5)), "line 2: some lines begin"),
        (kitti("DontCare", (-1000, -1000, -1000)), "no objects to score"),
    ],
)
def test_labels_that_cannot_be_scored_are_refused_with_the_cause(score, tmp_path, text, cause):
    (tmp_path / "labels.txt").write_text(text)
    assert cause in score(tmp_path / "labels.txt", tmp_path / "labels.txt", check=1).stderr


def test_a_model_and_its_replay_score_alike_and_a_frame_with_no_result_is_missed(
    puppeteer, score, tmp_path
):
    camera, person = Camera(), Thing(9, 2)
    entries = world.mounted([camera])
    for at in range(6):
        entries.append(camera.frame(bags.stamp(at), pose((at / 10, 0, 0)), [person]))
        entries += [world.odometry(bags.stamp(at), pose((at / 10, 0, 0)))] * (at < 5)
    bag, labels = bags.write_mcap(tmp_path / "in.mcap", entries), tmp_path / "0001.txt"
    seen = [
        moved(np.linalg.inv(pose((at / 10, 0, 0)) @ camera.mount), person.centre) for at in range(6)
    ]
    labels.write_text("".join(f"{at} 0 {kitti('Pedestrian', one)}" for at, one in enumerate(seen)))

    flags = ["--locate", "ground", "--target-frame", "base_link", "--fixed-frame", "odom"]
    run = puppeteer("eval", "--kind", "3d", "--truth", labels, bag, "--json", *flags)
    errors = run.json["errors"]
    assert (errors["objects"], errors["found"]) == (6, 5) and errors["p90"] < 0.1
    assert "1 frames of" in run.stderr and "count as missed" in run.stderr
    puppeteer("replay", bag, "--output", tmp_path / "out.mcap", *flags)
    assert score(labels, tmp_path / "out.mcap", bag, "--json").json["errors"] == errors
    assert "--locate" in puppeteer("eval", "--kind", "3d", "--truth", labels, bag, check=2).stderr


@pytest.mark.parametrize("locate", ["lidar", "ground"])
def test_errors_by_range_on_the_drive(cli, testdata, tmp_path, locate):
    """`pytest -s` prints the tables of the manual."""
    entries = [
        array(
            "/truth",
            "base_link",
            frame["stamp_ns"],
            [(one["label"], 1, one["centre"]) for one in frame["objects"]],
        )
        for frame in json.loads(testdata("drive/truth.json").read_text())
    ]
    truth = bags.write_mcap(tmp_path / "truth.mcap", entries)
    words = ["eval", "--kind", "3d", "--truth", truth, testdata("drive/bag"), "--locate", locate]
    words += ["--model", testdata("models/yolov8n.onnx"), "--backends", "cpu"]
    words += ["--target-frame", "base_link", "--fixed-frame", "odom"]
    table = cli(*words).stdout
    print(table)
    _, objects, found, _, median, *_ = next(
        line for line in table.splitlines() if line[:3] == "all"
    ).split()
    assert int(found) > int(objects) / 2 and float(median) < {"lidar": 0.6, "ground": 4.8}[locate]
