"""`camera_player`, and the live node beside `replay`."""

import json
import shutil
import signal

import pytest
from node_rig import WARN, Process, boxes, cv2, image, np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray

from support import rectangles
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
def walk():
    return [rectangles.street(frame).picture() for frame in range(FRAMES)]


@pytest.mark.parametrize("transport", ["raw", "compressed"])
def test_live_node_fed_by_the_player_equals_replay(
    rig, play, cli, slow_model, walk, tmp_path, transport
):
    bags = pytest.importorskip("support.bags")
    base, entries = f"{rig.namespace}/image_raw", []
    for index, picture in enumerate(walk):
        stamp = 10**18 + index * 10**8
        entries.append(bags.camera_info(f"{rig.namespace}/camera_info", stamp, 384, 288, 300))
        if transport == "raw":
            entries.append(bags.raw(base, stamp, picture))
        else:
            jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
            entries.append(bags.compressed(f"{base}/compressed", stamp, jpeg))
    bag, config = bags.write_rosbag2(tmp_path / "walk", entries), tmp_path / "robot.yaml"
    settings = {
        "model": str(slow_model),
        "backends": ["cpu"],
        "image_topic": base,
        "transport": transport,
        "queue": "all",
        "tracking": True,
        "locate": "ground",
        "camera_height": 5.0,
        "camera_pitch": 0.6,
        "camera_timeout_s": 100,
    }
    config.write_text(f"/**:\n  ros__parameters: {json.dumps(settings)}\n")

    kinds = {"detections": Detection2DArray, "detections_3d": Detection3DArray}
    live = {topic: rig.listen(topic, kind) for topic, kind in kinds.items()}
    detector = rig.start("--params-file", config, model=slow_model)
    # It sends faster than the node can work.
    player = play(bag, "--rate", "100")
    assert detector.counts(FRAMES)["processed"] == FRAMES
    rig.wait(
        lambda: all(len(got) == FRAMES for got in live.values()),
        lambda: f"more results than {[len(got) for got in live.values()]}",
    )
    detector.stop()
    assert player.exit_code() == 0

    cli("replay", "--config", config, bag, "--output", tmp_path / "out.mcap")
    for topic, kind in kinds.items():
        with (tmp_path / "out.mcap").open("rb") as file:
            recorded = bags.mcap_reader.make_reader(file).iter_messages(
                [f"{rig.namespace}/{topic}"]
            )
            replayed = [deserialize_message(message.data, kind) for _, _, message in recorded]
        assert live[topic] == replayed
        assert any(detection.id for detection in replayed[-1].detections)
    for frame, result in enumerate(live["detections"]):
        rectangles.street(frame).assert_found(boxes(result))


def test_full_queue_drops_its_oldest_frames_and_warns(rig, slow_model, crowd):
    camera = rig.camera()
    detector = rig.start(model=slow_model, queue="all", queue_size=2, camera_timeout_s=100)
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


def test_player_publishes_a_bags_video_as_images_with_the_recorded_headers(rig, play, tmp_path):
    video_bags = pytest.importorskip("support.video_bags")
    files = rectangles.save(map(rectangles.street, range(3)), tmp_path)
    topic = f"{rig.namespace}/image"
    entries = video_bags.camera(video_bags.encode(files, tmp_path, "h264"), topic=topic)
    got = rig.listen("image", Image)
    play(video_bags.bags.write_mcap(tmp_path / "video.mcap", entries))
    rig.wait(lambda: len(got) == len(files), "every picture")
    for frame, (message, file) in enumerate(zip(got, files, strict=True)):
        assert video_bags.bags.stamp_of(message.header) == video_bags.stamp(frame)
        pixels = np.reshape(message.data, (message.height, message.width, 3))[..., ::-1]
        assert cv2.PSNR(pixels.copy(), cv2.imread(str(file))) > 30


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
