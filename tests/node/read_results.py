"""A reliable subscriber that prints the topic of each message that it gets."""

import sys

import rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

rclpy.init()
node = rclpy.create_node("reader", namespace=sys.argv[1])
for kind, topic in ((Detection2DArray, "detections"), (Image, "annotated")):
    node.create_subscription(kind, topic, lambda _, topic=topic: print(topic, flush=True), 10)
rclpy.spin(node)
