"""When two sets of detections count as the same result.

A box is a dict as `trt_detector detect` prints it: `class_index`, `score`, and `box` as corners.
Each box well above the score threshold needs a partner on the other side. Boxes close to the
threshold need none, since rounding may put them on either side of it.
"""

THRESHOLD_MARGIN = 0.05
MIN_IOU = 0.9
SCORE_TOLERANCE = 0.03
POOLED_SHARE = 0.95
# A near tie that NMS settles the other way costs up to four boxes. In this many photos, that is 1%.
POOLED_PHOTOS = 48


def iou(a, b):
    """Intersection over union of two boxes given as corners."""
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / union if union > 0 else 0.0


def _confident(boxes, threshold):
    return [box for box in boxes if box["score"] >= threshold + THRESHOLD_MARGIN]


def unmatched(boxes, others, threshold=0.25, also=None):
    """Those of `boxes` that need a partner in `others` and have none. `also` tests each pair."""
    return [
        box
        for box in _confident(boxes, threshold)
        if not any(
            other["class_index"] == box["class_index"]
            and abs(other["score"] - box["score"]) <= SCORE_TOLERANCE
            and iou(other["box"], box["box"]) >= MIN_IOU
            and (also is None or also(box, other))
            for other in others
        )
    ]


def assert_match(got, expected, threshold=0.25):
    """One frame: every box has its partner, both ways. Two empty results match."""
    extra, missing = unmatched(got, expected, threshold), unmatched(expected, got, threshold)
    assert not extra and not missing, f"not expected: {extra}\nnot found: {missing}"


def assert_pooled_match(frames_got, frames_expected, threshold=0.25, share=POOLED_SHARE, also=None):
    """Several frames, across resize code, JPEG code or precisions: `share` of the boxes match.

    Returns the share that did. Frames with no box to compare prove nothing, and fail.
    """
    total, lonely = 0, []
    for frame, (got, expected) in enumerate(zip(frames_got, frames_expected, strict=True)):
        for side, boxes, others in (("not expected", got, expected), ("not found", expected, got)):
            total += len(_confident(boxes, threshold))
            lonely += [(frame, side, box) for box in unmatched(boxes, others, threshold, also)]
    assert total > 0, "neither side has a box to compare"
    matched = 1 - len(lonely) / total
    assert matched >= share, f"{matched:.1%} of {total} boxes match; the others: {lonely}"
    return matched
