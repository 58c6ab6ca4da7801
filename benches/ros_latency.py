"""The time from an rclpy publisher to its subscriber, through the detector and through a node that
only echoes the header, and the time from the start of the process to the first detection.

cargo build --release --features ros --bins --example echo_node
python3 benches/ros_latency.py
"""

import argparse
import time
from typing import Any

import numpy as np

import ros_common
from ros_common import Route

WARM_UP = 20
# The echo node keeps freed frames as the detector does, or it would pay for page faults.
TUNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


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
