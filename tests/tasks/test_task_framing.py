"""Masks, keypoints and oriented boxes under `rotation`, `roi` and `tiles`."""

import pytest
import task_oracles
from task_models import Design, cv2, np, picture

from support import REPO, matching, scoring, turns

DESIGNS = [Design("segment"), Design("pose"), Design("obb")]


def as_sent(found, size, rotation, shift, frame):
    """One of the oracle's detections in the upright picture, in a frame of this shape."""
    moved = found | {"box": turns.box_as_sent(found["box"], size, rotation, shift)}
    if "mask" in found:
        own, pixels = (
            turns.as_sent(task_oracles.decode(found["mask"]), rotation),
            np.zeros(frame, bool),
        )
        pixels[shift[1] :, shift[0] :][: own.shape[0], : own.shape[1]] = own
        moved["mask"] = task_oracles.encode(pixels)
    if "keypoints" in found:
        places = turns.points_as_sent(found["keypoints"][:, :2], size, rotation) + shift
        moved["keypoints"] = np.hstack([places, found["keypoints"][:, 2:]])
    if "rbox" in found:
        corners = turns.points_as_sent(scoring.outline(found["rbox"]), size, rotation) + shift
        centre, sides, degrees = cv2.minAreaRect(np.float32(corners))
        moved["rbox"] = [*centre, *sides, np.radians(degrees)]
    return moved


@pytest.mark.parametrize("rotation", [0, *turns.ROTATIONS])
@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.task)
def test_turned_part_of_a_frame_gives_the_upright_pictures_results(
    cli, seeded, saved, backend, design, rotation
):
    model, upright = seeded(design), [picture(seed) for seed in range(3)]
    frames, rois = zip(
        *(turns.inset(turns.as_sent(one, rotation), 45, 7) for one in upright), strict=True
    )
    flags = "--backends", backend, "--precision=fp32", "--rotation", rotation, rois[0]
    lines = cli.detect(model, *saved(frames), *flags)
    place = upright[0].shape[1::-1], rotation, (45, 7), frames[0].shape[:2]
    expected = [
        [as_sent(one, *place) for one in task_oracles.detect(model, design, own)] for own in upright
    ]
    task_oracles.assert_match(
        [line["detections"] for line in lines], expected, matching.POOLED_SHARE
    )


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.task)
def test_what_a_tile_finds_is_in_the_frames_pixels(cli, seeded, saved, backend, design):
    # The last of 2 by 2 tiles is the network's size, and alone shows a patch of colour.
    model, tile = seeded(design), np.full((128, 160, 3), 114, np.uint8)
    tile[56:104, 64:128] = picture(0, (64, 48))
    frame = np.pad(tile, [(102, 0), (128, 0), (0, 0)], constant_values=114)
    flags = "--backends", backend, "--precision=fp32", "--tiles=2,2"
    (line,) = cli.detect(model, *saved([frame]), *flags)
    place = (160, 128), 0, (128, 102), frame.shape[:2]
    expected = [as_sent(one, *place) for one in task_oracles.detect(model, design, tile)]
    lost = matching.unmatched(expected, line["detections"], also=task_oracles.same_shape)
    # A few give way to a better box of the whole frame.
    assert len(expected) > 8 and len(lost) <= len(expected) / 4


def test_people_who_are_cut_by_seams_get_whole_masks(cli, testdata, backend):
    photo, model = REPO / "docs/poses.webp", testdata("tasks/models/yolov8n-seg.onnx")
    flags = "--backends", backend, "--classes=person", "--score-threshold=0.5"
    whole, tiled = (cli.detect(model, photo, *flags, *more)[0] for more in ([], ["--tiles=2,2"]))
    overlaps = scoring.mask.iou(
        *([one["mask"] for one in own["detections"]] for own in (whole, tiled)),
        [0] * len(tiled["detections"]),
    )
    assert len(whole["detections"]) and ((overlaps > 0.75).sum(axis=1) == 1).all(), overlaps
