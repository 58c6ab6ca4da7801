"""The time from an rclpy publisher to its subscriber, through the detector and through a node that
only echoes the header, and the time from the start of the process to the first detection.

cargo build --release --features ros --bins --example echo_node
python3 benches/ros_latency.py
"""

import argparse
import time
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

import ros_common

WARM_UP = 20
# The echo node keeps freed frames as the detector does, or it would pay for page faults.
TUNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class Route:
    """A publisher, and the subscriber to its answers."""

    def __init__(self, client: ros_common.Client, namespace: str) -> None:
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


def round_trips(args: argparse.Namespace, routes: dict[str, Route], frames: list[Any]) -> None:
    """The two nodes take turns, so that both meet the same machine."""
    rows: dict[str, list[tuple[float, float, int]]] = {name: [] for name in routes}
    for index in range(WARM_UP + args.frames):
        for name, route in routes.items():
            due = time.perf_counter() + 1 / args.rate / len(routes)
            rows[name].append(route.time_one(frames[index % len(frames)]))
            time.sleep(max(0, due - time.perf_counter()))
    print(f"{args.frames} frames of {args.size[0]}x{args.size[1]} rgb8 at {args.rate:g} Hz, in ms")
    print(f"{'':10}{'to the bytes':>20}{'to the Python object':>24}")
    print(f"{'':10}{'p50':>12}{'p99':>8}{'p50':>16}{'p99':>8}{'boxes':>8}")
    medians = {}
    for name, measured in rows.items():
        table = np.array(measured[WARM_UP:])
        medians[name], high = np.percentile(table, [50, 99], axis=0)
        print(
            f"{name:10}{medians[name][0]:12.2f}{high[0]:8.2f}{medians[name][1]:16.2f}{high[1]:8.2f}"
            f"{table[:, 2].mean():8.1f}"
        )
    added = medians["detector"] - medians["echo"]
    print(f"the detector adds {added[0]:.2f} ms, or {added[1]:.2f} ms with rclpy's parsing")


def main() -> None:
    parser = ros_common.parser(__doc__)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--size", type=int, nargs=2, default=[1920, 1080])
    parser.add_argument("--starts", type=int, default=5, help="how often the start is timed")
    args = parser.parse_args()
    places = [ros_common.BINARIES / folder / "echo_node" for folder in ("examples", ".")]
    echo = next((path for path in places if path.exists()), None)
    if echo is None:
        raise SystemExit(
            "build the baseline: cargo build --release --features ros --example echo_node"
        )
    frames = ros_common.frames(args.photos, args.size[0], args.size[1], 16)

    with ros_common.private_domain(args.profile):
        client = ros_common.Client("latency_bench")
        routes = {"echo": Route(client, "/echo"), "detector": Route(client, "")}
        with (
            ros_common.running([echo, "--ros-args", "-r", "__ns:=/echo"], **TUNED_MALLOC),
            ros_common.running(ros_common.detector(args)) as process,
        ):
            state = client.diagnostics(process)["state"]
            print(f"{args.model.name} on {state['backend']} ({state['hardware']})")
            for route in routes.values():
                route.first_answer(frames[0], args.rate)
            round_trips(args, routes, frames)
            inside = client.diagnostics(process)["camera"]
            print(
                f"inside the node: p50 {inside['latency_p50_ms']}, p99 {inside['latency_p99_ms']}"
            )

        starts = []
        for _ in range(args.starts):
            began = time.perf_counter()
            with ros_common.running(ros_common.detector(args), TRT_DETECTOR_LOG="warn"):
                starts.append(routes["detector"].first_answer(frames[0], args.rate) - began)
        print(
            "first detection, with a warm cache:", ", ".join(f"{taken:.2f} s" for taken in starts)
        )


if __name__ == "__main__":
    main()
