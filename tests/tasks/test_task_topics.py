"""Masks, keypoints and oriented boxes as an rclpy client gets them, and as `replay` writes them."""

import signal

import pytest
import task_oracles
from node_rig import LATCHED, RELIABLE, Rig, boxes, image, rclpy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from task_models import Design, cv2, grey, np, picture
from vision_msgs.msg import Detection2DArray

from support import bags, matching, scoring

KINDS = {
    "detections": Detection2DArray,
    "masks": Image,
    "masks/compressed": CompressedImage,
    "keypoints": PointCloud2,
}
OUTPUTS = {"segment": ["masks", "masks/compressed"], "pose": ["keypoints"], "obb": []}
# Each camera's frames: padded above and below, at the sides and not at all, odd, and empty.
FRAMES = {
    "front": [picture(0), grey(), picture(1, (201, 219)), picture(2, (160, 128))],
    "rear": [picture(3, (97, 301)), picture(4, (255, 63)), grey((65, 49)), picture(5)],
}
FOCAL, SIZE = 300, (333, 217)


@pytest.fixture
def rig(ros_env, tmp_path, binary):
    context = rclpy.Context()
    context.init()
    made = Rig(context, tmp_path, binary("detector_node"), None)
    yield made
    made.close()
    context.shutdown()


def recorded(path, topic, kind):
    with open(path, "rb") as file:
        messages = bags.mcap_reader.make_reader(file).iter_messages([topic])
        return [deserialize_message(message.data, kind) for _, _, message in messages]


def numbers(masks):
    assert (masks.encoding, masks.is_bigendian, masks.step) == ("mono16", 0, 2 * masks.width)
    return np.frombuffer(masks.data, "<u2").reshape(masks.height, masks.width)


def points(cloud):
    """An array of detections by keypoints by x, y, z, u, v and score."""
    fields = [(one.name, one.offset, one.datatype, one.count) for one in cloud.fields]
    assert fields == [(name, 4 * at, 7, 1) for at, name in enumerate("x y z u v score".split())]
    assert (cloud.point_step, cloud.row_step, cloud.is_bigendian) == (24, 24 * cloud.width, False)
    return np.frombuffer(cloud.data, "<f4").reshape(cloud.height, cloud.width, 6)


def subscribed(rig, topics):
    def are_matched():
        return all(rig.node.count_publishers(f"{rig.namespace}/{topic}") for topic in topics)

    rig.wait(are_matched, "the publishers")


def assert_lines_up(messages, line, design):
    """One frame's messages hold just what `detect` prints for it."""
    found, header = line["detections"], messages["detections"].header
    assert all(message.header == header for message in messages.values())
    assert [one["score"] for one in boxes(messages["detections"])] == [
        one["score"] for one in found
    ]
    if design.task == "segment":
        expected = np.zeros((line["height"], line["width"]), np.uint16)
        for number, one in reversed(list(enumerate(found, 1))):
            expected[task_oracles.decode(one["mask"])] = number
        png = np.frombuffer(messages["masks/compressed"].data, np.uint8)
        assert np.array_equal(numbers(messages["masks"]), expected)
        assert np.array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), expected)
    elif design.task == "pose":
        cloud = points(messages["keypoints"])
        assert (
            cloud.shape == (len(found), design.kpt_shape[0], 6) and np.isnan(cloud[..., :3]).all()
        )
        assert cloud[..., 3:].tolist() == [one["keypoints"] for one in found]
    else:
        turned = (one.bbox for one in messages["detections"].detections)
        assert [
            [one.center.position.x, one.center.position.y, one.size_x, one.size_y, one.center.theta]
            for one in turned
        ] == [one["rbox"] for one in found]


def as_found(messages, design):
    """One frame's messages in the form of `detect`, with each mask less what better ones cover."""
    found = boxes(messages["detections"])
    for at, one in enumerate(found):
        if design.task == "segment":
            one["mask"] = task_oracles.encode(numbers(messages["masks"]) == at + 1)
        elif design.task == "pose":
            one["keypoints"] = points(messages["keypoints"])[at, :, 3:]
    return found


@pytest.mark.parametrize("task", OUTPUTS)
def test_client_and_bag_get_the_same_shapes_for_each_frame(
    rig, cli, seeded, backend, tmp_path, task
):
    design, outputs = Design(task), ["detections", *OUTPUTS[task]]
    model, out = seeded(design), tmp_path / "out.mcap"
    entries = [
        bags.raw(f"{rig.namespace}/{camera}/image", bags.stamp(at), FRAMES[camera][at])
        for at in range(4)
        for camera in FRAMES
    ]
    bag = bags.write_mcap(tmp_path / "drive.mcap", entries)
    # On a GPU, a frame's last bits depend on the size of its batch.
    flags = "--model", model, "--backends", backend, "--max-batch=1"
    cli("replay", bag, *flags, "--output", out)
    lines = cli("detect", bag, *flags).lines

    topics = [f"{camera}/{output}" for camera in FRAMES for output in outputs]
    live = {topic: rig.listen(topic, KINDS[topic.split("/", 1)[1]]) for topic in topics}
    cameras = {camera: rig.camera(f"{camera}/image", f"{camera}/detections") for camera in FRAMES}
    rig.start(backend=backend, model=model, cameras=list(FRAMES), max_batch=1, queue="all")
    subscribed(rig, topics)
    for entry, camera in zip(entries, [*cameras.values()] * 4, strict=True):
        camera.connect()
        camera.publisher.publish(entry.data)
    rig.wait(lambda: all(len(messages) == 4 for messages in live.values()), "every message")

    written = {topic for topic in bags.read(out) if "_info" not in topic}
    assert written == {f"{rig.namespace}/{topic}" for topic in topics}
    for topic, messages in live.items():
        assert messages == recorded(out, f"{rig.namespace}/{topic}", type(messages[0]))
    for entry, line in zip(entries, lines, strict=True):
        camera, at = entry.topic.split("/")[-2], entries.index(entry) // 2
        messages = {output: live[f"{camera}/{output}"][at] for output in outputs}
        assert messages["detections"].header == deserialize_message(entry.data, Image).header
        assert bool(line["detections"]) == (FRAMES[camera][at].std() > 0)
        assert_lines_up(messages, line, design)


@pytest.mark.parametrize("task", ["segment", "pose"])
def test_frames_of_one_batch_keep_their_own_shapes(rig, seeded, backend, task):
    design, outputs = Design(task), ["detections", OUTPUTS[task][0]]
    model, topics = seeded(design), [f"{one}/{output}" for one in FRAMES for output in outputs]
    live = {topic: rig.listen(topic, KINDS[topic.split("/", 1)[1]]) for topic in topics}
    cameras = {camera: rig.camera(f"{camera}/image", f"{camera}/detections") for camera in FRAMES}
    settings = {"cameras": list(FRAMES), "max_batch": 4, "queue": "all", "class_id": "index"}
    detector = rig.start(backend=backend, model=model, precision="fp32", **settings)
    subscribed(rig, topics)
    for camera in cameras.values():
        camera.connect()
    # While the node is stopped the frames wait, and then they arrive together.
    detector.popen.send_signal(signal.SIGSTOP)
    for at in range(4):
        for name, camera in cameras.items():
            camera.publisher.publish(image(FRAMES[name][at]))
    detector.popen.send_signal(signal.SIGCONT)
    rig.wait(lambda: all(len(messages) == 4 for messages in live.values()), "every message")
    assert int(detector.wait_status(lambda status: True)["batches"]) < 8

    found, expected = [], []
    for name, at in ((name, at) for name in FRAMES for at in range(4)):
        messages = {output: live[f"{name}/{output}"][at] for output in outputs}
        assert messages[outputs[1]].header == messages["detections"].header
        found.append(as_found(messages, design))
        expected.append(task_oracles.detect(model, design, FRAMES[name][at]))
        if task == "segment":
            taken = np.zeros(FRAMES[name][at].shape[:2], bool)
            for one in expected[-1]:
                own = task_oracles.decode(one["mask"])
                one["mask"], taken = task_oracles.encode(own & ~taken), taken | own
    task_oracles.assert_match(found, expected, matching.POOLED_SHARE)


def test_masks_begin_with_their_first_subscriber(rig, seeded, backend):
    camera = rig.camera()
    rig.start(backend=backend, model=seeded(Design("segment")))
    alone = camera.ask(image(picture(0)))
    masks = rig.listen("masks", Image)
    feed = (0.1, lambda: camera.publisher.publish(image(picture(0))))
    rig.wait(lambda: masks, "a mask", every=feed)
    assert boxes(camera.result(masks[0])) == boxes(alone) and numbers(masks[0]).any()


def with_depth(namespace, pixels, depth):
    return [
        bags.camera_info(f"{namespace}/camera_info", bags.stamp(0), *SIZE, FOCAL),
        bags.raw(f"{namespace}/depth", bags.stamp(0), depth, "32FC1"),
        bags.raw(f"{namespace}/image", bags.stamp(0), pixels),
    ]


@pytest.mark.parametrize("task", ["segment", "obb"])
def test_position_uses_only_the_depth_inside_the_shape(cli, seeded, saved, tmp_path, task):
    flags = "--model", seeded(Design(task)), "--backends=cpu"
    found = cli("detect", *saved([picture(0)]), *flags).lines[0]["detections"]

    def covered(one):
        if task == "segment":
            return task_oracles.decode(one["mask"])
        outline = np.int32(np.round(scoring.outline(one["rbox"]) - 0.5))
        return cv2.fillConvexPoly(np.zeros(SIZE[::-1], np.uint8), outline, 1) > 0

    def share_of_box(one):
        left, top, right, bottom = one["box"]
        return covered(one).sum() / ((right - left) * (bottom - top))

    # The object is at 2 m only where it is far from its box's centre, and all else is nearer.
    at = min(
        (at for at, one in enumerate(found) if covered(one).sum() > 300),
        key=lambda at: share_of_box(found[at]),
    )
    (left, top, right, bottom), (y, x) = found[at]["box"], np.mgrid[: SIZE[1], : SIZE[0]]
    middle = (abs(2 * x - left - right) < (right - left) / 2 + 4) & (
        abs(2 * y - top - bottom) < (bottom - top) / 2 + 4
    )
    depth = np.float32(np.where(covered(found[at]), np.where(middle, np.nan, 2), 1))
    bag = bags.write_mcap(tmp_path / "depth.mcap", with_depth("/cam", picture(0), depth))
    (line,) = cli("detect", bag, *flags, "--locate=depth").lines
    assert line["detections"][at]["position"][2] == pytest.approx(2)


def test_keypoints_get_metres_where_there_is_depth(rig, cli, seeded, tmp_path):
    model = seeded(Design("pose"))
    depth = np.float32(np.tile(np.linspace(2, 3, SIZE[0]), (SIZE[1], 1)))
    depth[:100] = np.nan
    entries = with_depth(rig.namespace, picture(0), depth)
    info = rig.node.create_publisher(CameraInfo, entries[0].topic, LATCHED)
    info.publish(entries[0].data)
    depths, clouds = (
        rig.node.create_publisher(Image, "depth", RELIABLE),
        rig.listen("keypoints", PointCloud2),
    )
    camera = rig.camera()
    rig.start(model=model, locate="depth")
    subscribed(rig, ["keypoints"])
    camera.connect()
    rig.wait(
        lambda: depths.get_subscription_count() and info.get_subscription_count(), "subscriptions"
    )
    depths.publish(entries[1].data)
    camera.publisher.publish(entries[2].data)
    rig.wait(lambda: clouds, "the keypoints")

    x, y, z, u, v, _ = points(clouds[0]).reshape(-1, 6).T
    seen, hidden = v > 102, v < 98
    assert seen.sum() > 10 < hidden.sum() and np.isnan([x[hidden], y[hidden], z[hidden]]).all()
    assert z[seen] == pytest.approx(2 + u[seen] / SIZE[0], abs=0.01)
    assert x[seen] == pytest.approx((u[seen] - SIZE[0] / 2) / FOCAL * z[seen], abs=1e-4)
    assert y[seen] == pytest.approx((v[seen] - SIZE[1] / 2) / FOCAL * z[seen], abs=1e-4)

    bag, out = bags.write_mcap(tmp_path / "depth.mcap", entries), tmp_path / "out.mcap"
    flags = "--model", model, "--backends=cpu", "--locate=depth"
    cli("replay", bag, *flags, "--output", out)
    assert recorded(out, f"{rig.namespace}/keypoints", PointCloud2) == clouds
    printed = [
        one["keypoint_positions"] for one in cli("detect", bag, *flags).lines[0]["detections"]
    ]
    metres = np.float32([[place or [np.nan] * 3 for place in one] for one in printed])
    assert np.array_equal(metres, points(clouds[0])[..., :3], equal_nan=True)
