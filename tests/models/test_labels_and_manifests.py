"""Class names and manifests, in the forms that people save them in."""

import json
import re
import struct

import model_files as files
import pytest

from support import REPO
from support.matching import assert_match

yaml = pytest.importorskip("yaml")

NAMES = ["gate", "traffic cone", "café"]
LINES = "\n".join(NAMES) + "\n"
LABEL_FORMS = {
    "plain": LINES,
    "no last newline": LINES.strip(),
    "crlf": LINES.replace("\n", "\r\n"),
    "byte order mark": LINES.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "windows-1252": LINES.encode("cp1252"),
    "blank lines and spaces": "\n" + LINES.replace("\n", " \t\n\n"),
    "comment": "# classes\n" + LINES,
    "background": "???\n" + LINES,
    "named background": "__background__\n" + LINES,
    "numbered": "0 gate\n1  traffic cone\n2\tcafé",
    "numbered from 1": "1: gate\n2: traffic cone\n3: café",
    "one row": "gate;traffic cone;café;",
    "quoted": "".join(f'"{name}",\n' for name in NAMES),
    "yaml list": "path: ../data\nnc: 3\nnames: ['gate', traffic cone, café]",
    "yaml map": "names:\n\t2: café\n\t0: gate  # first\n\t1: traffic cone",
    "json list": json.dumps(NAMES),
    "json map": json.dumps(dict(enumerate(NAMES))),
    "label map": "".join(
        f"item {{\n id: {at}\n name: '{n}'\n}}\n" for at, n in enumerate(NAMES, 1)
    ),
}


@pytest.fixture
def model(save):
    return save("model.onnx", files.yolov8(3))


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels_are_read_in_every_ordinary_form(report, save, model, form):
    labels = save("labels.txt", LABEL_FORMS[form])
    assert report(model, "--labels", labels)["names"] == ", ".join(NAMES)


@pytest.mark.parametrize("names", ["1 euro, 2 euro, 3 other", "0 km, 1 km, 2 km"])
def test_names_that_only_their_numbers_tell_apart_are_kept_whole(report, save, model, names):
    assert (
        report(model, "--labels", save("a.txt", names.replace(", ", "\n").encode()))["names"]
        == names
    )


def test_numbers_that_may_belong_to_the_names_get_a_warning(cli, save, model):
    run = cli("inspect", model, "--labels", save("a.txt", b"1 cent\n2 euro\n3 franc"))
    assert "names: cent, euro, franc" in run.stdout and "taken for indices" in run.stderr
    run = cli("inspect", model, "--labels", save("a.txt", b'"1 cent"\n"2 euro"\n"3 franc"'))
    assert "names: 1 cent, 2 euro, 3 franc" in run.stdout and "indices" not in run.stderr


def test_a_hint_comes_only_where_a_name_is_near(cli, save, model):
    config = save("robot.yaml", b"detector: {ros__parameters: {gpu_id: 0}}")
    cfg = save("a.cfg", b"[net]\nwidth=32\nheight=32\nchannels=3\n[gaussian_yolo]\n")
    save("a.weights", bytes(20))
    for words, name in (([model, "--config", config], "gpu_id"), ([cfg], "gaussian_yolo")):
        stderr = cli("inspect", *words, check=None).stderr
        assert name in stderr and "did you mean" not in stderr


@pytest.mark.parametrize(
    ("names", "codec", "taken"),
    [
        (["行人", "汽车", "自行车"], "gbk", "GBK"),
        (["歩行者", "車", "自転車"], "shift_jis", "Shift_JIS"),
        (["œuf", "île", "ø"], "cp1252", "windows-1252"),
    ],
)
def test_labels_that_are_not_unicode_get_a_warning_that_names_the_encoding(
    cli, save, model, names, codec, taken
):
    labels = save("labels.txt", "\n".join(names).encode(codec))
    run = cli("inspect", model, "--labels", labels)
    assert f"names: {', '.join(names)}\n" in run.stdout
    assert run.stderr.count(f"warning: {labels} is not Unicode, and is read as {taken};") == 1


def test_a_guess_that_may_be_wrong_is_the_one_that_the_warning_names(cli, save, model):
    content = "человек\nмашина\nвелосипед".encode("cp1251")
    run = cli("inspect", model, "--labels", save("labels.txt", content))
    (taken,) = re.findall(r"is read as (\S+); if that is wrong, save it as UTF-8", run.stderr)
    assert f"names: {', '.join(content.decode(taken).split())}\n" in run.stdout


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig"])
def test_one_latin_1_byte_in_utf_8_gets_a_warning(cli, save, model, codec):
    labels = save("labels.txt", "gate\ncafé\n".encode(codec) + "cône".encode("latin-1"))
    stderr = cli("inspect", model, "--labels", labels).stderr
    assert f"warning: {labels} " in stderr and "is read as " in stderr


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_in_unicode_get_no_warning(cli, save, model, codec):
    labels = save("labels.txt", LINES.encode(codec))
    assert "warning" not in cli("inspect", model, "--labels", labels).stderr


def test_brackets_in_comments_are_not_nesting_in_any_yaml_file(report, save, model):
    comments = "# range [0, 1)\n" * 33
    save("data.yaml", comments + "names: [a, b, c]")
    manifest = save("m.yaml", comments + "model: model.onnx\nlabels: data.yaml")
    config = save("robot.yaml", comments + f"/**: {{ros__parameters: {{model: '{manifest}'}}}}")
    assert report("--config", config)["names"] == "a, b, c"


def test_names_that_yaml_would_take_for_values_stay_as_typed(report, save, model):
    assert (
        report(model, "--labels", save("d.yaml", "names: [no, 007, 1.10]"))["names"]
        == "no, 007, 1.10"
    )


def test_labels_of_another_count_are_refused(refusal, save, model):
    error = refusal(model, "--labels", save("two.txt", "gate\ncone"))
    assert "two.txt: there are 2 labels, and the model has 3 classes" in error


def test_one_label_too_many_does_not_turn_yolox_into_another_family(refusal, save):
    error = refusal(save("x.onnx", files.yolox(2)), "--labels", save("three.txt", LINES))
    assert "there are 3 labels, and the model has 2 classes" in error


def test_labels_are_the_settings_else_the_models_else_cocos_else_numbers(report, save, model):
    named = save("named.onnx", files.yolov8(3, names={0: "a", 1: "driver's cab", 2: 'a "b"'}))
    assert report(named, "--labels", save("labels.txt", LINES))["names"] == ", ".join(NAMES)
    assert report(named)["names"] == 'a, driver\'s cab, a "b"'
    assert report(save("coco.onnx", files.yolov8(80)))["names"].startswith("person, bicycle, car")
    assert report(model)["names"] == "0, 1, 2"
    save("model.names", LINES)
    assert report(model)["names"] == ", ".join(NAMES)


def test_a_model_that_hides_its_class_count_gets_cocos_names_with_a_warning(cli, save):
    run = cli("inspect", save("model.onnx", files.rtdetr()))
    assert "warning: the model does not show its number of classes" in run.stderr
    assert "names: person, bicycle" in run.stdout


def test_a_class_called_background_keeps_its_index(report, save):
    model = save("model.onnx", files.end_to_end(2, names={0: "background", 1: "gate"}))
    assert report(model)["names"] == "background, gate"
    assert (
        report(model, "--labels", save("l.txt", "background\ncone"))["names"] == "background, cone"
    )


def test_only_the_first_placeholder_of_an_ssds_labels_is_dropped(report, save):
    labels = save("labels.txt", "???\ngate\n???\ncone\n")
    assert report(save("ssd.onnx", files.ssd()), "--labels", labels)["names"] == "gate, ???, cone"


MANIFEST = """version: 1
model: ../model.onnx
head: yolov8
input:
  size: [160, 96]
  resize: letterbox_top_left
  pad: 0
  order: bgr
  mean: [1, 2, 3]
  std: [58, 57, 56]
labels: [gate, traffic cone, café]
"""
MANIFEST_FORMS = {
    "plain": MANIFEST,
    "crlf and byte order mark": MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": MANIFEST.encode("utf-16"),
    "windows-1252": MANIFEST.encode("cp1252"),
    "tabs": MANIFEST.replace("  ", "\t").replace(": ", ":\t"),
    "one tab": MANIFEST.replace("  pad", "\tpad"),
    "no-break spaces": MANIFEST.replace(" ", "\xa0"),
    "quoted numbers": MANIFEST.replace("pad: 0", "pad: '0'") + 'classes: "3"',
    "comments and markers": "---\n" + MANIFEST.replace("\n", "  # note\n\n") + "...\n",
    "json": json.dumps(yaml.safe_load(MANIFEST), indent=2),
    "block lists": yaml.safe_dump(yaml.safe_load(MANIFEST)),
    "capitals": MANIFEST.replace("model:", "Model:").replace("order: bgr", "ORDER: BGR"),
    "no version": MANIFEST.replace("version: 1\n", ""),
    "other spellings": MANIFEST.replace("[160, 96]", "160x96").replace("yolov8", "YOLO11"),
    "labels in a file": MANIFEST.replace("[gate, traffic cone, café]", "names.txt"),
}


@pytest.mark.parametrize("form", MANIFEST_FORMS)
def test_a_manifest_is_read_in_every_ordinary_form(report, save, model, form):
    save("config/names.txt", LINES)
    lines = report(save("config/m.yaml", MANIFEST_FORMS[form]))
    assert lines["head"].startswith("yolov8, as stated") and lines["names"] == ", ".join(NAMES)
    assert lines["input"].startswith(
        "160x96 f32 nchw, letterbox_top_left with pad 0, bgr, "
        "(pixel - [1.0, 2.0, 3.0]) / [58.0, 57.0, 56.0]"
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2", "has version 2"),
        ("model: ../model.onnx\n", "", "needs the key `model`"),
        ("model: ../model.onnx", "model: m.yaml", "names a manifest"),
        ("labels:", "lables:", "did you mean `labels`?"),
        ("resize:", "resise:", "did you mean `resize`?"),
        ("head: yolov8", "head: yolvo8", "did you mean `yolov8`?"),
        ("head: yolov8", "head: ssd", "but the outputs are `output0`"),
        ("head: yolov8", "head: yolov8\nhead: yolox", "duplicate"),
        ("[58, 57, 56]", "[58, 57]", "`std` has 2 numbers"),
        ("[58, 57, 56]", "0", "must be above 0"),
        ("[1, 2, 3]\n  std: [58, 57, 56]", "0.485\n  std: 0.229", "multiply both by 255"),
        ("pad: 0", "pad: 300", "must be 0 to 255"),
        ("order: bgr", "order: luma", "has 3 channels"),
        ("pad: 0", "pad: [0", "line "),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_cause(refusal, save, model, old, new, cause):
    error = refusal(save("config/m.yaml", MANIFEST.replace(old, new)))
    assert "m.yaml: " in error and cause in error


def test_a_model_finds_the_manifest_beside_it_that_names_it(report, save, model):
    save("model.yaml", "model: other.onnx\nlabels: [a, b, c]")
    assert report(model)["names"] == "0, 1, 2"
    save("model.yaml", "model: model.onnx\nlabels: [a, b, c]")
    assert report(model)["names"] == "a, b, c"


@pytest.mark.parametrize("name", [path.name for path in (REPO / "config/manifests").iterdir()])
def test_each_shipped_manifest_opens_a_model(cli, report, save, darknet, name):
    text = (REPO / "config/manifests" / name).read_text()
    stated = yaml.safe_load(text)
    cfg = darknet(files.small_cfg(2))
    save("obj.names", "gate\ncone")
    if name == "darknet.yaml":
        save(stated["model"], cfg.read_text())
        save(stated["weights"], cfg.with_suffix(".weights").read_bytes())
    elif name == "raw_heads.yaml":
        cli("inspect", cfg, "--export", cfg.with_name(stated["model"]))
    else:
        shape = ("N", 3, "height", "width")
        save(
            stated["model"], {"yolox.yaml": files.yolox, "pose.yaml": files.yolov8}[name](2, shape)
        )
    assert report(save(name, text))["head"].startswith(stated.get("head", "darknet"))


def ultralytics_engine(plan, **metadata):
    header = json.dumps(metadata).encode()
    return struct.pack("<i", len(header)) + header + plan


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["onnx", "darknet"])
def test_a_ready_engine_runs_beside_its_manifest(cli, boxes, darknet, model, tmp_path, kind):
    source, engine = (
        model if kind == "onnx" else darknet(files.small_cfg()),
        tmp_path / "ready.plan",
    )
    cli("build", "--model", source, "--precision", "fp32", "--output", engine)
    before = engine.read_bytes()
    for path in (engine, engine.with_suffix(".yaml")):
        assert_match(boxes(path, backend="tensorrt"), boxes(source))
    assert engine.read_bytes() == before


@pytest.mark.gpu
def test_an_engine_with_ultralytics_header_loads_as_it_is(cli, boxes, save, model, tmp_path):
    cli("build", "--model", model, "--precision", "fp32", "--output", tmp_path / "plain.engine")
    plan = (tmp_path / "plain.engine").read_bytes()
    engine = save(
        "best.engine", ultralytics_engine(plan, task="detect", names=dict(enumerate(NAMES)))
    )
    found = boxes(engine, backend="tensorrt")
    assert_match(found, boxes(model))
    assert all(box["class_name"] == NAMES[box["class_index"]] for box in found)


def test_an_engine_that_cannot_be_loaded_is_refused_and_left_as_it_is(refusal, save):
    content = ultralytics_engine(b"ftrt" + bytes(100), task="detect")
    engine = save("best.engine", content)
    assert "best.engine: " in refusal(engine) and engine.read_bytes() == content
