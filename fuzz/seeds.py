"""Writes a few small valid inputs for each fuzz target, into a folder of its name."""

import hashlib
import io
import json
import sqlite3
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import yaml
from geometry_msgs.msg import TransformStamped
from mcap.writer import CompressionType, Writer
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

REPO = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(REPO / "tests"), str(REPO / "tests/models")]

import model_seeds  # noqa: E402

from support import plain_bag  # noqa: E402

Seeds = Iterator[bytes]


def cdr() -> Seeds:
    header = Header(frame_id="camera")
    pixel_bytes = {"rgb8": 3, "bgra16": 8, "mono8": 1, "yuyv": 2, "nv12": 1, "nv24": 1}
    for encoding, size in {**pixel_bytes, "bayer_rggb8": 1, "bayer_gbrg16": 2}.items():
        step, rows = 4 * size + 2, {"nv12": 6, "nv24": 12}.get(encoding, 4)
        shape = {"width": 4, "height": 4, "step": step, "data": bytes(step * rows)}
        yield serialize_message(Image(header=header, encoding=encoding, **shape))
    yield serialize_message(CompressedImage(header=header, format="jpeg", data=b"\xff\xd8\xff\xd9"))
    yield serialize_message(CameraInfo(header=header, distortion_model="plumb_bob", d=[0.0] * 5))
    found = Detection2D(id="1", results=[ObjectHypothesisWithPose()])
    yield serialize_message(Detection2DArray(header=header, detections=[found]))


def positions() -> Seeds:
    """Calibrations, depth images and point clouds."""
    lens = {"width": 64, "height": 48, "k": [50.0, 0.0, 32.0, 0.0, 50.0, 24.0, 0.0, 0.0, 1.0]}
    for model, terms in (("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4)):
        yield serialize_message(CameraInfo(distortion_model=model, d=[0.01] * terms, **lens))
    for encoding, depth in (("16UC1", struct.pack("<H", 2000)), ("32FC1", struct.pack("<f", 2))):
        shape = {"width": 8, "height": 6, "step": 8 * len(depth), "data": depth * 48}
        yield serialize_message(Image(encoding=encoding, **shape))
    rvl = struct.pack("<i2f3I", 0, 100, 1, 2, 1, 0x02420000)
    yield serialize_message(CompressedImage(format="32FC1; compressedDepth rvl", data=rvl))
    fields = [PointField(name=name, offset=4 * at, datatype=7) for at, name in enumerate("xyz")]
    points = b"".join(struct.pack("<3fx", at % 3, 1, 4 + at // 3) for at in range(12))
    layout = {"width": 6, "height": 2, "point_step": 13, "row_step": 78}
    yield serialize_message(PointCloud2(fields=fields, data=points, **layout))


def transforms() -> Seeds:
    links = [("odom", "base", 1), ("base", "camera", 2), ("odom", "base", 3)]
    message = TFMessage()
    for parent, child, seconds in links:
        link = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
        link.header.stamp.sec = seconds
        message.transforms.append(link)
    yield serialize_message(message)


def kitti() -> Seeds:
    line = b"Car 0 0 -1.5 10 20 30 40 1.5 1.6 4.1 2 1.7 20 0.1"
    yield from (line, line + b" 0.9\n", b"0 1 " + line + b"\n2 1 " + line)


def mcap() -> Seeds:
    for compression, chunks in [*((kind, True) for kind in CompressionType), (None, False)]:
        file = io.BytesIO()
        options = {"compression": compression or CompressionType.NONE, "enable_crcs": False}
        writer = Writer(file, chunk_size=100, use_chunking=chunks, **options)  # type: ignore[arg-type]
        writer.start("ros2", "seeds")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"uint32 height")
        channel = writer.register_channel("/image", "cdr", schema)
        for time in range(3):
            writer.add_message(channel, time, next(cdr()), time)
        writer.add_metadata("trt_detector", {"partial": "false"})
        writer.finish()  # type: ignore[no-untyped-call]
        yield file.getvalue()
        yield file.getvalue()[:-200]


def db3() -> Seeds:
    with tempfile.NamedTemporaryFile() as file:
        database = sqlite3.connect(file.name, isolation_level=None)
        database.executescript("PRAGMA page_size = 512;" + plain_bag.TABLES)
        rows = [(10**length, bytes(10**length)) for length in range(4)]
        database.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
        database.close()
        yield file.read()


def bag_metadata() -> Seeds:
    topic = {"name": "/image", "type": "sensor_msgs/msg/Image", "serialization_format": "cdr"}
    information = {
        "version": 8,
        "storage_identifier": "mcap",
        "relative_file_paths": ["drive_0.mcap", "drive_1.mcap.zstd"],
        "topics_with_message_count": [{"topic_metadata": topic, "message_count": 3}] * 2,
    }
    for flow in (False, True):
        metadata = {"rosbag2_bagfile_information": information}
        yield yaml.safe_dump(metadata, default_flow_style=flow).encode()


def parameter_file() -> Seeds:
    parameters = {
        "cameras": ["front", "rear"],
        "front": {"transport": "compressed"},
        "score_threshold": 0.3,
        "class_thresholds": ["person=0.4"],
        "class_map": ["truck=vehicle"],
        "input_size": [640, 384],
        "tracking": True,
    }
    for node in ("/**", "/robot/*", "detector"):
        yield yaml.safe_dump({node: {"ros__parameters": parameters}}).encode()
    yield from (path.read_bytes() for path in REPO.glob("config/*.yaml"))


def plugin_state() -> Seeds:
    """Each plugin's state as kernels/plugins/fields.h lays it out, less the checksum."""
    yolo = [[13], [13], [32], [80], [2], [0], [81, 82, 135, 169], [1]]
    for fields in (yolo, [[3], [80], [13]], []):
        words = (struct.pack(f"<I{len(values)}f", len(values), *values) for values in fields)
        yield b"TDPL" + struct.pack("<I", 1) + b"".join(words)


def cache_entry() -> Seeds:
    for content in (b"", b"a plan"):
        yield b"TRTDET\0\1" + hashlib.sha256(content).digest() + content


def box_file() -> Seeds:
    """COCO labels and results and `detect`'s line, with and without shapes; VOC, KITTI and MOT."""
    box = {"image_id": 1, "category_id": 2, "bbox": [1, 2, 3, 4], "score": 0.5, "iscrowd": 0}
    frame = {"width": 6, "height": 4}
    images = [{"id": 1, "file_name": "a.jpg", **frame}]
    coco = {"images": images, "categories": [{"id": 2, "name": "gate"}], "annotations": [box]}
    found = {"class_index": 0, "class_name": "gate", "score": 0.5, "box": [1, 2, 4, 6]}
    line = {"source": "a.jpg", "frame": 0, **frame, "detections": [found]}
    yield from (json.dumps(document).encode() for document in (coco, [box], line))
    corners = b"<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>6</ymax></bndbox>"
    yield b"<annotation><object><name>a</name>" + corners + b"</object></annotation>"
    yield b"0 1 Car 0 0 0 1 2 4 6 1 1 1 0 0 9 0\n1 -1 DontCare 0 0 0 1 2 4 6 1 1 1 0 0 9 0\n"
    masks = [
        [[1, 1, 4, 1, 3, 3]],
        *({"size": [4, 6], "counts": runs} for runs in ([5, 3, 16], "53`0")),
    ]
    for mask in masks:
        shapes = {"segmentation": mask, "keypoints": [2, 3, 2], "rbox": [2, 2, 3, 1, 0.5]}
        yield json.dumps({**coco, "annotations": [{**box, **shapes}]}).encode()
    shapes = {"mask": masks[-1], "keypoints": [[2, 3, 0.9]], "rbox": [2, 2, 3, 1, 0.5]}
    yield json.dumps({**line, "detections": [{**found, **shapes}]}).encode()
    yield b"1,9,1,2,3,4,1,-1,-1,-1\n"


def yolo_labels() -> Seeds:
    yield b"0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.2 0.4\n"
    yield b"0 0.5 0.5 0.2 0.2 0.4 0.4 2 0.6 0.6 1\n"
    yield b"0 0.2 0.1 0.4 0.3 0.3 0.4 0.1 0.2\n"


def cloud_file() -> Seeds:
    header = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 1\nHEIGHT 1\nDATA "
    point = struct.pack("<3f", 1, 2, 3)
    packed = struct.pack("<2IB", 13, 12, 11) + point
    for data in (b"ascii\n1 2 3\n", b"binary\n" + point, b"binary_compressed\n" + packed):
        yield header + data


def jpeg() -> Seeds:
    for flags in ([], [cv2.IMWRITE_JPEG_RST_INTERVAL, 1]):
        yield cv2.imencode(".jpg", np.full((20, 20, 3), 90, np.uint8), flags)[1].tobytes()


TARGETS = [
    *model_seeds.SEEDS.values(),
    *(bag_metadata, mcap, db3, cdr, cache_entry, plugin_state),
    *(parameter_file, box_file, yolo_labels, positions, transforms, kitti, jpeg, cloud_file),
]

if __name__ == "__main__":
    for target in TARGETS:
        folder = Path(sys.argv[1]) / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(target()):
            (folder / f"seed-{number}").write_bytes(seed)
