"""Several cameras on one engine. It also takes the arguments of detector.launch.py.

ros2 launch trt_detector cameras.launch.py cameras:=left,right image_topics:=/left/rgb,/right/rgb
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_launch_description() -> LaunchDescription:
    detector = PythonLaunchDescriptionSource(str(Path(__file__).with_name("detector.launch.py")))
    names = "names separated by commas; camera NAME reads NAME/image and publishes NAME/detections"
    return LaunchDescription(
        [
            DeclareLaunchArgument("cameras", default_value="front,rear", description=names),
            IncludeLaunchDescription(detector),
        ]
    )
