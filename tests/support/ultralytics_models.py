"""Seeded networks of the `ultralytics` package. Without it, importing this skips the test."""

import os
import tempfile

import pytest

from support.oracles import cv2, letterbox

_SETTINGS = tempfile.TemporaryDirectory()
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ.update(YOLO_CONFIG_DIR=_SETTINGS.name)
ultralytics = pytest.importorskip("ultralytics")
networks = pytest.importorskip("ultralytics.nn.tasks")
torch = pytest.importorskip("torch")

NAMES = ["gate", "driver's cab", "café"]
NETWORKS = {
    "detect": "DetectionModel",
    "segment": "SegmentationModel",
    "pose": "PoseModel",
    "obb": "OBBModel",
}


def seeded(architecture, classes, path, picture, task="detect", **options):
    """A saved model whose scores depend on the picture, and of which some pass the threshold."""
    torch.manual_seed(classes)
    kind = getattr(networks, NETWORKS[task])
    network = kind(architecture, nc=classes, verbose=False, **options)
    network.names = dict(enumerate(NAMES[:classes]))
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.data.fill_(0.3)
        elif isinstance(module, torch.nn.Conv2d) and "cv3" in name and module.bias is not None:
            module.weight.data.normal_(0, 1.0)
            module.bias.data.fill_(-3)
        elif isinstance(module, torch.nn.Conv2d) and "cv2" in name and module.out_channels == 4:
            # YOLO26 gives the distances to a box's sides directly, and they must stay positive.
            module.weight.data.mul_(1e-4)
    # One pass in training mode fits the batch norms to the picture.
    blob = cv2.dnn.blobFromImage(letterbox(picture, 640, 384)[0], 1 / 255, swapRB=True)
    with torch.no_grad():
        network.train()(torch.from_numpy(blob))
    torch.save({"model": network.eval(), "train_args": {"task": task}}, path)
    return ultralytics.YOLO(path)


def listed(result):
    """A prediction in the form of `trt_detector detect`, with its masks as arrays."""
    if result.obb is not None:
        rows = zip(result.obb.data.tolist(), result.obb.xyxy.tolist(), strict=True)
        return [
            {"class_index": int(index), "score": score, "box": box, "rbox": turned}
            for (*turned, score, index), box in rows
        ]
    found = [
        {"class_index": int(index), "score": score, "box": box}
        for *box, score, index in result.boxes.data.tolist()
    ]
    for key, shapes in (("mask", result.masks), ("keypoints", result.keypoints)):
        for one, shape in zip(found, [] if shapes is None else shapes.data.numpy(), strict=False):
            one[key] = shape
    return found
