"""Positions and objects on a labelled drive past parked cars. `pytest -s` prints each figure."""

import functools
import json

import pytest

from support import bags, puppet
from support.world import Rotation, moved, np, rows, xyz


@pytest.fixture(scope="module")
def truth(testdata):
    return json.loads(testdata("drive/truth.json").read_text())


@pytest.fixture(scope="module")
def drive(cli, testdata, tmp_path_factory):
    @functools.cache
    def drive(locate, fixed_frame, name="models/yolov8n.onnx"):
        out = tmp_path_factory.mktemp("drive") / "out.mcap"
        model = ["--model", testdata(name), "--backends", "cpu"]
        frames = ["--target-frame", "base_link", "--fixed-frame", fixed_frame]
        cli("replay", testdata("drive/bag"), "--output", out, *model, "--locate", locate, *frames)
        return {topic: [one for _, one in messages] for topic, messages in bags.read(out).items()}

    return drive


def figure(name, value):
    print(f"{name}: {value:.3f}")
    return value


def iou(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def matched(topics, truth):
    """Each box that overlaps a label by half, as that label and its 3D result, if it has one."""
    for frame, flat, placed in zip(
        truth, topics["/front/detections"], topics["/front/detections_3d"], strict=True
    ):
        by_score = {one.results[0].hypothesis.score: one for one in placed.detections}
        for found in flat.detections:
            middle, size = found.bbox.center.position, [found.bbox.size_x, found.bbox.size_y]
            box = ([middle.x, middle.y] + np.outer([-0.5, 0.5], size)).ravel()
            label = max(frame["objects"], key=lambda one: iou(box, np.array(one["box"])))
            if iou(box, np.array(label["box"])) >= 0.5:
                yield label, by_score.get(found.results[0].hypothesis.score)


def misses(label, found):
    """From a position to each point of a fine grid on the labelled footprint."""
    grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 81)] * 2, [0]), -1).reshape(-1, 3)
    footprint = Rotation.from_euler("z", label["yaw"]).apply(grid * label["size"]) + label["centre"]
    return (footprint - xyz(found.bbox.center.position))[:, :2]


def is_near(label, found):
    return bool(found) and np.hypot(*misses(label, found).T).min() <= 0.5


def covariance(found):
    return found.results[0].pose.covariance.reshape(6, 6)[:2, :2]


def is_covered(label, found):
    miss = misses(label, found)
    return ((miss @ np.linalg.inv(covariance(found))) * miss).sum(1).min() <= 3**2


def test_lidar_places_boxes_on_their_footprints(drive, truth):
    near = [is_near(*pair) for pair in matched(drive("lidar", "odom"), truth)]
    assert figure("boxes", len(near)) > 150
    assert figure("within 0.5 m", np.mean(near)) >= 0.95


@pytest.mark.parametrize("locate", ["ground", "lidar"])
def test_stated_deviations_cover_the_footprints(drive, truth, locate):
    covered, deviations = [], []
    for label, found in matched(drive(locate, "odom"), truth):
        if found:
            covered.append(is_covered(label, found))
            deviations.append(np.sqrt(np.linalg.eigvalsh(covariance(found)).max()))
    assert figure("positions", len(covered)) > 150
    assert figure("within three deviations", np.mean(covered)) >= 0.9
    assert figure("median deviation", np.median(deviations)) < 1 or locate == "ground"


def vehicles(topics, truth, is_in_odom):
    """Each object within 3 m of a label, as its error, its speed, its age and its frame."""
    ages = {}
    for number, (frame, cloud) in enumerate(zip(truth, topics["/objects/points"], strict=True)):
        labelled = np.array([one["centre"] for one in frame["objects"]])
        labelled = moved(np.array(frame["odom_from_base"]), labelled) if is_in_odom else labelled
        for row in rows(cloud):
            ages[row["id"]] = ages.get(row["id"], 0) + 1
            error = np.hypot(*(labelled[:, :2] - [row["x"], row["y"]]).T).min()
            if error < 3:
                yield error, np.linalg.norm([*row[["vx", "vy", "vz"]]]), ages[row["id"]], number


def test_parked_cars_are_at_their_centres_and_still_in_odom(drive, truth):
    topics = drive("lidar", "odom")
    errors, speeds, ages, _ = np.array(list(vehicles(topics, truth, True))).T
    assert figure("objects", len(errors)) > 150
    assert figure("median error", np.median(errors)) <= 0.6
    assert figure("from the sixth frame on", (ages >= 6).sum()) > 100
    assert figure("median speed", np.median(speeds[ages >= 6])) <= 0.5
    assert figure("90th percentile", np.percentile(speeds[ages >= 6], 90)) <= 1.5


@pytest.mark.parametrize(
    "model",
    [
        "models/yolo26n.onnx",
        "tasks/models/yolov8n-seg.onnx",
        "models/yolov5n_fp16.onnx",
        "models/yolox_nano.onnx",
        "models/deimv2_atto.onnx",
        "models/yolov4-tiny.cfg",
    ],
)
def test_stated_deviations_cover_the_footprints_with_other_models(drive, truth, model):
    topics = drive("lidar", "odom", model)
    pairs = list(matched(topics, truth))
    errors, speeds, ages, _ = np.array(list(vehicles(topics, truth, True))).T
    assert figure(f"boxes of {model}", len(pairs)) > 100
    figure("within 0.5 m", np.mean([is_near(*pair) for pair in pairs]))
    figure("median error", np.median(errors))
    figure("median speed", np.median(speeds[ages >= 6]))
    figure("90th percentile", np.percentile(speeds[ages >= 6], 90))
    covered = [is_covered(label, found) for label, found in pairs if found]
    assert figure("within three deviations", np.mean(covered)) >= 0.9


def test_parked_cars_move_at_the_vehicles_speed_in_base_link(drive, truth):
    places = np.array([frame["odom_from_base"] for frame in truth])[:, :3, 3]
    own = np.linalg.norm(np.gradient(places, 0.1, axis=0), axis=1)
    _, speeds, ages, frames = np.array(list(vehicles(drive("lidar", "base_link"), truth, False))).T
    shares = (speeds / own[frames.astype(int)])[ages >= 6]
    assert len(shares) > 100
    assert figure("median share of the vehicle's speed", np.median(shares)) == pytest.approx(1, 0.1)
    assert figure("within 10%", np.mean(abs(shares - 1) <= 0.1)) >= 0.8


def test_deviation_covers_a_near_car_whose_box_ends_just_above_the_edge(replay):
    """KITTI's camera and a box of yolov8n, for a car whose near end is 3.7 m ahead."""
    size = (1242, 375)
    picture = puppet.png([[400, 190, 820, 370, 0.9, 1]], size)
    entries = [
        bags.camera_info("/front/camera_info", bags.stamp(0), *size, 721.5),
        bags.compressed("/front/image/compressed", bags.stamp(0), picture),
    ]
    topics, _ = replay(entries, "--locate", "ground", "--camera-height", 1.65)
    (found,) = topics["/front/detections_3d"][0].detections
    assert 2 < found.bbox.center.position.z - 3.7 < np.sqrt(found.results[0].pose.covariance[14])
