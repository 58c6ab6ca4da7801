"""What a Python user would write for JPEGs on the GPU, and nvJPEG's hardware decoder alone."""

import ctypes
import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import torchvision

from peer_pipelines import (
    IOU_THRESHOLD,
    MAX_DETECTIONS,
    PAD,
    SCORE_THRESHOLD,
    Engine,
    Letterbox,
    capture,
)

HARDWARE, SMOOTH_CHROMA, INTERLEAVED_RGB = 3, 1 << 5, 5


class BareDecoder:
    """One picture at a time on the GPU's own decoder, with a spinning wait."""

    def __init__(self, width: int, height: int) -> None:
        self.nvjpeg = ctypes.CDLL(f"libnvjpeg.so.{str(torch.version.cuda).split('.')[0]}")
        self.handle, self.state = ctypes.c_void_p(), ctypes.c_void_p()
        self.stream = torch.cuda.Stream()
        self.pixels = torch.empty((height, width, 3), dtype=torch.uint8, device="cuda")
        self.planes = (ctypes.c_uint64 * 8)(self.pixels.data_ptr(), 0, 0, 0, width * 3)
        self.call("CreateEx", HARDWARE, None, None, SMOOTH_CHROMA, ctypes.byref(self.handle))
        self.call("JpegStateCreate", self.handle, ctypes.byref(self.state))
        self.call("DecodeBatchedInitialize", self.handle, self.state, 1, 1, INTERLEAVED_RGB)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.nvjpeg, f"nvjpeg{name}")(*arguments):
            raise SystemExit(f"nvjpeg{name} gave {status}: has this GPU a JPEG decoder?")

    def __call__(self, jpeg: bytes) -> None:
        data, length = ctypes.c_char_p(jpeg), ctypes.c_size_t(len(jpeg))
        where = ctypes.byref(data), ctypes.byref(length), self.planes
        stream = ctypes.c_void_p(self.stream.cuda_stream)
        self.call("DecodeBatched", self.handle, self.state, *where, stream)
        self.stream.synchronize()


class TunedJpegs(Letterbox):
    """torchvision decodes `group` JPEGs at a time on a thread, two groups ahead.

    Meanwhile each batch of a group is resized, run and decoded in one CUDA graph, and one NMS
    serves the whole group.
    """

    def __init__(self, engine: Engine, width: int, height: int, group: int) -> None:
        super().__init__(engine, width, height)
        self.group, self.batch = group, len(engine.input)
        self.frames = torch.zeros((self.batch, 3, height, width), dtype=torch.uint8, device="cuda")
        engine.input.fill_(PAD / 255)
        self.graph, self.rows = capture(self.fixed_part)

    def fixed_part(self) -> Any:
        small = torch.nn.functional.interpolate(
            self.frames.half(), self.size[::-1], mode="bilinear"
        )
        self.engine.input[(..., *self.inner)] = small / 255
        self.engine.enqueue()
        output = self.engine.output
        scores, classes = output[:, 4:].max(dim=1, keepdim=True)
        centre, half = output[:, :2].float(), output[:, 2:4].float() / 2
        return torch.cat([classes, scores, centre - half, centre + half], 1).transpose(1, 2)

    def boxes(self, pictures: list[Any]) -> list[Any]:
        batches = []
        for first in range(0, len(pictures), self.batch):
            torch.stack(pictures[first : first + self.batch], out=self.frames)
            self.graph.replay()
            batches.append(self.rows.clone())
        rows = torch.cat(batches)
        frames, places = (rows[..., 1] > SCORE_THRESHOLD).nonzero().T
        rows = rows[frames, places]
        # Classes lie apart along x and frames along y, so that none suppresses another.
        apart = torch.stack([rows[:, 0], frames.float()], 1).repeat(1, 2) * 1024
        kept = torchvision.ops.nms(rows[:, 2:] + apart, rows[:, 1], IOU_THRESHOLD)
        found = torch.column_stack([frames[kept], rows[kept]]).cpu().numpy()
        owners, rows = found[:, 0], self.to_source(np.ascontiguousarray(found[:, 1:]))
        return [rows[owners == frame][:MAX_DETECTIONS] for frame in range(len(pictures))]

    def __call__(self, jpegs: Iterator[Any]) -> Iterator[Any]:
        """Each frame's rows. `jpegs` are tensors of bytes, and a last short group is left out."""
        groups = map(list, zip(*[jpegs] * self.group, strict=False))
        with ThreadPoolExecutor(1) as thread:
            decoding = (
                thread.submit(torchvision.io.decode_jpeg, group, device="cuda") for group in groups
            )
            ahead = deque(itertools.islice(decoding, 2))
            while ahead:
                pictures = ahead.popleft().result()
                ahead.extend(itertools.islice(decoding, 1))
                yield from self.boxes(pictures)
