"""Oversized and wrong-kind inputs are refused by name, under a 4 GB memory cap."""

import re
import shutil
import sqlite3
import struct

import pytest

from support import bags
from support.caps import cap_memory

zstandard = pytest.importorskip("zstandard")

TOPIC = "/front/image/compressed"


@pytest.fixture
def refusal(on_cpu):
    def refuse(path, code):
        stderr = on_cpu("detect", path, check=code, preexec_fn=cap_memory).stderr
        assert path.name in stderr
        return stderr

    return refuse


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.mp4"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_failed_download_is_named_for_what_it_is(refusal, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name, 1)


def test_another_kind_of_file_is_not_taken_for_a_bag(refusal, tmp_path):
    (tmp_path / "a.mcap").write_text("some notes")
    assert "neither MCAP nor SQLite" in refusal(tmp_path / "a.mcap", 1)
    database = sqlite3.connect(tmp_path / "a.db3")
    database.executescript("CREATE TABLE topics (id); CREATE VIEW messages AS SELECT 1")
    database.close()
    assert "no `topics` and `messages` tables" in refusal(tmp_path / "a.db3", 1)


def test_a_record_that_claims_a_terabyte_is_refused(refusal, tmp_path):
    (tmp_path / "a.mcap").write_bytes(b"\x89MCAP0\r\n" + struct.pack("<BQ", 5, 1 << 40))
    assert "message's size in bytes is 1099511627776, over the limit" in refusal(
        tmp_path / "a.mcap", 1
    )


def test_a_chunk_that_claims_a_terabyte_is_refused(refusal, files, tmp_path):
    bag = bags.write_mcap(tmp_path / "a.mcap", bags.camera(files[:2]))
    content = bytearray(bag.read_bytes())
    struct.pack_into("<Q", content, content.index(b"\4\0\0\0zstd") - 12, 1 << 40)
    bag.write_bytes(content)
    assert "decompressed size in bytes is 1099511627776, over the limit" in refusal(bag, 3)


@pytest.mark.parametrize("states_its_size", [True, False])
def test_a_message_that_unpacks_beyond_the_limit_is_refused(refusal, tmp_path, states_its_size):
    packer = zstandard.ZstdCompressor(1).compressobj(600 << 20 if states_its_size else -1)
    bomb = b"".join(packer.compress(bytes(1 << 20)) for _ in range(600)) + packer.flush()
    entry = bags.Entry(TOPIC, "sensor_msgs/msg/CompressedImage", 1, bomb)
    assert "over the limit" in refusal(bags.write_mcap(tmp_path / "a.mcap", [entry]), 3)


def test_a_compressed_file_of_endless_zeros_is_not_unpacked(refusal, tmp_path):
    zeros = zstandard.compress(bytes(1 << 26)) * 2000
    (tmp_path / "a.mcap.zstd").write_bytes(zstandard.compress(b"\x89MCAP0\r\n") + zeros)
    assert "cut off" in refusal(tmp_path / "a.mcap.zstd", 1)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.mcap.zstd", b"\x89MCAP0\r\n" + struct.pack("<BQ", 0x80, 1 << 36)),
        ("a.db3.zstd", b"SQLite format 3\0" + struct.pack(">H10xI", 4096, 1 << 24)),
    ],
    ids=["mcap", "db3"],
)
def test_a_small_file_that_would_unpack_to_64_gb_is_refused(refusal, tmp_path, name, start):
    zeros = zstandard.compress(bytes(1 << 26)) * 1025
    (tmp_path / name).write_bytes(zstandard.compress(start) + zeros)
    assert "unpacked size in bytes is 68719476" in refusal(tmp_path / name, 1)


@pytest.mark.parametrize(
    ("text", "cause"), [("[" * 2**21, "nesting"), ("#" * 2**25, "size")], ids=["deep", "large"]
)
def test_metadata_over_a_limit_is_named_and_the_bag_is_read(refusal, files, tmp_path, text, cause):
    bag = bags.write_rosbag2(tmp_path / "drive", bags.camera(files[:1]))
    (bag / "metadata.yaml").write_text(text)
    assert re.search(f"metadata.yaml: .*{cause}.* over the limit", refusal(bag, 0))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_a_video_that_is_too_wide_is_refused(refusal, tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W40000 H2 F10:1 Cmono\nFRAME\n" + bytes(80000))
    assert "width or height is 40000, over the limit" in refusal(tmp_path / "a.y4m", 1)


def test_an_image_that_claims_a_billion_rows_is_refused(refusal, tmp_path):
    fields = {"height": 10**9, "width": 10**9, "step": 3 * 10**9, "encoding": "rgb8"}
    data = bags.np.zeros(3, "uint8")
    entry = bags.entry("/a/image", "Image", 1, is_bigendian=0, data=data, **fields)
    assert "over the limit" in refusal(bags.write_mcap(tmp_path / "a.mcap", [entry]), 3)
