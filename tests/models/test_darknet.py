"""Darknet cfgs with seeded weights, against OpenCV."""

import re

import pytest
from model_files import (
    blocks,
    convolution,
    darknet_weights,
    np,
    sections,
    small_cfg,
    visible,
    yolo_head,
)

from support import oracles
from support.matching import assert_match
from support.oracles import cv2

onnxruntime = pytest.importorskip("onnxruntime")

SIZE = (128, 64)
TINY = "yolov2-tiny yolov3-tiny yolov4-tiny yolov4-tiny-3l yolov7-tiny"
LARGE = "yolov2 yolov3 yolov3-spp yolov4 yolov4-csp yolov4-p5 yolov4-p6 yolov4x-mish yolov7"
OFFICIAL = TINY.split() + [pytest.param(name, marks=pytest.mark.slow) for name in LARGE.split()]
# Seeded scores lie close together, so every box is compared, with no NMS.
EVERY_BOX = ("--iou-threshold", 1, "--max-detections", 10_000, "--score-threshold", 0)

EVERY_LAYER = "\n".join(
    [
        "[net]\nwidth=128\nheight=64\nchannels=3\n",
        convolution(16, stride=2, batch_normalize=1, activation="mish"),
        "[maxpool]\nsize=2\nstride=2\n",
        convolution(16, groups=4, batch_normalize=1, activation="swish"),
        "[route]\nlayers=-1\ngroups=2\ngroup_id=1\n",
        convolution(24, activation="relu"),
        "[shortcut]\nfrom=-3\nactivation=linear\n",
        convolution(8, 1, activation="logistic"),
        "[shortcut]\nfrom=-2\nactivation=leaky\n",
        "[dropout]\nprobability=.2\n",
        "[maxpool]\nsize=2\nstride=1\n",
        "[reorg]\nstride=2\n",
        yolo_head("0,1", 3, scale=1.2),
        "[route]\nlayers=-3\n",
        "[maxpool]\nsize=3\nstride=2\n",
        yolo_head("2", 3, new_coords=1, scale=2),
        "[route]\nlayers=-3\n",
        convolution(8, stride=2, batch_normalize=1),
        yolo_head("3,4,5", 3),
        "[route]\nlayers=-3\n",
        "[upsample]\nstride=2\n",
        "[route]\nlayers=-1,14\n",
        yolo_head("1,3", 3, scale=1.1),
    ]
)


def region_rows(raw, keys):
    """A `region` head in NumPy, since OpenCV runs an NMS of its own there."""
    anchors = np.array(keys["anchors"].split(","), float).reshape(-1, 1, 1, 2)
    rows, columns = raw.shape[2:]
    raw = raw[0].reshape(len(anchors), -1, rows, columns).transpose(0, 2, 3, 1)
    sigmoid, odds = 1 / (1 + np.exp(-raw)), np.exp(raw[..., 5:])
    cells = np.stack(np.meshgrid(range(columns), range(rows)), axis=-1)
    box = np.concatenate([cells + sigmoid[..., :2], np.exp(raw[..., 2:4]) * anchors], axis=-1)
    scores = sigmoid[..., 4:5] * odds / odds.sum(axis=-1, keepdims=True)
    table = np.concatenate([box / ([columns, rows] * 2), sigmoid[..., 4:5], scores], axis=-1)
    return table.reshape(-1, table.shape[-1])


def opencv(cfg, blob):
    """Each head's input, and rows of box, objectness and scores."""
    text = cfg.read_text()
    cfg.with_name("opencv.cfg").write_text(text.replace("[yolo]", "[yolo]\nthresh=0"))
    net = cv2.dnn.readNetFromDarknet(
        str(cfg.with_name("opencv.cfg")), str(cfg.with_suffix(".weights"))
    )
    names, heads = list(net.getLayerNames()), list(net.getUnconnectedOutLayersNames())
    # OpenCV permutes each head's input in a layer of its own.
    net.setInput(blob)
    outputs = net.forward([names[names.index(head) - 2] for head in heads] + heads)
    raw, (kind, keys) = outputs[: len(heads)], sections(text)[-1]
    return raw, region_rows(raw[0], keys) if kind == "region" else np.vstack(outputs[len(heads) :])


def assert_gives_opencvs_outputs(cli, boxes, cfg, backend="cpu", channels=3):
    pixels, exported = blocks(*SIZE, side=4), cfg.with_name("exported.onnx")
    cv2.imwrite(str(cfg.with_suffix(".png")), pixels)
    if channels == 1:
        pixels = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_BGR2GRAY)
    blob = cv2.dnn.blobFromImage(pixels, 1 / 255, swapRB=True)
    raw, rows = opencv(cfg, blob)

    size = ("--input-size", "{},{}".format(*SIZE))
    cli("inspect", cfg, *size, "--export", exported)
    heads = onnxruntime.InferenceSession(exported).run(None, {"images": blob})
    exported.unlink()
    for got, expected in zip(heads, raw, strict=True):
        assert expected.std(axis=(2, 3)).mean() > 0.002, "the picture leaves no trace in this head"
        np.testing.assert_allclose(got, expected, atol=1e-3, rtol=1e-3)

    found = boxes(cfg, *size, *EVERY_BOX, source=cfg.with_suffix(".png"), backend=backend)
    corners = np.clip(oracles.corners(rows), 0, 1) * (SIZE * 2)
    # A box whose sides round to nothing has no area, and is not reported.
    assert (corners[:, 2:] - corners[:, :2] > 1e-3).all(axis=1).sum() <= len(found) <= len(rows)
    for box in found:
        same_score = abs(rows[:, 5 + box["class_index"]] - box["score"]) < 2e-3
        assert (same_score & (abs(corners - box["box"]).max(axis=1) < 0.25)).any(), box


@pytest.fixture(params=OFFICIAL)
def official(request, testdata, darknet):
    cfg = darknet(testdata(f"darknet-cfg/{request.param}.cfg").read_text())
    yield cfg
    cfg.with_suffix(".weights").unlink()


def test_official_cfg_gives_opencvs_outputs(cli, boxes, official):
    assert_gives_opencvs_outputs(cli, boxes, official)


@pytest.mark.tensorrt
def test_official_cfg_builds_an_engine(cli, official, engine_cache):
    run = cli(
        "build", "--model", official, "--input-size", "128,64", "--engine-cache", engine_cache
    )
    (engine,) = engine_cache.rglob("*.engine")
    assert run.stdout.split() == [str(engine)]
    assert engine.stat().st_size > official.with_suffix(".weights").stat().st_size / 3
    engine.unlink()


def test_every_layer_and_four_unlike_heads_give_opencvs_outputs(cli, boxes, darknet, backend):
    assert_gives_opencvs_outputs(cli, boxes, darknet(EVERY_LAYER), backend)


@pytest.mark.parametrize("classes", [1, 7, 300])
def test_any_number_of_classes_is_read_from_the_cfg(cli, boxes, darknet, classes):
    assert_gives_opencvs_outputs(cli, boxes, darknet(small_cfg(classes)))


def test_a_one_channel_network_is_fed_luma(cli, boxes, darknet, backend):
    assert_gives_opencvs_outputs(cli, boxes, darknet(small_cfg(channels=1)), backend, channels=1)


def test_a_convolution_is_logistic_unless_stated(boxes, darknet):
    stated = boxes(darknet(small_cfg().replace("leaky", "logistic")))
    assert boxes(darknet(small_cfg().replace("activation=leaky\n", ""))) == stated


def test_letter_box_pads_with_half(boxes, darknet, save):
    cfg = darknet(small_cfg(width=160, height=160).replace("[net]", "[net]\nletter_box=1"))
    blob = np.full((1, 3, 160, 160), 0.5, np.float32)
    blob[:, :, 40:120] = cv2.dnn.blobFromImage(blocks(), 1 / 255, (160, 80), swapRB=True)
    _, rows = opencv(cfg, blob)
    corners = oracles.corners(rows) * 320 - [0, 80, 0, 80]
    expected = oracles.nms(corners, rows[:, 5:], (320, 160), 0, iou=1, limit=None)
    assert_match(boxes(cfg, *EVERY_BOX), visible(expected), 0.3)


def test_old_weights_have_a_shorter_header(boxes, darknet, save):
    cfg = darknet(small_cfg())
    expected = boxes(cfg)
    save("net.weights", darknet_weights(small_cfg(), version=(0, 1, 0)))
    assert boxes(cfg) == expected


def test_weights_find_their_cfg(boxes, darknet, save):
    cfg = darknet(small_cfg())
    checkpoint = save("net_best.weights", darknet_weights(small_cfg()))
    assert boxes(cfg.with_suffix(".weights")) == boxes(checkpoint) == boxes(cfg)


def test_a_missing_partner_is_named(refusal, save):
    assert "net.weights is missing" in refusal(save("net.cfg", small_cfg()))


def test_inspect_says_that_settings_replace_the_cfgs_nms(cli, darknet):
    assert (
        "`nms_kind` are replaced"
        in cli("inspect", darknet(small_cfg() + "nms_kind=diounms")).stdout
    )


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "latin-1 comment": lambda text: f"# caf\xe9\n{text}".encode("latin-1"),
    "trailing comments": lambda text: text.replace("\n", " # a=1\n"),
    "semicolon comments": lambda text: text.replace("\n", "\n; [maxpool]\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n").strip(),
    "tabs and spaces": lambda text: text.replace("=", "\t= ").replace("\n", " \t\n\t"),
    "trailing commas": lambda text: re.sub(r"(?m)^((mask|anchors|layers)=.*)", r"\1,", text),
    "capitals": str.upper,
    "short headings": lambda text: text.replace("convolutional", "conv").replace("maxpool", "max"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_cfg_as_people_save_it_reads_as_the_clean_one(cli, darknet, save, tmp_path, form):
    cli("inspect", darknet(small_cfg()), "--export", tmp_path / "a/net.onnx")
    cli("inspect", save("net.cfg", FORMS[form](small_cfg())), "--export", tmp_path / "b/net.onnx")
    for name in ("net.onnx", "net.yaml"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[maxpool]", "[lstm]", "[lstm] is not a supported layer"),
        ("activation=leaky", "activation=selu", "`selu` is not one of"),
        ("filters=8", "filters=eight", "`eight`, which is not a number"),
        ("stride=2", "stride=0", "must be at least 1"),
        ("layers=-3", "layers=40", "names layer 40"),
        ("classes=2", "classes=3", "set `filters=24`"),
        ("size=2", "size 2", "expected `key=value`"),
        ("batch_normalize=1", "antialiasing=1", "`antialiasing=1` is not supported"),
        ("scale_x_y=1.05", "scale_x_y=1,05", "must be one number"),
    ],
)
def test_a_wrong_cfg_is_refused_with_its_line(refusal, darknet, save, old, new, cause):
    darknet(small_cfg())
    line = small_cfg().splitlines().index(old) + 1
    error = refusal(save("net.cfg", small_cfg().replace(old, new, 1)))
    assert f"net.cfg: line {line}: " in error and cause in error


@pytest.mark.parametrize(("classes", "cause"), [(1, "ends inside layer"), (3, "goes on after")])
def test_weights_for_other_classes_are_refused_with_both_sizes(refusal, save, classes, cause):
    weights, needed = darknet_weights(small_cfg(classes)), len(darknet_weights(small_cfg(2)))
    save("net.weights", weights)
    error = refusal(save("net.cfg", small_cfg(2)))
    assert cause in error and re.search(r"line \d+ of .*net.cfg", error)
    assert f"needs {needed:,} bytes and the file has {len(weights):,}" in error


def test_a_size_that_the_routes_cannot_join_is_refused(refusal, darknet):
    assert "multiples of the largest stride" in refusal(
        darknet(EVERY_LAYER), "--input-size", "112,64"
    )
