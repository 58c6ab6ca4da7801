"""Bags in each form that users have give the detections that their frames give as files."""

import re
import shlex
import shutil
import sqlite3
import sys

import pytest

from support import bags
from support.cli import run as run_command

cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")
yaml = pytest.importorskip("yaml")

TOPIC = "/front/image/compressed"


def boxes(run):
    return [line["detections"] for line in run.lines]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [(s, c) for s in ("sqlite3", "mcap") for c in ("none", "file", "message")]
    + [("mcap", "storage")],
)
def test_each_rosbags_form_gives_the_files_detections(
    on_cpu, files, expected, tmp_path, storage, compression
):
    bag = bags.write_rosbag2(tmp_path / "drive", bags.camera(files), storage, compression)
    before = sorted(bag.iterdir())
    run = on_cpu("detect", bag)
    assert boxes(run) == expected
    assert [(n["source"], n["frame"], n["topic"], n["stamp_ns"]) for n in run.lines] == [
        (str(bag), at, TOPIC, bags.stamp(at)) for at in range(len(files))
    ]
    assert sorted(bag.iterdir()) == before

    (bag / "metadata.yaml").unlink()
    assert boxes(on_cpu("detect", bag, *bag.iterdir())) == expected * 2


@pytest.mark.parametrize("summary", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none"},
        {"compression": "zstd"},
        {"compression": "lz4"},
        {"compression": "lz4", "chunk_size": 1 << 24},
        {"use_chunking": False},
    ],
    ids=str,
)
def test_each_mcap_form_is_read_in_the_order_of_its_log_times(
    on_cpu, files, expected, tmp_path, options, summary
):
    entries = bags.camera(files)
    shuffled = [entries[at] for at in (1, 0, 4, 2, 3)]
    bag = bags.write_mcap(tmp_path / "drive.mcap", shuffled, summary=summary, **options)
    assert boxes(on_cpu("detect", bag)) == expected


def test_raw_images_give_the_detections_of_the_same_pixels_as_files(on_cpu, files, tmp_path):
    pictures = [cv2.imread(str(file)) for file in files[:2]]
    for at, picture in enumerate(pictures):
        cv2.imwrite(str(tmp_path / f"{at}.png"), picture)
    entries = [bags.raw("/a/image", bags.stamp(at), pixels) for at, pixels in enumerate(pictures)]
    bag = bags.write_rosbag2(tmp_path / "drive", entries, "sqlite3")
    assert boxes(on_cpu("detect", bag)) == boxes(on_cpu("detect", tmp_path))


@pytest.fixture
def split(files, tmp_path):
    """A bag of five files, whose numbers do not sort as text."""
    folder = tmp_path / "drive"
    folder.mkdir()
    names = [f"drive_{number}.mcap" for number in range(8, 13)]
    for name, entry in zip(names, bags.camera(files), strict=True):
        bags.write_mcap(folder / name, [entry])
    listed = {"version": 3, "relative_file_paths": [f"drive/{name}" for name in names]}
    (folder / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": listed}))
    return folder


def test_a_split_bag_is_read_in_order_with_any_metadata_or_none(on_cpu, split, expected):
    metadata = split / "metadata.yaml"
    assert boxes(on_cpu("detect", split, metadata)) == expected * 2
    metadata.write_text(metadata.read_text().replace("\n", "\r\n"), encoding="utf-16")
    run = on_cpu("detect", split)
    assert boxes(run) == expected and "warning" not in run.stderr
    metadata.write_text("rosbag2_bagfile_information: [")
    run = on_cpu("detect", split)
    assert boxes(run) == expected and "warning" in run.stderr and "metadata.yaml" in run.stderr
    metadata.unlink()
    assert boxes(on_cpu("detect", split)) == expected


def test_a_file_that_the_metadata_does_not_list_is_named(on_cpu, split, expected):
    shutil.copy(split / "drive_8.mcap", split / "stray.mcap")
    run = on_cpu("detect", split)
    assert boxes(run) == expected and "stray.mcap: metadata.yaml does not list it" in run.stderr


def test_a_missing_or_empty_split_is_named_and_the_rest_is_read(on_cpu, split, expected):
    (split / "drive_9.mcap").unlink()
    (split / "drive_12.mcap").write_bytes(b"")
    run = on_cpu("detect", split, check=3)
    assert boxes(run) == [expected[0], expected[2], expected[3]]
    assert "drive_9.mcap" in run.stderr and "drive_12.mcap: the file is empty" in run.stderr


@pytest.mark.parametrize("options", [{}, {"chunk_size": 1 << 24}, {"use_chunking": False}], ids=str)
@pytest.mark.parametrize("compression", ["none", "zstd", "lz4"])
def test_a_cut_off_mcap_gives_its_whole_messages(
    on_cpu, files, expected, tmp_path, compression, options
):
    entries = bags.camera(files)
    # Large, so that no compressor's block holds both the cut and the message before it.
    noise = np.random.default_rng(0).bytes(1 << 20)
    entries.append(bags.compressed(TOPIC, bags.stamp(9), noise))
    bag = bags.write_mcap(tmp_path / "drive.mcap", entries, compression, **options)
    bag.write_bytes(bag.read_bytes()[:-300_000])
    run = on_cpu("detect", bag, check=3)
    assert boxes(run) == expected
    assert re.search("warning: .*drive.mcap: the recording was cut off", run.stderr)
    assert "1 rejected" in run.stderr


@pytest.mark.parametrize(
    ("storage", "compression"), [("sqlite3", "none"), ("sqlite3", "file"), ("mcap", "file")]
)
def test_a_cut_off_rosbag2_file_gives_its_whole_messages(
    on_cpu, files, expected, tmp_path, storage, compression
):
    noise = np.random.default_rng(0).bytes(1 << 20)
    entries = [*bags.camera(files), bags.compressed(TOPIC, bags.stamp(9), noise)]
    bag = bags.write_rosbag2(tmp_path / "drive", entries, storage, compression)
    (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir()
    file.write_bytes(file.read_bytes()[:-300_001])
    run = on_cpu("detect", bag, check=3)
    assert boxes(run) == expected
    assert "cut off" in run.stderr and "1 rejected" in run.stderr


@pytest.mark.parametrize("before", [150, 1400])
def test_a_cut_off_database_gives_the_messages_whose_index_pages_are_lost(
    on_cpu, files, expected, tmp_path, before
):
    def chatter(count):
        return [bags.Entry("/chatter", "std_msgs/msg/String", 1, bytes(3000))] * count

    # Just before the cut, under an interior page that SQLite wrote after it.
    entries = [*chatter(before), *bags.camera(files[:2]), *chatter(3000 - before)]
    file = bags.write_rosbag2(tmp_path / "drive", entries, "sqlite3") / "drive.db3"
    content = file.read_bytes()
    file.write_bytes(content[: content.index(files[1].read_bytes()[-100:]) + 20_000])
    assert boxes(on_cpu("detect", file, check=3)) == expected[:2]


def test_a_damaged_database_page_costs_only_its_own_messages(on_cpu, files, expected, tmp_path):
    chatter = [bags.Entry("/chatter", "std_msgs/msg/String", 1, b"marker" * 500)] * 9
    entries = bags.camera(files)
    entries[2:2] = chatter
    file = bags.write_rosbag2(tmp_path / "drive", entries, "sqlite3") / "drive.db3"
    content = bytearray(file.read_bytes())
    page = (content.index(b"marker") // 4096 + 4) * 4096
    content[page : page + 4096] = bytes(4096)
    file.write_bytes(content)
    run = on_cpu("detect", file, check=3)
    assert boxes(run) == expected and "malformed" in run.stderr


def test_a_database_cut_inside_its_last_page_gives_no_padded_frame(on_cpu, tmp_path):
    white = np.full((100, 100, 3), 255, np.uint8)
    entries = [bags.raw("/a/image", bags.stamp(at), white) for at in range(2)]
    file = bags.write_rosbag2(tmp_path / "drive", entries, "sqlite3") / "drive.db3"
    content = file.read_bytes()
    file.write_bytes(content[: content.rindex(b"\xff" * 2000) + 100])
    assert len(on_cpu("detect", file, check=3).lines) == 1


def test_messages_in_a_killed_recorders_write_ahead_log_are_read(on_cpu, files, expected, tmp_path):
    entries = bags.camera(files)
    bag = bags.write_rosbag2(tmp_path / "live", entries[:1], "sqlite3")
    database = sqlite3.connect(bag / "live.db3", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")
    rows = [(entry.log_time, entry.data) for entry in entries[1:]]
    database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)
    killed = shutil.copytree(bag, tmp_path / "killed #1?")
    database.close()
    assert boxes(on_cpu("detect", killed)) == expected


@pytest.mark.parametrize("summary", [True, False])
def test_a_damaged_chunk_costs_only_its_own_messages(on_cpu, files, expected, tmp_path, summary):
    bag = bags.write_mcap(tmp_path / "drive.mcap", bags.camera(files), "none", summary)
    content = bytearray(bag.read_bytes())
    content[content.index(files[2].read_bytes()) + 5000] ^= 1
    bag.write_bytes(content)
    run = on_cpu("detect", bag, check=3)
    assert boxes(run) == expected[:2] + expected[3:]
    assert "a chunk is damaged" in run.stderr


def test_a_loss_that_no_checksum_shows_is_reported(on_cpu, files, expected, tmp_path):
    entries = bags.camera(files)
    bag = bags.write_mcap(tmp_path / "drive.mcap", entries, "none", enable_crcs=False)
    content = bytearray(bag.read_bytes())
    # The opcode of the last message, before its length and its header.
    content[content.index(entries[-1].data) - 22 - 9] = 0
    bag.write_bytes(content)
    run = on_cpu("detect", bag, check=3)
    assert boxes(run) == expected[:-1] and "counts 5 messages" in run.stderr


def test_a_bad_frame_is_named_and_leaves_a_gap(on_cpu, files, expected, tmp_path):
    entries = bags.camera(files)
    entries[1].data = entries[1].data[:100]
    entries[3] = bags.compressed(TOPIC, bags.stamp(3), files[3].read_bytes()[:5000])
    run = on_cpu("detect", bags.write_mcap(tmp_path / "drive.mcap", entries), check=3)
    assert [line["frame"] for line in run.lines] == [0, 2, 4]
    assert boxes(run) == expected[::2]
    assert f"{TOPIC}, frame 1" in run.stderr and "frame 3: the JPEG is truncated" in run.stderr


def test_depth_and_compressed_twins_are_skipped_and_listed_unless_asked_for(
    on_cpu, files, tmp_path
):
    depth = np.ones((8, 8), np.uint16)
    entries = [
        bags.raw("/a/image", bags.stamp(0), np.zeros((8, 8, 3), np.uint8)),
        *bags.camera(files[:1], "/a/image/compressed"),
        *bags.camera(files[:1], "/b/image/compressed"),
        bags.raw("/a/range", bags.stamp(0), depth, "16UC1"),
        bags.compressed("/c/packed", bags.stamp(0), b"x", "16UC1; compressedDepth png"),
    ]
    bag = bags.write_rosbag2(tmp_path / "drive", entries)
    run = on_cpu("detect", bag)
    assert [line["topic"] for line in run.lines] == ["/a/image", "/b/image/compressed"]
    skipped = dict(re.findall(r"skipping (\S+): (.*)", run.stderr))
    assert set(skipped) == {"/a/image/compressed", "/a/range", "/c/packed"}
    assert "twin" in skipped["/a/image/compressed"] and "depth" in skipped["/a/range"]

    (line,) = on_cpu("detect", bag, "--topic", "a/image/compressed").lines
    assert line["topic"] == "/a/image/compressed"
    assert "16UC1" in on_cpu("detect", bag, "--topic", "/a/range", check=3).stderr
    wrong = on_cpu("detect", bag, "--topic", "/a/image", "--topic", "/nope", check=1).stderr
    assert "no topic /nope" in wrong and "/b/image/compressed" in wrong


def test_real_robot_cameras_are_all_read(on_cpu, testdata):
    bag = testdata("bags/robot_cameras.mcap")
    with open(bag, "rb") as file:
        recorded = [
            (channel.topic, bags.STORE.deserialize_cdr(message.data, schema.name))
            for schema, channel, message in bags.mcap_reader.make_reader(file).iter_messages()
            if schema.name.endswith("CompressedImage")
        ]
    assert len({topic for topic, _ in recorded}) == 4
    lines = on_cpu("detect", bag).lines
    assert [(n["topic"], n["stamp_ns"], (n["height"], n["width"])) for n in lines] == [
        (topic, bags.stamp_of(image.header), cv2.imdecode(image.data, cv2.IMREAD_COLOR).shape[:2])
        for topic, image in recorded
    ]


def test_three_tiny_mono_images_are_read(on_cpu, testdata):
    lines = on_cpu("detect", testdata("bags/ait_images_db3")).lines
    assert [(line["topic"], line["width"], line["height"]) for line in lines] == [
        ("/image", 2, 2)
    ] * 3


@pytest.mark.parametrize("name", ["rosbags_rs_db3", "rosbags_rs_mcap"])
def test_malformed_image_stubs_are_rejected(on_cpu, testdata, name):
    run = on_cpu("detect", testdata(f"bags/{name}"), check=3)
    assert run.stdout == "" and "0 processed, 4 rejected" in run.stderr
    assert "/test/sensor_msgs/image, frame 1" in run.stderr and "too short" in run.stderr


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("rosbag2_talker_db3", "/topic (std_msgs/msg/String, 10 messages)"),
        ("rosbag2_talker_mcap", "/topic (std_msgs/msg/String, 10 messages)"),
        ("bagel_mcap_zstd", "/rosout (rcl_interfaces/msg/Log, 6 messages)"),
    ],
)
def test_a_bag_with_no_images_lists_its_topics(on_cpu, testdata, name, listed):
    stderr = on_cpu("detect", testdata(f"bags/{name}"), check=1).stderr
    assert "has no camera images" in stderr and listed in stderr


def test_a_ros_1_bag_gets_a_command_that_converts_it(on_cpu, files, expected, tmp_path):
    from rosbags import rosbag1

    store = bags.typesys.get_typestore(bags.typesys.Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "old drive.bag") as writer:
        entry = bags.camera(files)[0]
        connection = writer.add_connection(TOPIC, entry.msgtype, typestore=store)
        writer.write(connection, entry.log_time, bags.STORE.cdr_to_ros1(entry.data, entry.msgtype))
    stderr = on_cpu("detect", tmp_path / "old drive.bag", check=1).stderr
    assert "ROS 1" in stderr
    program, *arguments = shlex.split(stderr.splitlines()[-1])
    assert program == "rosbags-convert"
    run_command(sys.executable, "-m", "rosbags.convert", *arguments)
    assert boxes(on_cpu("detect", arguments[-1])) == expected[:1]
