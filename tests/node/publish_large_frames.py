"""A best-effort camera whose frames are far larger than the default transport can hold."""

import contextlib
import sys
import time

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

rclpy.init()
node = rclpy.create_node("large_camera")
publisher = node.create_publisher(Image, sys.argv[1], qos_profile_sensor_data)
frame = Image(width=3840, height=2160, step=3840 * 3, encoding="rgb8")
frame.data.frombytes(bytes(frame.step * frame.height))
with contextlib.suppress(KeyboardInterrupt):
    while True:
        frame.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(frame)
        time.sleep(0.05)
