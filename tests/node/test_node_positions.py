"""Tracks and 3D positions through the live node, against OpenCV's camera models."""

import pytest
from node_rig import BEST_EFFORT, LATCHED, WARN, boxes, cv2, header, image, np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from vision_msgs.msg import Detection3DArray

from support import depth

K = np.array([[300.0, 0, 195], [0, 290, 140], [0, 0, 1]])
LENSES = {
    "plumb_bob": [-0.25, 0.08, 0.002, -0.001, 0.0],
    "rational_polynomial": [0.4, -0.1, 0.001, 0.002, 0.01, 0.7, -0.05, 0.02],
    "equidistant": [-0.04, 0.02, -0.01, 0.002],
}


def calibration(lens):
    """`P` is all zeros, as some drivers leave it."""
    return CameraInfo(width=384, height=288, distortion_model=lens, d=LENSES[lens], k=K.flatten())


def ray(lens, x, y):
    """The point at depth 1 that OpenCV projects onto this pixel."""
    model = cv2.fisheye if lens == "equidistant" else cv2
    point = np.append(model.undistortPoints(np.array([[[x, y]]]), K, np.array(LENSES[lens])), 1)
    back = model.projectPoints(
        point.reshape(1, 1, 3), np.zeros(3), np.zeros(3), K, np.array(LENSES[lens])
    )[0]
    assert back.flatten() == pytest.approx([x, y], abs=0.1)
    return point


def centre(detection):
    position = detection.bbox.center.position
    return np.array([position.x, position.y, position.z])


def assert_near(got, expected):
    assert np.linalg.norm(got - expected) <= 0.01 * np.linalg.norm(expected)


def depth_with_holes(metres, encoding, stamped):
    """Half the picture's size, with two pixels in five missing."""
    holes = np.random.default_rng(1).random((144, 192)) < 0.4
    if encoding == "16UC1":
        return image(
            np.where(holes, 0, metres * 1000).astype(np.uint16), encoding, 4, header=stamped
        )
    return image(np.where(holes, np.nan, metres).astype(np.float32), encoding, 4, header=stamped)


class Rangefinder:
    """A camera with its calibration, its depth and its 3D results."""

    def __init__(self, rig, name, lens=None):
        self.camera = rig.camera(f"{name}/image", f"{name}/detections")
        self.placed = rig.listen(f"{name}/detections_3d", Detection3DArray)
        self.depth = rig.node.create_publisher(
            Image, f"{name}/depth", BEST_EFFORT if name == "equidistant" else 10
        )
        if lens:
            # Once, before the node starts.
            rig.node.create_publisher(CameraInfo, f"{name}/camera_info", LATCHED).publish(
                calibration(lens)
            )


def test_depth_that_has_holes_and_comes_late_places_each_box(rig, crowd):
    finders = {lens: Rangefinder(rig, lens, lens) for lens in LENSES}
    rig.start(cameras=list(LENSES), locate="depth", tracking=True, camera_timeout_s=100)
    for (lens, finder), encoding in zip(finders.items(), ("16UC1", "32FC1", "16UC1"), strict=True):
        flat = [finder.camera.ask(image(crowd)) for _ in range(3)]
        assert finder.placed == [], "the 2D results came although there is no depth yet"
        ranges = (4.0, 9.5, 30.0)

        def send_depth(finder=finder, flat=flat, encoding=encoding, ranges=ranges):
            for result, metres in list(zip(flat, ranges, strict=True))[len(finder.placed) :][:1]:
                finder.depth.publish(depth_with_holes(metres, encoding, result.header))

        rig.wait(
            lambda finder=finder: len(finder.placed) == 3, "3D results", every=(0.1, send_depth)
        )
        for result, placed, metres in zip(flat, finder.placed, ranges, strict=True):
            assert (
                placed.header == result.header
                and len(placed.detections) == len(result.detections) > 1
            )
            for box, solid in zip(result.detections, placed.detections, strict=True):
                pixel = box.bbox.center.position
                assert_near(centre(solid), ray(lens, pixel.x, pixel.y) * metres)
                assert (solid.id, solid.results[0].hypothesis) == (
                    box.id,
                    box.results[0].hypothesis,
                )
                assert solid.results[0].pose.covariance[14] > 0
    ids = [
        box.id
        for finder in finders.values()
        for box in finder.camera.results[-1].detections
        if box.id
    ]
    assert len(set(ids)) == len(ids) >= 3, "ids are unique across cameras"


def test_ground_places_each_box_and_diagnostics_say_why_not(rig, crowd):
    finders = {lens: Rangefinder(rig, lens, lens) for lens in LENSES}
    uncalibrated, skyward = (
        Rangefinder(rig, "uncalibrated"),
        Rangefinder(rig, "skyward", "plumb_bob"),
    )
    height, pitch = 5.0, 0.5
    detector = rig.start(
        cameras=[*LENSES, "uncalibrated", "skyward"],
        locate="ground",
        camera_height=height,
        camera_pitch=pitch,
        **{"skyward.camera_pitch": -1.0},
    )
    down = np.array([0, np.cos(pitch), np.sin(pitch)])
    for lens, finder in finders.items():
        found = boxes(finder.camera.ask(image(crowd)))
        (placed,) = rig.wait(lambda finder=finder: finder.placed, "a 3D result")
        assert len(found) > 1
        for (left, _, right, bottom), solid in zip(
            (box["box"] for box in found), placed.detections, strict=True
        ):
            foot = ray(lens, (left + right) / 2, bottom)
            assert_near(centre(solid) + down * solid.bbox.size.y / 2, foot * height / (foot @ down))

    for finder, name, cause in (
        (skyward, "skyward", "horizon"),
        (uncalibrated, "uncalibrated", "camera_info"),
    ):
        assert finder.camera.ask(image(crowd)).detections
        feed = (0.3, lambda finder=finder: finder.camera.publisher.publish(image(crowd)))
        status = detector.wait_status(
            lambda status, cause=cause: cause in status.message, f"camera {name}", every=feed
        )
        assert status.level == WARN and not any(placed.detections for placed in finder.placed)


def test_depth_on_another_clock_is_named_while_the_2d_results_go_on(rig, crowd):
    finder = Rangefinder(rig, "front", "plumb_bob")
    detector = rig.start(cameras=["front"], locate="depth", camera_timeout_s=1)

    def send_both():
        finder.camera.publisher.publish(image(crowd))
        finder.depth.publish(depth_with_holes(5.0, "16UC1", header(stamp_ns=5)))

    status = detector.wait_status(
        lambda status: "the two clocks" in status.message, "camera front", every=(0.3, send_both)
    )
    assert status["processed"] and finder.camera.results[-1].detections and not finder.placed


def test_compressed_depth_places_each_box(rig, crowd):
    finder, format = Rangefinder(rig, "front", "plumb_bob"), "32FC1; compressedDepth png"
    packed = rig.node.create_publisher(CompressedImage, "front/d/compressedDepth", 10)
    rig.start(
        cameras=["front"], locate="depth", depth_topic="d/compressedDepth", camera_timeout_s=100
    )
    flat, data = finder.camera.ask(image(crowd)), depth.compress(np.full((72, 96), 4), format)
    message = CompressedImage(header=flat.header, format=format, data=data)
    rig.wait(lambda: finder.placed, "positions", every=(0.2, lambda: packed.publish(message)))
    ranges = [centre(one)[2] for one in finder.placed[0].detections]
    assert ranges and ranges == pytest.approx([4] * len(flat.detections), abs=0.01)
