"""`tiles`: small objects are found, and one that a seam cuts comes out once and whole."""

import random

import pytest

from support import matching, mosaics, rectangles, turns
from support.oracles import cv2, np
from support.rectangles import Scene, box

# Each of 4 by 3 tiles is 320 pixels square, as the model's input is, and they start 256 apart.
SIZE, TILES = (1088, 832), "--tiles=4,3"


def scattered(seed):
    """Boxes on and beside every seam. Many are too small for the whole frame's picture."""
    rng, boxes = random.Random(seed), []
    for left in range(rng.randrange(110), SIZE[0] - 110, 110):
        for top in range(rng.randrange(110), SIZE[1] - 110, 110):
            sides = rng.choice([(20, 20), (90, 20), (20, 90), (90, 90), (40, 60)])
            boxes.append(box(rng.choice(["car", "bus"]), rng.uniform(0.4, 0.9), left, top, *sides))
    return Scene(boxes, SIZE, seed)


@pytest.fixture
def model(small_model):
    """It takes a picture's edge for a rectangle's, and so reports pieces as real models do."""
    return small_model


@pytest.mark.parametrize(("rotation", "batch"), [(0, 1), (0, 3), (90, 2)])
def test_each_object_comes_out_once_and_whole(cli, model, backend, tmp_path, rotation, batch):
    scenes = [scattered(seed) for seed in range(7)]
    files = rectangles.save(scenes, tmp_path, ".png")
    flags = "--backends", backend, "--rotation", rotation, "--max-batch", batch
    for scene, line in zip(scenes, cli.detect(model, *files, TILES, *flags), strict=True):
        scene.assert_found(line["detections"])
        scores = [found["score"] for found in line["detections"]]
        assert scores == sorted(scores, reverse=True)
    (plain,) = cli.detect(model, files[0], *flags)
    assert len(plain["detections"]) < len(scenes[0].boxes) * 0.8


def test_object_that_is_larger_than_the_network_can_see_in_a_tile_is_found(cli, model, tmp_path):
    scene = Scene([box("bus", 0.8, 200, 180, 300, 280), box("car", 0.6, 800, 600, 20, 20)], SIZE)
    frame, roi = turns.inset(scene.picture(), 101, 33)
    cv2.imwrite(str(tmp_path / "frame.png"), frame)
    (line,) = cli.detect(model, tmp_path / "frame.png", TILES, roi, "--backends=cpu")
    for one in scene.boxes:
        one["box"] = np.add(one["box"], [101, 33] * 2).tolist()
    scene.assert_found(line["detections"])


def test_max_detections_counts_for_the_whole_frame(cli, model, tmp_path):
    (file,) = rectangles.save([scattered(0)], tmp_path, ".png")
    everything, best = (
        cli.detect(model, file, TILES, "--backends=cpu", "--max-detections", most)[0]["detections"]
        for most in (100, 12)
    )
    assert len(best) == 12 < len(everything)
    matching.assert_match(best, everything[:12])


def test_tracks_go_on_across_seams(cli, model, tmp_path):
    scenes = [
        Scene([box("car", 0.8, 150 + 9 * at, 240 + 3 * at, 90, 22)], SIZE) for at in range(24)
    ]
    rectangles.save(scenes, tmp_path, ".png")
    lines = cli.detect(model, tmp_path, TILES, "--tracking", "--rotation=270", "--backends=cpu")
    assert [[found.get("track_id") for found in line["detections"]] for line in lines] == [[1]] * 24


def test_tiles_recover_most_of_the_ap_of_the_photos_in_4k_mosaics(cli, testdata, backend, tmp_path):
    model, made = testdata("models/yolov8n.onnx"), mosaics.Mosaics(testdata("coco"), tmp_path)
    flags = *mosaics.PROTOCOL, "--backends", backend
    alone = made.ap(cli.detect(model, *made.photos, *flags))
    lines = cli.detect(model, *made.files, *flags, "--tiles=6,4", "--max-detections=2400")
    assert made.ap_in_mosaics(lines) >= 0.8 * alone
