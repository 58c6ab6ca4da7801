"""The demo's ROS side: starts the node and the player, and shows what the node publishes.

Arguments: the folder of photos, the folder for annotated pictures, and optionally a model.
"""

import contextlib
import json
import os
import signal
import struct
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from support import machine, ros  # noqa: E402

# The first start downloads the model, and on a GPU builds its engine.
START_SECONDS = 3600
FRAME_SECONDS = 300
# DETR, the default model, scores much that is not there below 0.9. Most others seldom reach that.
DEFAULT_MODELS_THRESHOLD, OTHERS_THRESHOLD = 0.9, 0.5


def save_png(image: Image, path: Path) -> None:
    """Writes an rgb8 image. A ROS installation need not have an imaging library."""

    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    pixels, length = bytes(image.data), 3 * image.width
    rows = (b"\0" + pixels[row * image.step :][:length] for row in range(image.height))
    header = b"IHDR" + struct.pack(">IIBBBBB", image.width, image.height, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def show(photo: Path, found: Detection2DArray) -> None:
    print(f"\n{photo.name}: {len(found.detections)} on /detections")
    for detection in found.detections:
        best, box = detection.results[0].hypothesis, detection.bbox
        centre = f"{box.center.position.x:.0f}, {box.center.position.y:.0f}"
        size = f"{box.size_x:.0f} x {box.size_y:.0f}"
        print(f"  {best.class_id:14} {best.score:.2f}   centre {centre:10} size {size}", flush=True)


class Session:
    """One listening node, and the programs that must stay alive while it waits."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        self.programs: dict[str, subprocess.Popen[bytes]] = {}
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        self.node = rclpy.create_node("demo")

    def start(self, name: str, *arguments: str) -> None:
        program = self.stack.enter_context(subprocess.Popen([machine.BINARIES / name, *arguments]))
        self.stack.callback(program.terminate)
        self.programs[name] = program

    def wait(self, what: str, seconds: float, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            for name, program in self.programs.items():
                if program.poll() is not None:
                    sys.exit(f"error: {name} ended with {program.returncode} before {what}")
            if time.monotonic() > deadline:
                sys.exit(f"error: waited {seconds} s for {what}")
            rclpy.spin_once(self.node, timeout_sec=0.1)


@contextlib.contextmanager
def private_session() -> Iterator[Session]:
    with ros.private_domain() as variables, contextlib.ExitStack() as stack:
        os.environ.update(variables)
        yield Session(stack)


def main(photo_folder: str, output_folder: str, model: str | None = None) -> None:
    photos, output = sorted(Path(photo_folder).glob("*.png")), Path(output_folder)
    output.mkdir(exist_ok=True)
    results: list[Detection2DArray] = []
    pictures: list[Image] = []
    with private_session() as session:
        node = session.node
        node.create_subscription(Detection2DArray, "detections", results.append, len(photos))
        node.create_subscription(Image, "annotated", pictures.append, len(photos))
        # A camera of three photos is silent most of the time, which deserves no warning.
        flags = ["-p", "queue:=all", "-p", f"camera_timeout_s:={FRAME_SECONDS}"]
        threshold = OTHERS_THRESHOLD if model else DEFAULT_MODELS_THRESHOLD
        flags += ["-p", f"score_threshold:={threshold}"]
        flags += ["-p", f"model:={json.dumps(model, ensure_ascii=False)}"] if model else []
        session.start("detector_node", "--ros-args", *flags)
        session.wait("the node", START_SECONDS, lambda: node.count_subscribers("image"))
        session.wait("its topics", FRAME_SECONDS, lambda: node.count_publishers("annotated"))
        session.start("camera_player", *map(str, photos), "--rate=2", f"--linger={START_SECONDS}")
        print(f"\nThese are the objects that score above {threshold} (score_threshold).")
        for photo in photos:
            session.wait(
                f"the result for {photo.name}", FRAME_SECONDS, lambda: results and pictures
            )
            show(photo, results.pop(0))
            save_png(pictures.pop(0), output / photo.name)
    print(f"\nThe annotated pictures are in {output}")


if __name__ == "__main__":
    # Leave through the exit stack, which stops the node and the player.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    main(*sys.argv[1:])
