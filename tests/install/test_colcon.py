"""`colcon build` of a workspace with this package, and the node that it installs."""

import os
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from installation import TARGET_DIR, VERSION

from support import REPO, machine
from support.cli import Cli, run
from support.matching import assert_match

BINARIES = ["camera_player", "detector_node", "trt_detector"]


@pytest.fixture(scope="module")
def prefix(ros_env, tmp_path_factory):
    """The package's prefix. The sources and the build folder are gone, as on a robot."""
    if not (shutil.which("colcon") and shutil.which("cargo")):
        pytest.skip("needs colcon and cargo")
    workspace = tmp_path_factory.mktemp("workspace")
    (workspace / "src").mkdir()
    (workspace / "src/trt_detector").symlink_to(REPO)
    options = ["--cmake-args", f"-DTRT_DETECTOR_TARGET_DIR={TARGET_DIR}"]
    run("colcon", "build", *options, cwd=workspace, timeout=1700)
    shutil.rmtree(workspace / "build")
    shutil.rmtree(workspace / "src")
    yield workspace / "install/trt_detector"
    shutil.rmtree(workspace)


@pytest.fixture
def sourced(prefix, tmp_path):
    """Makes a script that runs a command with ROS's variables only, and the workspace sourced."""
    kept = ("ROS_", "AMENT_PREFIX_PATH", "LD_LIBRARY_PATH")
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(kept)]

    def make(command):
        script = tmp_path / Path(command).name
        shell = ["bash", "-c", 'source "$0" && exec "$@"', prefix.parent / "local_setup.bash"]
        words = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={tmp_path}", *variables, *shell, command]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        script.chmod(0o755)
        return script

    return make


def test_package_has_the_version_of_the_crate():
    assert ElementTree.parse(REPO / "package.xml").findtext("version") == VERSION


def test_files_are_where_ros2_run_and_ros2_launch_look(prefix, sourced):
    assert str(prefix) in run(sourced("printenv"), "AMENT_PREFIX_PATH").stdout.strip().split(":")
    assert (prefix / "share/ament_index/resource_index/packages/trt_detector").is_file()
    programs = [
        path for path in (prefix / "lib/trt_detector").iterdir() if os.access(path, os.X_OK)
    ]
    assert sorted(path.name for path in programs) == BINARIES
    shipped = [*REPO.glob("launch/*.launch.py"), *REPO.glob("config/**/*.*")]
    assert {"launch", "config"} == {path.relative_to(REPO).parts[0] for path in shipped}
    for path in shipped:
        installed = prefix / "share/trt_detector" / path.relative_to(REPO)
        assert installed.read_bytes() == path.read_bytes()


def test_command_line_is_on_the_path_and_finds_its_libraries(prefix, sourced):
    report = Cli(sourced("trt_detector"))("doctor").stdout.splitlines()
    for piece in ("ONNX Runtime", "TensorRT", "plugins"):
        (line,) = (line for line in report if line[9:].startswith(piece))
        assert line.startswith("ok") and f"{prefix}/opt/trt_detector/lib" in line


def test_installed_node_builds_an_engine_through_its_bridge(
    prefix, sourced, testdata, engine_cache
):
    if machine.why_no_gpu() and not list(prefix.glob("opt/trt_detector/lib/libtensorrt_rtx.*")):
        pytest.skip("needs a GPU, or TensorRT for RTX, which builds without one")
    parameters = {
        "model": testdata("models/yolo-fastest-1.1.cfg"),
        "backends": "[tensorrt]",
        "build_only": "true",
        "engine_cache": engine_cache,
    }
    flags = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    run(sourced(prefix / "lib/trt_detector/detector_node"), "--ros-args", *flags)
    assert list(engine_cache.rglob("*.engine"))


def test_installed_node_answers_an_rclpy_client(
    prefix, sourced, testdata, photos, backend, tmp_path
):
    import node_rig

    from support import oracles

    model, photo = testdata("models/yolo-fastest-1.1.cfg"), oracles.cv2.imread(str(photos(1)[0]))
    photo = oracles.cv2.resize(photo, (320, 320))
    context = node_rig.rclpy.Context()
    context.init()
    rig = node_rig.Rig(context, tmp_path, sourced(prefix / "lib/trt_detector/detector_node"), model)
    try:
        camera = rig.camera()
        detector = rig.start(backend=backend, class_id="index", precision="fp32")
        found = node_rig.boxes(camera.ask(node_rig.image(photo)))
        loaded = Path(f"/proc/{detector.popen.pid}/maps").read_text()
    finally:
        rig.close()
        context.shutdown()
    assert found
    assert_match(found, oracles.darknet(model, photo))
    library = {"cpu": "libonnxruntime", "tensorrt": "libtrt_detector_bridge"}[backend]
    assert f"{prefix}/opt/trt_detector/lib/{library}" in loaded
