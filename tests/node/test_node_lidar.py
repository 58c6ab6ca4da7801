"""A lidar model in the live node, as rclpy feeds and reads it."""

import pytest
from node_rig import LATCHED, RELIABLE, WARN, np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from test_node_objects import kind_of, wait_for_publishers
from vision_msgs.msg import Detection3DArray

from support import bags, centerpoint, sweeps, world
from support.centerpoint import assert_same_boxes, still


class Lidar:
    def __init__(self, rig):
        self.rig, self.results = rig, rig.listen("detections_3d", Detection3DArray)
        self.publisher = rig.node.create_publisher(PointCloud2, "points", RELIABLE)

    def send(self, entry):
        self.rig.wait(self.publisher.get_subscription_count, "a subscriber to points")
        wait_for_publishers(self.rig, ["detections_3d"])
        self.publisher.publish(entry.data)

    def ask(self, entry):
        seen = len(self.results)
        self.send(entry)
        return self.rig.wait(lambda: self.results[seen:], "a sweep's result")[0]


@pytest.fixture
def lidar(rig):
    return Lidar(rig)


def test_each_drivers_layout_gives_the_same_boxes(rig, lidar, small_lidar, backend):
    rig.start(model=small_lidar.file, backend=backend)
    # Beams with no return, in both of the ways that drivers mark them.
    points = np.insert(small_lidar.points, [5, 900], [[0, 0, 0, 7], [np.nan, 1, 1, 7]], 0)
    found = [
        lidar.ask(sweeps.cloud(bags.stamp(at), points, driver, height=1 + at % 2))
        for at, driver in enumerate(sweeps.LAYOUTS)
    ]
    assert [bags.stamp_of(one.header) for one in found] == [bags.stamp(at) for at in range(7)]
    assert all(sweeps.boxes(one) == sweeps.boxes(found[0]) for one in found)
    assert_same_boxes(sweeps.boxes(found[0]), still(small_lidar.expected), backend == "cpu")


def test_bad_clouds_are_answered_or_rejected_and_the_next_is_served(
    rig, lidar, small_lidar, backend
):
    detector, points = rig.start(model=small_lidar.file, backend=backend), small_lidar.points
    usual = sweeps.boxes(lidar.ask(sweeps.cloud(0, points)))
    for nothing in (points[:0], points * [np.nan, np.nan, np.nan, 1]):
        assert not lidar.ask(sweeps.cloud(0, nothing)).detections
    lidar.send(sweeps.cloud(0, points, data=np.zeros(999, "u1")))
    assert "has 999 bytes, and needs 128000" in detector.counts(4)["last_rejection"]
    # Only the first of them are in the model's range.
    huge = np.vstack([points, np.full((5_000_000 - len(points), 4), 99, "f4")])
    assert sweeps.boxes(lidar.ask(sweeps.cloud(0, huge))) == usual
    status = detector.wait_status(lambda own: "cloud_capacity" in own.message, "camera")
    assert status.level == WARN and status["points_left_out"] == "3000000"
    assert sweeps.boxes(lidar.ask(sweeps.cloud(0, points))) == usual
    assert detector.counts(6)["rejected"] == 1


def test_sweeps_wait_for_tf_and_give_what_replay_gives(rig, lidar, cli, small_lidar, tmp_path):
    kinds = {
        "objects": Detection3DArray,
        "markers": kind_of("visualization_msgs/msg/MarkerArray"),
        "autoware/detected": kind_of("autoware_perception_msgs/msg/DetectedObjects"),
    }
    heard = {topic: rig.listen(topic, kind) for topic, kind in kinds.items()}
    transforms = kind_of("tf2_msgs/msg/TFMessage")
    moving = rig.node.create_publisher(transforms, "tf", RELIABLE)
    static = rig.node.create_publisher(transforms, "tf_static", LATCHED)
    entries = [world.tf("/tf_static", 0, {("base_link", "lidar"): world.LIDAR})]
    static.publish(entries[0].data)
    given = {"target_frame": "base_link", "fixed_frame": "odom", "past_sweeps": 1}
    remaps = "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"
    rig.start(*remaps, model=small_lidar.file, autoware=True, **given)
    rig.wait(lambda: moving.get_subscription_count() and static.get_subscription_count(), "TF")
    wait_for_publishers(rig, kinds)
    for at in range(5):
        base = world.pose((0.3 * at, 0, 0), yaw=0.02 * at)
        points = sweeps.seen_from(base @ world.LIDAR, small_lidar.points[at % 2 :: 2])
        entries += [sweeps.cloud(bags.stamp(at), points), world.odometry(bags.stamp(at), base)]
        lidar.send(entries[-2])
        moving.publish(entries[-1].data)
        rig.wait(lambda at=at: len(heard["objects"]) > at, "objects")
    rig.wait(lambda: len(lidar.results) == 5 and all(heard.values()), "every topic")

    bag, out = sweeps.write_bag(tmp_path / "in.mcap", entries), tmp_path / "out.mcap"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    cli("replay", bag, "--output", out, "--model", small_lidar.file, "--backends=cpu", *flags)
    recorded = bags.read(out)
    for topic, live in (("/detections_3d", lidar.results), ("/objects", heard["objects"])):
        for own, (_, replayed) in zip(live, recorded[topic], strict=True):
            assert sweeps.boxes(own) == sweeps.boxes(replayed) != []


def test_thresholds_and_the_model_change_but_not_the_kind_of_sensor(
    rig, lidar, small_lidar, small_model, tmp_path
):
    detector, sweep = rig.start(model=small_lidar.file), sweeps.cloud(0, small_lidar.points)

    def change(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        (result,) = detector.call(SetParameters, "set_parameters", parameters=parameters).results
        assert result.successful, result.reason

    change("model", str(small_model))
    detector.wait_status(lambda status: "started for a lidar" in status.message)
    strict = {"score_threshold": 0.6}
    other = centerpoint.write_model(tmp_path, small_lidar.spec, small_lidar.nets, **strict)
    change("model", str(other))
    detector.wait_status(lambda status: status["model"] == str(other))
    sure = [one for one in still(small_lidar.expected) if one["score"] >= 0.6]
    assert_same_boxes(sweeps.boxes(lidar.ask(sweep)), sure)
    change("score_threshold", 0.35)
    assert_same_boxes(sweeps.boxes(lidar.ask(sweep)), still(small_lidar.expected))


def test_diagnostics_say_that_the_ground_is_not_at_zero(rig, lidar, small_lidar):
    detector = rig.start(model=small_lidar.file)
    lidar.ask(sweeps.cloud(0, sweeps.seen_from(world.LIDAR, small_lidar.points)))
    status = detector.wait_status(lambda own: own.level == WARN, "camera")
    assert "the ground seems to be at z = -1.6 m" in status.message
