"""Autoware's CenterPoint on one lidar. It also takes the arguments of detector.launch.py.

ros2 launch trt_detector lidar.launch.py model:=/path/to/tiny points_topic:=/top lidar_height:=1.8
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_launch_description() -> LaunchDescription:
    detector = PythonLaunchDescriptionSource(str(Path(__file__).with_name("detector.launch.py")))
    model = "CenterPoint's folder, or its ml_package.param.yaml"
    return LaunchDescription(
        [DeclareLaunchArgument("model", description=model), IncludeLaunchDescription(detector)]
    )
