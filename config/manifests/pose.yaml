# The boxes of an Ultralytics pose or mask model: all that follows the class scores is ignored.
version: 1
model: yolo11n-pose.onnx
head: yolov8
classes: 1
labels: [person]
