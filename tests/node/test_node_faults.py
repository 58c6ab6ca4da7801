"""The node starts, stops and fails cleanly, and no peer can hold it up."""

import signal
import sys
from pathlib import Path

import pytest
from node_rig import ERROR, OK, WARN, Process, blank, boxes, image, np

from support import REPO, puppet, rectangles
from support.cli import run
from support.waiting import wait_for


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_a_busy_node_cleanly(rig, slow_model, crowd, number):
    camera = rig.camera()
    detector = rig.start(model=slow_model, queue="all")
    camera.ask(blank())
    for _ in range(30):
        camera.publisher.publish(image(crowd))
    detector.stop(number)
    rig.wait(
        lambda: not camera.publisher.get_subscription_count(),
        "the node to leave the graph",
        timeout=15,
    )


def test_long_start_is_reported_and_can_be_interrupted(rig, endless_model):
    camera = rig.camera()
    detector = rig.launch(**endless_model)
    rig.wait(lambda: len(detector.history()) >= 3, "diagnostics")
    assert {status["state"] for status in detector.history()} == {"loading"}
    assert camera.publisher.get_subscription_count() == 0
    detector.stop()


@pytest.mark.tensorrt
def test_engine_build_is_reported_and_survives_an_interrupt(
    rig, engine_cache, endless_model, tmp_path
):
    # Deep, so that the build is still under way when the interrupt comes.
    model = rectangles.model(tmp_path, idle_layers=100)
    settings = {
        "model": model,
        "backends": ["tensorrt"],
        "engine_cache": engine_cache,
        "build_only": True,
    }
    # The build is over in a second, so it is held back until the diagnostics get through.
    first = rig.launch(labels=endless_model["labels"], **settings)
    rig.wait(first.history, "diagnostics")
    first.may_exit = True
    endless_model["labels"].write_text("\n".join(rectangles.LABELS))
    rig.wait(lambda: any(status["state"] == "building" for status in first.history()), "the build")
    first.stop()
    assert rig.launch(name="second", **settings).exit_code() == 0
    assert rig.launch(name="third", allow_build=False, **settings).exit_code() == 0
    assert list(engine_cache.rglob("*.engine"))


def test_impossible_boxes_raise_a_diagnostic_that_passes(rig, tmp_path):
    camera = rig.camera()
    detector = rig.start(model=puppet.model(tmp_path))
    camera.ask(image(puppet.picture([[20, 30, 200, 180, 0.9, 1]])))
    assert detector.counts(1).level == OK
    camera.ask(image(puppet.picture([[200, 180, 20, 30, 0.9, 1]])))
    status = detector.wait_status(lambda status: status.level == WARN, "camera")
    assert "a negative size" in status.message and "a negative size" in detector.log
    detector.wait_status(lambda status: "a negative size" not in status.message, "camera")


def test_build_only_exits_without_subscribing(rig):
    detector = rig.launch(build_only=True)
    assert detector.exit_code() == 0 and "subscribed" not in detector.log


def test_model_that_cannot_load_is_reported_before_the_exit(rig, endless_model):
    detector = rig.launch(**endless_model)
    rig.wait(detector.history, "diagnostics")
    detector.may_exit = True
    endless_model["labels"].write_text("only\nthree\nclasses\n")
    status = detector.wait_status(lambda status: status["state"] == "failed")
    assert status.level == ERROR and "labels.txt" in status.message
    assert detector.exit_code() == 1 and "labels.txt" in detector.log


def test_back_end_that_fails_in_mid_run_is_reported_before_the_exit(rig, tmp_path):
    onnx = pytest.importorskip("onnx")
    # It looks its answer up by the picture's brightest value, which for white is out of bounds.
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        fragile (float[1,3,64,64] images) => (float[1,84,84] output0) {
            brightest = ReduceMax <keepdims = 0> (images)
            index = Cast <to = 7> (brightest)
            shape = Constant <value = int64[4] {1, 1, 84, 84}> ()
            table = ConstantOfShape (shape)
            output0 = Gather (table, index)
        }""")
    onnx.save(model, tmp_path / "fragile.onnx")
    (tmp_path / "fragile.yaml").write_text("model: fragile.onnx\nhead: yolov8\n")
    camera = rig.camera()
    detector = rig.start(model=tmp_path / "fragile.yaml")
    camera.ask(blank())
    detector.may_exit = True
    camera.publisher.publish(image(np.full((64, 64, 3), 255, np.uint8)))
    status = detector.wait_status(lambda status: status["state"] == "failed")
    assert status.level == ERROR and "ONNX Runtime cannot run the model" in status.message
    assert detector.exit_code() == 1 and len(camera.results) == 1


@pytest.mark.gpu
def test_cuda_error_is_reported_before_the_exit_and_the_cpu_never_takes_over(rig, crowd, tmp_path):
    library, trigger = tmp_path / "break_the_gpu.so", tmp_path / "break"
    source = REPO / "tests/gpu/break_the_gpu.cpp"
    run("c++", "-std=c++17", "-shared", "-fPIC", "-pthread", source, "-o", library, "-ldl")
    camera = rig.camera()
    detector = rig.launch(
        backends=["tensorrt", "cpu"], plugin_libraries=[library], env={"BREAK_WHEN": trigger}
    )
    assert detector.wait_running()["backend"] == "tensorrt"
    first = boxes(camera.ask(image(crowd)))
    assert first
    trigger.touch()
    detector.may_exit = True
    feed = (0.05, lambda: camera.publisher.publish(image(crowd)))
    status = detector.wait_status(lambda status: status["state"] == "failed", every=feed)
    assert status.level == ERROR and "CUDA" in status.message and status["backend"] == "tensorrt"
    assert detector.exit_code() == 1
    assert all(boxes(result) == first for result in camera.results)


def test_four_nodes_start_at_once_on_one_cache(rig, backend, crowd, tmp_path):
    cameras = [rig.camera(f"image{n}", f"detections{n}") for n in range(4)]
    # No other test asks for this size, so the engine is in no cache yet.
    model = rectangles.model(tmp_path, (352, 256))
    settings = {"model": model, "backends": [backend], "input_size": [352, 256]}
    detectors = [
        rig.launch(
            "-r",
            f"detections:=detections{n}",
            name=f"detector{n}",
            image_topic=f"image{n}",
            **settings,
        )
        for n in range(4)
    ]
    assert [detector.wait_running()["backend"] for detector in detectors] == [backend] * 4
    message = image(crowd)
    first, *others = (camera.ask(message) for camera in cameras)
    assert first.detections and others == [first] * 3


def test_subscriber_that_stops_reading_holds_nobody_up(rig, crowd):
    camera = rig.camera()
    detector = rig.start()
    reader = Process(
        rig, [sys.executable, Path(__file__).with_name("read_results.py"), rig.namespace]
    )
    feed = (0.1, lambda: camera.publisher.publish(image(crowd)))
    rig.wait(
        lambda: {"detections", "annotated"} <= set(reader.log.split()), "the reader", every=feed
    )
    reader.popen.send_signal(signal.SIGSTOP)
    # More than the publishers' histories hold.
    for _ in range(70):
        assert camera.ask(image(crowd)).detections
    heard = reader.log.count("detections")
    reader.popen.send_signal(signal.SIGCONT)
    wait_for(
        lambda: camera.insist() and reader.log.count("detections") > heard,
        "the reader to hear again",
    )
    reader.popen.send_signal(signal.SIGSTOP)
    detector.stop()


def test_newest_frame_wins_and_memory_stays_flat(rig, slow_model, crowd):
    camera = rig.camera()
    detector = rig.start(model=slow_model)
    camera.connect()

    def burst():
        messages = [image(crowd) for _ in range(8)]
        for message in messages:
            camera.publisher.publish(message)
        camera.result(messages[-1])
        return detector.resident_bytes

    resident = [burst() for _ in range(30)]
    status = detector.counts(240)
    assert status["dropped"] > 0 and status["processed"] == len(camera.results)
    # Keeping the frames of the last 20 bursts would take 53 MB.
    assert resident[-1] - resident[9] < 15e6
