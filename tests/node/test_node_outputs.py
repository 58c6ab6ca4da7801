"""The log and the pictures, and that no reader of them holds the results up."""

import fcntl
import os
import signal
import subprocess

from node_parameters import put
from node_rig import blank, compressed, cv2, image, np
from rcl_interfaces.msg import Log
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image

from support import rectangles, turns
from support.cli import environment

ROSOUT = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def test_warnings_and_errors_go_to_rosout(rig):
    camera, lines = rig.camera(), rig.listen("/rosout", Log, ROSOUT)
    rig.start("--disable-rosout-logs", name="quiet", image_topic="none", camera_timeout_s=0.1)
    detector = rig.start(camera_timeout_s=999)
    camera.connect()
    camera.publisher.publish(blank(encoding="yuv999"))
    assert put(detector, model="nowhere.onnx") == [None]

    def said():
        own = [one for one in lines if one.name.startswith(f"{rig.namespace[1:]}.")]
        return {(one.name.split(".")[1], one.level): one.msg for one in own if one.stamp.sec}

    rig.wait(lambda: len(said()) >= 2, "two lines")
    assert set(said()) == {("detector", Log.WARN), ("detector", Log.ERROR)}
    assert said()["detector", Log.WARN].startswith(f"{rig.namespace}/image: rejected a frame")
    assert "nowhere.onnx" in said()["detector", Log.ERROR]


def test_frames_go_on_while_standard_error_is_a_full_pipe(rig, crowd):
    camera, (reading, writing) = rig.camera(), os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)))
    words = "-r", f"__ns:={rig.namespace}", "-p", f"model:={rig.model}", "-p", "backends:=[cpu]"
    process = subprocess.Popen(
        [rig.executable, "--ros-args", *words], env=environment(), stderr=writing
    )
    try:
        camera.insist()
        camera.publisher.publish(blank(encoding="yuv999"))
        assert camera.ask(image(crowd)).detections
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(reading)
        os.close(writing)


def test_annotated_also_comes_as_a_jpeg(rig, crowd):
    camera, raw = rig.camera(), rig.listen("annotated", Image)
    jpegs = rig.listen("annotated/compressed", CompressedImage)
    rig.start(rotation=90)
    sent = turns.as_sent(crowd, 90)
    rig.wait(
        lambda: raw and jpegs and raw[-1].header == jpegs[-1].header,
        "both pictures",
        every=(0.5, lambda: camera.publisher.publish(image(sent))),
    )
    drawn = np.reshape(raw[-1].data, sent.shape)[..., ::-1].astype(int)
    decoded = cv2.imdecode(np.frombuffer(jpegs[-1].data, np.uint8), cv2.IMREAD_COLOR)
    assert jpegs[-1].format == "rgb8; jpeg compressed bgr8"
    assert abs(decoded - drawn).mean() < 6 and abs(decoded - sent.astype(int)).max() > 100


def test_pictures_are_sent_by_another_participant_than_the_results(rig):
    """A participant's writers share its buffers. `benches/ros_viewer.py` measures the effect."""
    camera, pictures = rig.camera(), rig.listen("annotated", Image)
    rig.start()

    def participants(topic):
        publishers = rig.node.get_publishers_info_by_topic(f"{rig.namespace}/{topic}")
        return {tuple(info.endpoint_gid[:12]) for info in publishers}

    result = camera.ask(blank())
    assert rig.wait(lambda: pictures, "the first frame's picture")[0].header == result.header
    for topic in ("annotated", "annotated/compressed", "masks", "masks/compressed"):
        rig.wait(lambda topic=topic: participants(topic) - participants("detections"), topic)


def test_jpeg_that_lost_its_middle_is_rejected(rig):
    camera = rig.camera("image/compressed", kind=CompressedImage)
    detector = rig.start(transport="compressed")
    whole = cv2.imencode(".jpg", rectangles.still(0).picture())[1].tobytes()
    camera.connect()
    camera.publisher.publish(compressed(whole[: len(whole) // 3] + whole[-len(whole) // 3 :]))
    assert "it is damaged" in detector.counts(1)["last_rejection"]
    assert [camera.ask(compressed(whole))] == camera.results
