"""What the builder makes of a graph: its fp32 islands, its int8 layers and its sampling modes."""

import pytest
from seeded_graphs import NO_NMS, detect, noise, np, weights, yolov8

from support import flavour
from support.matching import assert_pooled_match

pytestmark = pytest.mark.gpu

# The squares are beyond fp16's largest number.
NORM = """large = Conv<strides=[8,8]>(images, first)
    squares = Mul(large, large)
    variance = ReduceMean<axes=[1]>(squares)
    deviation = Sqrt(variance)
    normal = Div(large, deviation)
    """
# Around 20000, fp16 counts in steps of 16.
FAR_TAIL = """table = Reshape(grid, table_shape)
    shares = Sigmoid(table)
    near = Mul(shares, box_scale)
    far = Add(near, distance)
    still_far = Abs(far)
    output = Sub(still_far, distance)"""
ISLANDS = {
    "first": 2000 * weights(32, 3, 8, 8),
    "distance": np.float32([20000] * 4 + [0] * 3)[:, None],
}


def quantised_convolution(source, result, filters, attributes=""):
    """The text and the constants of a convolution with Q/DQ on its input and its weights."""
    scales = np.abs(filters).max(axis=(1, 2, 3)) / 127
    constants = {
        f"{result}_step": np.float32(1 / 32),
        f"{result}_zero": np.int8(0),
        f"{result}_filters": filters,
        f"{result}_scales": scales,
        f"{result}_zeros": np.zeros(len(filters), np.int8),
    }
    text = """@_q = QuantizeLinear(SOURCE, @_step, @_zero)
    @_dq = DequantizeLinear(@_q, @_step, @_zero)
    @_wq = QuantizeLinear<axis=0>(@_filters, @_scales, @_zeros)
    @_wdq = DequantizeLinear<axis=0>(@_wq, @_scales, @_zeros)
    @ = ConvATTRIBUTES(@_dq, @_wdq)
    """
    return text.replace("@", result).replace("SOURCE", source).replace(
        "ATTRIBUTES", attributes
    ), constants


def assert_gives_the_cpus_boxes(cli, model, folder):
    pictures = noise(folder)
    found, log = detect(cli, model, pictures, NO_NMS)
    assert "warning" not in log, log
    assert_pooled_match(found, detect(cli, model, pictures, NO_NMS, backend="cpu")[0])


def test_fp32_islands_stay_fp32_in_an_fp16_engine(cli, tmp_path):
    constants = ISLANDS | {"last": weights(7, 32, 1, 1)}
    model = yolov8(tmp_path / "a.onnx", NORM + "grid = Conv(normal, last)", constants, FAR_TAIL)
    assert_gives_the_cpus_boxes(cli, model, tmp_path)


def test_fp32_islands_stay_fp32_in_an_int8_engine(cli, tmp_path):
    flavour.skip_on_rtx("int8")
    last, constants = quantised_convolution("normal", "grid", weights(7, 32, 1, 1))
    model = yolov8(tmp_path / "a.onnx", NORM + last, ISLANDS | constants, FAR_TAIL)
    assert_gives_the_cpus_boxes(cli, model, tmp_path)


def test_quantised_weights_take_one_byte_each_and_the_others_two(cli, tmp_path):
    """The size of the plan shows the types of the two convolutions that hold nearly all weights."""
    flavour.skip_on_rtx("int8")
    large, padded = weights(512, 512, 3, 3), "<pads=[1,1,1,1]>"
    inner, inner_constants = quantised_convolution("wider", "mixed", large, padded)
    # TensorRT may sum in fp16. At the usual weights, that alone moves a tenth of the boxes.
    last, last_constants = quantised_convolution("mixed", "grid", weights(7, 512, 1, 1) / 2)
    body = f"""wide = Conv<strides=[8,8]>(images, first)
        wider = Conv{padded}(wide, second)
        {inner}{last}"""
    constants = {"first": weights(512, 3, 8, 8), "second": weights(512, 512, 3, 3, seed=1)}
    model = yolov8(tmp_path / "a.onnx", body, constants | inner_constants | last_constants)
    assert_gives_the_cpus_boxes(cli, model, tmp_path)

    cli("build", "--model", model, "--output", tmp_path / "saved.engine")
    # Later versions keep the type that the graph states for the others, which is fp32.
    other_bytes = 2 if flavour.is_tensorrt_8() else 4
    assert (tmp_path / "saved.engine").stat().st_size / large.size < 1 + other_bytes + 0.9


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_grid_sample_of_opset_20_is_not_taken_for_nearest(cli, tmp_path, mode):
    body = f"""features = Conv<strides=[8,8]>(images, first)
        grid = GridSample<mode="{mode}">(features, places)"""
    places = np.random.default_rng(0).uniform(-0.6, 0.6, (1, 8, 8, 2)).astype(np.float32)
    constants = {"first": 2 * weights(7, 3, 8, 8), "places": places}
    assert_gives_the_cpus_boxes(
        cli, yolov8(tmp_path / "a.onnx", body, constants, opset=20), tmp_path
    )


def test_operator_that_no_tensorrt_parses_is_named_with_its_node(cli, tmp_path):
    body = """features = Conv<strides=[8,8]>(images, first)
        [culprit] bytes, step, zero = DynamicQuantizeLinear(features)
        grid = DequantizeLinear(bytes, step, zero)"""
    model = yolov8(tmp_path / "a.onnx", body, {"first": weights(7, 3, 8, 8)})
    refused = cli("build", "--model", model, check=1)
    assert "operator DynamicQuantizeLinear (node `culprit`)" in refused.stderr
