"""Plays one camera of a bag into the detector, in order. It includes detector.launch.py.

ros2 launch trt_detector bag.launch.py bag:=drive.mcap image_topic:=/front/image_raw
"""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

HERE = Path(__file__).parent
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def player(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    topic = given["image_topic"]
    if given["transport"] == "compressed":
        topic = topic.removesuffix("/compressed") + "/compressed"
    arguments = [given["bag"], "--topic", topic]
    for flag, name in (("--topic", "depth_topic"), ("--rate", "rate")):
        if given[name]:
            arguments += [flag, given[name]]
    # The profile's UDP transport would undo ROS_LOCALHOST_ONLY.
    is_configured = PROFILE in os.environ or os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    profile = str(HERE.parent / "config" / "fastdds_large_images.xml")
    node = Node(
        package="trt_detector",
        executable="camera_player",
        arguments=arguments,
        additional_env=None if is_configured else {PROFILE: profile},
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="an MCAP or sqlite3 file, or a bag's folder"),
            DeclareLaunchArgument(
                "image_topic", description="the camera's topic, without /compressed"
            ),
            DeclareLaunchArgument(
                "rate", default_value="", description="in Hz; empty: as recorded"
            ),
            DeclareLaunchArgument("queue", default_value="all", description="latest or all"),
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(str(HERE / "detector.launch.py"))
            ),
            OpaqueFunction(function=player),
        ]
    )
