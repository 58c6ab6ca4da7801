#!/usr/bin/env python3
"""Times `trt_detector` beside Python peers on the same TensorRT and the same fp16 graph.

Needs a GPU, the test data, PyTorch, torchvision, OpenCV, pycocotools, mcap, and NVIDIA's Python
bindings for the installed TensorRT. Fails if the boxes or the masks differ.
"""

import argparse
import ctypes
import functools
import itertools
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from pycocotools import mask as coco_mask

from peer_jpeg import BareDecoder, TunedJpegs
from peer_lidar import TunedLidar
from peer_pipelines import Engine, Tuned, TunedMasks, Usual, bindings

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import centerpoint as untyped_centerpoint  # noqa: E402
from support import cli, machine, matching  # noqa: E402
from support.plain_bag import write_jpeg_mcap  # noqa: E402

WIDTH, HEIGHT, PHOTOS = 1920, 1080, 16
MODELS, COCO = machine.TESTDATA / "models", machine.TESTDATA / "coco"
YOLOV8 = "yolov8n.onnx"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
TASKS = machine.TESTDATA / "tasks"
CACHE_HEADER = 40
RECTANGULAR = "--input-size=416,256"
run: Any = cli.run
centerpoint: Any = untyped_centerpoint
assert_pooled_match: Any = matching.assert_pooled_match


def trt_detector(*arguments: object) -> Any:
    return run(machine.BINARIES / "trt_detector", *arguments)


def as_dicts(frames: list[Any]) -> list[Any]:
    """Each frame's rows of class, score and corners, in the form that `matching` takes."""
    keys = "class_index", "score", "box"
    return [
        [dict(zip(keys, (row[0], row[1], np.hstack(row[2:])), strict=True)) for row in rows]
        for rows in frames
    ]


class Bench:
    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count = folder, count
        self.trt = bindings("TensorRT for RTX" in trt_detector("doctor").stdout)
        self.engine = functools.cache(self.build)
        self.pictures = self.scaled(sorted((COCO / "images").glob("*.jpg"))[:PHOTOS])
        self.frames = [self.read(path)[..., ::-1].copy() for path in self.pictures]
        quality = [cv2.IMWRITE_JPEG_QUALITY, 89]
        self.jpegs = [
            bytes(cv2.imencode(".jpg", rgb[..., ::-1], quality)[1]) for rgb in self.frames
        ]

    def read(self, path: Path) -> Any:
        return cv2.imread(str(path))

    def scaled(self, photos: list[Path]) -> list[Path]:
        paths = [self.folder / f"{photo.stem}.bmp" for photo in photos]
        for photo, path in zip(photos, paths, strict=True):
            cv2.imwrite(str(path), cv2.resize(self.read(photo), (WIDTH, HEIGHT)))
        return paths

    def crowded(self) -> list[Path]:
        """The photos with the most labelled objects."""
        truth = json.loads((COCO / "instances.json").read_text())
        names = {image["id"]: image["file_name"] for image in truth["images"]}
        most = Counter(label["image_id"] for label in truth["annotations"]).most_common(PHOTOS)
        return self.scaled([COCO / "images" / names[image] for image, _ in most])

    def build(self, model: str, *flags: str) -> Engine:
        onnx = self.folder / "graph.onnx"
        export = "--export", onnx, "--force", "--precision=fp16"
        trt_detector("inspect", MODELS / model, *export, *flags)
        return Engine(self.trt, onnx)

    def peer(self, work: Callable[[Any], Any]) -> dict[str, Any]:
        """The same figures as `trt_detector bench` gives, by the same method."""
        times = []
        for index in range(self.count + self.count // 10):
            start = time.perf_counter()
            work(self.frames[index % PHOTOS])
            times.append(time.perf_counter() - start)
        p50, p99 = np.percentile(times[self.count // 10 :], [50, 99]) * 1e3
        return {"p50_ms": p50, "p99_ms": p99, "boxes": [work(frame) for frame in self.frames]}

    def ours(self, model: str, *flags: str, pictures: list[Path] | None = None) -> Any:
        fixed = "--model", MODELS / model, "--backends=tensorrt", "--json"
        count = [] if any("--frames" in flag for flag in flags) else [f"--frames={self.count}"]
        return trt_detector("bench", *fixed, *count, *flags, *(pictures or self.pictures)).json

    def floor(self, model: str, *flags: str, pixel_bytes: int = 3) -> dict[str, Any]:
        engine = self.engine(model, *flags)
        torch.cuda.set_stream(engine.stream)
        return self.peer(engine.floor(WIDTH * HEIGHT * pixel_bytes))


def show(name: str, result: dict[str, Any], **others: dict[str, Any]) -> None:
    ratios = [
        f"{result['p50_ms'] / other['p50_ms']:.2f} x {label} ({other['p50_ms']:.3f})"
        for label, other in others.items()
    ]
    times = f"{result['p50_ms']:.3f} | {result['p99_ms']:.3f}"
    print(f"| {name} | {times} | {', '.join(ratios)} |", flush=True)


def latency(bench: Bench) -> None:
    engine, host = bench.engine(YOLOV8), bench.ours(YOLOV8, "--jpeg")
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["CPU"]
    print(f"{host['description']}; {cpu[0]}, {os.cpu_count()} cores; {bench.count} frames\n")
    print("| yolov8n, 1080p rgb8 | p50 ms | p99 ms | p50 against |\n|---|---|---|---|")
    usual = bench.peer(Usual(engine, WIDTH, HEIGHT))
    both = [bench.peer(Tuned(engine, WIDTH, HEIGHT, staged)) for staged in (False, True)]
    tuned = min(both, key=lambda result: result["p50_ms"])
    floor, bare = bench.floor(YOLOV8), bench.peer(engine.bare)
    pinned, device = (bench.ours(YOLOV8, f"--memory={kind}") for kind in ("pinned", "device"))
    show("usual peer", usual)
    show("tuned peer, direct upload", both[0])
    show("tuned peer, pinned staging", both[1])
    show("floor", floor)
    show("bare engine", bare)
    show("ours, host memory", host, tuned=tuned, usual=usual, floor=floor)
    show("ours, pinned memory", pinned, floor=floor)
    show("ours, GPU memory", device, bare=bare)
    show("ours, host memory, at 30 Hz", bench.ours(YOLOV8, "--pause-ms=33", "--frames=150"))
    expected = as_dicts(usual["boxes"])
    shares = [
        assert_pooled_match(as_dicts(r["boxes"]), expected) for r in (tuned, host, pinned, device)
    ]
    print(f"\nat least {min(shares):.1%} of each one's boxes match the usual peer's")
    print("stages:", ", ".join(f"{name} {ms:.3f} ms" for name, ms in host["stages_ms"]))
    for result in (host, bench.ours(YOLOV8, "--max-batch=8")):
        print(f"batches of {result['max_batch']}, two in flight:", end=" ")
        print(f"{result['frames_per_second']:.0f} frames/s; a lone frame {result['p50_ms']:.3f} ms")


def floors(bench: Bench) -> None:
    print("\n| From host memory, 1080p | p50 ms | p99 ms | p50 against |\n|---|---|---|---|")
    for encoding, size in (("yuyv", 2), ("bayer_rggb8", 1)):
        result = bench.ours(YOLOV8, f"--encoding={encoding}")
        show(f"yolov8n, {encoding}", result, floor=bench.floor(YOLOV8, pixel_bytes=size))
    crowded = bench.crowded()
    for flags in (["--score-threshold=0.005"], ["--score-threshold=0.005", "--multi-label"]):
        result = bench.ours(YOLOV8, *flags, pictures=crowded)
        show(f"yolov8n, crowded, {' '.join(flags)}", result, floor=bench.floor(YOLOV8))
    for case in (
        ["yolov4-tiny.cfg"],
        ["ssd_mobilenet_v1_quant.tflite"],
        ["yolov4-tiny.cfg", RECTANGULAR],
    ):
        result = bench.ours(*case)
        show(
            f"{' '.join(case)}, {result['description'].split(', ')[-1]}",
            result,
            floor=bench.floor(*case),
        )


def tasks(bench: Bench) -> None:
    print("\n| From host memory, 1080p | p50 ms | p99 ms | p50 against |\n|---|---|---|---|")
    names = "yolov8n-seg", "yolov8n-pose", "yolo26n-pose", "yolov8n-obb"
    masks, *poses, oriented = (str(TASKS / f"models/{name}.onnx") for name in names)
    crowded, aerial = bench.crowded(), bench.scaled(sorted((TASKS / "dota/images").iterdir()))
    cases: list[tuple[str, str, list[Path], list[str]]] = [
        *((model, "photos", bench.pictures, []) for model in poses),
        (poses[0], "crowded", crowded, []),
        (oriented, "aerial", aerial, []),
        (oriented, "a harbour", aerial[:1], ["--max-detections=1000"]),
        (masks, "crowded", crowded, []),
    ]
    for model, scene, pictures, flags in cases:
        result = bench.ours(model, *flags, pictures=pictures)
        objects = np.mean([len(found) for found in result["boxes"]])
        show(
            f"{Path(model).stem}, {scene}, {objects:.0f} objects", result, floor=bench.floor(model)
        )

    floor, ours = bench.floor(masks), bench.ours(masks)
    peers = [TunedMasks(bench.engine(masks), WIDTH, HEIGHT, staged) for staged in (False, True)]
    tuned = min(map(bench.peer, peers), key=lambda result: result["p50_ms"])
    objects = np.mean([len(found) for found in ours["boxes"]])
    show(f"yolov8n-seg, photos, {objects:.0f} objects", ours, floor=floor, tuned=tuned)
    share = assert_pooled_match(as_dicts(ours["boxes"]), as_dicts(tuned["boxes"]))
    lines = trt_detector("detect", "--model", masks, "--backends=tensorrt", *bench.pictures).lines
    both = either = 0
    for frame, line in zip(bench.frames, lines, strict=True):
        peers[0](frame)
        theirs, own = peers[0].numbers.numpy() > 0, np.zeros((HEIGHT, WIDTH), bool)
        for found in line["detections"]:
            own |= coco_mask.decode(found["mask"]) > 0
        both, either = both + (own & theirs).sum(), either + (own | theirs).sum()
    print(
        f"\n{share:.1%} of boxes match the tuned peer's, and the masks' IoU is {both / either:.3f}"
    )
    print("stages:", ", ".join(f"{name} {ms:.3f} ms" for name, ms in ours["stages_ms"]))
    if both < matching.POOLED_SHARE * either:
        raise SystemExit("the masks differ")


def jpeg(bench: Bench) -> None:
    """One JPEG at a time, from host memory to boxes."""
    files = [bench.folder / f"{at}.jpg" for at in range(PHOTOS)]
    for file, data in zip(files, bench.jpegs, strict=True):
        file.write_bytes(data)
    turns, decode = itertools.cycle(bench.jpegs), BareDecoder(WIDTH, HEIGHT)
    decoder = bench.peer(lambda _: decode(next(turns)))["p50_ms"]
    bare = bench.peer(bench.engine(YOLOV8).bare)["p50_ms"]
    ours = run(machine.BINARIES / "examples/time_jpegs", MODELS / YOLOV8, *files).stdout.strip()
    size = sum(map(len, bench.jpegs)) / PHOTOS / 1000
    print(f"\na 1080p JPEG of {size:.0f} KB to boxes: {ours}")
    ratio = float(ours.split()[0]) / (decoder + bare)
    print(f"{ratio:.2f} x the hardware decoder ({decoder:.3f}) and the bare engine ({bare:.3f})")


def replay(bench: Bench) -> None:
    """We read a bag and write one. The peer has its JPEGs in memory, and writes nothing."""
    count, bag, plan = 20 * bench.count, bench.folder / "jpeg.mcap", bench.folder / "8.engine"
    write_jpeg_mcap(bag, "/image/compressed", itertools.islice(itertools.cycle(bench.jpegs), count))
    fixed = "--model", MODELS / YOLOV8, "--backends=tensorrt"
    outputs = [bench.folder / f"{name}.mcap" for name in ("fills the caches", "is timed")]
    for output in outputs:
        start = time.perf_counter()
        log = trt_detector("replay", *fixed, bag, "--output", output).stderr
        whole = time.perf_counter() - start
    ours = float(re.findall(r"([\d.]+) frames/s", log)[-1])
    if outputs[0].read_bytes() != outputs[1].read_bytes():
        raise SystemExit("two replays differ")
    own = bench.ours(YOLOV8, "--max-batch=8", f"--frames={4 * bench.count}")["frames_per_second"]
    print(f"\nreplay of {count} such JPEGs: {ours:.0f} frames/s, {ours / own:.0%} of the", end=" ")
    print(f"detector's {own:.0f}; its start and end take {whole - count / ours:.2f} s")

    trt_detector("build", *fixed, "--max-batch=8", "--output", plan)
    engine = Engine(bench.trt, plan)
    tensors = [torch.frombuffer(bytearray(data), dtype=torch.uint8) for data in bench.jpegs]
    for group in (32, 56, 112):
        peer = TunedJpegs(engine, WIDTH, HEIGHT, group)
        for frames in (4 * group, 4 * bench.count):
            start = time.perf_counter()
            found = list(peer(itertools.islice(itertools.cycle(tensors), frames)))
            theirs = len(found) / (time.perf_counter() - start)
        print(f"tuned peer in groups of {group}: {theirs:.0f}; we have {ours / theirs:.2f} x that")
    write_jpeg_mcap(bag, "/image/compressed", bench.jpegs)
    expected = [line["detections"] for line in trt_detector("detect", *fixed, bag).lines]
    print(f"{assert_pooled_match(as_dicts(found[:PHOTOS]), expected):.1%} of the boxes match")


def lidar(bench: Bench) -> None:
    """A seeded network of `centerpoint_tiny`'s size, on a real sweep, padded to 130,000 points."""
    real = np.fromfile(machine.TESTDATA / "lidar/data/kitti_000021.bin", "f4").reshape(-1, 4)
    points = np.vstack([real, real[::20] * [-1, -1, 1, 1]]).astype("f4")[:130_000]
    points[:, 2] += 1.73
    points.tofile(sweep := bench.folder / "sweep.bin")
    spec, folder = centerpoint.Spec(), bench.folder / "lidar"
    nets = centerpoint.networks(spec, [(points, 0)], is_real=True)
    centerpoint.write_model(folder, spec, nets)
    flags = "--max-detections=1000", "--engine-cache", str(folder)
    plans = [folder / "encoder.engine", folder / "head.engine"]
    entries = trt_detector("build", "--model", folder, *flags[1:]).stdout.splitlines()
    for plan, entry in zip(plans, entries, strict=True):
        plan.write_bytes(Path(entry).read_bytes()[CACHE_HEADER:])
    encoder = Engine(bench.trt, plans[0])
    tuned = TunedLidar(spec, encoder, Engine(bench.trt, plans[1], encoder.stream), points)
    peer, floor = bench.peer(lambda _: tuned(points)), bench.peer(tuned.floor)
    ours = bench.ours(str(folder), *flags, pictures=[sweep])
    weights = sum(np.prod(one.dims) for net in nets for one in net.graph.initializer)
    print(f"\n| {ours['frame']}; {weights} weights | p50 ms | p99 ms | p50 against |")
    print("|---|---|---|---|")
    show("tuned peer", peer)
    show("floor", floor)
    show(f"ours, {len(ours['boxes'][0])} boxes", ours, floor=floor, tuned=peer)
    print("stages:", ", ".join(f"{name} {ms:.3f} ms" for name, ms in ours["stages_ms"]))
    names = [*centerpoint.CLASSES, "TRAILER"]
    found = [{"class_name": names[a], "score": b, "box_3d": c} for a, b, c in ours["boxes"][0]]
    centerpoint.assert_same_boxes(found, centerpoint.remapped(peer["boxes"][0]), is_exact=False)


def main() -> None:
    parts = {part.__name__: part for part in (latency, floors, tasks, jpeg, replay, lidar)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--frames", type=int, default=1000)
    arguments = parser.parse_args()
    # Otherwise the peers would pay a page fault for each page of each large temporary array.
    for threshold, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 1 << 30)):
        ctypes.CDLL(None).mallopt(threshold, size)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.frames)
        for name in arguments.only or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
