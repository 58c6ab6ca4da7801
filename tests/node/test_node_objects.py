"""Transforms, sweeps and objects through the live node, as rclpy sends and reads them."""

import importlib
import os

import pytest
from node_rig import LATCHED, OK, RELIABLE, WARN, np
from sensor_msgs.msg import Image, PointCloud2
from test_node_equals_replay import recorded
from vision_msgs.msg import Detection2DArray, Detection3DArray

from support import bags, puppet, world
from support.world import LIDAR, Camera, Crossing, Thing, cloud, pose, sweep

PEOPLE, STILL = [Thing(6, 2), Thing(11, -5)], pose()
AUTOWARE = {
    "left/rois": "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
    "autoware/detected": "autoware_perception_msgs/msg/DetectedObjects",
    "autoware/tracked": "autoware_perception_msgs/msg/TrackedObjects",
}


def kind_of(name):
    package, _, kind = name.split("/")
    pytest.importorskip(package)
    return getattr(importlib.import_module(f"{package}.msg"), kind)


class Robot:
    """Publishes a bag's entries under the rig's namespace. `/tf` is remapped to there."""

    def __init__(self, rig, entries):
        self.rig, self.publishers = rig, {}
        for one in entries:
            if one.topic not in self.publishers:
                qos = LATCHED if one.topic.endswith(("_static", "_info")) else RELIABLE
                self.publishers[one.topic] = rig.node.create_publisher(
                    kind_of(one.msgtype), one.topic[1:], qos
                )

    def start(self, cameras, **parameters):
        remaps = ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
        fixed = {"model": puppet.model(self.rig.folder), "transport": "compressed", "queue": "all"}
        detector = self.rig.start(*remaps, cameras=cameras, **fixed, **parameters)
        connected = (one.get_subscription_count for one in self.publishers.values())
        for count in connected:
            self.rig.wait(count, "the subscriptions")
        return detector

    def send(self, *entries):
        for one in entries:
            self.publishers[one.topic].publish(one.data)


def listen(rig, kinds):
    return {topic: rig.listen(topic, kind) for topic, kind in kinds.items()}


def wait_for_publishers(rig, topics):
    rig.wait(
        lambda: all(rig.node.count_publishers(f"{rig.namespace}/{one}") for one in topics), "topics"
    )


def test_node_and_replay_give_the_same_positions_objects_and_autoware_messages(rig, cli, tmp_path):
    kinds = {topic: kind_of(name) for topic, name in AUTOWARE.items()}
    kinds |= dict.fromkeys(
        ["left/detections_3d", "right/detections_3d", "objects"], Detection3DArray
    )
    kinds |= {
        "objects/points": PointCloud2,
        "markers": kind_of("visualization_msgs/msg/MarkerArray"),
    }
    entries, live = Crossing(0).entries(15), listen(rig, kinds)
    robot, frames = Robot(rig, entries), {"target_frame": "base_link", "fixed_frame": "odom"}
    robot.start(["left", "right"], locate="lidar", autoware=True, camera_timeout_s=100, **frames)
    wait_for_publishers(rig, kinds)

    out = tmp_path / "out.mcap"
    flags = [
        "--locate",
        "lidar",
        "--autoware",
        "--target-frame",
        "base_link",
        "--fixed-frame",
        "odom",
    ]
    bag = bags.write_mcap(tmp_path / "in.mcap", entries)
    cli(
        "replay",
        bag,
        "--output",
        out,
        "--model",
        puppet.model(tmp_path),
        "--backends",
        "cpu",
        *flags,
    )

    # Each frame is sent last of what it needs and is then waited for, which keeps the bag's order.
    def turn(one):
        return one.log_time + (10**8 if "/image" in one.topic else 0)

    sent = 0
    for one in sorted(entries, key=turn):
        robot.send(one)
        sent += "/image" in one.topic
        rig.wait(lambda sent=sent: len(live["objects"]) == sent, "objects")
    expected = {topic: recorded(out, f"/{topic}", kind) for topic, kind in kinds.items()}
    rig.wait(lambda: all(len(live[topic]) == len(expected[topic]) for topic in kinds), "all")
    assert [topic for topic in kinds if live[topic] != expected[topic]] == []
    assert len(live["objects"]) == 30 and len(live["autoware/tracked"][-1].objects) == 3
    assert live["left/rois"][-1].feature_objects[0].object.classification[0].label == 7

    # The hashes in the bag are those that rosidl gave to the types that rclpy has just used.
    with open(out, "rb") as file:
        channels = bags.mcap_reader.make_reader(file).get_summary().channels.values()
    for topic in kinds:
        (publisher,) = rig.node.get_publishers_info_by_topic(f"{rig.namespace}/{topic}")
        (channel,) = (one for one in channels if one.topic == f"/{topic}")
        if known := getattr(publisher, "topic_type_hash", None):
            assert channel.metadata["topic_type_hash"] == f"RIHS01_{known.value.hex()}"


def scene(frames):
    """What is sent once, and each frame's odometry, sweep and picture."""
    camera, stamps = Camera(), map(bags.stamp, range(frames))
    return world.mounted([camera]), [
        (
            world.odometry(at, STILL),
            cloud(at, sweep(LIDAR, PEOPLE)),
            camera.frame(at, STILL, PEOPLE),
        )
        for at in stamps
    ]


def test_result_waits_for_its_transform_and_a_missing_link_is_named(rig):
    once, [(odometry, points, picture), (_, *without_odometry)] = scene(2)
    robot = Robot(rig, [*once, odometry, points, picture])
    live = listen(
        rig, {"front/detections": Detection2DArray, "front/detections_3d": Detection3DArray}
    )
    robot.send(*once)
    detector = robot.start(["front"], locate="lidar", target_frame="odom", camera_timeout_s=4)
    wait_for_publishers(rig, live)
    flat, placed = live.values()

    robot.send(points, picture)
    rig.wait(lambda: flat, "the 2D result")
    assert not placed
    robot.send(odometry)
    rig.wait(lambda: placed, "the 3D result")
    assert placed[0].header.frame_id == "odom" and len(placed[0].detections) == 2

    robot.send(*without_odometry)
    cause = "no transform from `front` to `odom`: the link from `odom` to `base_link` ends before"
    detector.wait_status(lambda status: cause in status.message, "camera front")
    assert (len(flat), len(placed)) == (2, 1)


def test_bad_sweeps_and_transforms_are_reported_and_max_range_is_no_fault(rig):
    once, frames = scene(1)
    robot, placed = Robot(rig, [*once, *frames[0]]), rig.listen("objects", Detection3DArray)
    robot.send(*once)
    detector = robot.start(
        ["front"], locate="lidar", fixed_frame="odom", max_range=8, camera_timeout_s=100
    )
    wait_for_publishers(rig, ["objects"])
    robot.send(*frames[0])
    assert len(rig.wait(lambda: placed, "objects")[0].detections) == 1
    assert detector.counts(1, "camera front").level == OK

    robot.send(*[cloud(bags.stamp(1), np.ones((5, 3)), point_step=4)] * 2)
    robot.send(world.odometry(bags.stamp(1), pose((np.nan, 0, 0))))
    status = detector.wait_status(
        lambda s: s["rejected_sweeps"] == "2" and "rejected on /tf" in s.message, "camera front"
    )
    assert status.level == WARN and "beyond its point_step of 4" in status.message


def test_objects_go_on_when_a_camera_is_silent_and_autoware_is_not_installed(rig):
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    library = "libautoware_perception_msgs__rosidl_generator_c.so"
    others = [one for one in folders if not os.path.exists(f"{one}/{library}")]
    if not any(os.path.exists(f"{one}/librcl.so") for one in others):
        pytest.skip("Autoware's messages are installed beside rcl, and cannot be hidden")
    once, frames = scene(5)
    robot, objects = Robot(rig, [*once, *frames[0]]), rig.listen("objects", Detection3DArray)
    robot.send(*once)
    settings = {"locate": "lidar", "fixed_frame": "odom", "autoware": True}
    detector = robot.start(["rear", "front"], env={"LD_LIBRARY_PATH": ":".join(others)}, **settings)
    wait_for_publishers(rig, ["objects"])
    for count, frame in enumerate(frames, 1):
        robot.send(*frame)
        rig.wait(lambda count=count: len(objects) == count, "objects")
    assert [found.id for found in objects[-1].detections] == ["1", "2"]
    assert "autoware/tracked is not published" in detector.log


def test_annotated_picture_has_the_ranges_and_does_not_need_them(rig, cli, tmp_path):
    once, [first, (_, _, without_sweep)] = scene(2)
    robot, pictures = Robot(rig, [*once, *first[1:]]), rig.listen("front/annotated", Image)
    robot.send(*once)
    robot.start(["front"], locate="lidar", camera_timeout_s=100)
    wait_for_publishers(rig, ["front/annotated"])
    robot.send(*first[1:])
    rig.wait(lambda: pictures, "a picture")
    robot.send(without_sweep)
    rig.wait(lambda: len(pictures) == 2, "a second picture")

    bag = bags.write_mcap(tmp_path / "in.mcap", [*once, *first[1:]])
    for picture, locate in zip(pictures, ["lidar", "none"], strict=True):
        out = tmp_path / f"{locate}.png"
        flags = ["--locate", locate, "--annotate", out, "--backends", "cpu"]
        cli("detect", bag, "--model", puppet.model(tmp_path), *flags)
        assert bytes(picture.data) == puppet.cv2.imread(str(out))[..., ::-1].tobytes()
    assert pictures[0].data != pictures[1].data
