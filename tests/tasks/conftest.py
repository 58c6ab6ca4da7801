"""The fixtures of the tests of masks, poses and oriented boxes."""

import pytest


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """`seeded(design)` is the path of that model of `task_models`."""
    models = pytest.importorskip("task_models")

    def save(design, metadata=None):
        return models.model(tmp_path_factory.mktemp("task") / "model.onnx", design, metadata)

    return save


@pytest.fixture
def saved(tmp_path):
    """`saved(pictures)` lists PNG files of them."""
    cv2 = pytest.importorskip("cv2")

    def save(pictures):
        paths = [tmp_path / f"{number}.png" for number in range(len(pictures))]
        assert all(map(cv2.imwrite, paths, pictures))
        return paths

    return save
