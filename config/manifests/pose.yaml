# The boxes of an Ultralytics pose or mask model: all that follows the class scores is ignored.
# For the keypoints too, give the model itself, or add `task: pose` and `kpt_shape: [17, 3]`.
version: 1
model: yolo11n-pose.onnx
head: yolov8
classes: 1
labels: [person]
