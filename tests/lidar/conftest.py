"""The fixtures of the lidar detector's tests."""

import pytest

pytest.importorskip("onnxruntime")
pytest.importorskip("cv2")


@pytest.fixture
def exactly(backend):
    """The flags and the options of a command that runs in fp32 throughout."""
    flags = f"--backends={backend}", "--precision=fp32", "--max-detections=1000"
    return flags, {"env": {"NVIDIA_TF32_OVERRIDE": "0"}}


@pytest.fixture
def on_cpu(cli, small_lidar):
    """`on_cpu("detect", ...)` runs a subcommand with the small seeded model."""
    return lambda command, *words, model=small_lidar.file, **options: cli(
        command, "--model", model, "--backends=cpu", *words, **options
    )
