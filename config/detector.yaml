# One camera. Each value is the default; docs/parameters.md has all the parameters.
#   ros2 launch trt_detector detector.launch.py params_file:=detector.yaml
# `trt_detector detect`, `replay`, `eval` and `build` read the same file with --config.
/**:
  ros__parameters:
    # A .cfg, .onnx, .tflite, .engine or manifest file, or a Hugging Face name. Give files by absolute path.
    model: hf://facebook/detr-resnet-50
    # Tried in order. On a robot, [tensorrt] makes a missing GPU an error.
    backends: [tensorrt, cpu]
    precision: fp16
    # false: an engine that was not built ahead of time is an error, not a slow start.
    allow_build: true

    image_topic: image
    # compressed: reads <image_topic>/compressed.
    transport: raw
    # auto: reliable, unless a publisher is best effort.
    reliability: auto
    # latest: the newest frame wins. all: every frame in order, for playback.
    queue: latest

    # true: waits for a lifecycle manager.
    managed: false

    # The clockwise turn that makes the picture upright: 0, 90, 180 or 270.
    rotation: 0
    # The only part that is looked at, tiles for small objects, and a picture that is black on the robot's body.
    # roi: [0, 120, 1280, 600]
    # tiles: [3, 2]
    # ignore_mask: /etc/robot/body.png

    # These, and the model, can be changed while the node runs.
    enabled: true
    # 0: every frame may run.
    max_rate_hz: 0.0
    score_threshold: 0.25
    iou_threshold: 0.45
    max_detections: 100
    # classes: [person, car]
    # class_thresholds: ["person=0.4"]

    # Renames and merges classes before NMS.
    # class_map: ["truck=vehicle", "car=vehicle"]
    # What hypothesis.class_id holds: name or index.
    class_id: name
    # true: Detection2D.id follows an object from frame to frame.
    tracking: false
    # depth, ground or lidar: also publishes detections_3d.
    locate: none
    # The frame of detections_3d, and the one in which objects are tracked. objects.yaml is an example.
    # target_frame: base_link
    # fixed_frame: odom
    # For a lidar model: its height above the ground, and the earlier sweeps that are added to each.
    lidar_height: 0.0
    past_sweeps: 0

    # Diagnostics warn of a frame that takes longer than this. 0: no budget.
    time_budget_ms: 0.0
    # Diagnostics name the cause when no frame comes for this long.
    camera_timeout_s: 2.0
