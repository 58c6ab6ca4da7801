"""Plays one camera of a bag into the detector, in order. It includes detector.launch.py.

ros2 launch trt_detector bag.launch.py bag:=drive.mcap image_topic:=/front/image_raw
"""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

HERE = Path(__file__).parent


def player(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    topic = given["image_topic"] + ("/compressed" if given["transport"] == "compressed" else "")
    rate = ["--rate", given["rate"]] if given["rate"] else []
    profile = HERE.parent / "config" / "fastdds_large_images.xml"
    node = Node(
        package="trt_detector",
        executable="camera_player",
        arguments=[given["bag"], "--topic", topic, *rate],
        additional_env={"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)},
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
