<?xml version="1.0"?>
<package format="3">
  <name>trt_detector</name>
  <version>0.2.0</version>
  <description>Object detection for ROS 2 on TensorRT, with rosbag replay and evaluation</description>
  <maintainer email="trt_detector@example.org">The trt_detector project</maintainer>
  <license>Apache-2.0</license>

  <!-- Rust comes from rustup: the distributions' own cargo is too old. -->
  <buildtool_depend>ament_cmake</buildtool_depend>
  <build_depend>libclang-dev</build_depend>
  <build_depend>python3-pip</build_depend>

  <!-- What r2r links to. -->
  <depend>action_msgs</depend>
  <depend>rcl</depend>
  <depend>rcl_action</depend>
  <depend>rcl_yaml_param_parser</depend>
  <depend>rmw_implementation</depend>
  <depend>unique_identifier_msgs</depend>

  <depend>builtin_interfaces</depend>
  <depend>diagnostic_msgs</depend>
  <depend>geometry_msgs</depend>
  <depend>lifecycle_msgs</depend>
  <depend>rcl_interfaces</depend>
  <depend>rosgraph_msgs</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>
  <depend>std_srvs</depend>
  <depend>tf2_msgs</depend>
  <depend>vision_msgs</depend>
  <depend>visualization_msgs</depend>

  <exec_depend>ffmpeg</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
