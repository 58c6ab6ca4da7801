"""The fixtures of the node's tests."""

import os

import pytest


@pytest.fixture(scope="session")
def ros_context(ros_env):
    import rclpy

    context = rclpy.Context()
    context.init()
    yield context
    context.shutdown()


@pytest.fixture
def rig(ros_context, tmp_path, binary, small_model):
    from node_rig import Rig

    made = Rig(ros_context, tmp_path, binary("detector_node"), small_model)
    yield made
    made.close()


@pytest.fixture
def endless_model(tmp_path, small_model):
    """A model whose loading waits for its labels, which come from a pipe."""
    os.mkfifo(tmp_path / "labels.txt")
    return {"model": small_model, "labels": tmp_path / "labels.txt"}


@pytest.fixture(scope="session")
def crowd():
    """The BGR picture of `rectangles.street()`, which is small enough to travel in one piece."""
    from support import rectangles

    return rectangles.street().picture()
