"""A real ONNX detector that finds what a test tells it to: it reads its boxes out of the picture.

The picture is a grid of flat blocks, a row for each box, whose colours are 24-bit fractions. So a
test chooses each frame's boxes exactly, and they still pass through the whole product.
"""

import json
from pathlib import Path

import pytest

cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")

ROWS, FIELDS, BLOCK = 8, 6, 8
LABELS = ["person", "car", "truck", "dog"]


def model(folder: Path, labels=LABELS) -> Path:
    """Writes the model, and returns the path of its manifest."""
    width, height = FIELDS * BLOCK, ROWS * BLOCK
    text = f"""
        <ir_version: 8, opset_import: ["": 17]>
        puppet (float[1,3,{height},{width}] image) => (float[1,{ROWS},{FIELDS}] boxes)
        <int64[2] from = {{{BLOCK // 2}, {BLOCK // 2}}}, int64[2] to = {{{height}, {width}}},
         int64[2] plane = {{2, 3}}, int64[2] by = {{{BLOCK}, {BLOCK}}}, int64[1] colour = {{1}},
         float full = {{255.0}}, float[3,1,1] digit = {{65536.0, 256.0, 1.0}},
         float one = {{16777216.0}},
         float[6] range = {{{width}.0, {height}.0, {width}.0, {height}.0, 1.0, 256.0}}>
        {{
            middles = Slice(image, from, to, plane, by)
            scaled = Mul(middles, full)
            bytes = Round(scaled)
            digits = Mul(bytes, digit)
            numbers = ReduceSum<keepdims = 0>(digits, colour)
            fractions = Div(numbers, one)
            boxes = Mul(fractions, range)
        }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "puppet.onnx")
    manifest = {"model": "puppet.onnx", "head": "end_to_end", "input": {"resize": "stretch"}}
    (folder / "puppet.yaml").write_text(json.dumps({**manifest, "labels": labels}))
    return folder / "puppet.yaml"


def picture(boxes, size=(320, 240)):
    """A BGR picture in which the model finds `boxes`: left, top, right, bottom, score, class."""
    fractions = np.zeros((ROWS, FIELDS))
    fractions[: len(boxes)] = np.reshape(boxes, (-1, FIELDS)) / [*size, *size, 1, 256]
    assert ((fractions >= 0) & (fractions <= 1)).all(), boxes
    numbers = np.minimum(np.round(fractions * 2**24), 2**24 - 1).astype("<u4")
    blocks = numbers.view(np.uint8).reshape(ROWS, FIELDS, 4)[..., :3]
    return cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST)


def png(boxes, size=(320, 240)) -> bytes:
    return cv2.imencode(".png", picture(boxes, size))[1].tobytes()
