"""Several cameras, each an rclpy process, on one node: the frames that are lost, and the CPU used.

python3 benches/ros_cameras.py
"""

import argparse
import contextlib
import multiprocessing
import os
import time
from pathlib import Path
from typing import Any

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

import ros_common


def camera(args: argparse.Namespace, name: str, start: Any, results: Any) -> None:
    """Publishes on a fixed schedule, and reports what it sent, what was answered, and its rate."""
    frames = ros_common.frames(args.photos, args.size[0], args.size[1], 8)
    client = ros_common.Client(name)
    stamps: set[bytes] = set()
    client.node.create_subscription(
        Detection2DArray, f"{name}/detections", lambda data: stamps.add(data[4:12]), 100, raw=True
    )
    publisher = client.node.create_publisher(Image, f"{name}/image", 10)
    client.wait(publisher.get_subscription_count, 60)
    # The node discovers this process a little after this process has discovered it.
    client.wait(lambda: False, 1)
    start.wait(120)
    began, count = time.perf_counter(), round(args.seconds * args.rate)
    for index in range(count):
        frame = frames[index % len(frames)]
        frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(
            round(index / args.rate * 1e9), 10**9
        )
        publisher.publish(frame)
        client.wait(lambda: False, began + (index + 1) / args.rate - time.perf_counter())
    rate = count / (time.perf_counter() - began)
    client.wait(lambda: len(stamps) == count, 5)
    results.put((name, count, len(stamps), rate))
    # A camera that left now could hold up those that are still sending.
    start.wait(120)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = ros_common.parser(__doc__)
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--size", type=int, nargs=2, default=[1280, 720])
    args = parser.parse_args()
    names = [f"camera{index}" for index in range(args.cameras)]
    spawn = multiprocessing.get_context("spawn")
    start, results = spawn.Barrier(len(names) + 1), spawn.SimpleQueue()

    with (
        ros_common.private_domain(args.profile),
        ros_common.running(
            ros_common.detector(args, f"cameras:=[{','.join(names)}]", "camera_timeout_s:=60")
        ) as process,
        contextlib.ExitStack() as senders,
    ):
        client = ros_common.Client("cameras_bench")
        client.diagnostics(process)
        for name in names:
            sender = spawn.Process(target=camera, args=(args, name, start, results))
            sender.start()
            # rclpy can hang as a process ends, and it ignores SIGTERM.
            senders.callback(sender.kill)
        start.wait(120)
        before = cpu_seconds(process.pid)
        time.sleep(args.seconds)
        cores = (cpu_seconds(process.pid) - before) / args.seconds
        start.wait(120)
        rows = sorted(results.get() for _ in names)
        report = client.diagnostics(process)

    state = report["state"]
    print(f"{args.model.name} on {state['backend']} ({state['hardware']})")
    print(f"{len(names)} cameras of {args.size[0]}x{args.size[1]} rgb8 for {args.seconds:g} s")
    keys = ("received", "dropped", "latency_p50_ms", "latency_p99_ms")
    print(f"{'':10}{'Hz':>6}{'sent':>7}{'answered':>10}", *(f"{key:>15}" for key in keys))
    for name, sent, answered, rate in rows:
        inside = (f"{report[f'camera {name}'].get(key, '-'):>15}" for key in keys)
        print(f"{name:10}{rate:6.1f}{sent:7}{answered:10}", *inside)
    sent, answered = (sum(row[column] for row in rows) for column in (1, 2))
    print(f"lost {sent - answered} of {sent} frames, in {state['batches']} batches")
    print(f"the node used {cores:.0%} of one core")


if __name__ == "__main__":
    main()
