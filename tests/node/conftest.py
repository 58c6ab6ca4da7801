"""The fixtures of the node's tests."""

import pytest


@pytest.fixture(scope="session")
def ros_context(ros_env):
    import rclpy

    context = rclpy.Context()
    context.init()
    yield context
    context.shutdown()


@pytest.fixture(scope="session")
def small_model(testdata):
    return testdata("models/yolo-fastest-1.1.cfg")


@pytest.fixture
def rig(ros_context, tmp_path, binary, small_model):
    from node_rig import Rig

    made = Rig(ros_context, tmp_path, binary("detector_node"), small_model)
    yield made
    made.close()


@pytest.fixture(scope="session")
def crowd(photos):
    """A BGR photo with several people in it, small enough to travel in one piece."""
    cv2 = pytest.importorskip("cv2")
    return cv2.resize(cv2.imread(str(photos(3)[2])), (384, 288), interpolation=cv2.INTER_AREA)
