"""The steps of `scripts/setup` that install nothing, on a machine whose user has a ROS 2."""

import sys

import pytest
from installation import BARE

from support import REPO
from support.cli import run


@pytest.fixture
def steps(tmp_path):
    """Runs shell code with set-up's functions, and with `tmp_path` as its `.deps`."""
    start = 'set -euo pipefail; for part in scripts/lib/*.sh; do source "$part"; done; deps=$1; '
    return lambda code, env=BARE, **options: run(
        "bash", "-c", start + code, "scripts/setup", tmp_path, cwd=REPO, env=env, **options
    )


@pytest.fixture
def users_ros(tmp_path):
    """The variables of a sourced Humble that lacks `vision_msgs`."""
    prefix = tmp_path / "my ros"
    (prefix / "python").mkdir(parents=True)
    (prefix / "python/rclpy.py").touch()
    paths = {"AMENT_PREFIX_PATH": prefix, "PYTHONPATH": prefix / "python"}
    return {**BARE, **paths, "ROS_DISTRO": "humble", "TRT_DETECTOR_PYTHON": sys.executable}


def test_the_users_ros_is_kept_and_env_sh_brings_it_to_a_new_shell(steps, users_ros, tmp_path):
    code = (
        "source_users_ros; ros=users; python=$(choose_python); missing_packages; write_environment"
    )
    assert "ros-humble-vision-msgs" in steps(code, users_ros).stdout.split()
    twice = (
        'source "$0"; source "$0"; echo "$ROS_DISTRO $AMENT_PREFIX_PATH"; python3 -c "import rclpy"'
    )
    sourced = run("bash", "-euc", twice, tmp_path / "env.sh", env=BARE)
    assert sourced.stdout == f"humble {tmp_path}/my ros\n"


def test_kilted_is_refused_with_the_distributions_that_work(steps, users_ros):
    failed = steps("source_users_ros", {**users_ros, "ROS_DISTRO": "kilted"}, check=1)
    assert "Kilted" in failed.stderr and "Jazzy" in failed.stderr


def test_a_step_runs_again_only_if_it_failed_or_its_key_changed(steps):
    assert steps("once a 1 false", check=1).stdout == ""
    runs = [steps(f"once a {key} echo").stdout != "" for key in (1, 1, 2, 2)]
    assert runs == [True, False, True, False]


@pytest.mark.parametrize("code", ["fn main() {}", "fn main() { broken }"])
def test_the_build_is_one_line_unless_it_fails(steps, tmp_path, code):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(code)
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "small"\nedition = "2024"')
    fails, env = "broken" in code, {"CARGO_TARGET_DIR": tmp_path}
    lines = steps('cd "$deps"; build_quietly', env, check=int(fails)).stderr.splitlines()
    assert lines[0].startswith("==> Building") and not any("Compiling" in line for line in lines)
    assert "cannot find value `broken`" in "".join(lines) if fails else len(lines) == 1
