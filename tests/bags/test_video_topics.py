"""Bags whose cameras were recorded as H.264 or H.265."""

import shutil

import pytest

from support import bags, rectangles, video_bags
from support.plain_bag import stamp
from support.video_bags import FFMPEG, FOXGLOVE, IMAGE, KEY_INTERVAL, Packet, camera

FRAMES, SIZE = 14, (640, 480)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Each shows other objects, so that a picture with another's stamp is noticed."""
    scenes = (rectangles.still(frame, SIZE) for frame in range(FRAMES))
    return rectangles.save(scenes, tmp_path_factory.mktemp("frames"))


@pytest.fixture
def encode(pictures, tmp_path):
    return lambda codec="h264", b_frames=0, files=pictures: video_bags.encode(
        files, tmp_path, codec, b_frames
    )


@pytest.fixture
def detect(on_cpu, tmp_path):
    return lambda entries, *flags, **options: on_cpu(
        "detect", bags.write_mcap(tmp_path / "video.mcap", entries), *flags, **options
    )


def assert_shows(lines, frames, stamps=stamp):
    assert [line["stamp_ns"] for line in lines] == [stamps(frame) for frame in frames]
    for frame, line in zip(frames, lines, strict=True):
        rectangles.still(frame, SIZE).assert_found(line["detections"])


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("codec", video_bags.ENCODERS)
@pytest.mark.parametrize("kind", [IMAGE, FFMPEG, FOXGLOVE])
def test_each_picture_has_the_stamp_of_its_own_message(encode, detect, kind, codec, b_frames):
    packets = encode(codec, b_frames)
    assert ([one.frame for one in packets] != list(range(FRAMES))) == (b_frames > 0)
    lines = detect(camera(packets, kind, format=codec)).lines
    assert_shows(lines, range(FRAMES))
    assert [line["frame"] for line in lines] == list(range(FRAMES))


def test_stamps_that_repeat_or_go_back_stay_with_their_pictures(encode, detect):
    def stamps(frame):
        return stamp(frame % 5 // 2)

    assert_shows(detect(camera(encode(b_frames=2), stamps=stamps)).lines, range(FRAMES), stamps)


@pytest.mark.parametrize("codec", video_bags.ENCODERS)
def test_recording_that_starts_between_key_frames_counts_what_it_cannot_show(encode, detect, codec):
    run = detect(camera(encode(codec)[2:]), check=3)
    assert_shows(run.lines, range(KEY_INTERVAL, FRAMES))
    assert "/front/image/ffmpeg, message 0: no key frame" in run.stderr
    assert f"{FRAMES - KEY_INTERVAL} processed, {KEY_INTERVAL - 2} rejected" in run.stderr

    run = detect(camera(encode(codec)[1:4]), check=3)
    assert not run.lines and "0 processed, 3 rejected" in run.stderr


def test_parameters_in_a_message_of_their_own_are_no_frame(encode, detect):
    first, *others = encode()
    cut = first.data.index(b"\0\0\1\x65")
    parts = [Packet(-1, first.data[:cut]), Packet(0, first.data[cut:])]
    assert_shows(detect(camera(parts + others)).lines, range(FRAMES))


@pytest.mark.parametrize("codec", video_bags.ENCODERS)
def test_damage_is_reported_and_the_next_key_frame_is_right_again(encode, detect, codec):
    packets = encode(codec)
    packets[3].data = packets[3].data[:16]
    packets[4].data = b"\0\0\0\1"
    run = detect(camera(packets), check=3)
    assert "message 4: it holds `h264`, and not H.264 or H.265" in run.stderr
    assert_shows(run.lines[:3], range(3))
    assert_shows(run.lines[KEY_INTERVAL - FRAMES :], range(KEY_INTERVAL, FRAMES))
    assert stamp(3) in [line["stamp_ns"] for line in run.lines] or "message 3: " in run.stderr


def test_picture_that_is_cut_short_is_reported(encode, detect):
    packets = encode()
    packets[2].data = packets[2].data[: len(packets[2].data) // 2]
    assert "the video is damaged; ffmpeg says: " in detect(camera(packets), check=3).stderr


def test_message_with_two_pictures_ends_its_camera_and_no_stamp_is_guessed(encode, detect):
    packets = encode()
    packets[2].data += packets.pop(3).data
    run = detect(camera(packets), check=3)
    assert_shows(run.lines, range(3))
    assert "each message must hold at most one picture" in run.stderr


def test_each_picture_keeps_its_own_size(encode, detect, street):
    later = [Packet(one.frame + FRAMES, one.data) for one in encode(files=street[:3])]
    lines = detect(camera(encode() + later + encode())).lines
    assert_shows(lines[:FRAMES] + lines[-FRAMES:], [*range(FRAMES)] * 2)
    for frame, line in enumerate(lines[FRAMES:-FRAMES]):
        assert (line["stamp_ns"], line["height"]) == (stamp(FRAMES + frame), 240)
        rectangles.street(frame, (640, 240)).assert_found(line["detections"])


def test_replay_keeps_several_cameras_in_step_and_repeats(encode, on_cpu, pictures, tmp_path):
    cameras = [
        camera(encode()),
        camera(encode("hevc"), FOXGLOVE, "/left/image/foxglove", "h265"),
        bags.camera(pictures, "/rear/image/compressed"),
    ]
    entries = [one for together in zip(*cameras, strict=True) for one in together]
    bag = bags.write_rosbag2(tmp_path / "drive", entries, "sqlite3")
    lines = on_cpu("detect", bag).lines
    assert [line["topic"] for line in lines] == [one.topic for one in entries]
    for name in ("1.mcap", "2.mcap"):
        on_cpu("replay", bag, "--output", tmp_path / name)
    assert (tmp_path / "1.mcap").read_bytes() == (tmp_path / "2.mcap").read_bytes()
    written = bags.read(tmp_path / "1.mcap")
    for topic in ("/front/detections", "/left/detections"):
        headers = [(bags.stamp_of(one.header), one.header.frame_id) for _, one in written[topic]]
        assert headers == [(stamp(frame), "lens") for frame in range(FRAMES)]


def test_video_that_is_a_twin_or_of_another_codec_is_skipped_unless_named(encode, detect, pictures):
    other = camera([Packet(0, b"\x12\0\x0a")], FOXGLOVE, "/rear/video", "av1")
    entries = camera(encode()) + bags.camera(pictures) + other
    run = detect(entries)
    assert {line["topic"] for line in run.lines} == {"/front/image/compressed"}
    assert "compressed twin of /front/image/compressed" in run.stderr
    assert "skipping /rear/video: it holds `av1`" in run.stderr
    assert_shows(
        detect(entries, "--topic=/front/image/ffmpeg", "--every=4").lines, range(0, FRAMES, 4)
    )
    assert "it holds `av1`" in detect(entries, "--topic=/rear/video", check=3).stderr


def test_missing_ffmpeg_is_named_and_spares_the_other_cameras(encode, detect, pictures, tmp_path):
    entries, bare = camera(encode()) + bags.camera(pictures, "/rear/image"), {"PATH": tmp_path}
    assert not shutil.which("ffmpeg", path=tmp_path)
    run = detect(entries, env=bare)
    assert len(run.lines) == FRAMES and "skipping /front/image/ffmpeg: video needs" in run.stderr
    refused = detect(entries, "--topic=/front/image/ffmpeg", env=bare, check=1)
    assert "sudo apt install ffmpeg" in refused.stderr


def test_more_topics_of_video_than_the_limit_are_refused(encode, detect):
    first = encode()[:1]
    entries = [camera(first, topic=f"/camera{at}/video")[0] for at in range(65)]
    assert "is 65, over the limit of 64" in detect(entries, check=1).stderr


def test_isaacs_bag_is_read(on_cpu, testdata):
    (line,) = on_cpu("detect", testdata("faults/h264_bag")).lines
    assert (line["topic"], line["stamp_ns"]) == ("/cam/image_compressed", 5 * 10**9)
