"""A cheap model, a few photos, and what it finds in them as plain files."""

import pytest


@pytest.fixture(scope="session")
def model(testdata):
    return testdata("models/yolo-fastest-1.1.cfg")


@pytest.fixture(scope="session")
def on_cpu(cli, model):
    """`on_cpu("detect", ...)` runs a subcommand with that model on the CPU."""
    return lambda command, *words, **options: cli(
        command, "--model", model, "--backends", "cpu", *words, **options
    )


@pytest.fixture(scope="session")
def files(photos):
    return photos(5)


@pytest.fixture(scope="session")
def street(testdata):
    """Consecutive frames of a drive."""
    return sorted(testdata("sequences/kitti").glob("*.jpg"))[:12]


@pytest.fixture(scope="session")
def expected(on_cpu, files):
    """The detections of each of `files`. They all differ, so that a wrong order shows."""
    found = [line["detections"] for line in on_cpu("detect", *files).lines]
    assert len({str(boxes) for boxes in found}) == len(files)
    return found
