#!/usr/bin/env python3
"""Replays a bag and one ten times as long, and compares the time and the peak memory.

The targets are at most 11 times the time and 1.2 times the memory. Flags that this script does not
know go to `replay`. A small model shows the reader's and the writer's share best.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPO / "tests"))

from support import bags, machine  # noqa: E402

FORMS = [("mcap", "storage"), ("mcap", "file"), ("sqlite3", "none")]
TIME_TARGET, MEMORY_TARGET = 11, 1.2


def replay(bag: Path, flags: list[str]) -> tuple[float, float]:
    """The seconds that the process took, and its peak resident memory in MB."""
    command = [str(machine.BINARIES / "trt_detector"), "replay", str(bag), *flags]
    command += ["--force", "--output", str(bag.with_name("out.mcap"))]
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        # Not `ru_maxrss`, which would start from this script's own size.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.01)
    if process.returncode:
        sys.exit(f"this failed: {' '.join(command)}")
    return time.perf_counter() - started, peak / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=machine.TESTDATA / "models/yolo-fastest-1.1.cfg")
    parser.add_argument("--pictures", type=Path, default=machine.TESTDATA / "sequences/kitti")
    parser.add_argument("--frames", type=int, default=200, help="in the short bag")
    parser.add_argument("--runs", type=int, default=3)
    options, flags = parser.parse_known_args()
    flags += ["--model", str(options.model), "--tracking"]
    files = sorted(options.pictures.rglob("*.jpg"))

    print("| Bag | Frames | Seconds | Peak MB | Time ratio | Memory ratio |\n" + "|---" * 6 + "|")
    met = True
    for storage, compression in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            counts, paths = (options.frames, options.frames * 10), []
            for count in counts:
                entries = bags.camera(files[at % len(files)] for at in range(count))
                path = Path(folder, f"drive_{count}")
                paths.append(bags.write_rosbag2(path, entries, storage, compression))
            replay(paths[0], flags)
            runs = [[replay(path, flags) for path in paths] for _ in range(options.runs)]
        seconds = [statistics.median(run[side][0] for run in runs) for side in (0, 1)]
        memory = [statistics.median(run[side][1] for run in runs) for side in (0, 1)]
        slower, larger = seconds[1] / seconds[0], memory[1] / memory[0]
        met &= slower <= TIME_TARGET and larger <= MEMORY_TARGET
        print(
            f"| {storage}, compression: {compression} | {counts[0]}, {counts[1]} "
            f"| {seconds[0]:.1f}, {seconds[1]:.1f} | {memory[0]:.0f}, {memory[1]:.0f} "
            f"| {slower:.1f} | {larger:.2f} |",
            flush=True,
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
