"""The settings as flags of `trt_detector`, and as its `--config` file."""

import re
import shlex

import pytest

from support import REPO


@pytest.fixture
def detect(cli, small_model, crowd, tmp_path):
    pytest.importorskip("cv2").imwrite(str(tmp_path / "crowd.jpg"), crowd)

    def run(*arguments, **options):
        model = ("--model", small_model, "--backends", "cpu")
        return cli("detect", *model, *arguments, tmp_path / "crowd.jpg", **options)

    return run


def test_each_setting_that_is_not_the_nodes_own_is_a_flag(cli):
    page = (REPO / "docs/parameters.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\|[^|]*\|([^|]*)\|", page, re.M)
    flags = set(re.findall(r"^ +--([a-z-]+)", cli("replay", "--help").stdout, re.M))
    assert len(rows) > 30
    for name, scope in rows:
        assert (name.replace("_", "-") in flags) == ("node" not in scope), name


@pytest.mark.parametrize(
    ("command", "listed", "idle"),
    [
        ("detect", "--locate", "--class-id"),
        ("eval", "--require", "--autoware"),
        ("compare", "--tracking", "--model"),
        ("build", "--tiles", "--score-threshold"),
        ("inspect", "--labels", "--tracking"),
        ("bench", "--rotation", "--past-sweeps"),
    ],
)
def test_help_lists_only_the_settings_that_act_and_in_groups(cli, command, listed, idle):
    text = cli(command, "--help").stdout
    flags = re.findall(r"^ +(--[a-z-]+)", text, re.M)
    assert listed in flags and idle not in flags and "\nBack end and engine:\n" in text


def test_each_commands_help_has_an_example_that_it_accepts(cli):
    for command in re.findall(r"^  (?!help)([a-z]+)  ", cli("--help").stdout, re.M):
        text = cli(command, "--help").stdout.partition("\nExample")[2].replace("\\\n", "")
        examples = re.split(r"\n  trt_detector ", text)[1:]
        assert examples, command
        for example in examples:
            cli(*shlex.split(example), "--help")


def test_flags_override_the_file_which_may_hold_the_nodes_own_settings(detect, tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text(
        "/robot/detector:\n"
        "  ros__parameters:\n"
        "    {max_detections: 2, class_map: [person=walker], queue: all, use_sim_time: true}\n"
    )

    def names(*arguments):
        (line,) = detect("--config", config, *arguments).lines
        return [box["class_name"] for box in line["detections"]]

    assert names() == ["walker"] * 2
    flags = ("--max-detections", 3, "--class-map", "person=a,car=b", "--class-agnostic-nms")
    assert names(*flags) == ["a"] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--score-treshold", "0.5"], "--score-threshold"),
        (["--score-threshold", "-1"], "outside the range 0 to 1"),
        (["--max-detections", "many"], "whole number"),
        (["--precision", "fp61"], "did you mean `fp16`?"),
        (["--classes", "person,kar"], "did you mean `car`?"),
    ],
)
def test_wrong_flag_is_a_usage_error(detect, arguments, cause):
    assert cause in detect(*arguments, check=2).stderr


@pytest.mark.parametrize(
    ("command", "flag", "place"),
    [
        ("detect", "--class-id=index", "in `detect`"),
        ("detect", "--camera-height=1.5", "without --locate ground"),
        ("detect", "--depth-topic=depth", "without --locate depth"),
        ("detect", "--rectified", "without --locate"),
        ("detect", "--track-low-threshold=0.2", "without --tracking"),
        ("bench", "--locate=depth", "in `bench`"),
        ("inspect", "--score-threshold=0.5", "in `inspect`"),
        ("inspect", "--precision=fp32", "in `inspect`"),
        ("compare", "--camera-pitch=0.1", "in `compare`"),
        pytest.param("build", "--tracking", "in `build`", marks=pytest.mark.tensorrt),
    ],
)
def test_flag_with_no_effect_is_warned_of(cli, small_model, stills, command, flag, place):
    model, on_cpu = ("--model", small_model), ("--backends", "cpu", *stills(1))
    words = {
        "detect": (*model, *on_cpu),
        "bench": (*model, *on_cpu, "--frames=1"),
        "compare": (small_model, small_model, *on_cpu),
    }.get(command, model)
    idle = re.findall(r"^warning: (.* does nothing .*)", cli(command, *words, flag).stderr, re.M)
    assert idle == [f"{flag.partition('=')[0]} does nothing {place}"]
