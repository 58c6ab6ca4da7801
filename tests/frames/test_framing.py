"""`rotation`, `roi` and `ignore_mask`, and the settings that each camera has for itself."""

import pytest

from support import bags, matching, oracles, rectangles, turns
from support.oracles import cv2, np
from support.rectangles import Scene, box


@pytest.fixture
def detect(cli, small_model, backend, tmp_path):
    """`detect(picture, *flags)` gives the finished command."""

    def detect(picture, *flags, check=0):
        cv2.imwrite(str(tmp_path / "frame.png"), picture)
        words = "--model", small_model, "--backends", backend, tmp_path / "frame.png"
        return cli("detect", *words, *flags, check=check)

    return detect


@pytest.mark.parametrize("rotation", [0, *turns.ROTATIONS])
def test_boxes_are_in_the_pixels_of_the_frame_as_it_is_sent(detect, rotation):
    scene = rectangles.still(0)
    frame, roi = turns.inset(turns.as_sent(scene.picture(), rotation), 37, 12)
    (line,) = detect(frame, "--rotation", rotation, roi).lines
    assert (line["height"], line["width"]) == frame.shape[:2]
    for one in scene.boxes:
        one["box"] = turns.box_as_sent(one["box"], scene.size, rotation, (37, 12))
    scene.assert_found(line["detections"])


@pytest.mark.parametrize("rotation", turns.ROTATIONS)
def test_turned_photos_give_the_upright_photos_boxes(
    cli, testdata, photos, backend, tmp_path, rotation
):
    model, expected = testdata("models/yolov8n.onnx"), []
    for path in photos(matching.POOLED_PHOTOS):
        photo = cv2.imread(str(path))
        cv2.imwrite(str(tmp_path / f"{path.stem}.bmp"), turns.as_sent(photo, rotation))
        expected.append(oracles.yolov8(model, photo))
        for one in expected[-1]:
            one["box"] = turns.box_as_sent(one["box"], photo.shape[1::-1], rotation)
    lines = cli.detect(model, tmp_path, "--rotation", rotation, "--backends", backend)
    matching.assert_pooled_match([line["detections"] for line in lines], expected)


def test_roi_gives_the_boxes_of_the_cropped_photos(cli, testdata, photos, backend, tmp_path):
    model, expected = testdata("models/yolov8n.onnx"), []
    for path in photos(matching.POOLED_PHOTOS):
        photo = cv2.resize(cv2.imread(str(path)), (640, 480))
        cv2.imwrite(str(tmp_path / f"{path.stem}.bmp"), photo)
        expected.append(oracles.yolov8(model, photo[51:452, 83:600]))
        for one in expected[-1]:
            one["box"] = np.add(one["box"], [83, 51] * 2)
    lines = cli.detect(model, tmp_path, "--roi=83,51,517,401", "--backends", backend)
    matching.assert_pooled_match([line["detections"] for line in lines], expected)


@pytest.mark.parametrize("shrunk", [1, 8])
def test_box_that_is_mostly_on_black_is_dropped_and_takes_no_place(detect, tmp_path, shrunk):
    # 45%, 55% and none of them lie left of x = 160.
    kept = [box("car", 0.8, 124, 40, 80, 80), box("bus", 0.5, 400, 300, 80, 80)]
    scene = Scene([*kept, box("person", 0.9, 116, 300, 80, 80)], (640, 480))
    mask = np.full((480 // shrunk, 640 // shrunk), 255, np.uint8)
    mask[:, : 160 // shrunk] = 0
    cv2.imwrite(str(tmp_path / "mask.jpg"), mask)
    flags = "--ignore-mask", tmp_path / "mask.jpg", "--max-detections=2"
    for more in ([], ["--rotation=90", "--roi=20,10,600,450"]):
        (line,) = detect(scene.picture(), *flags, *more).lines
        Scene(kept, scene.size).assert_found(line["detections"])


@pytest.mark.parametrize(
    ("flag", "code", "cause"),
    [
        ("--rotation=45", 2, "rotation: expected 0, 90, 180 or 270"),
        ("--rotation=-90", 2, "rotation: expected 0, 90, 180 or 270"),
        ("--roi=1,2,3", 2, "roi: expected x, y, a width and a height"),
        ("--roi=-1,2,3,4", 2, "roi: expected x, y, a width and a height"),
        ("--roi=1,2,0,4", 2, "roi: neither the width nor the height may be 0"),
        ("--roi=4294967295,0,9,9", 2, "roi: 4294967295 is outside the range"),
        ("--roi=600,0,41,480", 3, "the roi [600, 0, 41, 480] leaves the 640x480 frame"),
        ("--tiles=1,2,3", 2, "columns and rows, as whole numbers"),
        ("--tiles=0,2", 2, "tiles: neither the columns nor the rows may be 0"),
        ("--tiles=8,8", 2, "is 64, over the limit of 63"),
        ("--max-rate-hz=-1", 2, "max_rate_hz: -1.0 is outside the range"),
        ("--ignore-mask={}/none.png", 1, "ignore_mask: cannot"),
        ("--ignore-mask={}/ones.png", 1, "this ignore_mask is all black"),
        ("--ignore-mask={}/tall.png", 3, "has another shape: 480x640"),
    ],
)
def test_setting_that_cannot_be_met_is_named(detect, tmp_path, flag, code, cause):
    cv2.imwrite(str(tmp_path / "ones.png"), np.ones((480, 640), np.uint8))
    cv2.imwrite(str(tmp_path / "tall.png"), np.full((640, 480), 255, np.uint8))
    run = detect(rectangles.still(0).picture(), flag.format(tmp_path), check=code)
    assert cause in run.stderr and not run.stdout


def test_each_camera_of_a_bag_has_its_own_settings(cli, small_model, backend, tmp_path):
    scene, names = rectangles.street(), ["all", "strict", "cars", "slow", "off", "side", "wrong"]
    (tmp_path / "robot.yaml").write_text(f"""/**:
      ros__parameters:
        cameras: [{", ".join(names)}]
        strict: {{score_threshold: 0.9, class_thresholds: [truck=0.3]}}
        cars: {{classes: [car]}}
        slow: {{max_rate_hz: 2.5}}
        "off": {{enabled: false}}
        side: {{rotation: 90, tiles: [2, 1], classes: [car, truck]}}
        wrong: {{roi: [0, 0, 999, 9]}}
        max_detections: 2
    """)
    entries = [
        bags.raw(f"/{name}/image", bags.stamp(0) + frame * 10**8, scene.picture())
        for frame in range(9)
        for name in names
    ]
    words = "--model", small_model, "--backends", backend, "--config", tmp_path / "robot.yaml"
    run = cli("detect", *words, bags.write_mcap(tmp_path / "in.mcap", entries), check=3)
    car, first, second, _, truck = scene.boxes
    expected = {
        "all": (range(9), [first, second]),
        "strict": (range(9), [first, truck]),
        "cars": (range(9), [car]),
        "slow": ([0, 4, 8], [first, second]),
        "side": (range(9), [car, truck]),
    }
    assert {line["topic"].split("/")[1] for line in run.lines} == set(expected)
    for name, (frames, boxes) in expected.items():
        lines = [line for line in run.lines if line["topic"] == f"/{name}/image"]
        assert [line["frame"] for line in lines] == list(frames)
        for line in lines:
            Scene(boxes, scene.size).assert_found(line["detections"])
    assert "15 frames were left out" in run.stderr and "39 processed, 9 rejected" in run.stderr


def test_a_cameras_wrong_class_is_named_with_the_camera(detect, tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text("/**:\n  ros__parameters: {cameras: [rear], rear: {classes: [persn]}}\n")
    run = detect(rectangles.still(0).picture(), "--config", config, check=2)
    assert "rear.classes: the model has no class `persn`" in run.stderr
