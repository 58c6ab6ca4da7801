"""The launch files, under the real `launch` and `launch_ros` where those are installed."""

import os
import signal
import sys

import pytest
from node_rig import Process, blank

from support import REPO

pytest.importorskip("launch_ros")

# What `ros2 launch FILE NAME:=VALUE...` does.
LAUNCHER = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
arguments = [word.split(":=", 1) for word in sys.argv[2:]]
source = PythonLaunchDescriptionSource(sys.argv[1])
included = IncludeLaunchDescription(source, launch_arguments=arguments)
service = LaunchService(noninteractive=True)
service.include_launch_description(LaunchDescription([included]))
sys.exit(service.run())
"""


@pytest.fixture
def launch(rig, binary, tmp_path):
    """Runs a launch file with the built binaries installed as colcon would install them."""
    index, programs = (
        tmp_path / "share/ament_index/resource_index/packages",
        tmp_path / "lib/trt_detector",
    )
    for folder in (index, programs):
        folder.mkdir(parents=True)
    (index / "trt_detector").touch()
    for name in ("detector_node", "camera_player"):
        (programs / name).symlink_to(binary(name))
    # The file's model is wrong, so that the argument must win over it.
    (tmp_path / "robot.yaml").write_text(
        "/**:\n  ros__parameters: {backends: [cpu], model: nowhere.onnx}\n"
    )
    shared = {
        "model": rig.model,
        "namespace": rig.namespace,
        "params_file": tmp_path / "robot.yaml",
    }
    started = []

    def start(file, **arguments):
        words = [f"{name}:={value}" for name, value in {**shared, **arguments}.items()]
        env = {"AMENT_PREFIX_PATH": f"{tmp_path}:{os.environ['AMENT_PREFIX_PATH']}"}
        started.append(
            Process(rig, [sys.executable, "-c", LAUNCHER, REPO / "launch" / file, *words], env)
        )

    yield start
    for process in started:
        process.stop(signal.SIGINT)
        assert "process has died" not in process.log


def test_one_camera(rig, launch):
    camera = rig.camera("eye/rgb")
    launch("detector.launch.py", image_topic="eye/rgb", use_sim_time="true")
    assert camera.insist().header.frame_id == "lens"


def test_managed_node_is_brought_up(rig, launch):
    camera = rig.camera()
    launch("detector.launch.py", autostart="true")
    assert camera.insist().header.frame_id == "lens"
    assert rig.node.count_publishers(f"{rig.namespace}/detector/transition_event") == 1


def test_managed_node_waits_for_a_manager(rig, launch):
    rig.watch_diagnostics()
    launch("detector.launch.py", managed="true")
    name = f"{rig.namespace[1:]}/detector: state"
    rig.wait(lambda: len(rig.statuses.get(name, [])) > 2, "three reports")
    assert {status["state"] for status in rig.statuses[name]} == {"unconfigured"}


def test_several_cameras(rig, launch):
    cameras = [
        rig.camera(f"eye{n}", f"{name}/detections") for n, name in enumerate(("left", "right"))
    ]
    launch(
        "cameras.launch.py",
        cameras="left,right",
        image_topics=f"{rig.namespace}/eye0,{rig.namespace}/eye1",
    )
    assert [camera.insist(blank).header.frame_id for camera in cameras] == ["lens", "lens"]


def test_bag_playback(rig, launch, testdata):
    bag = testdata("bags/ait_images_db3")
    rig.watch_diagnostics()
    launch("bag.launch.py", bag=bag, image_topic="/image", rate=20)
    name = f"{rig.namespace[1:]}/detector: camera"
    rig.wait(
        lambda: any(status["processed"] == 3 for status in rig.statuses.get(name, [])),
        "the bag's three frames",
    )


def test_lidar(rig, launch, small_lidar):
    from test_node_lidar import Lidar, sweeps

    lidar = Lidar(rig)
    launch("lidar.launch.py", model=small_lidar.file, lidar_height=0, past_sweeps=0)
    assert len(lidar.ask(sweeps.cloud(0, small_lidar.points)).detections) == len(
        small_lidar.expected
    )
