"""Scores from pycocotools and motmetrics, and seeded labels and detections to score."""

import contextlib
import copy
import io
import random
from pathlib import Path
from typing import Any

import pytest

np = pytest.importorskip("numpy")
coco = pytest.importorskip("pycocotools.coco")
cocoeval = pytest.importorskip("pycocotools.cocoeval")
mask = pytest.importorskip("pycocotools.mask")

NAMES = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl".split()
KEYPOINT_NAMES = "AP AP50 AP75 APm APl AR AR50 AR75 ARm ARl".split()


def _scorer(truth: Any, results: Any, kind: str) -> Any:
    labels = coco.COCO(None if isinstance(truth, dict) else str(truth))
    if isinstance(truth, dict):
        labels.dataset = {"info": {}, **copy.deepcopy(truth)}
        labels.createIndex()
    found = labels.loadRes(str(results) if isinstance(results, Path) else copy.deepcopy(results))
    return cocoeval.COCOeval(labels, found, kind)


def evaluate(truth: Any, results: Any, kind: str = "bbox", sigmas: Any = None) -> Any:
    """pycocotools' finished `COCOeval`. Takes a path or a dict, and a path or a list."""
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = _scorer(truth, results, kind)
        if sigmas:
            scorer.params.kpt_oks_sigmas = np.array(sigmas)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return scorer


def outline(rbox):
    """The corners of cx, cy, w, h and an angle."""
    x, y, width, height, angle = map(float, rbox)
    return pytest.importorskip("cv2").boxPoints(((x, y), (width, height), np.degrees(angle)))


def convex_iou(a, b):
    """By SciPy. OpenCV's own overlap is wrong where a corner lies on an edge, or nearly so."""
    spatial, optimize = pytest.importorskip("scipy.spatial"), pytest.importorskip("scipy.optimize")
    a, b = (np.float64(corners).reshape(-1, 2) for corners in (a, b))
    if (a.min(axis=0) >= b.max(axis=0)).any() or (b.min(axis=0) >= a.max(axis=0)).any():
        return 0
    hulls = spatial.ConvexHull(a), spatial.ConvexHull(b)
    sides = np.vstack([hull.equations for hull in hulls])
    # The centre and the radius of the largest circle that lies in both.
    limits = np.column_stack([sides[:, :2], np.ones(len(sides))])
    *centre, radius = optimize.linprog([0, 0, -1], limits, -sides[:, 2], bounds=(None, None)).x
    if radius < 1e-6:
        return 0
    shared = spatial.ConvexHull(
        spatial.HalfspaceIntersection(sides, np.array(centre)).intersections
    ).volume
    return shared / (hulls[0].volume + hulls[1].volume - shared)


def oriented_figures(truth, results):
    """pycocotools' figures for 1,000 detections, with the overlaps of convex outlines."""

    def corners(one):
        return one["poly"] if "poly" in one else outline(one["rbox"])

    def overlaps(image, category):
        found = sorted(scorer._dts[image, category], key=lambda one: -one["score"])[:1000]
        labelled = [corners(one) for one in scorer._gts[image, category]]
        return np.array([[convex_iou(a, b) for b in labelled] for a in map(corners, found)])

    with contextlib.redirect_stdout(io.StringIO()):
        # pycocotools takes a detection's area from its `bbox`.
        scorer = _scorer(
            truth, [one | {"bbox": [0, 0, *one["rbox"][2:4]]} for one in results], "bbox"
        )
        scorer.computeIoU, scorer.params.maxDets = overlaps, [1000]
        scorer.evaluate()
        scorer.accumulate()
    precision, recall = scorer.eval["precision"], scorer.eval["recall"]
    parts = {
        "AP": precision[..., 0, 0],
        "AP50": precision[0, ..., 0, 0],
        "APm": precision[..., 2, 0],
    }
    parts |= {"AP75": precision[5, ..., 0, 0], "AR1000": recall[..., 0, 0]}
    return {name: values[values > -1].mean() for name, values in parts.items()}


def expected(truth, results, kind="bbox", sigmas=None):
    """pycocotools' figures, to be compared within 1e-6."""
    names, stats = (
        KEYPOINT_NAMES if kind == "keypoints" else NAMES,
        evaluate(truth, results, kind, sigmas).stats,
    )
    return pytest.approx(dict(zip(names, stats, strict=True)), abs=1e-6)


def figures(score, kind="bbox"):
    """COCO's figures among what `eval --json` prints."""
    return {name: score[name] for name in (KEYPOINT_NAMES if kind == "keypoints" else NAMES)}


def rectangle(corners):
    left, top, right, bottom = corners
    return [left, top, right - left, bottom - top]


def as_result(found: Any, kind: str) -> dict[str, Any]:
    """Only what `kind` scores, since pycocotools takes the areas from `bbox` wherever that is."""
    if kind == "keypoints":
        return {"keypoints": np.ravel(found["keypoints"]).tolist()}
    if kind == "obb":
        return {"rbox": np.float64(found["rbox"]).tolist()}
    return {"segmentation": found["mask"]} if kind == "segm" else {"bbox": rectangle(found["box"])}


def as_results(truth: Any, lines: Any, kind: str = "bbox") -> list[dict[str, Any]]:
    """Lines of `detect` as COCO results. Frames and classes that `truth` lacks are left out."""
    images = {image["file_name"]: image["id"] for image in truth["images"]}
    classes = {category["name"]: category["id"] for category in truth["categories"]}
    return [
        {
            "image_id": images[Path(line["source"]).name],
            "category_id": classes[found["class_name"]],
            **as_result(found, kind),
            "score": found["score"],
        }
        for line in lines
        for found in line["detections"]
        if Path(line["source"]).name in images and found["class_name"] in classes
    ]


def hard_case(seed):
    """Truth and results on a coarse grid, where scores, overlaps and areas tie and meet each bound.

    It has crowds, empty images, a class with no truth, flat boxes, and over 100 boxes of one class.
    """
    rng = random.Random(seed)

    def box():
        sides = [rng.choice([0, 8, 16, 32, 32, 40, 64, 96, 96, 128, 160]) for _ in "wh"]
        return [8 * rng.randrange(10), 8 * rng.randrange(10), *sides]

    images, annotations, results = rng.sample(range(1000), 14), [], []
    for image in images:
        found = [(rng.choice([3, 7, 1, 20]), box()) for _ in range(rng.choice([0, 2, 6]))]
        for _ in range(rng.choice([0, 1, 4, 12])):
            category, bbox = rng.choice([3, 7, 1]), box()
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": category,
                    "bbox": bbox,
                    "area": bbox[2] * bbox[3] * rng.choice([1, 1, 0.5]),
                    "iscrowd": int(rng.random() < 0.15),
                }
            )
            for _ in range(rng.choice([0, 1, 1, 1, 2, 3] * 8 + [130])):
                found.append((category, [value + rng.choice([0, 0, 0, 4, 8]) for value in bbox]))
        results += [
            {"image_id": image, "category_id": name, "bbox": bbox, "score": rng.randrange(11) / 10}
            for name, bbox in found
        ]
    rng.shuffle(results)
    truth = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 320, "height": 320} for n in images],
        "categories": [{"id": n, "name": f"class {n}"} for n in (7, 20, 1, 3)],
        "annotations": annotations,
    }
    return truth, results


def track_figures(truth, found):
    """motmetrics' figures at IoU 0.5. Rows are frame, id, left, top, width, height."""
    motmetrics = pytest.importorskip("motmetrics")
    truth, found = (np.array(rows, float)[:, :6] for rows in (truth, found))
    events = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth[:, 0], found[:, 0]):
        objects, tracks = truth[truth[:, 0] == frame], found[found[:, 0] == frame]
        overlap = mask.iou(objects[:, 2:].copy(), tracks[:, 2:].copy(), [0] * len(tracks))
        distance = 1 - np.reshape(overlap, (len(objects), len(tracks)))
        distance[distance > 0.5] = np.nan
        events.update(objects[:, 1], tracks[:, 1], distance, frameid=int(frame))
    names = {"MOTA": "mota", "IDF1": "idf1", "switches": "num_switches"}
    names |= {"misses": "num_misses", "false_positives": "num_false_positives"}
    table = motmetrics.metrics.create().compute(events, metrics=list(names.values()))
    return {ours: float(table[theirs].iloc[0]) for ours, theirs in names.items()}
