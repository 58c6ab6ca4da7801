"""What CenterPoint finds: in real sweeps, and with seeded networks in each of Autoware's shapes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from support import bags, centerpoint, sweeps, world
from support.centerpoint import Spec, assert_same_boxes

FRAMES = "av2_7fab2350 kitti_000008 kitti_000010 kitti_000021 nuscenes_1532402927647951".split()
KEYS = "x", "y", "z", "length", "width", "height", "yaw"
SHORT = Spec((-51.2, -51.2, -3.0, 51.2, 51.2, 5.0), (0.16, 0.16, 8.0), 4, 10)
# Each has its layout's name, if it has one, and whether its axes are dynamic.
SHAPES = {
    "base": (Spec(downsample_factor=1), "centerpoint", False),
    "tiny": (Spec(has_twist=True), "", True),
    "sigma": (Spec(downsample_factor=1, has_variance=True, has_twist=True), "", False),
    "short_range": (SHORT, "centerpoint_short_range", False),
    "intensity": (replace(SHORT, encoder_in_feature_size=11, point_feature_size=5), "", True),
}


def recorded(testdata, name):
    """The frame's sweeps and transforms as a bag's entries, and its expected boxes."""
    frame = json.loads(testdata(f"lidar/data/{name}.json").read_text())
    to_base = np.array(frame["cloud_to_base"])
    entries = [world.tf("/tf_static", 0, {("base_link", "lidar"): to_base})]
    for sweep in frame["sweeps"]:
        points = np.fromfile(testdata(f"lidar/data/{sweep['file']}"), "f4")
        points = points.reshape(-1, sweep["floats"])[:, :4]
        entries.append(sweeps.cloud(sweep["stamp_ns"], points, "velodyne"))
        base = np.array(sweep.get("cloud_to_world", to_base)) @ np.linalg.inv(to_base)
        entries.append(world.odometry(sweep["stamp_ns"], base))
    expected = json.loads(testdata(f"lidar/expected/{name}.json").read_text())["detections"]
    return entries, [
        {"class_name": one["label"], "score": one["score"], "box_3d": [one[key] for key in KEYS]}
        for one in expected
    ]


def test_each_real_frame_gives_its_expected_boxes(cli, testdata, backend, tmp_path):
    found, expected = [], []
    for at, name in enumerate(FRAMES):
        entries, own = recorded(testdata, name)
        flags = f"--backends={backend}", "--target-frame=base_link", "--past-sweeps=1"
        bag = sweeps.write_bag(tmp_path / f"{name}.mcap", entries)
        done = cli("detect", "--model", testdata("lidar/model"), *flags, bag)
        assert "warning" not in done.stderr
        line, counts = (
            done.lines[-1],
            json.loads(testdata(f"lidar/expected/{name}.json").read_text()),
        )
        assert line["pillars"] == counts["pillars"]
        # The frames are laid side by side, to be judged as one.
        for one in line["detections"] + own:
            one["box_3d"][0] += 1000 * at
        found, expected = found + line["detections"], expected + own
    assert_same_boxes(found, expected, is_exact=backend == "cpu")


def test_kittis_file_gives_those_boxes_in_its_own_frame(cli, testdata):
    model, sweep = testdata("lidar/model"), testdata("lidar/data/kitti_000008.bin")
    (line,) = cli.detect(model, sweep, "--backends=cpu", "--lidar-height=1.73")
    for one in line["detections"]:
        one["box_3d"][2] += 1.73
    assert_same_boxes(line["detections"], recorded(testdata, "kitti_000008")[1])


@pytest.mark.parametrize("shape", SHAPES)
def test_seeded_networks_equal_the_contract(cli, exactly, shape, tmp_path):
    (spec, name, is_dynamic), points = SHAPES[shape], centerpoint.street(1, reach=60)
    edge = np.nextafter(np.float32(spec.point_cloud_range[3]), np.float32(0))
    points[:3, :2] = [[edge, edge], [-edge, 0], [spec.point_cloud_range[3], 0]]
    nets = centerpoint.networks(spec, [(points, 0)], is_dynamic)
    file = centerpoint.write_model(tmp_path / "model", spec, nets, name)
    points.tofile(tmp_path / "a.bin")
    model, (flags, options) = file if name else file.parent, exactly
    first, again = cli.detect(model, *[tmp_path / "a.bin"] * 2, *flags, **options)
    expected = centerpoint.boxes_of(spec, centerpoint.maps_of(spec, *nets, [(points, 0)]))
    assert len(expected) > 20 and first["detections"] == again["detections"]
    assert_same_boxes(first["detections"], expected)


def test_past_sweeps_are_moved_by_tf_and_carry_their_lag(cli, exactly, small_lidar, tmp_path):
    entries, seen = [world.tf("/tf_static", 0, {("base_link", "lidar"): world.LIDAR})], []
    for at in range(4):
        base, scene = world.pose((0.7 * at, 0.1 * at, 0), yaw=0.05 * at), small_lidar.points[at::4]
        # Each transform is recorded after its sweep, and is waited for.
        entries.append(world.odometry(bags.stamp(at), base, delay=200_000_000))
        seen.append(sweeps.seen_from(base @ world.LIDAR, scene))
        entries.append(sweeps.cloud(bags.stamp(at), seen[-1], "hesai"))
        seen[-1] = np.c_[world.moved(base @ world.LIDAR, seen[-1][:, :3]), scene[:, 3]]
    (flags, options), bag = exactly, sweeps.write_bag(tmp_path / "a.mcap", entries)
    more = "--target-frame=base_link", "--past-sweeps=2"
    done = cli("detect", "--model", small_lidar.file, bag, *flags, *more, **options)
    assert "through `odom`" in done.stderr and "warning" not in done.stderr
    assert [line["points"] for line in done.lines] == [2000, 4000, 6000, 6000]
    stack = [(sweeps.seen_from(base, seen[3 - age]), age / 10) for age in range(3)]
    assert_same_boxes(done.lines[3]["detections"], small_lidar.boxes(stack))


def test_points_and_pillars_beyond_the_limits_are_counted(cli, exactly, small_lidar, tmp_path):
    spec, points = replace(small_lidar.spec, max_voxel_size=1500), small_lidar.points
    nets = centerpoint.networks(spec, [(points, 0)], cells=100)
    file = centerpoint.write_model(tmp_path, spec, nets, cloud_capacity=7000)
    done = cli("detect", "--model", file, small_lidar.cloud, *exactly[0], **exactly[1])
    (line,), stack = done.lines, [(points[:7000], 0)]
    extra = len(centerpoint.pillars(small_lidar.spec, stack)[1]) - 1500
    assert (line["points_left_out"], line["pillars_left_out"]) == (1000, extra)
    for text in ("cloud_capacity of 7000", "max_voxel_size of 1500", f"and {extra} pillars"):
        assert text in done.stderr
    expected = centerpoint.boxes_of(spec, centerpoint.maps_of(spec, *nets, stack))
    assert_same_boxes(line["detections"], expected)
