"""`camera_player`, and the live node beside `replay`."""

import shutil
import signal

import pytest
from node_rig import WARN, Process, cv2, header, image, np
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from support.cli import run

FRAMES = 12


@pytest.fixture
def play(rig, binary):
    def start(*arguments):
        process = Process(
            rig, [binary("camera_player"), *arguments, "--ros-args", "-r", f"__ns:={rig.namespace}"]
        )
        process.may_exit = True
        return process

    return start


@pytest.fixture
def walk(testdata):
    video = cv2.VideoCapture(str(testdata("sequences/pets09/vtest.avi")))
    frames = (video.read()[1] for _ in range(FRAMES))
    return [cv2.resize(frame, (384, 288), interpolation=cv2.INTER_AREA) for frame in frames]


def write_bag(path, topic, messages):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    from rosbags.typesys import Stores, get_typestore

    with rosbag2.Writer(path, version=8) as writer:
        kind = f"sensor_msgs/msg/{type(messages[0]).__name__}"
        connection = writer.add_connection(topic, kind, typestore=get_typestore(Stores.ROS2_JAZZY))
        for index, message in enumerate(messages):
            writer.write(connection, 10**18 + index * 10**7, serialize_message(message))


@pytest.mark.parametrize("transport", ["raw", "compressed"])
def test_live_node_fed_by_the_player_equals_replay(rig, play, cli, walk, tmp_path, transport):
    reader = pytest.importorskip("mcap.reader")
    frames = [
        image(picture, header=header("walk", 10**18 + n * 10**8)) for n, picture in enumerate(walk)
    ]
    base = topic = f"{rig.namespace}/image_raw"
    if transport == "compressed":
        encoded = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in walk]
        frames = [
            CompressedImage(header=f.header, data=data)
            for f, data in zip(frames, encoded, strict=True)
        ]
        topic += "/compressed"
    write_bag(tmp_path / "walk", topic, frames)
    config = tmp_path / "robot.yaml"
    settings = (
        f"model: {rig.model}, backends: [cpu], tracking: true, queue: all, transport: {transport}"
    )
    config.write_text(f"/**:\n  ros__parameters: {{{settings}, image_topic: {base}}}\n")

    live, detector = rig.listen("detections", Detection2DArray), rig.start("--params-file", config)
    # At 100 Hz, it sends faster than the node can work.
    player = play(tmp_path / "walk")
    assert detector.counts(FRAMES)["processed"] == FRAMES
    rig.wait(lambda: len(live) == FRAMES, "every frame's result")
    detector.stop()
    assert player.exit_code() == 0

    cli("replay", "--config", config, tmp_path / "walk", "--output", tmp_path / "out.mcap")
    with (tmp_path / "out.mcap").open("rb") as file:
        recorded = reader.make_reader(file).iter_messages(topics=[f"{rig.namespace}/detections"])
        replayed = [
            deserialize_message(message.data, Detection2DArray) for _, _, message in recorded
        ]
    assert live == replayed and [result.header for result in live] == [
        frame.header for frame in frames
    ]
    assert any(detection.id for detection in live[-1].detections)


def test_full_queue_drops_its_oldest_frames_and_warns(rig, crowd):
    camera = rig.camera()
    detector = rig.start(queue="all", queue_size=2, camera_timeout_s=100)
    frames = [image(crowd[::4, ::4]) for _ in range(9)]
    camera.connect()
    detector.popen.send_signal(signal.SIGSTOP)
    for frame in frames:
        camera.publisher.publish(frame)
    detector.popen.send_signal(signal.SIGCONT)
    camera.result(frames[-1])
    assert [result.header for result in camera.results[-2:]] == [
        frame.header for frame in frames[-2:]
    ]
    assert detector.counts(9)["dropped"] == 9 - len(camera.results) > 0
    assert any(s.level == WARN and "queue is full" in s.message for s in detector.history("camera"))


def test_player_publishes_a_folder_in_order_and_skips_what_is_damaged(rig, play, walk, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for index, picture in enumerate(walk[:3]):
        cv2.imwrite(str(folder / f"{index}.png"), picture[:100, : 100 + index])
    (folder / "1b.png").write_bytes(b"<html>")
    player = play(folder, "--rate", "5", "--frame-id", "eye", "--linger", "1")
    rig.wait(lambda: "waiting for a subscriber" in player.log, "the player to start")
    got = rig.listen("image", Image)
    rig.wait(lambda: len(got) == 3, "three pictures")
    assert player.exit_code() == 3 and "1b.png" in player.log
    for index, message in enumerate(got):
        assert (message.encoding, message.header.frame_id) == ("rgb8", "eye")
        assert bytes(message.data) == walk[index][:100, : 100 + index, ::-1].tobytes()
    stamps = [message.header.stamp.sec + message.header.stamp.nanosec / 1e9 for message in got]
    assert stamps[2] - stamps[0] >= 0.2


def test_player_loops_over_a_video_until_it_is_interrupted(rig, play, walk, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    for index, picture in enumerate(walk[:3]):
        cv2.imwrite(str(tmp_path / f"{index}.png"), picture[:96, :128])
    run(
        "ffmpeg",
        "-framerate",
        "30",
        "-i",
        tmp_path / "%d.png",
        "-c:v",
        "png",
        tmp_path / "clip.mkv",
    )
    got = rig.listen("image", Image)
    player = play(tmp_path / "clip.mkv", "--loop")
    rig.wait(lambda: len(got) >= 7, "two rounds and a frame")
    player.stop()
    for index, message in enumerate(got):
        assert np.array_equal(
            np.reshape(message.data, (96, 128, 3)), walk[index % 3][:96, :128, ::-1]
        )
