"""Which camera of a parameter file a bag's topic is, and the positions that `detect` prints."""

import json

import pytest

from support import REPO, bags, depth, rectangles

np = bags.np
SIZE, FOCAL = (640, 240), 500


def calibrated(place, files, depth_mm=None):
    """A camera under `place` with its calibration, and perhaps depth that is recorded late."""
    entries = [bags.camera_info(f"{place}/camera_info", bags.stamp(0), *SIZE, FOCAL)]
    entries += bags.camera(files, f"{place}/image/compressed")
    for at in range(len(files) if depth_mm else 0):
        pixels = np.full(SIZE[::-1], depth_mm + 1000 * at, np.uint16)
        entries.append(
            bags.raw(f"{place}/depth", bags.stamp(at), pixels, "16UC1", delay=15 * 10**7)
        )
    return entries


@pytest.fixture
def write_bag(tmp_path):
    def write(entries, name="drive.mcap"):
        return bags.write_mcap(tmp_path / name, sorted(entries, key=lambda one: one.log_time))

    return write


@pytest.fixture
def config(tmp_path):
    def write(**parameters):
        (tmp_path / "robot.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
        return tmp_path / "robot.yaml"

    return write


def test_camera_whose_image_topic_ends_in_compressed_keeps_its_settings(
    on_cpu, street, write_bag, config, tmp_path
):
    own = {"image_topic": "/cam7/image/compressed", "transport": "compressed", "locate": "depth"}
    bag, out = write_bag(calibrated("/cam7", street[:2], 2000)), tmp_path / "out.mcap"
    on_cpu("replay", bag, "--output", out, "--config", config(cameras=["rear"], rear=own))
    placed = bags.read(out)["/cam7/detections_3d"]
    assert [array.detections[0].bbox.center.position.z for _, array in placed] == [2, 3]


def test_bag_that_matches_no_camera_is_said_to(on_cpu, street, write_bag, tmp_path):
    bag, out = write_bag(calibrated("/other", street[:1])), tmp_path / "out.mcap"
    vehicle = REPO / "config/vehicle.yaml"
    stderr = on_cpu("replay", bag, "--output", out, "--config", vehicle, check=2).stderr
    assert "no camera matches /other/image/compressed" in stderr
    assert "/sensors/front/image_raw" in stderr and "camera_height is 0" not in stderr
    assert not out.exists()


@pytest.mark.parametrize("shared_height", [0.0, 1.5])
def test_further_topic_beside_the_cameras_runs_with_a_warning(
    on_cpu, street, write_bag, config, tmp_path, shared_height
):
    bag = write_bag(calibrated("/front", street[:1]) + calibrated("/other", street[:1]))
    shared = {"locate": "ground", "camera_pitch": 0.5, "camera_height": shared_height}
    robot = config(cameras=["front"], front={"camera_height": 1.0}, **shared)
    log = on_cpu("replay", bag, "--output", tmp_path / "out.mcap", "--config", robot).stderr
    assert "warning: no camera matches /other/image/compressed" in log
    topics = bags.read(tmp_path / "out.mcap")
    assert {"/front/detections_3d", "/other/detections"} <= set(topics)
    assert ("/other/detections_3d" in topics) == (shared_height > 0)


def test_detect_gives_each_box_of_each_bag_its_position(on_cpu, street, write_bag):
    first = write_bag(calibrated("/cam", street[:3], 2000), "first.mcap")
    second = write_bag(calibrated("/cam", street[:3], 7000), "second.mcap")
    lines = on_cpu("detect", first, second, "--locate", "depth").lines
    assert [line["frame"] for line in lines] == [0, 1, 2] * 2
    for line, metres in zip(lines, [2, 3, 4, 7, 8, 9], strict=True):
        rectangles.street(line["frame"], SIZE).assert_found(line["detections"])
        for found in line["detections"]:
            pixel = np.reshape(found["box"], (2, 2)).mean(axis=0) - np.divide(SIZE, 2)
            assert found["position"] == pytest.approx([*(pixel / FOCAL * metres), metres])


def test_detect_keeps_a_box_that_has_no_position_and_says_why(on_cpu, street, write_bag):
    bag = write_bag(calibrated("/cam", street[:2]))
    run = on_cpu("detect", bag, "--locate", "ground", "--camera-height", 1, "--camera-pitch", -0.6)
    assert [len(line["detections"]) for line in run.lines] == [5, 5]
    assert "position" not in run.stdout and "10 times: a box ends above the horizon" in run.stderr


def test_locate_on_pictures_is_refused_as_a_flag_and_warned_of_in_a_file(on_cpu, street, config):
    assert "has no calibration" in on_cpu("detect", street[0], "--locate", "depth", check=2).stderr
    run = on_cpu("detect", street[0], "--config", config(locate="depth"))
    assert len(run.lines) == 1 and f"warning: {street[0]} has no calibration" in run.stderr


def with_packed_depth(street, topic, format, damage=lambda data: data):
    """Three metres everywhere, with steps of a centimetre and holes."""
    steps = np.random.default_rng(0).choice([2.99, 3, 3, 3, 3.01, 0, 0], SIZE[::-1])
    data = damage(depth.compress(steps, format))
    return [*calibrated("/cam", street[:1]), bags.compressed(topic, bags.stamp(0), data, format)]


@pytest.mark.parametrize(
    ("format", "topic", "setting"),
    [
        ("16UC1; compressedDepth png", "/cam/depth/compressedDepth", "depth"),
        ("16UC1; compressedDepth", "/d/compressedDepth", "/d"),
        ("16UC1; compressedDepth rvl", "/d/compressedDepth", "/d/compressedDepth"),
        ("32FC1; compressedDepth png", "/cam/d/compressedDepth", "d/compressedDepth"),
        ("32FC1; compressedDepth rvl", "/cam/depth/compressedDepth", "depth"),
        ("16UC1; png compressed", "/d/compressed", "/d/compressed"),
    ],
)
def test_compressed_depth_is_read(on_cpu, street, write_bag, format, topic, setting):
    bag = write_bag(with_packed_depth(street, topic, format))
    (line,) = on_cpu("detect", bag, "--locate=depth", "--depth-topic", setting).lines
    assert [one["position"][2] for one in line["detections"]] == pytest.approx([3] * 5, abs=1e-3)


@pytest.mark.parametrize(
    ("format", "damage", "cause"),
    [
        ("16UC1; compressedDepth rvl", lambda data: data[:-99], "cut off"),
        ("16UC1; compressedDepth rvl", lambda data: data[:12] + b"\xff" * 99, "over the limit"),
        ("16UC1; compressedDepth png", lambda data: data[:-99], "PNG"),
        ("8UC1; compressedDepth png", lambda data: data, "`8UC1; compressedDepth png`"),
    ],
)
def test_compressed_depth_that_cannot_be_read_gives_no_position(
    on_cpu, street, write_bag, format, damage, cause
):
    bag = write_bag(with_packed_depth(street, "/cam/depth/compressedDepth", format, damage))
    run = on_cpu("detect", bag, "--locate=depth")
    assert '"position"' not in run.stdout and cause in run.stderr


def test_a_recorded_bag_with_compressed_depth_gives_positions(on_cpu, testdata, tmp_path):
    words = [
        "--locate=depth",
        "--depth-topic=/cam/aligned_depth_to_color/image_raw/compressedDepth",
    ]
    on_cpu(
        "replay", testdata("faults/compressed_depth_bag"), *words, "--output", tmp_path / "o.mcap"
    )
    assert len(bags.read(tmp_path / "o.mcap")["/cam/color/detections_3d"]) == 1
