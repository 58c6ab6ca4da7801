"""The node's boxes equal an independent detector's, in every encoding and for every camera."""

import itertools
import re
import signal
import struct
import zlib
from pathlib import Path

import pytest
from node_rig import LATCHED, WARN, blank, boxes, compressed, cv2, header, image, np
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import LabelInfo, VisionInfo

from support import oracles, rectangles
from support.matching import assert_match, assert_pooled_match

BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}


def assert_gives_the_oracles_boxes(rig, backend, model, side, oracle, pictures):
    """Sends the pictures to a new node, checks each result, and returns their boxes."""
    camera = rig.camera()
    detector = rig.start(backend=backend, model=model, class_id="index")
    got = []
    for picture in pictures:
        message = image(picture[..., ::-1], "rgb8")
        result = camera.ask(message)
        assert all(part.header == message.header for part in (result, *result.detections))
        got.append(boxes(result))
        for box in got[-1]:
            assert np.all(
                np.clip(box["box"], 0, picture.shape[1::-1] * 2)
                == pytest.approx(box["box"], abs=1e-3)
            )
    expected = [oracle(model, picture) for picture in pictures]
    assert_pooled_match(got, expected)
    # At the network's own size there is no resize to differ in, so every box must match.
    picture = cv2.resize(pictures[0], (side, side))
    assert_match(boxes(camera.ask(image(picture))), oracle(model, picture))

    assert list(camera.ask(blank(320, 240)).detections) == []
    sent = len(pictures) + 2
    status = detector.counts(sent)
    assert status["processed"] == len(camera.results) == sent, "one result a frame, and no more"
    assert 0 < float(status["latency_p50_ms"]) <= float(status["latency_p99_ms"])
    return got


def test_pictures_give_their_true_boxes_under_their_own_headers(rig, backend):
    scenes = [rectangles.still(seed) for seed in range(12)]
    pictures = [scene.picture() for scene in scenes]
    got = assert_gives_the_oracles_boxes(
        rig, backend, rig.model, rectangles.SIDE, oracles.yolov8, pictures
    )
    for scene, found in zip(scenes, got, strict=True):
        scene.assert_found(found)


@pytest.mark.parametrize(
    ("model", "side", "oracle"),
    [("yolov4-tiny.cfg", 416, oracles.darknet), ("yolov8n.onnx", 640, oracles.yolov8)],
)
def test_photos_give_the_oracles_boxes_under_their_own_headers(
    rig, backend, testdata, photos, model, side, oracle
):
    pictures = [cv2.imread(str(path)) for path in photos(12)]
    assert_gives_the_oracles_boxes(
        rig, backend, testdata(f"models/{model}"), side, oracle, pictures
    )


def plain_encodings(bgr):
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    bgra = cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)
    forms = {
        "rgb": bgr[..., ::-1],
        "bgr": bgr,
        "rgba": bgra[..., [2, 1, 0, 3]],
        "bgra": bgra,
        "mono": grey,
    }
    for name, pixels in forms.items():
        yield name, pixels, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR) if name == "mono" else bgr
    for pattern, code in BAYER.items():
        mosaic = np.empty_like(grey)
        for cell, colour in enumerate(pattern):
            rows, columns = slice(cell // 2, None, 2), slice(cell % 2, None, 2)
            mosaic[rows, columns] = bgr[rows, columns, "bgr".index(colour)]
        yield f"bayer_{pattern}", mosaic, cv2.cvtColor(mosaic, code)


def every_encoding(bgr):
    """Messages with padded rows, each with OpenCV's conversion of it."""
    for name, pixels, expected in plain_encodings(bgr):
        yield image(pixels, f"{name}8", 13), expected
        # The low byte is the same everywhere, so that the wrong byte order shows nothing.
        for big_endian, order in enumerate("<>"):
            wide = (pixels.astype(np.uint16) * 256 + 128).astype(f"{order}u2")
            narrow = np.rint(wide * (255 / 65535)).astype(np.uint8)
            code = BAYER.get(name[6:]) or {
                "rgb": cv2.COLOR_RGB2BGR,
                "rgba": cv2.COLOR_RGBA2BGR,
                "bgra": cv2.COLOR_BGRA2BGR,
                "mono": cv2.COLOR_GRAY2BGR,
            }.get(name)
            yield (
                image(wide, f"{name}16", 6, is_bigendian=big_endian),
                narrow if code is None else cv2.cvtColor(narrow, code),
            )
        if name in ("mono", "bgr", "bgra"):
            yield image(pixels, f"8UC{pixels[0, 0].size}", 3), expected

    height, width = bgr.shape[:2]
    planar = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    y, (u, v) = planar[:height], planar[height:].reshape(2, height // 2, width // 2)
    chroma = np.dstack([u, v]).reshape(height // 2, width)
    for names, order, code in (
        (("yuv422", "uyvy"), -1, cv2.COLOR_YUV2BGR_UYVY),
        (("yuv422_yuy2", "yuyv"), 1, cv2.COLOR_YUV2BGR_YUY2),
    ):
        packed = np.dstack([y, chroma.repeat(2, 0)][::order])
        for name in names:
            yield image(packed, name, 10), cv2.cvtColor(packed, code)
    nv12, nv21 = np.vstack([y, chroma]), np.vstack([y, np.dstack([v, u]).reshape(chroma.shape)])
    yield image(nv12, "nv12", 16, (width, height)), cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)
    yield image(nv21, "nv21", 16, (width, height)), cv2.cvtColor(nv21, cv2.COLOR_YUV2BGR_NV21)
    nv24 = image(y, "nv24", 16)
    nv24.data.extend(image(np.dstack([u, v]).repeat(2, 0).repeat(2, 1), padding=32).data)
    yield nv24, cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)


def test_every_encoding_gives_the_boxes_of_opencvs_conversion(rig, backend, crowd):
    camera = rig.camera()
    rig.start(backend=backend, class_id="index")
    for message, converted in every_encoding(crowd):
        print(message.encoding)
        got = boxes(camera.ask(message))
        assert len(got) >= 2
        assert_match(got, boxes(camera.ask(image(converted))))
        if backend == "cpu" and message.encoding.endswith("8"):
            assert_match(got, oracles.yolov8(rig.model, converted))
        truth = rectangles.street()
        if message.encoding.startswith(("mono", "8UC1")):
            for box in truth.boxes:
                box.update(class_index=0, class_name="person")
        truth.assert_found(got)


def turned_by_exif(jpeg):
    """The same JPEG, saying that it is to be shown turned by a quarter."""
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]


def test_compressed_frames_are_told_by_their_bytes_and_never_turned(rig, backend, crowd):
    camera, pictures = (
        rig.camera("eye/rgb/compressed", kind=CompressedImage),
        rig.listen("annotated", Image),
    )
    detector = rig.start(
        "-r", "image:=eye/rgb", backend=backend, transport="compressed", class_id="index"
    )
    jpeg, png = (cv2.imencode(suffix, crowd)[1].tobytes() for suffix in (".jpg", ".png"))
    assert (
        cv2.imdecode(np.frombuffer(turned_by_exif(jpeg), np.uint8), cv2.IMREAD_COLOR).shape
        != crowd.shape
    )
    camera.connect()
    for bad in (
        compressed(jpeg[:2000]),
        compressed(b""),
        compressed(png, "16UC1; compressedDepth png"),
    ):
        camera.publisher.publish(bad)
        status = detector.counts(detector.history("camera")[-1]["received"] + 1)
    assert status["rejected"] == 3 and "compressedDepth" in status["last_rejection"]

    cases = [
        (jpeg, "rgb8; jpeg compressed bgr8"),
        (png, "jpeg"),
        (jpeg, ""),
        (turned_by_exif(jpeg), "jpg"),
    ]
    got = [boxes(camera.ask(compressed(*case))) for case in cases]
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    decoded = [cv2.imdecode(np.frombuffer(data, np.uint8), flags) for data, _ in cases]
    assert_pooled_match(got, [oracles.yolov8(rig.model, picture) for picture in decoded])
    for found in got:
        rectangles.street().assert_found(found)
    drawn = rig.wait(lambda: pictures, "an annotated picture")[0]
    assert (drawn.height, drawn.width) == crowd.shape[:2]


def test_bad_frames_are_counted_and_skipped(rig, crowd):
    camera = rig.camera()
    detector = rig.start()
    short = image(crowd)
    del short.data[-1]
    huge = blank()
    huge.width = huge.height = 2**32 - 1
    bad = {
        "too short": short,
        "sparkles": blank(encoding="sparkles"),
        "depth": image(np.ones((8, 8), np.uint16), "16UC1"),
        "step of only 5": blank(step=5),
        "no pixels": Image(encoding="rgb8"),
        "over the limit": huge,
    }
    camera.connect()
    for message in bad.values():
        camera.publisher.publish(message)
    status = detector.counts(len(bad))
    assert status["rejected"] == len(bad) and "over the limit" in status["last_rejection"]
    assert any(s.level == WARN and "rejected" in s.message for s in detector.history("camera"))
    assert [cause for cause in bad if cause not in detector.log] == []
    assert camera.ask(image(crowd)).detections and len(camera.results) == 1


def test_video_in_a_compressed_image_is_named_with_the_way_to_republish_it(rig):
    camera = rig.camera("image/compressed", kind=CompressedImage)
    detector = rig.start(transport="compressed")
    camera.connect()
    for count, (codec, start) in enumerate([("H.264", b"\x41\x9a"), ("H.265", b"\2\1")], 1):
        camera.publisher.publish(compressed(b"\0\0\0\1" + start + b"\xd0" * 9, ""))
        reason = detector.counts(count)["last_rejection"]
        assert f"this is {codec} video" in reason and "republish it" in reason


def test_picture_that_claims_a_huge_size_is_rejected_before_it_is_decoded(rig, crowd):
    camera = rig.camera("image/compressed", kind=CompressedImage)
    detector = rig.start(image_topic="image/compressed", transport="compressed", queue="all")
    jpeg, png = (bytearray(cv2.imencode(suffix, crowd)[1]) for suffix in (".jpg", ".png"))
    whole = compressed(jpeg)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 16_000, 16_000)
    struct.pack_into(">II", png, 16, 30_000, 30_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    camera.connect()
    for data in (jpeg, png):
        camera.publisher.publish(compressed(data))
    assert camera.ask(whole).detections
    assert detector.counts(3)["rejected"] == detector.log.count("over the limit") == 2
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{detector.popen.pid}/status").read_text())
    assert int(peak_kb[1]) < 500_000, "the smaller picture would take 768 MB"


def test_a_camera_may_change_its_size_and_no_box_is_too_small(rig, backend):
    camera = rig.camera()
    rig.start(backend=backend, class_id="index")
    sizes = itertools.cycle([(1920, 1080), (640, 201), (97, 71), (213, 480)])
    scenes = [rectangles.still(seed, next(sizes)) for seed in range(12)]
    pictures = [scene.picture() for scene in scenes]
    got = [boxes(camera.ask(image(picture, padding=1))) for picture in pictures]
    assert_pooled_match(got, [oracles.yolov8(rig.model, picture) for picture in pictures])
    for scene, found in zip(scenes, got, strict=True):
        scene.assert_found(found)
    assert min(box["box"][2] - box["box"][0] for box in got[2]) < 16


def test_four_cameras_each_get_the_results_of_single_frames(rig, backend, slow_model):
    names = ["front", "rear", "left", "right"]
    sizes = [(384, 288), (301, 203), (240, 320), (352, 352)]
    scenes = [rectangles.still(seed, size) for seed, size in enumerate(sizes)]
    pictures = [scene.picture() for scene in scenes]
    cameras = [rig.camera(f"{name}/image", f"{name}/detections") for name in names[:3]]
    cameras.append(rig.camera("side/compressed", "right/detections", CompressedImage))
    own = {"right.image_topic": f"{rig.namespace}/side", "right.transport": "compressed"}
    detector = rig.start(backend=backend, model=slow_model, cameras=names, class_id="index", **own)
    png = cv2.imencode(".png", pictures[3])[1]

    def frame(index):
        message = compressed(png, "png") if index == 3 else image(pictures[index])
        message.header = header(names[index])
        return message

    # Alone, no camera waits for the others.
    single = [boxes(camera.ask(frame(index))) for index, camera in enumerate(cameras)]
    assert_pooled_match(single, [oracles.yolov8(slow_model, picture) for picture in pictures])
    for scene, found in zip(scenes, single, strict=True):
        scene.assert_found(found)

    # The frames of a tick wait together while the node is stopped, so that they run as batches.
    sent = [[] for _ in cameras]
    for tick in range(12):
        due = [index for index in range(4) if tick % (index + 1) == 0]
        detector.popen.send_signal(signal.SIGSTOP)
        for index in due:
            sent[index].append(frame(index))
            cameras[index].publisher.publish(sent[index][-1])
        detector.popen.send_signal(signal.SIGCONT)
        for index in due:
            assert cameras[index].result(sent[index][-1]).header.frame_id == names[index]
    for index, camera in enumerate(cameras):
        assert [result.header for result in camera.results[1:]] == [
            message.header for message in sent[index]
        ]
        for result in camera.results[1:]:
            assert_match(boxes(result), single[index])
        assert detector.counts(1 + len(sent[index]), f"camera {names[index]}")["dropped"] == 0
    state = detector.history()[-1]
    assert state["max_batch"] == "4"
    if backend == "cpu":
        assert int(state["batches"]) < sum(len(camera.results) for camera in cameras)


def test_labels_reach_a_late_subscriber_and_name_the_classes(rig, crowd):
    camera = rig.camera()
    rig.start(class_map=["car=vehicle", "truck=vehicle"], score_threshold=0.3)
    labels, infos = (
        rig.listen("label_info", LabelInfo, LATCHED),
        rig.listen("vision_info", VisionInfo, LATCHED),
    )
    rig.wait(lambda: labels and infos, "the latched topics")
    classes = {entry.class_id: entry.class_name for entry in labels[0].class_map}
    assert (len(classes), classes[0], classes[2], 7 in classes) == (7, "person", "vehicle", False)
    assert labels[0].threshold == pytest.approx(0.3)
    assert (
        rig.model.name in infos[0].method
        and infos[0].database_location == f"{rig.namespace}/label_info"
    )
    names = [box["class_index"] for box in boxes(camera.ask(image(crowd)))]
    assert names == ["person"] * 3 + ["vehicle"] * 2


def test_annotated_is_drawn_only_for_a_subscriber(rig, crowd):
    camera = rig.camera()
    detector = rig.start()

    def times_woken():
        tasks = Path(f"/proc/{detector.popen.pid}/task").iterdir()
        (task,) = (task for task in tasks if (task / "comm").read_text().strip() == "annotate")
        return (task / "status").read_text().split("voluntary_ctxt_switches")[1:]

    idle = times_woken()
    found = boxes(camera.ask(image(crowd)))
    camera.ask(image(crowd))
    assert times_woken() == idle

    pictures = rig.listen("annotated", Image)
    rig.wait(
        lambda: pictures,
        "an annotated picture",
        every=(0.2, lambda: camera.publisher.publish(image(crowd))),
    )
    assert pictures[0].encoding == "rgb8" and pictures[0].header.frame_id == "lens"
    changed = np.any(
        np.frombuffer(pictures[0].data, np.uint8).reshape(crowd.shape) != crowd[..., ::-1], axis=2
    )
    assert changed.mean() < 0.3
    for left, _, right, bottom in (np.rint(box["box"]).astype(int) for box in found):
        assert changed[bottom - 3 : bottom + 3, left:right].any(axis=0).mean() > 0.9
