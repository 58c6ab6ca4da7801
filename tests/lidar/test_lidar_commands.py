"""`detect`, `replay`, `bench` and `eval` with a lidar model."""

import math
import shutil
import struct

import cv2
import numpy as np
import pytest

from support import bags, sweeps, world
from support.centerpoint import assert_same_boxes, still

HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS ring x y z _ intensity\nSIZE 2 4 4 4 1 1\nTYPE U F F F U U\n"
    "COUNT 1 1 1 1 3 1\nWIDTH {0}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {0}\nDATA {1}\n"
)


def lzf(data):
    """Runs that are spelt out, but for long rows of zeros, which repeat their first."""
    packed = b""
    for at in range(0, len(data), 32):
        run = data[at : at + 32]
        packed += b"\0\0\xe0\x16\0" if run == bytes(32) else bytes([len(run) - 1]) + run
    return struct.pack("<2I", len(packed), len(data)) + packed


def pcd(points, form):
    table = np.zeros(len(points), "u2,f4,f4,f4,3u1,u1")
    table["f1"], table["f2"], table["f3"], table["f5"] = points.T
    lines = "".join(f"0 {x:.9g} {y:.9g} {z:.9g} 0 0 0 {light:.0f}\n" for x, y, z, light in points)
    columns = b"".join(table[name].tobytes() for name in table.dtype.names)
    data = {"ascii": lines.encode(), "binary": table.tobytes(), "binary_compressed": lzf(columns)}
    return HEADER.format(len(points), form).encode() + data[form]


def test_each_kind_of_file_gives_the_same_boxes(on_cpu, small_lidar, tmp_path):
    points = small_lidar.points
    for form in ("ascii", "binary", "binary_compressed"):
        (tmp_path / f"{form}.pcd").write_bytes(pcd(points, form))
    points.tofile(tmp_path / "kitti.bin")
    np.c_[points, np.arange(len(points)) % 32].astype("f4").tofile(tmp_path / "nuscenes.pcd.bin")
    done = on_cpu("detect", tmp_path)
    assert len(done.lines) == 5 and "five floats" in done.stderr
    for line in done.lines:
        assert_same_boxes(line["detections"], small_lidar.expected)


def test_bad_files_are_named_and_the_others_are_read(on_cpu, small_lidar, stills, tmp_path):
    points = small_lidar.points[:500]
    files = {
        "a.bin": (points.tobytes()[:-3], "not whole points"),
        "b.pcd": (pcd(points, "binary")[:-3], "500 points need 9000 bytes"),
        "c.pcd": (pcd(points, "binary_compressed")[:-3], "cut off or damaged"),
        "d.pcd": (pcd(points, "ascii")[:-9], "point 499 is cut off"),
        "e.pcd": (pcd(points, "binary").replace(b" intensity", b" rgb"), "no field `intensity`"),
        "f.pcd": (pcd(points, "binary").replace(b" z ", b" w ", 1), "no field `z`"),
        "g.pcd": (pcd(points, "binary").replace(b"WIDTH 500", b"WIDTH 999999999"), "the limit"),
        "h.pcd": (b"<!DOCTYPE html><html>", "web page"),
        "i.bin": (b"", "empty"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)
    done = on_cpu("detect", tmp_path, *stills(1), small_lidar.cloud, check=3)
    (line,) = done.lines
    assert_same_boxes(line["detections"], small_lidar.expected)
    for name, (_, cause) in files.items():
        assert any(name in line and cause in line for line in done.stderr.splitlines()), name
    assert "a lidar model reads .pcd and .bin" in done.stderr


def test_other_sensors_input_and_missing_tf_are_refused(on_cpu, small_lidar, small_model, tmp_path):
    assert (
        "is a point cloud" in on_cpu("detect", small_lidar.cloud, model=small_model, check=1).stderr
    )
    assert "has no TF" in on_cpu("detect", small_lidar.cloud, "--past-sweeps=1", check=2).stderr
    bag = sweeps.write_bag(tmp_path / "a.mcap", [sweeps.cloud(0, small_lidar.points)])
    said = on_cpu("detect", bag, "--target-frame=base_link", check=3).stderr
    assert "no transform from `lidar` to `base_link`" in said
    done = on_cpu("detect", bag, "--past-sweeps=1")
    assert "no past sweeps: TF has no frame above `lidar`" in done.stderr
    assert_same_boxes(done.lines[0]["detections"], small_lidar.expected)
    assert "point clouds on /top" in on_cpu("detect", bag, "--points-topic=top", check=1).stderr


def test_ground_far_from_zero_is_warned_of(on_cpu, testdata):
    model = testdata("lidar/model")
    for name, height in [("kitti_000010", 1.73), ("nuscenes_1532402927647951", 1.84)]:
        sweep = testdata(f"lidar/data/{name}.bin")
        said = on_cpu("detect", sweep, model=model).stderr
        assert "set lidar_height" in said
        assert float(said.split("at z = ")[1].split()[0]) == pytest.approx(-height, abs=0.25)
        assert (
            "ground" not in on_cpu("detect", sweep, f"--lidar-height={height}", model=model).stderr
        )


def test_annotate_draws_each_box_from_above(on_cpu, small_lidar, tmp_path):
    on_cpu("detect", small_lidar.cloud, "--annotate", tmp_path / "a.png", "--max-detections=3")
    picture = cv2.imread(tmp_path / "a.png").astype(int)
    assert picture.shape == (1536, 1024, 3)

    def at(x, y):
        return picture[int((32 - x) * 1536 / 57.6), int((19.2 - y) * 1024 / 38.4)]

    for x, y, _, length, _, _, yaw in (one["box_3d"] for one in small_lidar.expected[:3]):
        assert np.ptp(at(x + length / 2 * math.cos(yaw), y + length / 2 * math.sin(yaw))) > 40
    inside = [point for point in small_lidar.points[:300] if max(abs(point[:2])) < 19]
    assert np.mean([at(x, y).max() >= 90 for x, y, *_ in inside]) > 0.95


@pytest.fixture
def drive(small_lidar, tmp_path):
    """A bag in which the robot creeps along and sees the same street, and where it last is."""
    entries = [world.tf("/tf_static", 0, {("base_link", "lidar"): world.LIDAR})]
    for at in range(25):
        base = world.pose((100 + 0.1 * at, 50, 0), yaw=1)
        entries.append(world.odometry(bags.stamp(at), base))
        points = sweeps.seen_from(world.LIDAR, small_lidar.points)
        entries.append(sweeps.cloud(bags.stamp(at), points))
    return sweeps.write_bag(tmp_path / "drive.mcap", entries), base


def test_replay_writes_boxes_objects_markers_and_autowares(on_cpu, drive, small_lidar, tmp_path):
    (bag, base), outs = drive, [tmp_path / "a.mcap", tmp_path / "b.mcap"]
    for out in outs:
        frames = "--target-frame=base_link", "--fixed-frame=odom"
        on_cpu("replay", bag, "--output", out, *frames, "--autoware")
    assert outs[0].read_bytes() == outs[1].read_bytes()
    last = {topic: messages[-1][1] for topic, messages in bags.read(outs[0]).items()}
    names = "detections_3d objects objects/points markers autoware/detected autoware/tracked"
    assert set(last) == {f"/{name}" for name in f"{names} label_info vision_info".split()}
    expected = small_lidar.expected
    assert last["/detections_3d"].header.frame_id == "base_link"
    assert_same_boxes(sweeps.boxes(last["/detections_3d"]), still(expected))

    labels = ["", "CAR", "TRUCK", "BUS", "TRAILER", "", "BICYCLE", "PEDESTRIAN"]
    for sent, one in zip(last["/autoware/detected"].objects, expected, strict=True):
        motion, label = sent.kinematics, sent.classification[0].label
        assert labels[label] == one["class_name"]
        assert motion.orientation_availability == (label <= 4)
        assert motion.has_twist and motion.has_position_covariance and motion.has_twist_covariance
        spread = motion.pose_with_covariance.covariance[[0, 7, 14]]
        np.testing.assert_allclose(spread, one["variances"], rtol=1e-3)
        own = world.moved(world.pose(yaw=-one["box_3d"][6]), [*one["velocity"], 0])
        linear = world.xyz(motion.twist_with_covariance.twist.linear)
        np.testing.assert_allclose(linear, own, atol=0.01)

    objects = world.rows(last["/objects/points"])
    places = world.moved(base, [one["box_3d"][:3] for one in expected])
    assert last["/objects"].header.frame_id == "odom" and len(objects) > 0.8 * len(expected)
    for one in objects:
        assert np.linalg.norm(places - [one["x"], one["y"], one["z"]], axis=1).min() < 0.3
    # What the street shows moves along with the robot, at 1 m/s.
    assert np.median(objects["vx"]) == pytest.approx(1, abs=0.3)


def test_replay_with_no_frames_gives_boxes_and_markers_in_the_clouds_own(
    on_cpu, drive, small_lidar, tmp_path
):
    on_cpu("replay", drive[0], "--output", tmp_path / "a.mcap", "--lidar-height=1.6")
    topics = bags.read(tmp_path / "a.mcap")
    (_, array), (_, markers) = topics["/detections_3d"][0], topics["/markers"][0]
    assert array.header.frame_id == "lidar" and "/objects" not in topics
    lowered = np.array([one["box_3d"][:3] for one in small_lidar.expected]) - [0, 0, 1.6]
    cubes = [world.xyz(one.pose.position) for one in markers.markers if one.ns == "boxes"]
    np.testing.assert_allclose([world.centres(array), cubes], [lowered] * 2, atol=0.01)


def test_eval_scores_a_bag_against_a_topic(on_cpu, drive, tmp_path):
    truth = tmp_path / "truth.mcap"
    on_cpu("replay", drive[0], "--output", truth, "--target-frame=base_link")
    words = "eval", drive[0], "--truth", truth, "--json"
    assert on_cpu(*words, "--kind=3d", "--lidar-height=1.6").json["AP"] == pytest.approx(1)
    assert on_cpu(*words, "--kind=3d", "--lidar-height=1.6", "--max-range=10").json["AP"] < 0.7


def test_eval_scores_kittis_sweeps_against_its_labels(on_cpu, testdata, tmp_path):
    for folder, end in [("velodyne", "bin"), ("calib", "calib.txt"), ("label_2", "label.txt")]:
        (tmp_path / folder).mkdir()
        for number in ("000008", "000010", "000021"):
            own = tmp_path / folder / f"{number}.{end[-3:]}"
            shutil.copy(testdata(f"lidar/data/kitti_{number}.{end}"), own)
    words = "eval", "--kind=3d", tmp_path / "velodyne", "--truth", tmp_path / "label_2"
    model = testdata("lidar/model")
    scores = on_cpu(*words, "--lidar-height=1.73", "--json", model=model).json
    # The test data's README says that this model finds 14 of the nearby cars.
    assert scores["frames"] == 3 and scores["errors"]["found"] >= 14
    assert scores["errors"]["median"] < 0.4
    shutil.rmtree(tmp_path / "calib")
    assert "has no calibration" in on_cpu(*words, model=model, check=1).stderr


def test_bench_times_each_stage(cli, small_lidar, backend):
    words = "bench", "--model", small_lidar.file, f"--backends={backend}", "--frames=5", "--json"
    report = cli(*words, small_lidar.cloud).json
    names = [name for name, _ in report["stages_ms"]]
    assert names[-6:] == ["pillars", "encoder", "scatter", "head", "decode and NMS", "boxes"]
    assert report["backend"] == backend and report["frame"].startswith("8000 points")
    assert len(report["boxes"][0]) == pytest.approx(len(small_lidar.expected), abs=3)
    assert cli(*words).json["frame"].startswith("130000 points")
