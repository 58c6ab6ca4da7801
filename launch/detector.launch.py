"""The detector on one camera. The other launch files include this one.

ros2 launch trt_detector detector.launch.py model:=yolov8n.onnx image_topic:=/camera/image_raw
"""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

# An argument that is left empty leaves its parameter to params_file, or else to its default.
PARAMETERS = {
    "model": "a model file, a manifest or a Hugging Face name",
    "image_topic": "the camera's topic, without /compressed",
    "transport": "raw or compressed",
    "camera_info_topic": "the camera's calibration, for 3D positions",
    "depth_topic": "the aligned depth image, for 3D positions",
    "queue": "latest or all",
}
OPTIONS = {
    "cameras": ("", "names for several cameras, separated by commas"),
    "image_topics": ("", "a topic for each name in cameras, separated by commas"),
    "params_file": ("", "a ROS parameter file; see config/detector.yaml"),
    "name": ("detector", "the node's name"),
    "namespace": ("", "the node's namespace"),
    "use_sim_time": ("", "true or false"),
    "respawn": ("false", "true starts the node again after a fault"),
}


def items(text: str) -> list[str]:
    """The parts of `a,b` or `[a, b]`."""
    return [item.strip() for item in text.strip("[]").split(",") if item.strip()]


def detector(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    overrides: dict[str, object] = {
        name: ParameterValue(given[name], value_type=str) for name in PARAMETERS if given[name]
    }
    if given["use_sim_time"]:
        overrides["use_sim_time"] = given["use_sim_time"].lower() == "true"
    cameras, topics = items(given["cameras"]), items(given["image_topics"])
    if topics and len(topics) != len(cameras):
        raise ValueError(
            f"cameras has {len(cameras)} names, but image_topics has {len(topics)} topics"
        )
    if cameras:
        overrides["cameras"] = cameras
    for camera, topic in zip(cameras, topics, strict=False):
        overrides[f"{camera}.image_topic"] = topic
    node = Node(
        package="trt_detector",
        executable="detector_node",
        name=given["name"],
        namespace=given["namespace"],
        parameters=[source for source in (given["params_file"], overrides) if source],
        respawn=given["respawn"].lower() == "true",
        respawn_delay=2.0,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    arguments = {name: ("", text) for name, text in PARAMETERS.items()} | OPTIONS
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=detector)])
