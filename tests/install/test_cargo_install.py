"""`cargo install`, with no ROS in sight, gives a `trt_detector` that sets itself up and detects."""

import shutil
import tarfile

import pytest
from installation import BARE, TARGET_DIR, VERSION, doctor

from support import REPO, oracles
from support.cli import Cli, run
from support.matching import assert_match

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo"),
]


def cargo(*arguments, **options):
    # Sharing the target folder saves compiling the dependencies.
    run("cargo", *arguments, "--target-dir", TARGET_DIR, env=BARE, timeout=1700, **options)


@pytest.fixture(autouse=True)
def kept_binary(cli, tmp_path):
    """`cargo install` replaces the target folder's own `trt_detector`, so that is put back."""
    kept = shutil.copy2(cli.path, tmp_path / "kept")
    yield
    cli.path.unlink(missing_ok=True)
    shutil.move(kept, cli.path)


def from_git(tmp_path):
    if not (REPO / ".git").exists():
        pytest.skip("needs a git checkout")
    commit = run("git", "rev-parse", "HEAD", cwd=REPO).stdout.strip()
    run("git", "clone", "--quiet", "--bare", REPO, tmp_path / "trt_detector.git")
    return ["--git", (tmp_path / "trt_detector.git").as_uri(), "--rev", commit]


def from_package(tmp_path):
    cargo("package", "--locked", "--allow-dirty", "--no-verify", cwd=REPO)
    with tarfile.open(TARGET_DIR / f"package/trt_detector-{VERSION}.crate") as package:
        package.extractall(tmp_path, filter="data")
    return ["--path", tmp_path / f"trt_detector-{VERSION}"]


@pytest.mark.parametrize("source", [from_git, from_package])
def test_installed_binary_sets_itself_up_and_detects(source, tmp_path, testdata, photos):
    model, (photo,) = testdata("models/yolo-fastest-1.1.cfg"), photos(1)
    cargo("install", "--locked", "--root", tmp_path, *source(tmp_path), cwd=tmp_path)
    shutil.rmtree(tmp_path / f"trt_detector-{VERSION}", ignore_errors=True)
    assert [path.name for path in (tmp_path / "bin").iterdir()] == ["trt_detector"]

    installed, env = (
        Cli(tmp_path / "bin/trt_detector"),
        {**BARE, "XDG_DATA_HOME": tmp_path / "data"},
    )
    assert "trt_detector setup" in doctor(installed, env)["TensorRT"][1]
    installed("setup", env=env, cwd="/")
    assert doctor(installed, env)["TensorRT"][0] == "ok"

    (line,) = installed.detect(model, photo, "--precision", "fp32", env=env, cwd="/")
    assert line["detections"]
    assert_match(line["detections"], oracles.darknet(model, oracles.cv2.imread(str(photo))))
    shutil.rmtree(tmp_path / "data")
