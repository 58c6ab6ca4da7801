"""Points that OpenCV projects through each lens come back from `replay --locate`."""

import pytest

from support import bags, puppet

cv2, np = puppet.cv2, puppet.np

SENSOR = (1280, 720)
K = np.array([[620.0, 0, 655], [0, 610, 345], [0, 0, 1]])
LENSES = {
    "plumb_bob": [-0.28, 0.09, 0.001, -0.002, -0.012],
    "rational_polynomial": [0.55, -2.6, 0.0008, -0.0003, 1.5, 0.43, -2.42, 1.43],
    "equidistant": [-0.04, 0.02, -0.01, 0.002],
}
# Binning, and the region of interest as left, top, width and height.
WINDOWS = {"whole": (1, (0, 0, *SENSOR)), "binned and cropped": (2, (80, 40, 1120, 640))}


class Camera:
    def __init__(self, lens, window="whole"):
        self.lens, (self.binning, self.roi) = lens, WINDOWS[window]
        self.size = self.roi[2] // self.binning, self.roi[3] // self.binning

    def project(self, *points):
        project = cv2.fisheye.projectPoints if self.lens == "equidistant" else cv2.projectPoints
        still, d = np.zeros(3), np.array(LENSES[self.lens])
        pixels = project(np.array([points], float), still, still, K, d)[0].reshape(-1, 2)
        return (pixels - self.roi[:2]) / self.binning

    def info(self, k=K):
        left, top, width, height = self.roi
        roi = bags.STORE.types["sensor_msgs/msg/RegionOfInterest"](left, top, height, width, False)
        fields = {
            "width": SENSOR[0],
            "height": SENSOR[1],
            "distortion_model": self.lens,
            "roi": roi,
        }
        fields |= {"binning_x": self.binning, "binning_y": self.binning, "k": k.ravel()}
        fields |= {"d": np.array(LENSES[self.lens]), "r": np.eye(3).ravel(), "p": np.zeros(12)}
        return bags.entry("/front/camera_info", "CameraInfo", bags.stamp(0), **fields)

    def frame(self, boxes):
        rows = [[*box, 0.9 - at / 100, 0] for at, box in enumerate(boxes)]
        picture = puppet.png(rows, self.size)
        return bags.compressed("/front/image/compressed", bags.stamp(0), picture)


@pytest.fixture
def locate(puppeteer, tmp_path):
    """Replays one frame, and gives its 2D results, its 3D results or None, and the log."""

    def locate(entries, *flags):
        bag, out = bags.write_mcap(tmp_path / "in.mcap", entries), tmp_path / "out.mcap"
        log = puppeteer("replay", bag, "--output", out, "--tracking", "--locate", *flags).stderr
        topics = bags.read(out)
        ((_, flat),) = topics["/front/detections"]
        placed = [array for _, array in topics.get("/front/detections_3d", [])]
        assert all(array.header == flat.header for array in placed)
        return flat.detections, placed[0].detections if placed else None, log

    return locate


def assert_at(found, point):
    centre, pose = found.bbox.center.position, found.results[0].pose
    error = np.linalg.norm(np.subtract([centre.x, centre.y, centre.z], point))
    assert error < 0.01 * np.linalg.norm(point), (centre, point)
    assert pose.pose.position == centre and found.bbox.size.z == 0
    covariance = pose.covariance.reshape(6, 6)
    assert np.allclose(covariance, covariance.T) and np.linalg.eigvalsh(covariance).min() > 0


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize(("window", "encoding"), [*zip(WINDOWS, ["32FC1", "16UC1"], strict=True)])
def test_depth_with_holes_that_comes_late_gives_each_point(locate, lens, window, encoding):
    camera, rng = Camera(lens, window), np.random.default_rng(1)
    points = [[0, 0, 3], [-2.8, -1.4, 4], [8, 4, 11], [-25, 14, 40], [1.2, -0.7, 2], [3, 9, 25]]
    depth, boxes = np.full(camera.size[::-1], 60, np.float32), []
    for x, y, z in points:
        # A board that faces the camera, 6% of its depth wide and 10% high.
        w, h = 0.03 * z, 0.05 * z
        centre, left, right, top, bottom = camera.project(
            [x, y, z], [x - w, y, z], [x + w, y, z], [x, y - h, z], [x, y + h, z]
        )
        half = np.array([right[0] - left[0], bottom[1] - top[1]]) / 2
        boxes.append([*(centre - half), *(centre + half)])
        cv2.ellipse(depth, (centre, 2 * half, 0), z, cv2.FILLED)
    depth[rng.random(depth.shape) < 0.4] = np.nan if encoding == "32FC1" else 0
    pixels = depth if encoding == "32FC1" else (depth * 1000).astype(np.uint16)
    late = bags.raw("/front/depth", bags.stamp(0), pixels, encoding, delay=400_000_000)

    flat, placed, _ = locate([camera.info(), camera.frame(boxes), late], "depth")
    assert [one.id for one in placed] == [one.id for one in flat] == list("123456")
    for found, point in zip(placed, points, strict=True):
        assert_at(found, point)
        size = found.bbox.size
        assert [size.x, size.y] == pytest.approx([0.06 * point[2], 0.1 * point[2]], rel=0.05)


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize(("window", "pitch"), [*zip(WINDOWS, [0.0, 0.25], strict=True)])
def test_the_ground_gives_the_centre_of_each_upright_object(locate, lens, window, pitch):
    camera, height, tall = Camera(lens, window), 1.6, 1.1
    down = np.array([0, np.cos(pitch), np.sin(pitch)])
    ahead = np.array([0, -np.sin(pitch), np.cos(pitch)])
    places = [(0, 4), (-3, 5), (5, 8), (-9, 14), (2, 30), (30, 50)]
    feet = [[side, 0, 0] + height * down + away * ahead for side, away in places]
    boxes = []
    for foot in feet:
        (x, bottom), (_, top) = camera.project(foot, foot - tall * down)
        boxes.append([x - (bottom - top) / 5, top, x + (bottom - top) / 5, bottom])
    flags = ["ground", "--camera-height", height, "--camera-pitch", pitch]
    _, placed, _ = locate([camera.info(), camera.frame(boxes)], *flags)
    for found, foot in zip(placed, feet, strict=True):
        assert_at(found, foot - tall / 2 * down)
        assert found.bbox.size.y == pytest.approx(tall, rel=0.03)


@pytest.mark.parametrize("cause", ["no calibration", "no valid depth", "above the horizon"])
def test_a_box_with_no_position_is_still_reported_in_2d_and_the_log_says_why(locate, cause):
    camera = Camera("plumb_bob")
    holes = bags.raw("/front/depth", bags.stamp(0), np.zeros((72, 128), np.uint16), "16UC1")
    info = camera.info(0 * K if cause == "no calibration" else K)
    mode = "depth" if cause == "no valid depth" else "ground"
    entries = [info, camera.frame([[600, 100, 700, 300]]), holes]
    flat, placed, log = locate(entries, mode, "--camera-height", 1.5)
    assert len(flat) == 1 and not placed and cause in log
    assert (placed is None) == (cause == "no calibration")
