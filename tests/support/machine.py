"""What this machine has. Each `why_no_*` gives the reason to skip, or None when it is there."""

import ctypes
import functools
import importlib.util
import os
import re
from pathlib import Path

from support import REPO
from support.cli import run

BINARIES = Path(os.environ.get("TRT_DETECTOR_BIN", REPO / "target/release")).resolve()
TESTDATA = Path(os.environ.get("TRT_DETECTOR_TESTDATA", REPO / "../shared/testdata")).resolve()
TEST_DEPS = Path(os.environ.get("TRT_DETECTOR_TEST_DEPS", REPO / ".deps/test")).resolve()


def why_no_testdata() -> str | None:
    return None if TESTDATA.is_dir() else "needs the test data: TRT_DETECTOR_TESTDATA"


@functools.cache
def why_no_gpu() -> str | None:
    """Asks the driver and not the product, so that a broken GPU path fails and is not skipped."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "needs an NVIDIA GPU: there is no driver"
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return "needs an NVIDIA GPU: the driver sees none"
    return None


@functools.cache
def why_no_ros() -> str | None:
    missing = [name for name in ("rclpy", "vision_msgs") if not importlib.util.find_spec(name)]
    return f"needs ROS 2 ({', '.join(missing)}): source .deps/env.sh" if missing else None


@functools.cache
def why_no_tensorrt() -> str | None:
    """Skips only where no bridge was compiled. One that is there and does not load must fail."""
    if not (BINARIES / "trt_detector").exists():
        return "needs trt_detector: cargo build --release"
    report = run(BINARIES / "trt_detector", "doctor", check=None).stdout
    lines = [line.split() for line in report.splitlines()]
    if ["missing", "TensorRT"] in [words[:2] for words in lines]:
        return "needs TensorRT and its bridge: trt_detector setup"
    return None


def compiled(name):
    """The path of the "bridge" or the "plugins" library that belongs to these binaries."""
    report = run(BINARIES / "trt_detector", "doctor").stdout
    found = re.search(rf"/\S*/libtrt_detector_{name}\.\w+\.so", report)
    assert found, report
    return Path(found[0])
