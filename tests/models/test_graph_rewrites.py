"""The graphs that engines are built from: in fp16, with a dynamic batch, and with plugin nodes."""

import model_files as files
import pytest
from model_files import HEIGHT, WIDTH, Net, TensorProto, floats, ints, np, onnx

from support.matching import assert_match
from support.oracles import cv2

onnxruntime = pytest.importorskip("onnxruntime")
reference = pytest.importorskip("onnx.reference")


@pytest.fixture
def export(cli, tmp_path):
    """The graph that `inspect --export` writes as `exported.onnx`."""

    def write(model, *flags):
        cli("inspect", model, "--export", tmp_path / "exported.onnx", "--force", *flags)
        onnx.checker.check_model(tmp_path / "exported.onnx", full_check=True)
        return onnx.load(tmp_path / "exported.onnx")

    return write


def operand_types(model, operator):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {
        info.name: info.type.tensor_type.elem_type for info in [*graph.input, *graph.value_info]
    }
    return {types[node.input[0]] for node in graph.node if node.op_type == operator}


def in_numpy(model, blob):
    """Unlike ONNX Runtime, which computes in fp32 on a CPU, this really rounds and overflows."""
    kind = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    with np.errstate(all="ignore"):
        return reference.ReferenceEvaluator(model).run(None, {"images": blob.astype(kind)})[0]


def all_in_fp16(model):
    """As an exporter's `half=True` makes it."""
    half = onnx.ModelProto.FromString(model.SerializeToString())
    for weight in half.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    del half.graph.value_info[:]
    for info in [*half.graph.input, *half.graph.output]:
        info.type.tensor_type.elem_type = TensorProto.FLOAT16
    return half


def transformer(norm):
    """A layer norm over values in the thousands, whose squares fp16 cannot hold."""
    net = Net((1, 3, 32, 32))
    x = net.rows(net.planes(16, gain=3000))
    if norm == "LayerNormalization":
        x = net.LayerNormalization(x, floats([1] * 16), floats([0] * 16))
    else:
        x = net.Sub(x, net.ReduceMean(x, axes=[-1]))
        squares = net.Pow(x, floats(2)) if norm == "Pow" else net.Mul(x, x)
        x = net.Div(x, net.Sqrt(net.Add(net.ReduceMean(squares, axes=[-1]), floats(1e-5))))
    scores = net.Sigmoid(net.MatMul(x, floats(net.random.normal(0, 0.3, (16, 7)))))
    return net.model({"output0": net.rows(scores)})


@pytest.mark.parametrize("exported_in", ["fp32", "fp16"])
@pytest.mark.parametrize("norm", ["LayerNormalization", "Pow", "Mul"])
def test_layer_norms_do_not_overflow_in_fp16(export, save, norm, exported_in):
    model = transformer(norm)
    blob = cv2.dnn.blobFromImage(files.blocks(32, 32, side=8), 1 / 255)
    expected = in_numpy(model, blob)
    if norm != "LayerNormalization":
        assert not np.allclose(in_numpy(all_in_fp16(model), blob), expected, atol=0.05)
    path = save("model.onnx", model if exported_in == "fp32" else all_in_fp16(model))
    half = export(path, "--precision", "fp16")
    assert operand_types(half, "Conv") == operand_types(half, "MatMul") == {TensorProto.FLOAT16}
    assert operand_types(half, "LayerNormalization") <= {TensorProto.FLOAT}
    np.testing.assert_allclose(in_numpy(half, blob), expected, atol=0.02)


def test_box_arithmetic_stays_in_fp32(export, save):
    half = export(save("model.onnx", files.yolov8()), "--precision", "fp16")
    assert operand_types(half, "Conv") == {TensorProto.FLOAT16}
    assert operand_types(half, "Mul") == operand_types(half, "Sigmoid") == {TensorProto.FLOAT}


def test_an_export_gives_the_boxes_of_its_model(export, boxes, darknet, tmp_path):
    export(cfg := darknet(files.small_cfg()))
    assert boxes(tmp_path / "exported.onnx") == boxes(tmp_path / "exported.yaml") == boxes(cfg)


@pytest.mark.parametrize("name", ["exported.onnx", "exported.yaml"])
def test_an_export_replaces_nothing_without_force(refusal, save, tmp_path, name):
    kept = save(name, "mine")
    error = refusal(save("model.onnx", files.yolov8()), "--export", tmp_path / "exported.onnx")
    assert "--force" in error and kept.read_text() == "mine"


@pytest.mark.parametrize("make", [files.yolov8, files.yolov5, files.yolox, files.end_to_end])
def test_a_graph_traced_with_one_frame_takes_a_batch(export, save, make):
    blob = np.random.default_rng(1).random((3, 3, HEIGHT, WIDTH), np.float32)
    batched = export(save("model.onnx", make()), "--max-batch", 3)
    (together,) = onnxruntime.InferenceSession(batched.SerializeToString()).run(
        None, {"images": blob}
    )
    alone = onnxruntime.InferenceSession(make().SerializeToString())
    for frame, got in zip(blob, together, strict=True):
        np.testing.assert_allclose(got, alone.run(None, {"images": frame[None]})[0][0], atol=1e-4)


def mixing_frames():
    """Its shapes follow any batch, but it takes a mean across the frames."""
    net = Net()
    image = net.Sub(net.Add("images", "images"), net.ReduceMean("images", axes=[0]))
    return net.model({"output0": net.decoded(7, image=image)})


def first_frame_only():
    net = Net()
    planes = net.Unsqueeze(net.Gather(net.decoded(7), np.array(0), axis=0), ints(0))
    return net.model({"output0": planes})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: files.with_nms(batch=1), "holds an NMS"),
        (lambda: files.with_nms(batch="N"), "holds an NMS"),
        (mixing_frames, "other results than its frames alone"),
        (first_frame_only, "traced with one frame"),
    ],
    ids=["nms", "nms under a dynamic batch", "mixing", "first frame only"],
)
def test_a_graph_that_cannot_batch_runs_frame_by_frame_and_says_so(cli, save, make, cause):
    pictures = [
        save(f"{seed}.png", cv2.imencode(".png", files.blocks(seed=seed))[1].tobytes())
        for seed in range(3)
    ]
    detect = ("detect", "--model", save("model.onnx", make()), *pictures, "--backends", "cpu")
    run = cli(*detect, "--max-batch", 3)
    assert "frame by frame" in run.stderr and cause in run.stderr
    assert run.lines == cli(*detect).lines and all(line["detections"] for line in run.lines)


def operators(model):
    return [node.op_type for node in model.graph.node]


def test_a_file_with_yolo_layer_nodes_runs_by_itself(export, boxes, darknet, save, backend):
    model = export(cfg := darknet(files.small_cfg()), "--with-plugins")
    assert operators(model)[-3:] == ["YoloLayer_TRT", "YoloLayer_TRT", "Concat"]
    assert [output.name for output in model.graph.output] == ["detections"]
    assert_match(boxes(save("alone/plugins.onnx", model), backend=backend), boxes(cfg))


@pytest.mark.parametrize("plugin", ["none", "YoloLayerV3_TRT"])
def test_raw_heads_take_their_anchors_from_a_cfg_or_a_manifest(
    export, boxes, refusal, darknet, save, backend, plugin
):
    expected = boxes(darknet(files.small_cfg()))
    choice = save("choice.yaml", f"model: net.cfg\nplugin: {plugin}")
    model = export(choice, *([] if plugin == "none" else ["--with-plugins"]))
    assert operators(model).count("YoloLayerV3_TRT") == (0 if plugin == "none" else 2)
    path = save("alone/heads.onnx", model)
    assert "2 lists of anchors" in refusal(path)

    anchors = "[[6, 9, 12, 10, 14, 22], [[30, 18], [28, 44], [50, 36]]]"
    manifest = save("alone/m.yaml", f"model: heads.onnx\nanchors: {anchors}\nscale_x_y: [1.05, 1]")
    assert_match(boxes(manifest, backend=backend), expected)
    save("alone/heads.cfg", files.small_cfg())
    assert_match(boxes(path, backend=backend), expected)


def test_a_flatten_concat_node_inside_a_graph_runs(boxes, save, backend):
    def make(join):
        net = Net()
        flat = join(net, [net.grid(7, stride) for stride in files.STRIDES])
        planes = net.Sigmoid(net.Reshape(flat, ints(1, 7, 315)))
        return net.model({"output0": net.Mul(planes, floats([160, 96, 60, 60, 1, 1, 1])[:, None])})

    plain = make(lambda net, grids: net.Concat(*map(net.Flatten, grids), axis=1))
    plugin = make(lambda net, grids: net.FlattenConcat_TRT(*grids, plugin_version="B"))
    plugin.graph.output[0].CopyFrom(plain.graph.output[0])
    assert_match(
        boxes(save("plugin.onnx", plugin), backend=backend), boxes(save("plain.onnx", plain))
    )


def test_deepstream_yolos_plugin_of_the_same_name_is_refused(refusal, save):
    net = Net()
    model = net.model({"output": net.YoloLayer_TRT(net.grid(21, 8))})
    assert "DeepStream-Yolo" in refusal(save("model.onnx", model))
