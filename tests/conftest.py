"""The fixtures and markers that every test area shares.

The tests drive prebuilt binaries and need only pytest to start. Whatever else is missing (test
data, a GPU, ROS, an oracle's package) skips the tests that need it, with the reason.
"""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import machine, ros  # noqa: E402
from support.cli import Cli  # noqa: E402

NEEDS = {"gpu": machine.why_no_gpu, "ros": machine.why_no_ros, "tensorrt": machine.why_no_tensorrt}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    for marker in (
        "gpu: needs an NVIDIA GPU",
        "ros: needs rclpy and vision_msgs",
        "tensorrt: needs TensorRT and the compiled bridge, but no GPU",
        "slow: runs only with --all",
    ):
        config.addinivalue_line("markers", marker)


def pytest_runtest_setup(item):
    for marker, why_not in NEEDS.items():
        if item.get_closest_marker(marker) and (reason := why_not()):
            pytest.skip(reason)
    if item.get_closest_marker("slow") and not item.config.getoption("--all"):
        pytest.skip("slow: scripts/test --all runs it")


def _existing(path, reason):
    if not path.exists():
        pytest.skip(reason)
    return path


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keeps engines out of the user's cache. Hub downloads stay shared, since they are large."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(users_cache / "huggingface")))
        patch.setenv("PIP_CACHE_DIR", os.environ.get("PIP_CACHE_DIR", str(users_cache / "pip")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def binary():
    """`binary("detector_node")` is that executable's path."""
    return lambda name: _existing(
        machine.BINARIES / name, f"needs {name}: cargo build --release --features ros"
    )


@pytest.fixture(scope="session")
def cli(binary):
    """Runs `trt_detector`: see `support.cli.Cli`."""
    return Cli(binary("trt_detector"))


@pytest.fixture(scope="session")
def testdata():
    """`testdata("models/yolov8n.onnx")` is that file's or folder's path."""
    return lambda name="": _existing(
        machine.TESTDATA / name,
        machine.why_no_testdata() or f"needs {name} in the test data",
    )


@pytest.fixture(scope="session")
def photos(testdata):
    """`photos(n)` lists the first n COCO pictures, in name order."""
    return lambda count=None: sorted(testdata("coco/images").glob("*.jpg"))[:count]


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """The generated detector of `support.rectangles`, which needs no test data."""
    from support import rectangles

    return rectangles.model(tmp_path_factory.mktemp("small_model"))


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    """The same detector, for tests in which frames must come faster than they are done."""
    from support import rectangles

    return rectangles.model(tmp_path_factory.mktemp("slow_model"), idle_layers=3)


@pytest.fixture(scope="session")
def stills(tmp_path_factory):
    """`stills(n)` lists JPEG files of `rectangles.still(0)` to `rectangles.still(n - 1)`."""
    from support import rectangles

    return lambda count: rectangles.save(
        map(rectangles.still, range(count)), tmp_path_factory.mktemp("stills")
    )


@pytest.fixture(scope="session")
def test_deps():
    """`test_deps("headers/10.16")` is a folder of what `scripts/setup --tests` installs."""
    return lambda name: _existing(machine.TEST_DEPS / name, f"needs {name}: scripts/setup --tests")


@pytest.fixture
def engine_cache(tmp_path_factory):
    """An empty folder for `--engine-cache`."""
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(scope="session", params=["cpu", pytest.param("tensorrt", marks=pytest.mark.gpu)])
def backend(request):
    """Each back end's name in turn. Given alone to `--backends`, it leaves no fallback."""
    return request.param


@pytest.fixture(scope="session")
def ros_env(private_caches, tmp_path_factory):
    """The environment for ROS processes. This process gets it too, for rclpy."""
    if reason := machine.why_no_ros():
        pytest.skip(reason)
    with ros.private_domain() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in {**variables, "ROS_HOME": tmp_path_factory.mktemp("ros")}.items():
            patch.setenv(name, str(value))
        yield dict(os.environ)


@pytest.fixture(scope="session")
def small_lidar(tmp_path_factory):
    """A seeded CenterPoint of 11 features with variances and twist, and a street that it reads."""
    pytest.importorskip("onnxruntime")
    from support import centerpoint

    return centerpoint.Small(tmp_path_factory.mktemp("small_lidar"))
