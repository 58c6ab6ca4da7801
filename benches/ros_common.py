"""What the two ROS benchmarks share: arguments, a private domain, frames and the node's process."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import REPO, machine, ros  # noqa: E402

BINARIES = Path(machine.BINARIES)
PROFILE = Path(REPO) / "config/fastdds_large_images.xml"


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--model", type=Path, default=machine.TESTDATA / "models/yolov8n.onnx")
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
    return [BINARIES / "detector_node", "--ros-args", *words]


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
