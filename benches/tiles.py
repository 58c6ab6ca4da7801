#!/usr/bin/env python3
"""What `tiles` gains and costs on 4K mosaics of the COCO photos, 24 to a frame.

AP is pycocotools'. The time is the median of `trt_detector bench` on the first mosaic.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import machine, mosaics  # noqa: E402
from support.cli import Cli  # noqa: E402

CLI = Cli(machine.BINARIES / "trt_detector")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=machine.TESTDATA / "models/yolov8n.onnx")
    parser.add_argument("--backend", default="tensorrt", choices=["tensorrt", "cpu"])
    parser.add_argument("--tiles", nargs="+", default=["0,0", "3,2", "4,3", "6,4"])
    args = parser.parse_args()
    backend = f"--backends={args.backend}"
    with tempfile.TemporaryDirectory() as folder:
        made = mosaics.Mosaics(machine.TESTDATA / "coco", Path(folder))
        alone = made.ap(CLI.detect(args.model, *made.photos, backend, *mosaics.PROTOCOL))
        print(f"{len(made.photos)} photos, one by one: AP {alone:.4f}")
        for tiles in args.tiles:
            flags = backend, f"--tiles={tiles}", "--max-detections=2400"
            ap = made.ap_in_mosaics(CLI.detect(args.model, *made.files, *flags, *mosaics.PROTOCOL))
            frames = f"--frames={200 if args.backend == 'tensorrt' else 10}"
            words = "--model", args.model, "--frame-size=3840x2160", frames, "--json", made.files[0]
            timed = CLI("bench", *words, *flags).json
            print(
                f"tiles {tiles}: AP {ap:.4f}, {ap / alone:.0%} of that; "
                f"{timed['p50_ms']:.1f} ms on {timed['description']}"
            )


if __name__ == "__main__":
    main()
