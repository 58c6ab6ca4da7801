"""Each ONNX family by its path alone, against ONNX Runtime and NumPy."""

import model_files as files
import pytest
from model_files import HEIGHT, STRIDES, WIDTH, Net, TensorProto, blocks, floats, ints, np, onnx

from support import matching, oracles
from support.oracles import cv2

onnxruntime = pytest.importorskip("onnxruntime")

SOURCE = blocks().shape[1::-1]
NAMES = {0: "gate", 1: "cone", 2: "driver's cab"}
# The column, row and stride of each of YOLOX's boxes.
CELLS = floats([(x, y, s) for s in STRIDES for y in range(HEIGHT // s) for x in range(WIDTH // s)])


def assert_match(got, expected):
    matching.assert_match(got, files.visible(expected))


def run(model, blob, **others):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"images": blob, **others})


def letterboxed(model):
    """The first output for the picture, and what takes corners back to its pixels."""
    padded, scale, pads = oracles.letterbox(blocks(), WIDTH, HEIGHT)
    output = run(model, cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True))[0]
    return output, lambda corners: (corners - pads * 2) / scale


def stretched():
    pixels = cv2.resize(blocks().astype("f4"), (WIDTH, HEIGHT))
    return cv2.dnn.blobFromImage(pixels, 1 / 255, swapRB=True)


def listed(corners, scores, classes):
    best = [at for at in np.argsort(-scores, kind="stable") if scores[at] > 0.25]
    corners = np.clip(corners, 0, SOURCE * 2)
    return [{"class_index": classes[at], "score": scores[at], "box": corners[at]} for at in best]


def read_yolov8(model):
    output, back = letterboxed(model)
    return oracles.nms(back(oracles.corners(output[0].T)), output[0].T[:, 4:], SOURCE, limit=None)


def read_yolov5(model):
    (rows,), back = letterboxed(model)
    return oracles.nms(back(oracles.corners(rows)), rows[:, 4:5] * rows[:, 5:], SOURCE, limit=None)


def read_yolox(model):
    padded = np.full((HEIGHT, WIDTH, 3), 114, np.uint8)
    padded[:80] = cv2.resize(blocks(), (WIDTH, 80))
    rows = run(model, cv2.dnn.blobFromImage(padded))[0][0]
    centres = np.hstack([rows[:, :2] + CELLS[:, :2], np.exp(rows[:, 2:4])]) * CELLS[:, 2:]
    return oracles.nms(oracles.corners(centres) * 2, rows[:, 4:5] * rows[:, 5:], SOURCE, limit=None)


def read_end_to_end(model):
    (rows,), back = letterboxed(model)
    return listed(back(rows[:, :4]), rows[:, 4], rows[:, 5])


def read_rtdetr(model):
    labels, corners, scores = run(model, stretched(), orig_target_sizes=ints(*SOURCE)[None])
    return listed(corners[0], scores[0], labels[0])


def read_ssd(model):
    pixels = cv2.resize(blocks().astype("f4"), (WIDTH, HEIGHT)).round().astype(np.uint8)
    corners, classes, scores, _ = run(model, pixels[None, :, :, ::-1])
    return listed(corners[0, :20, [1, 0, 3, 2]].T * (SOURCE * 2), scores[0, :20], classes[0])


FAMILIES = {
    "yolov8": (files.yolov8, read_yolov8),
    "yolov5": (files.yolov5, read_yolov5),
    "yolox": (files.yolox, read_yolox),
    "end_to_end": (files.end_to_end, read_end_to_end),
    "rtdetr": (files.rtdetr, read_rtdetr),
    "ssd": (files.ssd, read_ssd),
}
ALL = ("--max-detections", 10_000)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_boxes_by_its_path_alone(boxes, report, save, backend, family):
    make, read = FAMILIES[family]
    path = save("model.onnx", make())
    assert report(path)["head"].startswith(f"{family}, since ")
    assert_match(boxes(path, *ALL, backend=backend), read(make()))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("classes", [1, 2, 80])
@pytest.mark.parametrize("family", ["yolov8", "yolov5", "yolox", "end_to_end"])
def test_any_number_of_classes_is_told_apart(boxes, save, family, classes, named):
    """With one or two classes, each of these has an axis of 6."""
    make, read = FAMILIES[family]
    names = {index: f"thing {index}" for index in range(classes)}
    model = make(classes, **({"names": names} if named else {}))
    found = boxes(save("model.onnx", model), *ALL)
    assert_match(found, read(model))
    assert not named or all(box["class_name"] == names[box["class_index"]] for box in found)


def test_the_log_says_what_was_taken_and_why(cli, save, picture):
    model = save("model.onnx", files.yolov8(names=NAMES))
    log = cli("detect", "--model", model, picture, "--backends", "cpu").stderr
    assert "head: yolov8, since [7, 315] is a box and 3 scores" in log
    assert "labels: 3, from the model's metadata" in log and "letterbox with pad 114, rgb" in log


def test_a_transposed_yolov8_is_read(boxes, save):
    net = Net()
    model = net.model({"output0": net.rows(net.decoded(7))}, names=NAMES)
    assert_match(boxes(save("model.onnx", model), *ALL), read_yolov8(files.yolov8()))


def test_the_raw_scales_of_an_older_yolov5_are_left_aside(boxes, save):
    net = Net()
    output = net.rows(net.decoded(8, anchors=3))
    raw = {"scale": net.Reshape(net.grid(24, 32), ints(1, 3, 3, 5, 8))}
    model = save("model.onnx", net.model({"output": output, **raw}))
    assert_match(boxes(model, *ALL), read_yolov5(files.yolov5()))


def test_a_yolox_that_decodes_itself_is_told_by_its_exponential(boxes, save):
    model = files.yolox()
    model.graph.node[-1].output[0] = "raw"
    net = Net()
    net.nodes, net.weights = list(model.graph.node), list(model.graph.initializer)
    centres = net.Mul(net.Add(net.part("raw", 0, 2), CELLS[:, :2]), CELLS[:, 2:])
    sizes = net.Mul(net.Exp(net.part("raw", 2, 4)), CELLS[:, 2:])
    decoded = net.model({"output": net.Concat(centres, sizes, net.part("raw", 4, 8), axis=2)})
    assert_match(boxes(save("model.onnx", decoded), *ALL), read_yolox(files.yolox()))


def test_ultralytics_rtdetr_is_told_by_its_metadata(boxes, save):
    net = Net()
    output = net.Sigmoid(net.rows(net.planes(7)))
    model = net.model({"output0": output}, description="Ultralytics rt-detr-l model", names=NAMES)
    (rows,) = run(model, stretched())[0]
    corners, scores = oracles.corners(rows) * (SOURCE * 2), rows[:, 4:]
    assert_match(
        boxes(save("model.onnx", model), *ALL), listed(corners, scores.max(1), scores.argmax(1))
    )


def test_ssd_outputs_are_found_in_tensorflow_2s_order(boxes, save):
    model = files.ssd(order=("scores", "boxes", "count", "classes"))
    assert_match(boxes(save("model.onnx", model)), read_ssd(files.ssd()))


def test_yolov7_with_nms_inside_is_read(boxes, save):
    rows, back = letterboxed(model := files.with_nms(columns=7))
    assert_match(
        boxes(save("model.onnx", model)), listed(back(rows[:, 1:5]), rows[:, 6], rows[:, 5])
    )


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.UINT8], ids=["fp16", "uint8"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_input_may_have_any_type_and_layout(boxes, save, backend, kind, layout):
    net = Net((1, 3, HEIGHT, WIDTH) if layout == "nchw" else (1, HEIGHT, WIDTH, 3), kind)
    image = net.Div(net.Cast("images", to=1), floats(255 if kind == TensorProto.UINT8 else 1))
    image = image if layout == "nchw" else net.Transpose(image, perm=[0, 3, 1, 2])
    model = save("model.onnx", net.model({"output0": net.decoded(7, image=image)}))
    assert_match(boxes(model, *ALL, backend=backend), read_yolov8(files.yolov8()))


def test_a_one_channel_network_is_fed_luma(boxes, save):
    model = files.yolov8(shape=(1, 1, HEIGHT, WIDTH))
    padded, scale, pads = oracles.letterbox(blocks().astype("f4"), WIDTH, HEIGHT)
    rows = run(model, cv2.cvtColor(padded, cv2.COLOR_BGR2GRAY)[None, None] / 255)[0][0].T
    expected = oracles.nms(
        (oracles.corners(rows) - pads * 2) / scale, rows[:, 4:], SOURCE, limit=None
    )
    assert_match(boxes(save("model.onnx", model), *ALL), expected)


def test_dynamic_axes_take_the_setting_else_the_exported_size(boxes, report, save):
    shape, expected = ("batch", 3, "height", "width"), read_yolov8(files.yolov8())
    bare = save("bare.onnx", files.yolov8(shape=shape))
    assert report(bare)["size"].startswith("the axes are dynamic; 640x640 by default")
    assert_match(boxes(bare, *ALL, "--input-size", f"{WIDTH},{HEIGHT}"), expected)
    sized = save("sized.onnx", files.yolov8(shape=shape, imgsz=[HEIGHT, WIDTH]))
    assert_match(boxes(sized, *ALL), expected)


def test_a_fixed_input_that_scales_by_its_size_refuses_another(refusal, save):
    error = refusal(save("model.onnx", files.yolov8()), "--input-size", "320,320")
    assert "fixed at 160x96" in error


def test_a_fixed_batch_of_two_runs_a_lone_frame(boxes, save, backend):
    model = save("model.onnx", files.yolov8(shape=(2, 3, HEIGHT, WIDTH)))
    assert_match(boxes(model, *ALL, backend=backend), read_yolov8(files.yolov8()))


def save_with_data_file(model, folder):
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx.data").unlink(missing_ok=True)
    external = {"location": "model.onnx.data", "size_threshold": 64}
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, **external)
    return folder / "model.onnx"


def test_a_data_file_is_found_beside_the_model(boxes, refusal, tmp_path):
    model = save_with_data_file(files.yolov8(), tmp_path / "models")
    assert_match(boxes("models/model.onnx", *ALL, cwd=tmp_path), read_yolov8(files.yolov8()))
    data = model.with_name("model.onnx.data")
    data.write_bytes(data.read_bytes()[:-8])
    assert f"{data}: is truncated" in refusal(model)
    data.rename(tmp_path / data.name)
    assert f"{data}: is missing" in refusal(model, cwd=tmp_path)


@pytest.mark.tensorrt
def test_new_weights_in_a_data_file_give_a_new_engine(cli, tmp_path, engine_cache):
    model = save_with_data_file(files.yolov8(), tmp_path)
    build = ("build", "--model", model, "--engine-cache", engine_cache)
    first, data = cli(*build).stdout, tmp_path / "model.onnx.data"
    assert cli(*build).stdout == first
    data.write_bytes(floats(0.5).tobytes() + data.read_bytes()[4:])
    assert cli(*build).stdout != first


def other_task(task, /, **metadata):
    """Ultralytics' layout for a task, with one class."""
    net = Net()
    if task == "classify":
        return net.model(
            {"output0": net.Flatten(net.GlobalAveragePool(net.grid(9, 8)))}, **metadata
        )
    planes = net.decoded(5)
    parts = [net.part(planes, 0, 4, axis=1), net.Sigmoid(net.part(planes, 4, 5, axis=1))]
    extra = net.planes({"pose": 51, "obb": 1}[task])
    return net.model({"output0": net.Concat(*parts, extra, axis=1)}, **metadata)


@pytest.mark.parametrize("task", ["pose", "obb"])
def test_unknown_numbers_after_the_scores_are_refused_with_a_manifest_that_works(
    refusal, boxes, save, shown_manifest, task
):
    model = other_task(task)
    error = refusal(save("model.onnx", model))
    assert "pose or oriented-box" in error and "model: model.onnx" in shown_manifest(error)
    output, back = letterboxed(model)
    rows = output[0].T
    expected = oracles.nms(back(oracles.corners(rows)), rows[:, 4:5], SOURCE, limit=None)
    assert_match(boxes(save("boxes.yaml", shown_manifest(error)), *ALL), expected)


@pytest.mark.parametrize("metadata", [{}, {"task": "classify"}])
def test_a_classifier_is_refused_with_no_manifest(refusal, save, metadata):
    error = refusal(save("model.onnx", other_task("classify", **metadata)))
    assert "classification" in error and "version: 1" not in error


def test_six_columns_that_could_be_either_ask_for_the_head(refusal, boxes, save, shown_manifest):
    net = Net()
    model = net.model({"output0": net.part(net.rows(net.decoded(6, bias=1)), 0, 250, axis=1)})
    error = refusal(save("model.onnx", model))
    assert "ambiguous" in error and "head: CHOOSE  # yolov8 or yolov5" in error
    assert "`head` still says CHOOSE" in refusal(save("model.yaml", shown_manifest(error)))
    manifest = shown_manifest(error).replace("CHOOSE", "yolov5")
    assert_match(boxes(save("model.yaml", manifest), *ALL), read_yolov5(model))


def test_scores_and_classes_that_look_alike_are_told_apart_by_their_values(boxes, save):
    assert_match(boxes(save("model.onnx", files.ssd(cast=False))), read_ssd(files.ssd()))


def rf_detr(classes):
    """A seeded model with one logit more than `classes`, and its corners and scores."""
    net, options = Net(), {"gain": 0.7, "middle": 0}
    logits, centres = (net.rows(net.planes(fields, **options)) for fields in (classes + 1, 4))
    model = net.model({"dets": net.Sigmoid(centres), "labels": logits})
    mean, std = floats([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    (centres,), (logits,) = run(model, (stretched() - mean) / std)
    return model, oracles.corners(centres) * (SOURCE * 2), 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize("classes", [4, 3], ids=["five logits", "logits shaped as the boxes"])
def test_rf_detr_is_told_by_the_names_of_its_outputs(boxes, save, backend, classes):
    model, corners, scores = rf_detr(classes)
    expected = listed(corners, scores.max(1), scores.argmax(1))
    assert_match(boxes(save("model.onnx", model), *ALL, backend=backend), expected)


def test_rf_detrs_spare_logit_is_left_out_as_the_error_advises(boxes, refusal, save):
    model, corners, scores = rf_detr(2)
    path, labels = save("model.onnx", model), save("names.txt", "gate\ncone\n")
    assert "`head: rfdetr` and `background: last`" in refusal(path, "--labels", labels)
    save("model.yaml", "model: model.onnx\nhead: rfdetr\nbackground: last\nlabels: names.txt")
    assert_match(boxes(path, *ALL), listed(corners, scores[:, :2].max(1), scores[:, :2].argmax(1)))


@pytest.mark.parametrize("head", ["detr", "detr_sigmoid"])
def test_logits_and_boxes_are_read_as_the_manifest_says(boxes, save, head):
    net = Net()
    logits, centres = net.rows(net.planes(4 + 1)), net.Sigmoid(net.rows(net.planes(4)))
    save("model.onnx", model := net.model({"logits": logits, "pred_boxes": centres}))
    (logits,), (centres,) = run(model, stretched())
    odds = np.exp(logits)
    scores = (
        (odds / odds.sum(axis=1, keepdims=True))[:, :-1] if head == "detr" else odds / (1 + odds)
    )
    expected = listed(oracles.corners(centres) * (SOURCE * 2), scores.max(1), scores.argmax(1))
    manifest = save("model.yaml", f"model: model.onnx\nhead: {head}\ninput: {{mean: 0, std: 255}}")
    assert_match(boxes(manifest, *ALL), expected)
