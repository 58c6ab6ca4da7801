"""`input_size` on an export whose input is fixed. tests/tasks has those of `ultralytics`."""

import pytest
from model_files import STRIDES, Net, floats, ints, np, onnx

from support.matching import assert_match, iou
from support.oracles import cv2, letterbox

onnxruntime = pytest.importorskip("onnxruntime")

OWN = 160, 96
CLASSES = 12  # as many as the first grid has rows, so that a length alone tells nothing
ALL = "--max-detections", 3000


def cells(size, stride):
    """`[rows, columns, 2]`: the column and the row of each cell."""
    return np.stack(np.meshgrid(*(np.arange(side // stride) for side in size)), axis=-1)


def attention(net, grid, size, stride, channels):
    """Each cell becomes a mean of all, as in YOLO11's last stage, and of its own neighbours."""
    rows, columns = cells(size, stride).shape[:2]
    flat = net.Reshape(grid, ints(1, channels, rows * columns))
    weights = net.Softmax(net.MatMul(net.rows(flat), net.Mul(flat, floats(0.05))), axis=-1)
    mixed = net.Reshape(net.MatMul(flat, net.rows(weights)), ints(1, channels, rows, columns))
    return net.Add(mixed, net.MaxPool(grid, kernel_shape=[3, 3], pads=[1] * 4))


def yolov8(size, tail=lambda net, planes: planes):
    """Anchor points and strides are constants, and so is the size of its upsampling."""
    net, fields = Net((1, 3, *size[::-1])), 4 + CLASSES
    grids = [net.grid(fields, stride, bias=-2.0) for stride in STRIDES]
    grids[2] = attention(net, grids[2], size, 32, fields)
    upsampled = net.Resize(
        grids[2], floats([]), floats([]), ints(1, fields, *cells(size, 16).shape[:2])
    )
    grids[1] = net.Add(grids[1], net.Mul(upsampled, floats(0.2)))
    flat = net.Sigmoid(
        net.Concat(*(net.Reshape(one, ints(1, fields, -1)) for one in grids), axis=2)
    )
    points = [cells(size, stride).reshape(-1, 2) + 0.5 for stride in STRIDES]
    strides = np.concatenate(
        [[stride] * len(own) for stride, own in zip(STRIDES, points, strict=True)]
    )
    centres = net.Add(floats(np.concatenate(points).T[None]), net.part(flat, 0, 2, axis=1))
    boxes = net.Concat(centres, net.Add(net.part(flat, 2, 4, axis=1), floats(1)), axis=1)
    planes = net.Concat(
        net.Mul(boxes, floats(strides[None])), net.part(flat, 4, fields, axis=1), axis=1
    )
    return net.model({"output0": tail(net, planes)})


def yolov5(size):
    """Each scale has five axes, with a grid and anchors of its own."""
    net, fields, scales = Net((1, 3, *size[::-1])), 5 + CLASSES, []
    for stride in STRIDES:
        grid = np.broadcast_to(cells(size, stride) - 0.5, (1, 3, *cells(size, stride).shape))
        anchors = np.broadcast_to(
            stride * floats([[1.3, 2], [2.1, 1], [3, 3.7]])[:, None, None], grid.shape
        )
        split = net.Reshape(net.grid(3 * fields, stride), ints(1, 3, fields, *grid.shape[2:4]))
        values = net.Sigmoid(net.Transpose(split, perm=[0, 1, 3, 4, 2]))
        centres, sides, scores = net.Split(values, ints(2, 2, fields - 4), axis=4, results=3)
        centres = net.Mul(net.Add(centres, floats(grid)), floats(stride))
        joined = net.Concat(centres, net.Mul(sides, floats(anchors)), scores, axis=4)
        scales.append(net.Reshape(joined, ints(1, grid.size // 2, fields)))
    return net.model({"output0": net.Concat(*scales, axis=1)})


def best_boxes(net, planes):
    """The tail of an end-to-end export."""
    rows = net.rows(planes)
    centre, half = net.part(rows, 0, 2), net.Mul(net.part(rows, 2, 4), floats(0.5))
    scores, labels = net.TopK(net.part(rows, 4, 4 + CLASSES), ints(1), results=2)
    labels = net.Cast(labels, to=onnx.TensorProto.FLOAT)
    table = net.Concat(net.Sub(centre, half), net.Add(centre, half), scores, labels, axis=2)
    _, best = net.TopK(scores, ints(100), axis=1, results=2)
    return net.GatherElements(table, net.Tile(best, ints(1, 1, 6)), axis=1)


SEEDED = {"yolov8": yolov8, "yolov5": yolov5, "end_to_end": lambda size: yolov8(size, best_boxes)}


@pytest.fixture
def stated(save):
    """`stated(model, head)` saves a model with a manifest that states its head."""

    def write(model, head, name="model", more=""):
        save(f"{name}.yaml", f"model: {name}.onnx\nhead: {head}\n{more}")
        return save(f"{name}.onnx", model)

    return write


@pytest.fixture
def resized(cli, tmp_path):
    """`resized(model, size)` is the graph that `inspect --export` writes for that size."""

    def export(model, size):
        path = tmp_path / "resized.onnx"
        flags = "--input-size={},{}".format(*size), "--precision=fp32", "--force"
        cli("inspect", model, "--export", path, *flags)
        return path

    return export


def outputs(model, blob):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: blob})


@pytest.mark.parametrize("size", [(160, 64), (96, 160), (256, 224)], ids=str)
@pytest.mark.parametrize("head", SEEDED)
def test_graph_computes_what_an_export_at_that_size_does(stated, resized, head, size):
    blob = np.random.default_rng(0).random((1, 3, *size[::-1]), np.float32)
    (found,) = outputs(resized(stated(SEEDED[head](OWN), head), size), blob)
    (expected,) = outputs(SEEDED[head](size).SerializeToString(), blob)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("head", SEEDED)
def test_batches_give_the_boxes_of_an_export_at_that_size(stated, boxes, report, backend, head):
    model, exported = (
        stated(SEEDED[head](OWN), head),
        stated(SEEDED[head]((96, 128)), head, "other"),
    )
    found = boxes(model, *ALL, "--input-size=96x128", "--max-batch=2", backend=backend)
    assert_match(found, boxes(exported, *ALL))
    assert (
        report(model, "--input-size=96x128")["size"]
        == "exported at 160x96, and rewritten for 96x128"
    )
    assert "size" not in report(model, "--input-size=160x96")


def in_the_boxes(value):
    return floats([value] * 4 + [1] * CLASSES)[:, None]


def learnt(net, planes):
    return net.Add(planes, floats(net.random.normal(size=(1, 1, 315))))


def in_quarters(net, planes):
    quarters = net.Softmax(net.Reshape(planes, ints(1, 4 + CLASSES, 5, 63)), axis=3)
    return net.Reshape(quarters, ints(1, 4 + CLASSES, 315))


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (lambda net, planes: net.Clip(planes, np.float32(0), np.float32(159)), "computes with 159"),
        (lambda net, planes: net.Mul(planes, in_the_boxes(1 / 160)), "computes with 0.00625"),
        (learnt, "is no regular grid"),
        (in_quarters, "the Reshape"),
        (lambda net, planes: net.part(planes, 0, 240), "the Slice"),
        (lambda net, planes: net.MatMul(planes, np.eye(315, dtype=np.float32)), "the MatMul"),
    ],
)
def test_graph_that_holds_its_size_in_another_way_is_refused(stated, refusal, tail, cause):
    error = refusal(stated(yolov8(OWN, tail), "yolov8"), "--input-size=96x160")
    assert "fixed at 160x96, and 96x160 is asked for" in error and cause in error, error


@pytest.mark.parametrize(
    ("head", "more", "size", "cause"),
    [
        ("yolov8", "", "160x80", "multiples of its stride, 32"),
        ("yolov8", "box_unit: fractions", "160x64", "its boxes are fractions"),
        ("end_to_end", "", "64x64", "keeps its 100 best boxes, and would have only 84"),
        ("deepstream", "", "160x64", "a deepstream head is not known to hold at another size"),
    ],
)
def test_size_or_head_that_cannot_be_met_is_refused(stated, refusal, head, more, size, cause):
    model = stated(SEEDED.get(head, SEEDED["end_to_end"])(OWN), head, more=more)
    assert cause in refusal(model, "--input-size", size)


def test_log_names_the_size_that_fits_once_and_only_for_much_padding(cli, stated, save):
    def log(shape, *flags):
        picture = save("grey.png", cv2.imencode(".png", np.full(shape, 90, np.uint8))[1].tobytes())
        return cli("detect", "--model", model, "--backends=cpu", picture, picture, *flags).stderr

    model = stated(yolov8((320, 320)), "yolov8")
    hint = (
        "44% of the 320x320 input is padding for a picture of 1280x720; an `input_size` of 320x192"
    )
    assert log((720, 1280)).count(hint) == 1
    assert "padding" not in log((720, 1280), "--input-size=320x192") + log((480, 640))
    assert "an `input_size` of 192x320" in log((720, 1280), "--rotation=90")


REAL = """models/yolov5n_fp16.onnx models/yolov8n.onnx models/yolo26n.onnx models/yolox_nano.onnx
strangers/v5_raw4d.onnx tasks/models/yolov8n-seg.onnx tasks/models/yolov8n-pose.onnx
tasks/models/yolo26n-pose.onnx""".split()


@pytest.mark.parametrize("name", REAL)
def test_real_export_finds_the_same_objects_with_less_padding(cli, testdata, photos, save, name):
    """Less padding changes what the network sees around the picture, so the boxes move a little."""
    model, files = testdata(name), []
    for photo in photos(12):
        wide = letterbox(cv2.imread(photo), 640, 360)[0]
        files.append(save(f"{photo.stem}.png", cv2.imencode(".png", wide)[1].tobytes()))
    size = "416x256" if "yolox" in name else "640x384"
    square = cli.detect(model, *files, "--backends=cpu", "--score-threshold=0.6")
    fitted = cli.detect(model, *files, "--backends=cpu", f"--input-size={size}")
    found_again = [
        any(
            other["class_index"] == box["class_index"] and iou(other["box"], box["box"]) > 0.8
            for other in own["detections"]
        )
        for line, own in zip(square, fitted, strict=True)
        for box in line["detections"]
    ]
    assert len(found_again) >= 5 and np.mean(found_again) >= 0.9, found_again


@pytest.mark.parametrize(
    "name",
    ["models/deimv2_atto.onnx", "strangers/yolov8n_int8_tf.onnx", "strangers/FastestDet.onnx"],
)
def test_real_export_that_is_tied_to_its_size_is_refused(refusal, testdata, name):
    assert "and 320x192 is asked for: " in refusal(testdata(name), "--input-size=320x192")
