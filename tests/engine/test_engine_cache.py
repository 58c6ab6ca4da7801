"""Real TensorRT builds engines into the cache. TensorRT for RTX needs no GPU for that."""

import os
import resource
import signal
import struct
from pathlib import Path

import pytest

from support.cli import run

np = pytest.importorskip("numpy")
pytestmark = pytest.mark.tensorrt

CFG = """[net]
width=64
height=64
channels=3
[convolutional]
filters=7
size=3
stride=2
pad=1
activation=linear
[yolo]
mask=0
anchors=10,14
classes=2
num=1
"""
BUILT, REUSED = "built the engine", "using the cached engine"


def write_weights(cfg, seed):
    values = np.random.default_rng(seed).normal(size=7 + 7 * 3 * 3 * 3).astype("<f4")
    cfg.with_suffix(".weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + values.tobytes())


@pytest.fixture
def model(tmp_path):
    cfg = tmp_path / "small.cfg"
    cfg.write_text(CFG)
    write_weights(cfg, 0)
    return cfg


@pytest.fixture
def arguments(model, engine_cache):
    return "build", "--model", model, "--engine-cache", engine_cache


@pytest.fixture
def build(cli, arguments):
    """Builds, and returns the entry's path and the log."""

    def attempt(*flags, expect=BUILT):
        done = cli(*arguments, *flags)
        assert [words for words in (BUILT, REUSED) if words in done.stderr] == [expect], done.stderr
        return Path(done.stdout.splitlines()[-1]), done.stderr

    return attempt


def test_engine_is_built_once_and_then_reused(build, engine_cache):
    entry, _ = build()
    before = entry.stat()
    assert entry.parent == engine_cache and before.st_size > 1000
    assert build(expect=REUSED)[0] == entry
    assert entry.stat().st_mtime_ns == before.st_mtime_ns


def test_tiles_take_places_in_the_engines_batch_and_rotation_takes_none(build):
    plain, (tiled, log) = build()[0], build("--tiles=2,2")
    assert tiled != plain and "does nothing" not in log
    assert build("--max-batch=5", expect=REUSED)[0] == tiled
    assert build("--rotation=90", "--roi=1,2,3,4", expect=REUSED)[0] == plain


def flip_a_bit(data):
    return data[:-100] + bytes([data[-100] ^ 4]) + data[-99:]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "empty or truncated"),
        (lambda data: data[: len(data) // 2], "truncated or damaged"),
        (flip_a_bit, "checksum"),
        (lambda data: data[:7] + b"\x09" + data[8:], "format"),
    ],
    ids=["emptied", "truncated", "flipped bit", "other format version"],
)
def test_damaged_engine_is_rebuilt(build, damage, reason):
    entry, _ = build()
    entry.write_bytes(damage(entry.read_bytes()))
    again, log = build()
    assert again == entry and reason in log
    build(expect=REUSED)


def test_new_weights_under_the_same_name_and_time_get_a_new_engine(build, model):
    first, _ = build()
    before = model.with_suffix(".weights").stat()
    write_weights(model, 1)
    os.utime(model.with_suffix(".weights"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build()[0] != first


def test_only_settings_that_change_the_engine_change_the_key(build, monkeypatch):
    entries = {build()[0]}
    for flags in ("--precision=fp32", "--max-batch=2", "--workspace-mb=64", "--input-size=96,64"):
        entries.add(build(flags)[0])
    build("--score-threshold=0.5", "--multi-label", expect=REUSED)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    entries.add(build("--precision=fp32")[0])
    assert len(entries) == 6


def test_engine_of_another_tensorrt_is_left_alone_and_the_rebuild_says_why(build):
    entry, _ = build()
    graph, settings, _ = entry.stem.split("-")
    older = entry.rename(entry.with_stem(f"{graph}-{settings}-{'0' * 16}"))
    assert "another TensorRT version" in build()[1]
    assert entry.exists() and older.exists()


def test_processes_that_start_together_build_once(cli, arguments):
    processes = [cli.start(*arguments) for _ in range(4)]
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sum(BUILT in log for _, log in outputs) == 1
    assert len({path for path, _ in outputs}) == 1


def test_build_that_is_killed_leaves_nothing_in_the_way(cli, arguments, build, engine_cache):
    process = cli.start(*arguments)
    next(line for line in process.stderr if "building the engine" in line)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL and not list(engine_cache.glob("*.engine"))
    build()
    build(expect=REUSED)


def test_build_that_dies_while_it_writes_leaves_nothing_behind(cli, arguments, build, engine_cache):
    def die_at_a_kilobyte():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    cli(*arguments, preexec_fn=die_at_a_kilobyte, check=-signal.SIGXFSZ)
    assert list(engine_cache.glob(".*")) and not list(engine_cache.glob("[!.]*.engine"))
    build()
    assert not list(engine_cache.glob(".*"))


@pytest.mark.parametrize(
    ("options", "cause"), [("size=4k", "No space left on device"), ("ro", "Read-only file system")]
)
def test_cache_that_is_full_or_read_only_gives_a_warning_and_the_engine(
    cli, arguments, engine_cache, tmp_path, options, cause
):
    mount = f'mount -t tmpfs -o {options} none "$0"'
    if run("unshare", "-rm", "sh", "-c", mount, engine_cache, check=None).code:
        pytest.skip("needs a mount namespace, for such a disk")
    script, output = f'{mount} && "$@" && ls -A "$0"', tmp_path / "mine.engine"
    command = cli.path, *arguments, "--output", output
    done = run("unshare", "-rm", "sh", "-c", script, engine_cache, *command)
    assert "warning: the engine cache cannot be written" in done.stderr and cause in done.stderr
    printed, *left = done.stdout.splitlines()
    assert printed == str(output) and output.stat().st_size > 1000
    assert all(name.endswith(".lock") for name in left)


def test_allow_build_false_takes_only_a_cached_engine(cli, arguments, build):
    refused = cli(*arguments, "--allow-build=false", check=2)
    assert "allow_build is false" in refused.stderr and BUILT not in refused.stderr
    build()
    build("--allow-build=false", expect=REUSED)


def test_config_builds_the_engine_of_its_node(build, tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text("/**:\n  ros__parameters:\n    cameras: [a, b, c]\n    allow_build: false\n")
    assert build("--config", config)[0] == build("--max-batch=3", expect=REUSED)[0]


def test_output_comes_with_a_manifest_and_is_never_replaced_unasked(
    cli, arguments, build, tmp_path
):
    output = tmp_path / "mine.engine"
    entry, _ = build("--output", output)
    assert entry.read_bytes().endswith(output.read_bytes()) and output.stat().st_size > 1000
    assert "model: mine.engine" in output.with_suffix(".yaml").read_text()
    output.write_bytes(b"precious")
    assert "--force" in cli(*arguments, "--output", output, check=1).stderr
    assert output.read_bytes() == b"precious"
    build("--output", output, "--force", expect=REUSED)
    assert entry.read_bytes().endswith(output.read_bytes())


def test_operator_that_tensorrt_cannot_parse_is_named(cli, testdata, engine_cache):
    model = testdata("models/yolov8n_dynamic_int8.onnx")
    done = cli("build", "--model", model, "--engine-cache", engine_cache, check=1)
    assert "DynamicQuantizeLinear" in done.stderr
