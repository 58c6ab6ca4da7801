"""`trt_detector doctor` on a machine that lacks things."""

import pytest
from installation import BARE, at_home, doctor

from support import machine
from support.cli import run


def test_command_line_is_linked_to_no_ros_cuda_or_inference_library(cli):
    linked = run("ldd", cli.path, env=BARE).stdout
    assert "libc.so" in linked
    for name in ("not found", "librcl", "librmw", "cuda", "nvinfer", "tensorrt", "onnx"):
        assert name not in linked


def test_each_missing_piece_is_named_with_its_remedy(cli, tmp_path):
    report = doctor(cli, at_home(tmp_path, PATH=tmp_path))
    remedies = {
        "ONNX Runtime": "trt_detector setup",
        "TensorRT": "trt_detector setup",
        "plugins": "trt_detector setup",
        "ffmpeg": "package is ffmpeg",
        "ROS 2": "setup.bash",
    }
    if machine.why_no_gpu():
        remedies["GPU"] = "driver"
    for piece, remedy in remedies.items():
        assert report[piece][0] == "missing" and remedy in report[piece][1], report[piece]
    assert report["summary"].startswith("No back end is available")


@pytest.mark.parametrize(
    ("variables", "below"),
    [
        ({"XDG_DATA_HOME": "data"}, "data/trt_detector"),
        ({"XDG_DATA_HOME": None, "HOME": "me"}, "me/.local/share/trt_detector"),
    ],
)
def test_default_home_follows_xdg(cli, tmp_path, variables, below):
    env = {**BARE, **{name: value and tmp_path / value for name, value in variables.items()}}
    assert str(tmp_path / below) in cli("doctor", env=env).stdout.splitlines()[0]


def test_library_that_does_not_load_is_broken_not_missing(cli, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libonnxruntime.so").write_text("<html>")
    state, text = doctor(cli, at_home(tmp_path))["ONNX Runtime"]
    assert state == "broken"
    assert f"{tmp_path}/lib/libonnxruntime.so: does not load" in text


def test_ort_dylib_path_that_names_nothing_is_reported(cli, tmp_path):
    _, text = doctor(cli, at_home(tmp_path, ORT_DYLIB_PATH=tmp_path / "gone.so"))["ONNX Runtime"]
    assert "ORT_DYLIB_PATH" in text and "gone.so" in text


def test_ros_without_vision_msgs_gets_the_package_name(cli, tmp_path):
    report = doctor(cli, at_home(tmp_path, ROS_DISTRO="humble", AMENT_PREFIX_PATH=tmp_path))
    assert "ros-humble-vision-msgs" in report["ROS 2"][1]


def test_detect_with_nothing_installed_says_to_run_setup(cli, tmp_path, testdata, photos):
    model = testdata("models/yolo-fastest-1.1.cfg")
    failed = cli("detect", "--model", model, *photos(1), env=at_home(tmp_path), check=1)
    assert "trt_detector setup" in failed.stderr and not failed.stdout
