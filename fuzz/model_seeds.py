"""Small valid models, and the text files that go with them, as seeds for the fuzzers."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
import numpy as np
import yaml
from flatbuffers import flexbuffers
from onnx import TensorProto, helper, numpy_helper

Seeds = Iterator[bytes]

BACKBONE = """[net]
width=32
height=16
channels=3
letter_box=1
[convolutional]
batch_normalize=1
filters=4
size=3
stride=2
pad=1
activation=mish # a comment
[maxpool]
size=2
stride=1
[route]
layers=-1,-2
groups=2
group_id=1
[shortcut]
from=-3
activation=leaky
[dropout]
[reorg]
stride=2
[upsample]
stride=2
[convolutional]
filters=12
size=1
groups=2
activation=linear
"""


def cfg() -> Seeds:
    yolo = "[yolo]\nmask=1,2\nanchors=1,2, 3,4, 5,6\nnum=3\nclasses=1\nscale_x_y=1.1\n"
    region = "[region]\nanchors=1,2, 3,4\nnum=2\nclasses=1\ncoords=4\nsoftmax=1\n"
    for heads in (yolo, region, f"{yolo}[route]\nlayers=-2\n{yolo}new_coords=1\n"):
        yield (BACKBONE + heads).encode()


def weights() -> Seeds:
    """For the network in `fuzz_weights`, with each of the two headers."""
    for header in (struct.pack("<3iq", 0, 2, 5, 9), struct.pack("<4i", 0, 1, 0, 9)):
        yield header + np.ones(115, "<f4").tobytes()


def labels() -> Seeds:
    yield from (b"???\ngate\r\ncone\n", b"names: [gate, cone]", b"names:\n  0: gate\n  1: cone\n")


def manifest() -> Seeds:
    feed = {"size": [8, 8], "resize": "letterbox_top_left", "pad": 114, "order": "bgr"}
    feed |= {"layout": "nchw", "mean": [0, 0, 0], "std": [1, 1, 1]}
    outputs = {"boxes": "0", "scores": "1"}
    for stated in (
        {"head": "yolox", "input": feed, "labels": ["gate"], "strides": [2, 2]},
        {"head": "darknet", "anchors": [[1, 2, 3, 4]], "scale_x_y": 1.1, "new_coords": True},
        {"head": "end_to_end", "classes": 2, "first_class": 1, "plugin": "none"},
        {"head": "yolov5", "input": {"size": "8x8"}, "labels": {0: "gate"}},
        {"head": "detr_sigmoid", "outputs": outputs, "score_activation": "sigmoid"},
        {"head": "ssd_raw", "outputs": outputs, "priors": [[1] * 4] * 48, "box_scales": [5] * 4},
    ):
        document = {"version": 1, "model": "a.onnx", **stated}
        yield yaml.safe_dump(document, default_flow_style=None).encode()


def _onnx(
    nodes: Sequence[Any], output: Sequence[int | str], batch: int | str = 1, **constants: Any
) -> bytes:
    """A convolution from 32x32 pixels to `c`, of [batch, 6, 4, 4], and `nodes` from it to `out`."""
    constants |= {"w": np.ones((6, 3, 1, 1), np.float32), "one": np.ones(1, np.float32)}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["images", "w"], ["c"], strides=[8, 8], pads=[0] * 4), *nodes],
        "seed",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [batch, 3, 32, 32])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, output)],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": "{0: 'gate', 1: 'cone'}", "imgsz": "[32, 32]"})
    return bytes(model.SerializeToString())


def onnx() -> Seeds:
    def node(operator: str, inputs: str, outputs: str, **attributes: Any) -> Any:
        return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)

    yolov8 = [
        node("Reshape", "c shape", "flat"),
        node("Split", "flat parts", "boxes logits", axis=1),
        node("Sigmoid", "logits", "scores"),
        node("Mul", "boxes one", "scaled"),
        node("Concat", "scaled scores", "out", axis=1),
    ]
    yield _onnx(yolov8, [1, 6, 16], shape=[1, 6, -1], parts=[4, 2])
    dynamic = [
        node("MaxPool", "c", "small", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "small none scales", "large", mode="nearest"),
        node("Shape", "large", "size"),
        node("Gather", "size zero", "n"),
        node("Unsqueeze", "n zeros", "ns"),
        node("Concat", "ns rest", "shape", axis=0),
        node("Reshape", "large shape", "flat"),
        node("Transpose", "flat", "rows", perm=[0, 2, 1]),
        node("LayerNormalization", "rows one", "normal"),
        node("Slice", "normal zeros many ones", "some"),
        node("Cast", "some", "out", to=TensorProto.FLOAT),
    ]
    sizes = {"zero": 0, "zeros": [0], "ones": [1], "many": [99], "rest": [6, -1]}
    scales = {"none": np.ones(0, np.float32), "scales": np.array([1, 1, 2, 2], np.float32)}
    yield _onnx(dynamic, ["n", "cells", 6], "n", **sizes, **scales)
    fields: dict[str, Any] = {"yoloWidth": 4, "yoloHeight": 4, "inputMultiplier": 8}
    fields |= {"numClasses": 1, "numAnchors": 1, "newCoords": 0, "scaleXY": 1.0}
    yield _onnx([node("YoloLayer_TRT", "c", "out", anchors=[2.0, 3.0], **fields)], [1, 112, 1, 1])
    activated = node("YoloLayerV3_TRT", "c", "out", numBoxes=1, numClasses=1, gridSize=4)
    yield _onnx([activated], [1, 6, 4, 4])
    yield _onnx([node("FlattenConcat_TRT", "c c", "out")], [1, 192, 1, 1])


def _flatten(builder: Any, value: Any) -> int:
    """Writes a table (a dict by field number), a list of tables, an array or bytes."""
    if isinstance(value, bytes):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, list):
        tables = [_flatten(builder, table) for table in value]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return int(builder.EndVector())
    inner = {at: _flatten(builder, it) for at, it in value.items() if not isinstance(it, int)}
    builder.StartObject(max(value, default=0) + 1)
    for place, field in value.items():
        if place in inner:
            builder.PrependUOffsetTRelativeSlot(place, inner[place], 0)
        else:  # Little-endian, so it serves a narrower field too.
            builder.PrependInt32Slot(place, field, 0)
    return int(builder.EndObject())


def _ssd(quantised: bool) -> bytes:
    buffers: list[dict[int, bytes]] = [{}]
    tensors: list[dict[int, Any]] = []
    operators: list[dict[int, Any]] = []
    add, concatenation, conv, depthwise, logistic, reshape, custom = codes = 0, 2, 3, 4, 14, 22, 32

    def tensor(*shape: int, constant: bool = False) -> int:
        tensors.append({0: np.array(shape, np.int32)})
        if quantised:
            tensors[-1] |= {1: 3, 4: {2: np.array([0.1], np.float32), 3: np.array([2], np.int64)}}
        if constant:
            tensors[-1][2] = len(buffers)
            buffers.append({0: np.full(shape, 5, np.uint8 if quantised else np.float32).tobytes()})
        return len(tensors) - 1

    def apply(code: int, inputs: list[int], shape: list[int], options: dict[int, int]) -> int:
        ends = {1: np.array(inputs, np.int32), 2: np.array([tensor(*shape)], np.int32)}
        operators.append({0: codes.index(code), 4: options, **ends})
        return len(tensors) - 1

    def filtered(code: int, source: int, depth: int, stride: int) -> int:
        kernel = (4, 1, 1, depth) if code == conv else (1, 3, 3, 4)
        inputs = [source, tensor(*kernel, constant=True), tensor(4, constant=True)]
        return apply(code, inputs, [1, 2, 2, 4], {1: stride, 2: stride, 3: 1})

    first = filtered(conv, tensor(1, 4, 4, 3), 3, 2)
    features = apply(add, [first, filtered(depthwise, first, 4, 1)], [1, 2, 2, 4], {0: 3})
    heads = [apply(reshape, [filtered(conv, features, 4, 1)], [1, 4, 4], {}) for _ in range(4)]
    boxes, logits = (apply(concatenation, heads[at::2], [1, 8, 4], {0: 1}) for at in (0, 1))
    inputs = [boxes, apply(logistic, [logits], [1, 8, 4], {}), tensor(8, 4, constant=True)]
    apply(custom, inputs, [1, 10, 4], {})
    scales = {f"{axis}_scale": 5.0 for axis in "xywh"}
    operators[-1][5] = bytes(flexbuffers.Dumps({"num_classes": 3, **scales}))
    kinds: list[dict[int, Any]] = [{0: code} for code in codes]
    kinds[-1][1] = b"TFLite_Detection_PostProcess"
    graph = {0: tensors, 1: np.zeros(1, np.int32), 3: operators}
    builder = flatbuffers.Builder()
    builder.Finish(_flatten(builder, {0: 3, 1: kinds, 2: [graph], 4: buffers}), b"TFL3")
    return bytes(builder.Output())


def tflite() -> Seeds:
    yield from map(_ssd, (False, True))
