"""What the ROS benchmarks share: arguments, a private domain, frames and the node's process."""

import argparse
import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import REPO, machine, ros  # noqa: E402

BINARIES = Path(machine.BINARIES)
PROFILE = Path(REPO) / "config/fastdds_large_images.xml"


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--model", type=Path, default=machine.TESTDATA / "models/yolov8n.onnx")
    made.add_argument("--node", type=Path, default=BINARIES / "detector_node")
    made.add_argument("--photos", type=Path, default=machine.TESTDATA / "coco/images")
    made.add_argument("--backend", default="tensorrt", choices=["tensorrt", "cpu"])
    made.add_argument("--rate", type=float, default=30, help="frames a second for each camera")
    made.add_argument("--profile", default=str(PROFILE), help="Fast DDS profile; '' for none")
    return made


@contextlib.contextmanager
def private_domain(profile: str) -> Iterator[None]:
    """Keeps this process and its children on loopback, in a domain of their own."""
    with ros.private_domain() as variables:
        os.environ.update(variables)
        if profile and "ROS_LOCALHOST_ONLY" in variables:
            raise SystemExit(
                "a profile's UDP transport undoes ROS_LOCALHOST_ONLY: give --profile ''"
            )
        if profile:
            os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = profile
        room = os.statvfs("/dev/shm")
        print(f"{os.cpu_count()} CPUs, {room.f_bavail * room.f_frsize >> 20} MiB free in /dev/shm")
        print(f"Fast DDS profile: {Path(profile).name or 'none'}")
        yield


def frames(photos: Path, width: int, height: int, count: int) -> list[Any]:
    """Photos scaled to the frame size, as `rgb8` messages."""
    messages = []
    for path in sorted(photos.glob("*.jpg"))[:count]:
        picture: Any = cv2.imread(str(path))
        message = Image(width=width, height=height, step=width * 3, encoding="rgb8")
        message.data.frombytes(cv2.resize(picture, (width, height))[..., ::-1].tobytes())
        messages.append(message)
    if not messages:
        raise SystemExit(f"there is no .jpg in {photos}")
    return messages


def compressed(frame: Any) -> Any:
    """The same frame as a JPEG: about 300 KB for a 1080p photo."""
    pixels = np.asarray(frame.data).reshape(frame.height, frame.width, 3)[..., ::-1]
    message = CompressedImage(format="jpeg")
    message.data.frombytes(
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 89])[1].tobytes()
    )
    return message


@contextlib.contextmanager
def running(command: Sequence[object], **variables: str) -> Iterator["subprocess.Popen[bytes]"]:
    process = subprocess.Popen([str(word) for word in command], env={**os.environ, **variables})
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(10)
        finally:
            process.kill()


def detector(args: argparse.Namespace, *parameters: str) -> list[object]:
    """The node's command line. With one back end it cannot fall back to another."""
    assignments = [f"model:={args.model}", f"backends:=[{args.backend}]", *parameters]
    words = [word for assignment in assignments for word in ("-p", assignment)]
    return [args.node, "--ros-args", *words]


class Client:
    """An rclpy node that is spun only while it waits."""

    def __init__(self, name: str) -> None:
        rclpy.init()
        self.node: Any = rclpy.create_node(name, start_parameter_services=False)
        self.executor: Any = SingleThreadedExecutor()
        self.executor.add_node(self.node)

    def wait(self, done: Callable[[], object], seconds: float) -> bool:
        deadline = time.perf_counter() + seconds
        while not done() and (left := deadline - time.perf_counter()) > 0:
            self.executor.spin_once(timeout_sec=min(left, 0.1))
        return bool(done())

    def diagnostics(self, process: "subprocess.Popen[bytes]") -> dict[str, dict[str, str]]:
        """The values of each status in the first report after the node is running."""
        latest: dict[str, dict[str, str]] = {}

        def record(message: Any) -> None:
            for status in message.status:
                values = {entry.key: entry.value for entry in status.values}
                latest[status.name.split(": ")[1]] = {**values, "hardware": status.hardware_id}

        def is_running() -> bool:
            return latest.get("state", {}).get("state") == "running"

        subscription = self.node.create_subscription(DiagnosticArray, "/diagnostics", record, 1)
        self.wait(lambda: is_running() or process.poll() is not None, 600)
        self.node.destroy_subscription(subscription)
        if not is_running():
            raise SystemExit("the node is not running")
        return latest


class Route:
    """A publisher, and the subscriber to its answers."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.client = client
        self.publisher = client.node.create_publisher(Image, f"{namespace}/image", 10)
        client.node.create_subscription(
            Detection2DArray, f"{namespace}/detections", self.hear, 10, raw=True
        )
        self.answers: dict[int, tuple[float, float, int]] = {}
        self.serial = 0

    def hear(self, data: bytes) -> None:
        arrived = time.perf_counter()
        answer: Any = deserialize_message(data, Detection2DArray)
        self.answers[answer.header.stamp.sec] = (
            arrived,
            time.perf_counter(),
            len(answer.detections),
        )

    def send(self, frame: Any) -> float:
        self.serial += 1
        frame.header.stamp.sec = self.serial
        start = time.perf_counter()
        self.publisher.publish(frame)
        return start

    def time_one(self, frame: Any) -> tuple[float, float, int]:
        """Milliseconds until the answer's bytes and until its Python object, and its boxes."""
        start = self.send(frame)
        if not self.client.wait(lambda: self.serial in self.answers, 10):
            raise SystemExit(f"a frame on {self.publisher.topic_name} got no answer")
        arrived, parsed, count = self.answers[self.serial]
        return (arrived - start) * 1e3, (parsed - start) * 1e3, count

    def first_answer(self, frame: Any, rate: float) -> float:
        """Publishes as a camera does, and returns the time of the first answer to any of it."""
        before, deadline = self.serial, time.perf_counter() + 60
        while not self.client.wait(lambda: max(self.answers, default=0) > before, 1 / rate):
            if time.perf_counter() > deadline:
                raise SystemExit(f"nothing answers on {self.publisher.topic_name}")
            self.send(frame)
        return min(answer[0] for serial, answer in self.answers.items() if serial > before)

    def stream(
        self, frames: Sequence[Any], rate: float, goes_on: Callable[[int], bool]
    ) -> list[float]:
        """Publishes while `goes_on(number sent)`. Gives each frame's milliseconds, or infinity."""
        sent: dict[int, float] = {}
        due = time.perf_counter()
        while goes_on(len(sent)):
            start = self.send(frames[len(sent) % len(frames)])
            sent[self.serial] = start
            due += 1 / rate
            self.client.wait(lambda: False, due - time.perf_counter())
        self.client.wait(lambda: sent.keys() <= self.answers.keys(), 5)
        return [
            (self.answers[serial][0] - start) * 1e3 if serial in self.answers else math.inf
            for serial, start in sent.items()
        ]
