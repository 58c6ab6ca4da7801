std_msgs/Header header
DetectedObject[] objects
