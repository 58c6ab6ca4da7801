#!/usr/bin/env python3
"""What an `input_size` that fits 16:9 frames gains over the model's own.

The two sizes take turns in `trt_detector bench`, on 16 COCO photos scaled to 1080p. The GPU runs
batches of 8 from its own memory, so that the upload does not hide the network.
"""

import argparse
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import machine  # noqa: E402
from support.cli import Cli  # noqa: E402

CLI = Cli(machine.BINARIES / "trt_detector")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=machine.TESTDATA / "models/yolov8n.onnx")
    parser.add_argument("--backend", default="tensorrt", choices=["tensorrt", "cpu"])
    parser.add_argument("--sizes", nargs=2, default=["640x640", "640x384"])
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    photos = sorted((machine.TESTDATA / "coco/images").glob("*.jpg"))[:16]
    on_gpu = ["--max-batch=8", "--memory=device"] if args.backend == "tensorrt" else []
    words = "bench", "--model", args.model, f"--backends={args.backend}", *on_gpu, "--json", *photos
    turns = [
        [CLI(*words, f"--input-size={size}").json for size in args.sizes] for _ in range(args.turns)
    ]
    print(f"{args.model.name} on {turns[0][0]['description']}, the median of {args.turns} turns")
    for key in ("p50_ms", "frames_per_second"):
        own, fitted = (statistics.median(turn[at][key] for turn in turns) for at in (0, 1))
        print(f"{key}: {own:.3f} at {args.sizes[0]}, {fitted:.3f} at {args.sizes[1]}", end="")
        print(f", {fitted / own:.2f} times that")


if __name__ == "__main__":
    main()
