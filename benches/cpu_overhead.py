#!/usr/bin/env python3
"""Compares what `detect` costs for each JPEG on the CPU with ONNX Runtime's bare run of the model.

The target is at most 1.15 times. The two take turns on the same cores and threads. The time
of `detect` is taken between its lines of output, so it holds reading, decoding, preprocessing,
the network, NMS and printing, and not the start of the process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

REPO = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPO / "tests"))

from support import machine  # noqa: E402

TARGET = 1.15
WARM_UP = 5


def mean_ms(times: list[float]) -> float:
    """The mean interval between these moments, after the warm-up."""
    return (times[-1] - times[WARM_UP]) / (len(times) - 1 - WARM_UP) * 1000


def bare(model: Path, threads: int, frames: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    (image,) = session.get_inputs()
    feed = {image.name: np.random.default_rng(0).random(image.shape, np.float32)}
    times = []
    for _ in range(frames):
        session.run(None, feed)
        times.append(time.perf_counter())
    return mean_ms(times)


def detect(model: Path, files: list[Path]) -> float:
    binary = str(machine.BINARIES / "trt_detector")
    command = [binary, "detect", "--backends", "cpu", "--model", str(model), *map(str, files)]
    quiet = {**os.environ, "TRT_DETECTOR_LOG": "warn"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=quiet) as process:
        times = [time.perf_counter() for _ in process.stdout or ()]
    if process.returncode or len(times) != len(files):
        sys.exit(f"detect gave {len(times)} lines, and exit code {process.returncode}")
    return mean_ms(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=machine.TESTDATA / "models/yolov8n.onnx")
    parser.add_argument("--pictures", type=Path, default=machine.TESTDATA / "coco/images")
    parser.add_argument("--frames", type=int, help="use only the first pictures")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[: options.cores]
    os.sched_setaffinity(0, cores)
    files = sorted(options.pictures.glob("*.jpg"))[: options.frames]

    print(f"{options.model.name}, {len(files)} JPEGs, {len(cores)} cores, ", end="")
    print(f"ONNX Runtime {onnxruntime.__version__}, load average {os.getloadavg()[0]:.1f}")
    ratios = []
    for _ in range(options.runs):
        floor, ours = bare(options.model, len(cores), len(files)), detect(options.model, files)
        ratios.append(ours / floor)
        print(f"bare run {floor:.1f} ms, detect {ours:.1f} ms, ratio {ratios[-1]:.3f}", flush=True)
    print(f"median ratio {statistics.median(ratios):.3f}, target {TARGET}")
    return 0 if statistics.median(ratios) <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
