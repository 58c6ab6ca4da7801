"""Several cameras, each an rclpy process, on one node: the frames that are lost, and the CPU used.

python3 benches/ros_cameras.py
python3 benches/ros_cameras.py --jpeg --size 1920 1080
"""

import argparse
import contextlib
import multiprocessing
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

from vision_msgs.msg import Detection2DArray

import ros_common


def camera(args: argparse.Namespace, name: str, start: Any, results: Any) -> None:
    """Publishes on a fixed schedule, and reports what it sent, what was answered, and its rate."""
    frames = ros_common.frames(args.photos, args.size[0], args.size[1], 8)
    if args.jpeg:
        frames = [ros_common.compressed(frame) for frame in frames]
    client = ros_common.Client(name)
    stamps: set[bytes] = set()
    client.node.create_subscription(
        Detection2DArray, f"{name}/detections", lambda data: stamps.add(data[4:12]), 100, raw=True
    )
    topic = f"{name}/image{'/compressed' if args.jpeg else ''}"
    publisher = client.node.create_publisher(type(frames[0]), topic, 10)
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


def cpu_ticks(pid: int) -> Counter[str]:
    """The CPU time of the process's threads, by their names without their numbers."""
    ticks: Counter[str] = Counter()
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        name, fields = stat.read_text().split("(", 1)[1].rsplit(")", 1)
        ticks[name.rstrip("0123456789 .")] += sum(map(int, fields.split()[11:13]))
    return ticks


def main() -> None:
    parser = ros_common.parser(__doc__)
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--size", type=int, nargs=2, default=[1280, 720])
    parser.add_argument("--jpeg", action="store_true", help="the cameras send JPEGs")
    args = parser.parse_args()
    names = [f"camera{index}" for index in range(args.cameras)]
    parameters = [f"cameras:=[{','.join(names)}]", "camera_timeout_s:=60"]
    parameters += ["transport:=compressed"] if args.jpeg else []
    spawn = multiprocessing.get_context("spawn")
    start, results = spawn.Barrier(len(names) + 1), spawn.SimpleQueue()

    with (
        ros_common.private_domain(args.profile),
        ros_common.running(ros_common.detector(args, *parameters)) as process,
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
        before = cpu_ticks(process.pid)
        time.sleep(args.seconds)
        used = cpu_ticks(process.pid) - before
        start.wait(120)
        rows = sorted(results.get() for _ in names)
        report = client.diagnostics(process)

    state = report["state"]
    print(f"{args.model.name} on {state['backend']} ({state['hardware']})")
    kind = f"{args.size[0]}x{args.size[1]} {'JPEG' if args.jpeg else 'rgb8'}"
    print(f"{len(names)} cameras of {kind} for {args.seconds:g} s")
    keys = ("received", "dropped", "latency_p50_ms", "latency_p99_ms")
    print(f"{'':10}{'Hz':>6}{'sent':>7}{'answered':>10}", *(f"{key:>15}" for key in keys))
    for name, sent, answered, rate in rows:
        inside = (f"{report[f'camera {name}'].get(key, '-'):>15}" for key in keys)
        print(f"{name:10}{rate:6.1f}{sent:7}{answered:10}", *inside)
    sent, answered = (sum(row[column] for row in rows) for column in (1, 2))
    print(f"lost {sent - answered} of {sent} frames, in {state['batches']} batches")
    tick = 1 / os.sysconf("SC_CLK_TCK")
    print(f"the node used {used.total() * tick / args.seconds:.0%} of one core", end="")
    print(f", which is {used.total() * tick / sent * 1e3:.2f} ms for each frame:")
    for name, ticks in used.most_common(6):
        print(f"  {name:16}{ticks * tick / sent * 1e3:.2f}")


if __name__ == "__main__":
    main()
