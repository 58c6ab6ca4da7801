# Two cameras and a lidar give one list of objects with velocities. See docs/objects.md.
#   ros2 launch trt_detector detector.launch.py params_file:=objects.yaml model:=/path/to/yolov8n.onnx
/**:
  ros__parameters:
    cameras: [left, right]
    image_topic: image_raw
    classes: [person, bicycle, motorcycle, car, bus, truck]

    locate: lidar
    points_topic: /points
    max_range: 80.0
    # left/detections_3d and right/detections_3d are in this frame.
    target_frame: base_link
    # objects, objects/points and markers are in this one.
    fixed_frame: odom
    # Length, width and height in metres, where the defaults do not fit.
    class_sizes: ["truck=8x2.5x3.2"]
    # true: also rois, autoware/detected and autoware/tracked.
    autoware: false
