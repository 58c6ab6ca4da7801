"""The detector on one sensor. The other launch files include this one.

ros2 launch trt_detector detector.launch.py model:=yolov8n.onnx image_topic:=/camera/image_raw
"""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessStart
from launch.events import matches_action
from launch_ros.actions import LifecycleNode, Node
from launch_ros.event_handlers import OnStateTransition
from launch_ros.events.lifecycle import ChangeState
from launch_ros.parameter_descriptions import ParameterValue
from lifecycle_msgs.msg import Transition

# An argument that is left empty leaves its parameter to params_file, or else to its default.
PARAMETERS = {
    "model": "a model file, a manifest or a Hugging Face name",
    "image_topic": "the camera's topic, without /compressed",
    "transport": "raw or compressed",
    "camera_info_topic": "the camera's calibration, for 3D positions",
    "depth_topic": "the aligned depth image, for 3D positions",
    "queue": "latest or all",
    "points_topic": "the lidar's PointCloud2",
    "target_frame": "the frame of detections_3d, whose z = 0 a lidar model takes for the ground",
    "fixed_frame": "the frame in which objects are tracked",
}
NUMBERS = {
    "lidar_height": (float, "metres above the ground, for a lidar model with no target_frame"),
    "past_sweeps": (int, "how many earlier sweeps a lidar model adds to each"),
}
OPTIONS = {
    "cameras": ("", "names for several cameras, separated by commas"),
    "image_topics": ("", "a topic for each name in cameras, separated by commas"),
    "params_file": ("", "a ROS parameter file; see config/detector.yaml"),
    "name": ("detector", "the node's name"),
    "namespace": ("", "the node's namespace"),
    "use_sim_time": ("", "true or false"),
    "respawn": ("false", "true starts the node again after a fault"),
    "managed": ("", "true makes it a lifecycle node, which waits for a manager"),
    "autostart": ("false", "true makes it a lifecycle node, and configures and activates it"),
}


def items(text: str) -> list[str]:
    """The parts of `a,b` or `[a, b]`."""
    return [item.strip() for item in text.strip("[]").split(",") if item.strip()]


def bring_up(node: LifecycleNode) -> list[object]:
    """Configures and activates the node each time that it starts."""

    def change(transition: int) -> EmitEvent:
        matcher = matches_action(node)
        return EmitEvent(
            event=ChangeState(lifecycle_node_matcher=matcher, transition_id=transition)
        )

    configure = OnProcessStart(
        target_action=node, on_start=[change(Transition.TRANSITION_CONFIGURE)]
    )
    activate = OnStateTransition(
        target_lifecycle_node=node,
        start_state="configuring",
        goal_state="inactive",
        entities=[change(Transition.TRANSITION_ACTIVATE)],
    )
    return [RegisterEventHandler(configure), RegisterEventHandler(activate)]


def detector(context: LaunchContext) -> list[object]:
    given = context.launch_configurations
    overrides: dict[str, object] = {
        name: ParameterValue(given[name], value_type=str) for name in PARAMETERS if given[name]
    }
    overrides |= {
        name: given[name].lower() == "true" for name in ("use_sim_time", "managed") if given[name]
    }
    overrides |= {name: kind(given[name]) for name, (kind, _) in NUMBERS.items() if given[name]}
    autostart = given["autostart"].lower() == "true"
    if autostart:
        overrides["managed"] = True
    cameras, topics = items(given["cameras"]), items(given["image_topics"])
    if topics and len(topics) != len(cameras):
        raise ValueError(
            f"cameras has {len(cameras)} names, but image_topics has {len(topics)} topics"
        )
    if cameras:
        overrides["cameras"] = cameras
    for camera, topic in zip(cameras, topics, strict=False):
        overrides[f"{camera}.image_topic"] = topic
    node = (LifecycleNode if overrides.get("managed") else Node)(
        package="trt_detector",
        executable="detector_node",
        name=given["name"],
        namespace=given["namespace"],
        parameters=[source for source in (given["params_file"], overrides) if source],
        respawn=given["respawn"].lower() == "true",
        respawn_delay=2.0,
        output="screen",
    )
    return [*bring_up(node), node] if autostart else [node]


def generate_launch_description() -> LaunchDescription:
    arguments = {name: ("", text) for name, text in PARAMETERS.items()} | OPTIONS
    arguments |= {name: ("", text) for name, (_, text) in NUMBERS.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=detector)])
