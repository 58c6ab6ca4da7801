"""Depth as `image_transport` compresses it."""

import struct

import pytest

cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")


def _rvl(samples):
    numbers, last, flat = [], 0, samples.ravel().astype(int)
    runs = np.split(flat, np.flatnonzero(np.diff(flat > 0, prepend=False)))
    for holes, depths in zip(runs[::2], [*runs[1::2], flat[:0]], strict=False):
        steps = np.diff(depths, prepend=last)
        numbers += [len(holes), len(depths), *np.where(steps < 0, -2 * steps - 1, 2 * steps)]
        last = depths[-1] if len(depths) else last
    halves = ""
    for number in numbers:
        *more, end = (int(digit) for digit in reversed(f"{number:o}"))
        halves += "".join(f"{digit + 8:x}" for digit in more) + str(end)
    words = np.frombuffer(bytes.fromhex(halves + "0" * (-len(halves) % 8)), ">u4")
    return struct.pack("<2I", *samples.shape[::-1]) + words.astype("<u4").tobytes()


def compress(metres, format):
    """The data of a `CompressedImage` in this format. 0 m is a hole."""
    scale, offset = 10100, 1 - 10100 / 50
    if format.startswith("32FC1"):
        samples = np.where(metres > 0, scale / np.maximum(metres, 0.2) + offset, 0)
    else:
        samples = metres * 1000
    samples = samples.round().astype(np.uint16)
    packed = _rvl(samples) if "rvl" in format else cv2.imencode(".png", samples)[1].tobytes()
    return struct.pack("<i2f", 0, scale, offset) * ("compressedDepth" in format) + packed
