"""Detectors made of OpenCV, NumPy and ONNX Runtime alone, which give tests their expected boxes.

Pictures are BGR arrays, as `cv2.imread` returns them. Results are lists of dicts in the form of
`trt_detector detect`, best first. Importing this module skips the test where OpenCV is missing.
"""

import functools
import re
import tempfile
from pathlib import Path

import pytest

cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")


def letterbox(picture, width, height, pad=114):
    """The centred letterbox: returns the padded picture, the scale, and the left and top pads."""
    rows, columns = picture.shape[:2]
    scale = min(width / columns, height / rows)
    inner = round(columns * scale), round(rows * scale)
    left, top = (width - inner[0]) // 2, (height - inner[1]) // 2
    padded = np.full((height, width, *picture.shape[2:]), pad, picture.dtype)
    padded[top : top + inner[1], left : left + inner[0]] = cv2.resize(picture, inner)
    return padded, scale, (left, top)


def corners(centres):
    """Rows of cx, cy, w, h as rows of corners."""
    return np.hstack([centres[:, :2] - centres[:, 2:4] / 2, centres[:, :2] + centres[:, 2:4] / 2])


def nms(boxes, scores, size, threshold=0.25, iou=0.45, limit=100, multi_label=False):
    """OpenCV's NMS for each class, then clipping to `size` (width, height).

    `boxes` is [N, 4], corners in source pixels, and `scores` is [N, classes].
    """
    if multi_label:
        rows, classes = np.nonzero(scores > threshold)
    else:
        rows = np.nonzero(scores.max(axis=1) > threshold)[0]
        classes = scores[rows].argmax(axis=1)
    boxes, scores = boxes[rows].astype(float), scores[rows, classes]
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(rectangles.tolist(), scores.tolist(), classes.tolist(), 0, iou)
    return [
        {
            "class_index": int(classes[i]),
            "score": float(scores[i]),
            "box": np.clip(boxes[i], 0, [*size, *size]).tolist(),
        }
        for i in sorted(kept, key=lambda i: -scores[i])[:limit]
    ]


@functools.cache
def _darknet_network(cfg):
    text = cfg.read_text()
    size = [int(re.search(rf"^{key}\s*=\s*(\d+)", text, re.M)[1]) for key in ("width", "height")]
    with tempfile.NamedTemporaryFile("w", suffix=".cfg") as copy:
        # OpenCV zeroes the scores below a head's `thresh`, which is 0.2 unless it is set.
        copy.write(text.replace("[yolo]", "[yolo]\nthresh=0"))
        copy.flush()
        return cv2.dnn.readNetFromDarknet(copy.name, str(cfg.with_suffix(".weights"))), size


def darknet(cfg, picture, threshold=0.25, **nms_options):
    """A Darknet model with `yolo` heads and a stretched input, through `cv2.dnn`."""
    network, input_size = _darknet_network(Path(cfg))
    network.setInput(cv2.dnn.blobFromImage(cv2.resize(picture, input_size), 1 / 255, swapRB=True))
    rows = np.vstack(network.forward(network.getUnconnectedOutLayersNames()))
    size = picture.shape[1::-1]
    return nms(corners(rows) * [*size, *size], rows[:, 5:], size, threshold, **nms_options)


@functools.cache
def _session(path):
    onnxruntime = pytest.importorskip("onnxruntime")
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def yolov8(model, picture, threshold=0.25, **nms_options):
    """An Ultralytics YOLOv8 export of a fixed size, through ONNX Runtime."""
    session = _session(str(model))
    (image,) = session.get_inputs()
    padded, scale, pads = letterbox(picture, image.shape[3], image.shape[2])
    blob = cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)
    rows = session.run(None, {image.name: blob})[0][0].T
    boxes = (corners(rows) - [*pads, *pads]) / scale
    return nms(boxes, rows[:, 4:], picture.shape[1::-1], threshold, **nms_options)
