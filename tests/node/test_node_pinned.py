"""The middleware puts large raw frames straight into pinned memory, if a GPU wants them."""

from node_rig import boxes, cv2, image

from support import oracles
from support.matching import assert_match


def test_ros_takes_its_allocator_from_the_node(rig, tmp_path):
    env = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": tmp_path / "bindings"}
    rig.start(env=env).stop()
    lines = "".join(file.read_text() for file in tmp_path.glob("bindings.*")).splitlines()
    own = [line for line in lines if "`rcutils_get_default_allocator'" in line]
    assert any("librosidl_runtime_c" in line for line in own)
    assert all("detector_node" in line.split(" to ")[1] for line in own)


def test_frames_of_changing_size_reuse_pinned_memory(rig, backend, crowd):
    camera = rig.camera()
    detector = rig.start(backend=backend, class_id="index", env={"TRT_DETECTOR_LOG": "debug"})
    for side in (1, 3, 2, 3) * 5:
        picture = cv2.resize(crowd, None, fx=side, fy=side, interpolation=cv2.INTER_NEAREST)
        assert_match(boxes(camera.ask(image(picture))), oracles.yolov8(rig.model, picture))
    pinned = detector.log.count("bytes for a frame")
    assert 1 <= pinned <= 4 if backend == "tensorrt" else pinned == 0
