"""Masks, poses and oriented boxes from ONNX Runtime, OpenCV, NumPy and SciPy, and when two match.

Results have the form of `trt_detector detect`.
"""

import pytest

from support import matching, oracles, scoring
from support.oracles import cv2, np

onnxruntime = pytest.importorskip("onnxruntime")
ndimage = pytest.importorskip("scipy.ndimage")
coco_mask = pytest.importorskip("pycocotools.mask")

# A keypoint may be off by this share of its box's diagonal.
KEYPOINT_TOLERANCE = 0.02


def encode(pixels):
    runs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def decode(runs):
    return coco_mask.decode(runs).astype(bool)


def probiou(boxes):
    """For each pair of rows of cx, cy, w, h and angle."""
    cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    turns = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    spreads = turns * (boxes[:, None, 2:4] ** 2 / 12) @ turns.transpose(0, 2, 1)
    mean, offset = (spreads[:, None] + spreads) / 2, boxes[:, None, :2] - boxes[:, :2]
    own = np.linalg.det(spreads)
    distance = np.einsum("abi,abij,abj->ab", offset, np.linalg.inv(mean), offset) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(own[:, None] * own)) / 2
    return 1 - np.sqrt(1 - np.exp(-np.maximum(distance, 0)))


def _survivors(design, rows, scores, classes, iou):
    """The places of the rows, which are best first, that NMS leaves."""
    if design.end_to_end or not len(rows):
        return range(len(rows))
    if design.task == "obb":
        overlaps = probiou(np.float64(rows[:, [0, 1, 2, 3, -1]])) * (classes[:, None] == classes)
        return np.flatnonzero(np.triu(overlaps, 1).max(axis=0) <= iou)
    rectangles = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]).tolist()
    return sorted(cv2.dnn.NMSBoxesBatched(rectangles, scores.tolist(), classes.tolist(), 0, iou))


def detect(path, design, picture, threshold=0.25, iou=0.45, limit=100):
    """`design` says how the outputs of the model at `path` are laid out."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (image,), size = session.get_inputs(), np.array(picture.shape[1::-1])
    padded, scale, pads = oracles.letterbox(picture, image.shape[3], image.shape[2])
    gain = np.round(size * scale) / size
    outputs = session.run(None, {image.name: cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)})
    if design.end_to_end:
        rows = outputs[0][0]
        scores, classes = rows[:, 4], rows[:, 5].astype(int)
    else:
        rows = outputs[0][0].T
        scores, classes = (pick(rows[:, 4 : -design.extra], axis=1) for pick in (np.max, np.argmax))
    order = np.argsort(-scores, kind="stable")[: (scores > threshold).sum()]
    rows, scores, classes, results = rows[order], scores[order], classes[order], []

    for at in _survivors(design, rows, scores, classes, iou)[:limit]:
        row, extra = rows[at], rows[at, -design.extra :]
        corners = row[:4] if design.end_to_end else oracles.corners(row[None])[0]
        box = np.clip((corners - [*pads, *pads]) / scale, 0, [*size, *size])
        found = {"class_index": int(classes[at]), "score": float(scores[at])}
        if design.task == "obb":
            found["rbox"] = [*(row[:2] - pads) / gain, *row[2:4] / gain, float(extra[0])]
            outline = scoring.outline(found["rbox"])
            box = np.hstack([outline.min(axis=0), outline.max(axis=0)])
        elif design.task == "pose":
            points = extra.reshape(design.kpt_shape)
            seen = points[:, 2:] if design.kpt_shape[1] == 3 else np.ones((len(points), 1))
            found["keypoints"] = np.hstack([np.clip((points[:, :2] - pads) / gain, 0, size), seen])
        else:
            y, x = np.mgrid[: size[1], : size[0]]
            cells = [
                ((at + 0.5) * gain[axis] + pads[axis]) / 4 - 0.5 for axis, at in ((1, y), (0, x))
            ]
            logits = np.tensordot(extra, outputs[1][0], 1)
            inside = (box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3])
            sampled = ndimage.map_coordinates(logits, cells, order=1, mode="nearest")
            found["mask"] = encode((sampled > 0) & inside)
        if (np.minimum(box[2:], size) > np.maximum(box[:2], 0)).all():
            results.append(found | {"box": box.tolist()})
    return results


def same_shape(one, other):
    """Whether the masks, the keypoints or the oriented boxes of two detections match."""
    if "rbox" in one:
        return (
            scoring.convex_iou(*(scoring.outline(own["rbox"]) for own in (one, other)))
            >= matching.MIN_IOU
        )
    if "mask" in one:
        overlap = coco_mask.iou([one["mask"]], [other["mask"]], [0])[0, 0]
        return one["mask"] == other["mask"] or overlap >= matching.MIN_IOU
    gaps = np.abs(np.subtract(one["keypoints"], other["keypoints"]))
    diagonal = np.hypot(*np.subtract(one["box"][2:], one["box"][:2]))
    return (gaps <= [*[KEYPOINT_TOLERANCE * diagonal] * 2, matching.SCORE_TOLERANCE]).all()


def assert_match(frames_got, frames_expected, share=1.0, threshold=0.25):
    """As `matching.assert_pooled_match`, but a partner must also have the same shape."""
    return matching.assert_pooled_match(frames_got, frames_expected, threshold, share, same_shape)
