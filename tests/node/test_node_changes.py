"""What changes while the node runs: the model, and each camera's own settings."""

import json

import pytest
from node_parameters import as_messages, get, put
from node_rig import LATCHED, OK, WARN, boxes, header, image
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import SetParametersAtomically
from vision_msgs.msg import LabelInfo, VisionInfo

from support import rectangles

SHOUTED = [name.upper() for name in rectangles.LABELS]


@pytest.fixture
def other_model(small_model, tmp_path):
    """`other_model(labels)` is the same network with these names for its classes."""

    def write(labels=SHOUTED):
        manifest = {"model": str(small_model), "head": "yolov8", "labels": labels}
        (tmp_path / "other.yaml").write_text(json.dumps(manifest))
        return str(tmp_path / "other.yaml")

    return write


def names(result):
    return {box["class_index"] for box in boxes(result)}


@pytest.mark.parametrize("queue", ["latest", "all"])
def test_new_model_takes_over_between_two_frames(rig, backend, crowd, other_model, queue):
    camera, sent = rig.camera(), []
    labels, info = (
        rig.listen("label_info", LabelInfo, LATCHED),
        rig.listen("vision_info", VisionInfo, LATCHED),
    )
    detector = rig.start(backend=backend, tracking=True, queue=queue, queue_size=10_000)
    camera.ask(image(crowd))

    def send():
        sent.append(image(crowd))
        camera.publisher.publish(sent[-1])

    for model, name in ((other_model(), "CAR"), (str(rig.model), "car")):
        assert put(detector, model=model) == [None]
        rig.wait(
            lambda name=name: all(name in names(one) for one in camera.results[-3:]),
            name,
            every=(1 / 30, send),
        )
        rig.wait(lambda model=model: model in info[-1].method, "vision_info")
        rig.wait(lambda name=name: labels[-1].class_map[2].class_name == name, "label_info")
        assert detector.wait_status(lambda status: not status["next_model"])["model"] == model

    status = detector.counts(len(sent) + 1)
    rig.wait(lambda: len(camera.results) == status["processed"], "every answer")
    assert not status["rejected"] and (queue == "latest" or not status["dropped"])
    eras = []
    for result in camera.results:
        assert len(result.detections) == 5
        if not eras or eras[-1][0] != names(result):
            eras.append((names(result), set()))
        eras[-1][1].update(one.id for one in result.detections)
    assert len(eras) == 3 and len(set().union(*(ids for _, ids in eras))) == 15


def test_old_model_serves_while_the_new_one_loads(rig, crowd, endless_model):
    camera, detector, pipe = rig.camera(), rig.start(), endless_model["labels"]
    request = as_messages({"model": str(rig.model.with_suffix(".yaml")), "labels": str(pipe)})
    assert detector.call(
        SetParametersAtomically, "set_parameters_atomically", parameters=request
    ).result.successful
    status = detector.wait_status(lambda status: status["next_model"])
    assert (status.level, status["state"], status["model"]) == (OK, "running", str(rig.model))
    assert put(detector, classes=["car"]) == [None] and names(camera.ask(image(crowd))) == {"car"}

    pipe.write_text("\n".join(SHOUTED))
    detector.wait_status(lambda status: not status["next_model"])
    assert names(camera.ask(image(crowd))) == {"CAR"}


def test_signal_ends_the_node_in_the_middle_of_a_change(rig, endless_model):
    detector = rig.start()
    assert put(detector, labels=str(endless_model["labels"])) == [None]
    detector.wait_status(lambda status: "reading the model" in status.message)
    detector.stop()


def test_model_that_fails_leaves_the_old_one_and_says_why(rig, crowd, other_model, tmp_path):
    camera, events = rig.camera(), rig.listen("/parameter_events", ParameterEvent)
    detector = rig.start(classes=["car"])
    (tmp_path / "broken.onnx").write_bytes(rig.model.read_bytes()[:999])
    for model, cause in [
        (tmp_path / "nowhere.onnx", "No such file"),
        (tmp_path / "broken.onnx", "broken.onnx: "),
        (other_model(list("abcdefgh")), "no class `car`"),
    ]:
        assert put(detector, model=str(model)) == [None]
        status = detector.wait_status(
            lambda status, model=model: f"{model} failed" in status.message
        )
        assert (status.level, status["state"], status["model"]) == (WARN, "running", str(rig.model))
        assert cause in status.message and get(detector, "model") == [str(rig.model)]
        assert names(camera.ask(image(crowd))) == {"car"}
    rig.wait(
        lambda: events and events[-1].changed_parameters[0].value.string_value == str(rig.model),
        "an event",
    )
    assert put(detector, model=str(rig.model)) == [None]
    detector.wait_status(lambda status: status.level == OK)


def test_each_camera_has_its_own_thresholds_and_classes(rig, backend, crowd):
    cameras = [rig.camera(f"{name}/image", f"{name}/detections") for name in ("front", "rear")]
    detector = rig.start(backend=backend, cameras=["front", "rear"], **{"rear.classes": ["car"]})

    def counts(**values):
        assert put(detector, **values) == [None] * len(values)
        messages = [image(crowd) for _ in cameras]
        for camera, message in zip(cameras, messages, strict=True):
            camera.connect()
            camera.publisher.publish(message)
        return [
            len(camera.result(one).detections)
            for camera, one in zip(cameras, messages, strict=True)
        ]

    assert counts() == [5, 1]
    assert counts(**{"rear.classes": [""], "front.score_threshold": 0.8}) == [2, 5]
    assert counts(score_threshold=0.9) == [2, 1]
    assert counts(**{"rear.class_thresholds": ["truck=0.3"]}) == [2, 2]
    assert "rear.classes: the model has no class" in put(detector, **{"rear.classes": ["cat"]})[0]
    assert get(detector, "front.score_threshold", "rear.score_threshold") == [0.8, 0.9]


def test_rate_and_enabled_leave_frames_out_by_their_stamps_and_count_them(rig, crowd):
    front, rear = (rig.camera(f"{name}/image", f"{name}/detections") for name in ("front", "rear"))
    detector = rig.start(cameras=["front", "rear"], queue="all", camera_timeout_s=0.3)
    seconds = iter(range(1, 99))

    def answered(camera, title, **values):
        """Which of 12 frames at 30 Hz get a result."""
        assert put(detector, **values) == [None] * len(values)
        start, before = (
            next(seconds) * 10**9,
            detector.wait_status(lambda _: True, title)["received"],
        )
        camera.connect()
        camera.results.clear()
        for frame in range(12):
            camera.publisher.publish(
                image(crowd[:96, :96], header=header(stamp_ns=start + frame * 10**8 // 3))
            )
        processed = detector.counts(before + 12, title)["processed"]
        totals[title], new = processed, processed - totals.get(title, 0)
        rig.wait(lambda: len(camera.results) == new, "the answers")
        return [round(one.header.stamp.nanosec * 30e-9) for one in camera.results]

    totals = {}
    assert answered(rear, "camera rear", **{"rear.max_rate_hz": 10.0}) == [0, 3, 6, 9]
    assert answered(front, "camera front") == list(range(12))
    assert answered(rear, "camera rear", **{"rear.enabled": False}) == []
    status = detector.wait_status(lambda _: True, "camera rear")
    assert (status.level, status.message) == (OK, "not enabled")
    assert answered(rear, "camera rear", **{"rear.enabled": True, "rear.max_rate_hz": 0.0}) == list(
        range(12)
    )
