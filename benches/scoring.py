#!/usr/bin/env python3
"""Times `trt_detector eval` beside pycocotools, from the same two files to the twelve figures.

The target is at least 10 times as fast. Ours is the whole process. That of pycocotools leaves out
starting Python and importing it. Larger sets are the test data's pictures over again. It also times
`compare` on two such sets of results, most of which is its bootstrap.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import machine, scoring  # noqa: E402

TARGET = 10
# Above every image id of COCO.
STRIDE = 1_000_000


def repeated(items: list[dict[str, Any]], key: str, copies: int) -> list[dict[str, Any]]:
    return [{**item, key: item[key] + copy * STRIDE} for copy in range(copies) for item in items]


def write_set(folder: Path, model: str, copies: int) -> str:
    """Writes truth.json and results.json, and says what they hold."""
    truth = json.loads((machine.TESTDATA / "coco/instances.json").read_text())
    with gzip.open(machine.TESTDATA / f"reference/{model}.json.gz") as file:
        results = repeated(json.load(file), "image_id", copies)
    images = repeated(truth["images"], "id", copies)
    truth["images"] = [{**image, "file_name": f"{image['id']}.jpg"} for image in images]
    annotations = repeated(truth["annotations"], "image_id", copies)
    truth["annotations"] = [{**one, "id": at} for at, one in enumerate(annotations, 1)]
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))
    return f"{len(images)} | {len(results)}"


def race(folder: Path) -> tuple[float, float]:
    """Our seconds, and those of pycocotools. The figures must be the same."""
    truth, results = folder / "truth.json", folder / "results.json"
    binary = machine.BINARIES / "trt_detector"
    command = [str(binary), "eval", "--json", f"--truth={truth}", f"--detections={results}"]
    start = time.perf_counter()
    ours = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    middle = time.perf_counter()
    theirs = scoring.evaluate(truth, results).stats
    end = time.perf_counter()
    if any(abs(ours[name] - own) > 1e-6 for name, own in zip(scoring.NAMES, theirs, strict=True)):
        sys.exit(f"the figures differ: {ours} and {theirs}")
    return middle - start, end - middle


def compare_seconds(folder: Path) -> float:
    truth, results = str(folder / "truth.json"), str(folder / "results.json")
    command = [
        str(machine.BINARIES / "trt_detector"),
        "compare",
        results,
        results,
        "--truth",
        truth,
    ]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="yolov8n", help="a name in the test data's reference/")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 25])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"pycocotools {version('pycocotools')}, {cores} cores, load average {load:.1f}")
    print("| Images | Detections | eval | pycocotools | Ratio | compare |\n" + "|---" * 6 + "|")
    ratios = []
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as folder:
            counts = write_set(Path(folder), options.model, copies)
            times = [race(Path(folder)) for _ in range(options.runs)]
            both = statistics.median(compare_seconds(Path(folder)) for _ in range(options.runs))
        ours, theirs = (statistics.median(side) for side in zip(*times, strict=True))
        ratios.append(theirs / ours)
        print(f"| {counts} | {ours:.3f} s | {theirs:.2f} s | {ratios[-1]:.0f} | {both:.1f} s |")
    return 0 if min(ratios) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
