"""The parameter services, parameter files, remapping and simulated time, as ROS tools use them."""

import re

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from node_parameters import as_messages, get, put
from node_rig import LATCHED, blank, boxes, image
from rcl_interfaces import srv
from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.msg import ParameterEvent, ParameterType
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool
from vision_msgs.msg import LabelInfo

from support import REPO, rectangles


def test_parameters_are_listed_described_and_can_be_loaded_back(rig):
    detector = rig.start(cameras=["front", "rear"], **{"front.transport": "compressed"})
    names = detector.call(srv.ListParameters, "list_parameters").result.names
    documented = re.findall(r"^\| `(\w+)` \|", (REPO / "docs/parameters.md").read_text(), re.M)
    assert {name for name in names if "." not in name} == {*documented, "use_sim_time"}
    listed = detector.call(srv.ListParameters, "list_parameters", prefixes=["rear"], depth=1).result
    assert "rear.camera_pitch" in listed.names and listed.prefixes == ["rear"]

    described = detector.call(
        srv.DescribeParameters, "describe_parameters", names=names
    ).descriptors
    values = detector.call(srv.GetParameters, "get_parameters", names=names).values
    types = detector.call(srv.GetParameterTypes, "get_parameter_types", names=names).types
    assert [entry.type for entry in described] == [value.type for value in values] == list(types)
    assert all(entry.description and entry.type for entry in described)
    score, device = (described[names.index(name)] for name in ("score_threshold", "device"))
    assert (score.type, score.read_only, device.read_only) == (
        ParameterType.PARAMETER_DOUBLE,
        False,
        True,
    )
    assert (score.floating_point_range[0].from_value, score.floating_point_range[0].to_value) == (
        0,
        1,
    )
    found = get(
        detector, "front.transport", "rear.transport", "left.transport", "nonsense", "cameras"
    )
    assert found == ["compressed", "raw", None, None, ["front", "rear"]]

    dump = [
        ParameterMessage(name=name, value=value) for name, value in zip(names, values, strict=True)
    ]
    results = detector.call(srv.SetParameters, "set_parameters", parameters=dump).results
    assert [result.reason for result in results if not result.successful] == []


def test_thresholds_and_classes_change_while_it_runs(rig, backend):
    scene = rectangles.street()
    # All but the people are below the default threshold.
    for box in scene.boxes:
        if box["class_name"] != "person":
            box["score"] /= 4
    camera, events = rig.camera(), rig.listen("/parameter_events", ParameterEvent)
    labels = rig.listen("label_info", LabelInfo, LATCHED)
    detector = rig.start(backend=backend)

    def after(**values):
        assert put(detector, **values) == [None] * len(values)
        return boxes(camera.ask(image(scene.picture())))

    everything = after(score_threshold=0.02)
    assert len({box["class_index"] for box in everything}) > 1
    scene.assert_found(everything)
    middle = (everything[1]["score"] + everything[2]["score"]) / 2
    assert after(score_threshold=middle) == everything[:2]
    assert after(score_threshold=1) == [] and get(detector, "score_threshold") == [1.0]
    people = [box for box in everything if box["class_index"] == "person"]
    assert after(score_threshold=0.02, classes=["person"]) == people
    assert after(max_detections=1) == people[:1]
    assert after(class_thresholds=["person=1"]) == []
    assert len(after(class_thresholds=[""], max_detections=100, iou_threshold=1)) > len(people)
    rig.wait(lambda: labels and labels[-1].threshold == pytest.approx(0.02), "the new threshold")
    rig.wait(
        lambda: [p for event in events for p in event.changed_parameters if p.name == "classes"],
        "an event",
    )


def test_wrong_parameters_are_refused_and_change_nothing(rig):
    detector = rig.start()
    for values, cause in [
        ({"score_treshold": 0.5}, "did you mean `score_threshold`?"),
        ({"score_threshold": "high"}, "expected a number"),
        ({"score_threshold": 1.5}, "range 0 to 1"),
        ({"score_threshold": float("nan")}, "range 0 to 1"),
        ({"score_threshold": None}, "cannot be deleted"),
        ({"max_detections": 2.5}, "whole number"),
        ({"classes": ["persn"]}, "did you mean `person`?"),
        ({"precision": "fp32"}, "restart"),
        ({"rotation": 90}, "restart"),
        ({"side.transport": "raw"}, "not in `cameras`"),
        ({"use_sim_time": 1}, "true or false"),
    ]:
        assert cause in put(detector, **values)[0]
    both = as_messages({"score_threshold": 0.5, "iou_threshold": 2.0})
    assert not detector.call(
        srv.SetParametersAtomically, "set_parameters_atomically", parameters=both
    ).result.successful
    assert get(detector, "score_threshold", "classes", "model") == [0.25, [], str(rig.model)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "modle:=a.onnx"], "did you mean `model`?"),
        (["-p", "queue:=al"], "did you mean `all`?"),
        (["-p", "max_detections:=0"], "outside the range"),
        (["-p", "classes:=[persn]"], "did you mean `person`?"),
        (["-p", "cameras:=[front-left]"], "`front-left` cannot be part of a topic"),
        (["-p", "image_topic:=my camera"], "image_topic: `my camera`"),
        (["-p", "locate:=ground"], "height"),
        (["-r", "image:=/1st"], "ROS cannot start"),
        (["--", "--model"], "unexpected argument"),
    ],
)
def test_wrong_command_line_is_a_usage_error(rig, arguments, cause):
    detector = rig.launch(*arguments, *(["--ros-args"] if "--" in arguments else []))
    assert detector.exit_code() == 2 and cause in detector.log


def test_parameter_file_applies_with_every_wildcard_and_the_last_value_wins(rig, tmp_path):
    sections = {
        "/**": "{device: 1, queue_size: 1, max_detections: 1, wheel_base: 0.5}",
        f"{rig.namespace}/*": "{queue_size: 2}",
        "/**/detector": "{iou_threshold: 1, tracking: on}",
        "/*/detector": "{camera_pitch: 0.5}",
        "/elsewhere/*": "{device: 2}",
        "driver": "{device: /dev/video0}",
    }
    path = tmp_path / "robot.yaml"
    path.write_text(
        "".join(f"{name}:\r\n  ros__parameters: {body}\r\n" for name, body in sections.items())
    )
    detector = rig.start("--params-file", path, max_detections=3)
    names = ("device", "queue_size", "max_detections", "iou_threshold", "tracking", "camera_pitch")
    assert get(detector, *names) == [1, 2, 3, 1.0, True, 0.5]
    assert "`wheel_base` is no setting" in detector.log

    path.write_text("/**:\n  ros__parameters:\n    score_treshold: 0.5\n")
    refused = rig.launch("--params-file", path, name="second")
    assert (
        refused.exit_code() == 2
        and "robot.yaml: there is no setting `score_treshold`" in refused.log
    )


SHIPPED = [
    path
    for path in sorted((REPO / "config").glob("*.yaml"))
    if "ros__parameters" in path.read_text()
]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_node_starts_with_each_shipped_parameter_file(rig, cli, stills, path):
    detector = rig.start("--params-file", path)
    assert "warning" not in detector.log.split("running: ")[0]
    assert cli.detect(rig.model, "--config", path, "--backends", "cpu", *stills(1))


def test_names_are_remapped_and_time_is_simulated(rig):
    camera, pictures = rig.camera("eye/rgb", "out/boxes"), rig.listen("eyes/drawn", Image)
    clock, reports = (
        rig.node.create_publisher(Clock, "/clock", 1),
        rig.listen("/diagnostics", DiagnosticArray),
    )
    remaps = [
        "-r",
        "eyes:image:=eye/rgb",
        "-r",
        "detections:=out/boxes",
        "-r",
        "annotated:=~/drawn",
    ]
    detector = rig.start(*remaps, name="eyes", use_sim_time=True)
    message, tick = blank(), Clock()
    tick.clock.sec = 42
    assert camera.ask(message).header == message.header
    assert detector.counts(1)["topic"] == f"{rig.namespace}/eye/rgb"
    rig.wait(lambda: pictures, "the annotated picture")
    rig.wait(
        lambda: reports[-1].header.stamp.sec == 42,
        "simulated time",
        every=(0.1, lambda: clock.publish(tick)),
    )
    assert put(detector, use_sim_time=False) == [None]
    rig.wait(lambda: reports[-1].header.stamp.sec > 10**9, "the wall clock")


def test_disabled_node_counts_frames_as_dropped(rig):
    camera = rig.camera()
    detector = rig.start()
    camera.connect()
    assert detector.call(SetBool, "enable", data=False).success
    camera.publisher.publish(blank())
    assert detector.counts(1)["dropped"] == 1 and detector.history()[-1]["state"] == "disabled"
    assert detector.call(SetBool, "enable", data=True).success
    assert [camera.ask(blank())] == camera.results
