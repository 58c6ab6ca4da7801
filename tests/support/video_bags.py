"""Messages of H.264 and H.265 video, encoded by `ffmpeg` and serialised by `rosbags`."""

import json
import shutil
from dataclasses import dataclass

import pytest

from support import bags
from support.bags import STORE, np, typesys
from support.cli import run
from support.plain_bag import stamp

if not shutil.which("ffmpeg"):
    pytest.skip("needs ffmpeg", allow_module_level=True)

IMAGE = "sensor_msgs/msg/CompressedImage"
FFMPEG = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE = "foxglove_msgs/msg/CompressedVideo"
FIELDS = {
    FFMPEG: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
    "uint8 flags, bool is_bigendian, uint8[] data",
    FOXGLOVE: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
}
for _name, _fields in FIELDS.items():
    STORE.register(typesys.get_types_from_msg(_fields.replace(", ", "\n"), _name))

KEY_INTERVAL = 6
ENCODERS = {
    "h264": ["libx264", "-x264-params", "scenecut=0:b-adapt=0"],
    "hevc": ["libx265", "-x265-params", "scenecut=0:b-adapt=0:open-gop=0:repeat-headers=1"],
}


@dataclass
class Packet:
    frame: int
    data: bytes


def encode(files, folder, codec, b_frames=0):
    """The packets of these pictures, in the order that an encoder sends them."""
    video = folder / f"{codec}-{len(list(folder.iterdir()))}.ts"
    joined = folder / "joined.mjpeg"
    joined.write_bytes(b"".join(file.read_bytes() for file in files))
    options = "-crf", 8, "-pix_fmt", "yuv420p", "-g", KEY_INTERVAL, "-bf", b_frames
    run("ffmpeg", "-r", 10, "-i", joined, "-c:v", *ENCODERS[codec], *options, video)
    raw = video.with_suffix(f".{codec}")
    run("ffmpeg", "-i", video, "-c", "copy", raw)
    listed = json.loads(run("ffprobe", "-show_packets", "-of", "json", video).stdout)["packets"]
    times, stream = sorted(one["pts"] for one in listed), raw.read_bytes()
    ends = np.cumsum([int(one["size"]) for one in listed])
    assert len(listed) == len(files) and ends[-1] == len(stream)
    return [
        Packet(times.index(one["pts"]), stream[end - int(one["size"]) : end])
        for one, end in zip(listed, ends, strict=True)
    ]


def message(topic, kind, stamp_ns, log_time, data, format):
    time = STORE.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header, data = STORE.types["std_msgs/msg/Header"](time, "lens"), np.frombuffer(data, np.uint8)
    fields = {
        IMAGE: (header, format, data),
        FFMPEG: (header, 0, 0, format, 0, 0, False, data),
        FOXGLOVE: (time, "lens", data, format),
    }
    cdr = STORE.serialize_cdr(STORE.types[kind](*fields[kind]), kind)
    return bags.Entry(topic, kind, log_time, bytes(cdr))


def camera(packets, kind=FFMPEG, topic="/front/image/ffmpeg", format="h264", stamps=stamp):
    """A message for each packet, with the stamp of its own picture."""
    return [
        message(topic, kind, stamps(one.frame), stamp(at) + bags.DELAY_NS, one.data, format)
        for at, one in enumerate(packets)
    ]
