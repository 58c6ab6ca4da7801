# Two cameras on one engine, with tracks and positions on the ground.
#   ros2 launch trt_detector detector.launch.py params_file:=vehicle.yaml model:=/path/to/yolov8n.onnx
/**:
  ros__parameters:
    # Results go to front/detections, front/detections_3d, rear/detections, and so on.
    cameras: [front, rear]
    classes: [person, bicycle, vehicle]
    class_map: ["car=vehicle", "truck=vehicle", "bus=vehicle"]
    tracking: true
    locate: ground
    time_budget_ms: 30.0

    front:
      image_topic: /sensors/front/image_raw
      camera_info_topic: /sensors/front/camera_info
      # Metres above the ground, and radians down from level.
      camera_height: 1.4
      camera_pitch: 0.05
    rear:
      image_topic: /sensors/rear/image_raw
      camera_info_topic: /sensors/rear/camera_info
      transport: compressed
      camera_height: 0.9
      camera_pitch: 0.3
