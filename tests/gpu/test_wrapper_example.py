"""The wrapper's example, against ONNX Runtime."""

import pytest

from support import flavour
from support.cli import run

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.gpu

NETWORK = """<ir_version: 8, opset_import: ["": 17]>
    net (%s[N] x) => (float[N] y%s) {
        wide = Cast<to=1>(x)
        square = Mul(wide, wide)
        y = Tanh(square)
    }"""


@pytest.fixture
def example(binary, tmp_path):
    def start(numbers, x_type="float", more="", **options):
        onnx.save(onnx.parser.parse_model(NETWORK % (x_type, more)), tmp_path / "net.onnx")
        return run(binary("examples/run_engine"), tmp_path / "net.onnx", *numbers, **options)

    return start


@pytest.mark.parametrize("count", [1, 70, 1000])
def test_outputs_equal_onnx_runtimes_for_each_length(example, tmp_path, count):
    x = np.random.default_rng(count).normal(size=count).astype("f4")
    found = example(x).json
    (expected,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_shape_outside_the_profile_names_the_tensor(example):
    said = example([0] * 1001, check=1).stderr
    assert "tensor `x`: the shape [1001] is outside the profile" in said


def test_missing_binding_names_the_tensor(example):
    said = example([1], more=", float[N] square", check=1).stderr
    assert "tensor `square`: this output is not bound" in said


def test_wrong_type_names_the_tensor(example):
    if flavour.is_tensorrt_8():
        pytest.skip("needs a later TensorRT: 8 takes an int64 input as int32")
    said = example([1], x_type="int64", check=1).stderr
    assert "tensor `x`: the engine has i64, and the tensor holds f32" in said
