"""Each cause of silence, set up for real, is named; and `auto` follows the publishers."""

import sys
from pathlib import Path

import pytest
from node_rig import BEST_EFFORT, ERROR, OK, WARN, Process, blank, header
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from support import REPO

SOON = 0.3
LARGE_FRAMES = Path(__file__).with_name("publish_large_frames.py")


def complaint(detector, words, **options):
    return detector.wait_status(lambda status: words in status.message, "camera", **options)


def test_no_publisher_is_named_with_the_similar_topics(rig):
    rig.camera("image_raw")
    rig.camera("rear/compressed", kind=CompressedImage)
    detector = rig.start(camera_timeout_s=SOON)
    status = complaint(detector, f"{rig.namespace}/rear/compressed (with transport: compressed)")
    assert status.level == ERROR
    assert (
        f"no publisher on {rig.namespace}/image; similar topics: {rig.namespace}/image_raw"
        in status.message
    )
    assert "annotated" not in status.message and "no publisher" in detector.log


def test_another_type_is_named(rig):
    rig.camera(kind=CompressedImage)
    status = complaint(rig.start(camera_timeout_s=SOON), "another type")
    assert "publishes sensor_msgs/msg/CompressedImage" in status.message
    assert f"{rig.namespace}/client" in status.message and "transport: compressed" in status.message


def test_topics_are_listed_safely_when_the_last_has_several_types(rig):
    last = f"/zz{rig.namespace}/image"
    rig.camera(last, kind=CompressedImage)
    detector = rig.start(
        cameras=["absent", "wrong"], camera_timeout_s=SOON, **{"wrong.image_topic": last}
    )
    detector.wait_status(lambda status: last in status.message, "camera absent")
    detector.wait_status(lambda status: "another type" in status.message, "camera wrong")


def test_incompatible_qos_is_named(rig):
    camera = rig.camera(qos=BEST_EFFORT)
    detector = rig.start(camera_timeout_s=SOON, reliability="reliable")
    status = complaint(
        detector, "incompatible QoS", every=(0.1, lambda: camera.publisher.publish(blank()))
    )
    assert "reliability: auto" in status.message and status["received"] == 0


def test_lost_large_frames_are_named(rig):
    detector = rig.start(camera_timeout_s=1)
    Process(
        rig,
        [sys.executable, LARGE_FRAMES, f"{rig.namespace}/image"],
        {"FASTRTPS_DEFAULT_PROFILES_FILE": None},
    )
    status = complaint(detector, "large frames are probably being lost")
    assert "best effort" in status.message and "fastdds_large_images.xml" in status.message
    assert status["reliability"] == "best_effort"


def test_shipped_profile_lets_large_best_effort_frames_through(rig, ros_env):
    if ros_env.get("ROS_LOCALHOST_ONLY") == "1":
        pytest.skip("the profile's UDP transport would undo ROS_LOCALHOST_ONLY")
    results, detector = rig.listen("detections", Detection2DArray), rig.start()
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": REPO / "config/fastdds_large_images.xml"}
    Process(rig, [sys.executable, LARGE_FRAMES, f"{rig.namespace}/image"], profile)
    status = detector.wait_status(lambda status: status["received"] >= 20, "camera")
    assert status["reliability"] == "best_effort" and results


def test_holes_in_the_stamps_of_a_best_effort_camera_are_named(rig):
    camera = rig.camera(qos=BEST_EFFORT)
    detector = rig.start(camera_timeout_s=100)
    survivors = (frame for frame in range(10**6) if frame % 20 in (0, 1, 2, 9))
    feed = (
        0.05,
        lambda: camera.publisher.publish(
            blank(header=header(stamp_ns=next(survivors) * 33_000_000))
        ),
    )
    assert complaint(detector, "being lost", every=feed).level == WARN


def test_auto_follows_publishers_that_come_later_and_never_repeats_a_frame(rig):
    detector = rig.start()
    steady = rig.camera()
    steady.insist()
    assert (
        detector.wait_status(lambda status: status["received"], "camera")["reliability"]
        == "reliable"
    )

    def both_until(reliability):
        feed = (0.02, lambda: steady.publisher.publish(blank()))
        detector.wait_status(
            lambda status: status["reliability"] == reliability, "camera", every=feed
        )

    hasty = rig.node.create_publisher(Image, "image", BEST_EFFORT)
    both_until("best_effort")
    feed = (0.1, lambda: hasty.publish(blank(header=header("hasty"))))
    rig.wait(
        lambda: any(result.header.frame_id == "hasty" for result in steady.results),
        "its result",
        every=feed,
    )
    rig.node.destroy_publisher(hasty)
    both_until("reliable")
    steady.insist()
    stamps = [(result.header.stamp.sec, result.header.stamp.nanosec) for result in steady.results]
    assert len(set(stamps)) == len(stamps)


@pytest.mark.parametrize("qos", [{}, {"qos": BEST_EFFORT}], ids=["reliable", "best_effort"])
def test_camera_that_goes_away_and_comes_back(rig, qos):
    camera = rig.camera(**qos)
    detector = rig.start(camera_timeout_s=SOON)
    camera.insist()
    complaint(detector, "stopped sending" if qos else "sends nothing")
    rig.node.destroy_publisher(camera.publisher)
    complaint(detector, "no publisher")
    camera = rig.camera(**qos)
    camera.insist()
    feed = (0.05, lambda: camera.publisher.publish(blank()))
    assert (
        detector.wait_status(lambda status: status.level == OK, "camera", every=feed).message
        == "receiving"
    )


def test_time_budget_warns_and_then_errs(rig):
    camera = rig.camera()
    detector = rig.start(time_budget_ms=0.01, camera_timeout_s=100)
    feed = (0.2, lambda: camera.publisher.publish(blank()))
    detector.wait_status(lambda status: status.level == ERROR, "camera", every=feed)
    levels = [
        status.level for status in detector.history("camera") if "time budget" in status.message
    ]
    assert (levels[0], levels[-1]) == (WARN, ERROR)


def test_publisher_that_keeps_reappearing_and_never_sends_is_an_error(rig):
    camera = rig.camera()
    detector = rig.start(camera_timeout_s=2.0)
    camera.ask(blank())
    publishers = [camera.publisher]

    def flicker():
        if publishers:
            rig.node.destroy_publisher(publishers.pop())
        else:
            publishers.append(rig.node.create_publisher(Image, "image", 1))

    complaint(detector, "has just appeared", every=(0.5, flicker), timeout=60)
    seen = len(detector.history("camera"))
    rig.wait(
        lambda: len(detector.history("camera")) > seen + 6, "more reports", every=(0.5, flicker)
    )
    assert {status.level for status in detector.history("camera")[seen:]} == {ERROR}
