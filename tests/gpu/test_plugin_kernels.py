"""Each plugin's own `enqueue` against a NumPy statement of its contract."""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_int32, c_int64, c_size_t, c_void_p

import pytest

from support import machine

np = pytest.importorskip("numpy")
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize("batch", [1, 3]),
    pytest.mark.parametrize("dtype", [np.float32, np.float16]),
]

DATA_TYPES = {"float32": 0, "float16": 1}
FIELD_TYPES = {"float32": 1, "int32": 5}
GUARD = 256


class Field(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("data", c_void_p), ("type", c_int32), ("length", c_int32)]


class Binding(ctypes.Structure):
    _fields_ = [("address", c_void_p), ("type", c_int32), ("rank", c_int64), ("axes", c_int64 * 8)]


class Plugins:
    """Calls the plugins through the bridge's C interface, on memory from the CUDA driver."""

    def __init__(self):
        self.cuda, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        self.driver("cuInit", 0)
        self.driver("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.driver("cuCtxSetCurrent", context)
        self.bridge, self.errors = ctypes.CDLL(machine.compiled("bridge")), []
        self.log = ctypes.CFUNCTYPE(None, c_int32, c_char_p)(lambda _, m: self.errors.append(m))
        self.bridge.td_open(self.log, ctypes.create_string_buffer(64))
        self.bridge.td_plugins_load.restype = self.bridge.td_plugin_new.restype = POINTER(c_int32)
        self.bridge.td_plugin_enqueue.restype = c_bool
        self.library = self.bridge.td_plugins_load(bytes(machine.compiled("plugins")))
        assert self.library, self.errors

    def driver(self, name, *arguments):
        assert getattr(self.cuda, name)(*arguments) == 0, name

    def upload(self, values, shape):
        address, size = c_void_p(), c_size_t(values.nbytes)
        self.driver("cuMemAlloc_v2", byref(address), size)
        self.driver("cuMemcpyHtoD_v2", address, values.ctypes, size)
        return Binding(address, DATA_TYPES[values.dtype.name], len(shape), (c_int64 * 8)(*shape))

    def run(self, name, version, fields, inputs, shape, dtype):
        """The output. All of it must be written, and nothing after it."""
        arrays = {key.encode(): np.atleast_1d(value) for key, value in fields.items()}
        raw = [
            Field(k, a.ctypes.data, FIELD_TYPES[a.dtype.name], a.size) for k, a in arrays.items()
        ]
        identity = name.encode(), version.encode()
        plugin = self.bridge.td_plugin_new(
            self.library, *identity, (Field * len(raw))(*raw), len(raw)
        )
        assert plugin, self.errors
        output = np.full(np.prod(shape) + GUARD, np.nan, dtype)
        bound = [self.upload(one, one.shape) for one in inputs] + [self.upload(output, shape)]
        given = (Binding * len(bound))(*bound)
        ran = self.bridge.td_plugin_enqueue(plugin, given, len(inputs), byref(bound[-1]), None)
        assert ran, self.errors
        size = c_size_t(output.nbytes)
        self.driver("cuMemcpyDtoH_v2", output.ctypes, c_void_p(bound[-1].address), size)
        for binding in bound:
            self.driver("cuMemFree_v2", c_void_p(binding.address))
        self.bridge.td_plugin_free(plugin)
        assert np.isnan(output[-GUARD:]).all() and not np.isnan(output[:-GUARD]).any()
        return output[:-GUARD].reshape(shape)


@pytest.fixture(scope="module")
def plugins():
    return Plugins()


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def whole(**fields):
    return {name: np.int32(value) for name, value in fields.items()}


@pytest.mark.parametrize(("new_coords", "scale", "classes"), [(0, 1.05, 80), (1, 2.0, 1)])
def test_yolo_layer(plugins, batch, dtype, new_coords, scale, classes):
    width, height, stride = 13, 7, 32
    anchors = np.float32([[10, 14], [23, 27], [37, 58]])
    raw = np.random.default_rng(1).normal(size=(batch, 3, 5 + classes, height, width)).astype(dtype)
    fields = whole(yoloWidth=width, yoloHeight=height, inputMultiplier=stride, numClasses=classes)
    fields |= whole(numAnchors=3, newCoords=new_coords)
    fields |= {"anchors": anchors, "scaleXY": np.float32(scale)}
    inputs, shape = [raw.reshape(batch, -1, height, width)], (batch, 3 * height * width * 7, 1, 1)
    found = plugins.run("YoloLayer_TRT", "1", fields, inputs, shape, np.float32)

    t = np.moveaxis(raw.astype(float), 2, -1)
    f = t if new_coords else sigmoid(t)
    cell = np.dstack(np.meshgrid(range(width), range(height)))
    centre = (cell + scale * f[..., :2] - (scale - 1) / 2) / [width, height]
    growth = (2 * t[..., 2:4]) ** 2 if new_coords else np.exp(t[..., 2:4])
    size = growth * anchors[:, None, None] / [width * stride, height * stride]
    best = f[..., 5:].argmax(-1, keepdims=True), f[..., 5:].max(-1, keepdims=True)
    records = np.concatenate([centre - size / 2, size, f[..., 4:5], *best], -1)
    np.testing.assert_allclose(found, records.reshape(shape), rtol=1e-5, atol=1e-5)


def test_yolo_layer_v3(plugins, batch, dtype):
    raw = np.random.default_rng(2).normal(size=(batch, 3, 5 + 4, 11, 11)).astype(dtype)
    fields, shape = whole(numBoxes=3, numClasses=4, gridSize=11), (batch, 27, 11, 11)
    found = plugins.run("YoloLayerV3_TRT", "1", fields, [raw.reshape(shape)], shape, dtype)

    expected = sigmoid(raw.astype(float))
    expected[:, :, 2:4] = np.exp(raw[:, :, 2:4].astype(float))
    np.testing.assert_allclose(found, expected.reshape(shape), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("count", [1, 6, 70])
def test_flatten_concat(plugins, batch, dtype, count):
    random = np.random.default_rng(count)
    shapes = [(batch, *random.integers(1, 12, 3)) for _ in range(count)]
    inputs = [random.normal(size=shape).astype(dtype) for shape in shapes]
    expected = np.hstack([one.reshape(batch, -1) for one in inputs])[..., None, None]
    found = plugins.run("FlattenConcat_TRT", "B", {}, inputs, expected.shape, dtype)
    np.testing.assert_array_equal(found, expected)
