"""Writes bags of JPEGs quickly, and on machines with no `rosbags`."""

import contextlib
import sqlite3
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

START_NS, PERIOD_NS = 1_700_000_000_123_456_789, 100_000_000
TABLES = """
    CREATE TABLE topics (id INTEGER PRIMARY KEY, name, type, serialization_format);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, topic_id, timestamp, data);
    CREATE INDEX timestamp_idx ON messages (timestamp);
"""


def stamp(index: int) -> int:
    return START_NS + index * PERIOD_NS


def _compressed_image(stamp_ns: int, jpeg: bytes) -> bytes:
    header = struct.pack("<iII4s", *divmod(stamp_ns, 10**9), 4, b"cam")
    return b"\0\1\0\0" + header + struct.pack("<I4sI", 4, b"jpg", len(jpeg)) + jpeg


def write_jpeg_bag(path: Path, cameras: Mapping[str, Iterable[bytes]]) -> Path:
    """A `.db3` file in which each topic of `cameras` has its JPEGs as `CompressedImage`."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        for number, (topic, jpegs) in enumerate(cameras.items()):
            kind = "sensor_msgs/msg/CompressedImage"
            database.execute("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", (number, topic, kind))
            rows = (
                (number, stamp(at), _compressed_image(stamp(at), jpeg))
                for at, jpeg in enumerate(jpegs)
            )
            database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    return path


def write_jpeg_mcap(path: Path, topic: str, jpegs: Iterable[bytes]) -> Path:
    """The same for one camera as rosbag2 writes MCAP by default: in uncompressed chunks."""
    from mcap.writer import CompressionType, Writer

    with path.open("wb") as file:
        writer = Writer(file, chunk_size=768 << 10, compression=CompressionType.NONE)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/CompressedImage", "ros2msg", b"")
        channel = writer.register_channel(topic, "cdr", schema)
        for at, jpeg in enumerate(jpegs):
            writer.add_message(channel, stamp(at), _compressed_image(stamp(at), jpeg), stamp(at))
        writer.finish()
    return path
