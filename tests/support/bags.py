"""Writing and reading bags with `rosbags` and `mcap`, which share no code with the product."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.plain_bag import stamp

np = pytest.importorskip("numpy")
rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")
highlevel = pytest.importorskip("rosbags.highlevel")
mcap_writer = pytest.importorskip("mcap.writer")
mcap_reader = pytest.importorskip("mcap.reader")

STORE = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
# How long after its stamp a message is recorded.
DELAY_NS = 7_000_000


@dataclass
class Entry:
    """One message of a bag."""

    topic: str
    msgtype: str
    log_time: int
    data: bytes


def stamp_of(header):
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def entry(topic, name, stamp_ns, delay=DELAY_NS, **fields):
    """A `sensor_msgs` message, whose frame is named after the topic's first part."""
    time = STORE.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = STORE.types["std_msgs/msg/Header"](time, topic.split("/")[1])
    msgtype = f"sensor_msgs/msg/{name}"
    data = STORE.serialize_cdr(STORE.types[msgtype](header=header, **fields), msgtype)
    return Entry(topic, msgtype, stamp_ns + delay, bytes(data))


def compressed(topic, stamp_ns, data, format="jpeg", **options):
    data = np.frombuffer(data, np.uint8)
    return entry(topic, "CompressedImage", stamp_ns, format=format, data=data, **options)


def raw(topic, stamp_ns, pixels, encoding="bgr8", **options):
    height, width = pixels.shape[:2]
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    size = {"height": height, "width": width, "step": len(data) // height}
    return entry(
        topic, "Image", stamp_ns, encoding=encoding, is_bigendian=0, data=data, **size, **options
    )


def camera_info(topic, stamp_ns, width, height, focal):
    k = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], float)
    return entry(
        topic,
        "CameraInfo",
        stamp_ns,
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=k.ravel(),
        r=np.eye(3).ravel(),
        p=np.hstack([k, np.zeros((3, 1))]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
    )


def camera(
    files: Iterable[Path], topic: str = "/front/image/compressed", first: int = 0
) -> list[Entry]:
    """One `CompressedImage` for each picture file."""
    return [compressed(topic, stamp(at), Path(f).read_bytes()) for at, f in enumerate(files, first)]


def write_rosbag2(
    folder: Path, entries: Iterable[Entry], storage: str = "mcap", compression: str = "none"
) -> Path:
    """A rosbag2 folder. `compression` is none, file, message or storage."""
    writer = rosbag2.Writer(
        folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()]
    )
    mode = rosbag2.CompressionMode[compression.upper()]
    writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for one in entries:
            if one.topic not in connections:
                connections[one.topic] = writer.add_connection(
                    one.topic, one.msgtype, typestore=STORE
                )
            writer.write(connections[one.topic], one.log_time, one.data)
    return Path(folder)


def write_mcap(path, entries, compression="zstd", summary=True, **options):
    """A bare MCAP file, by default with a chunk for each message."""
    if not summary:
        options |= dict.fromkeys(
            ["repeat_channels", "repeat_schemas", "use_statistics", "use_summary_offsets"], False
        )
        options["index_types"] = mcap_writer.IndexType.NONE
    options.setdefault("chunk_size", 1)
    with open(path, "wb") as file:
        kind = mcap_writer.CompressionType[compression.upper()]
        writer = mcap_writer.Writer(file, compression=kind, **options)
        writer.start("ros2")
        channels = {}
        for one in entries:
            if one.topic not in channels:
                definition = STORE.generate_msgdef(one.msgtype, ros_version=2)[0].encode()
                schema = writer.register_schema(one.msgtype, "ros2msg", definition)
                channels[one.topic] = writer.register_channel(one.topic, "cdr", schema)
            writer.add_message(channels[one.topic], one.log_time, one.data, one.log_time)
        writer.finish()
    return Path(path)


def read(path):
    """Each topic's (log time, message) pairs, decoded by the definitions in the file itself."""
    topics = {}
    with highlevel.AnyReader([Path(path)]) as reader:
        for connection, log_time, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append((log_time, message))
    return topics


def replay_metadata(path):
    """What `replay` says of its output. Every checksum of the file is verified on the way."""
    with open(path, "rb") as file:
        reader = mcap_reader.make_reader(file, validate_crcs=True)
        assert (
            sum(1 for _ in reader.iter_messages()) == reader.get_summary().statistics.message_count
        )
        (record,) = reader.iter_metadata()
    assert record.name == "trt_detector"
    return record.metadata


def coco_truth(names, lines):
    """COCO labels that give the picture files `names` the boxes of these lines of `detect`."""
    images, annotations, categories = [], [], {}
    for number, (name, line) in enumerate(zip(names, lines, strict=True), 1):
        size = {"width": line["width"], "height": line["height"]}
        images.append({"id": number, "file_name": name, **size})
        for found in line["detections"]:
            left, top, right, bottom = found["box"]
            categories[found["class_index"] + 1] = found["class_name"]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": found["class_index"] + 1,
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": 0,
                }
            )
    categories = [{"id": number, "name": name} for number, name in categories.items()]
    return {"images": images, "annotations": annotations, "categories": categories}
