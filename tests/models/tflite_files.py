"""A small seeded SSD as a TFLite file, written with LiteRT's own schema."""

import pytest

np = pytest.importorskip("numpy")
flatbuffers = pytest.importorskip("flatbuffers")
flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

WIDTH, HEIGHT, CLASSES = 40, 30, 3
TYPES = {"float32": 0, "float16": 1, "int32": 2, "int8": 9}
RELU, RELU6 = 1, 3


def table(name, /, **fields):
    made = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, value)
    return made


class Writer:
    """`weights` is the type that the convolutions' weights are stored in."""

    def __init__(self, weights):
        self.weights, self.random = weights, np.random.default_rng(1)
        self.graph = table("SubGraph", tensors=[], operators=[])
        self.model = table("Model", version=3, operatorCodes=[], buffers=[table("Buffer")])

    def tensor(self, shape, kind="float32", **fields):
        name = f"tensor_{len(self.graph.tensors)}"
        made = table("Tensor", shape=list(shape), type=TYPES[kind], name=name, **fields)
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def constant(self, values, **fields):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        buffer = len(self.model.buffers) - 1
        return self.tensor(values.shape, values.dtype.name, buffer=buffer, **fields)

    def shape(self, tensor):
        return self.graph.tensors[tensor].shape

    def operator(self, name, inputs, shape, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(table("OperatorCode", deprecatedBuiltinCode=code))
        index, result = len(self.graph.operators), self.tensor(shape)
        made = table("Operator", opcodeIndex=index, inputs=inputs, outputs=[result])
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(made)
        return result

    def kernel(self, shape, reads):
        values = self.random.normal(0, 1.2 / reads**0.5, shape)
        if self.weights == "float32":
            return self.constant(values.astype("f4"))
        if self.weights == "float16":
            return self.operator("DEQUANTIZE", [self.constant(values.astype("f2"))], shape)
        scales = abs(values).max(axis=(1, 2, 3), keepdims=True) / 127
        each = {
            "scale": scales.ravel().tolist(),
            "zeroPoint": [0] * len(scales),
            "quantizedDimension": 0,
        }
        stored = (values / scales).round().astype("i1")
        stored = self.constant(stored, quantization=table("QuantizationParameters", **each))
        return self.operator("DEQUANTIZE", [stored], shape)

    def conv(self, x, filters, size=3, stride=1, activation=0, depthwise=False):
        _, rows, columns, channels = self.shape(x)
        shape = (1, size, size, filters) if depthwise else (filters, size, size, channels)
        kernel = self.kernel(shape, size**2 * (1 if depthwise else channels))
        bias = self.constant(self.random.normal(0, 0.2, filters).astype("f4"))
        result = (1, -(-rows // stride), -(-columns // stride), filters)
        fields = {"strideW": stride, "strideH": stride, "fusedActivationFunction": activation}
        if depthwise:
            return self.operator(
                "DEPTHWISE_CONV_2D", [x, kernel, bias], result, "DepthwiseConv2D", **fields
            )
        return self.operator("CONV_2D", [x, kernel, bias], result, "Conv2D", **fields)

    def heads(self, features, fields):
        parts = []
        for feature in features:
            shape = np.array([1, np.prod(self.shape(feature)[1:3]), fields], "i4")
            inputs = [self.conv(feature, fields, 1), self.constant(shape)]
            parts.append(self.operator("RESHAPE", inputs, shape.tolist()))
        shape = (1, sum(self.shape(part)[1] for part in parts), fields)
        return self.operator("CONCATENATION", parts, shape, "Concatenation", axis=1)

    def post_process(self, boxes, scores):
        priors = self.random.uniform([0, 0, 0.1, 0.1], [1, 1, 0.3, 0.3], self.shape(boxes)[1:])
        self.operator("CUSTOM", [boxes, scores, self.constant(priors.astype("f4"))], ())
        options = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
        options |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.45, "num_classes": CLASSES}
        options |= {"max_detections": 300, "max_classes_per_detection": 1, "use_regular_nms": True}
        self.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
        last = self.graph.operators[-1]
        last.customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
        last.outputs += [self.tensor(()) for _ in range(3)]
        return last.outputs

    def finish(self, inputs, outputs):
        self.graph.inputs, self.graph.outputs, self.model.subgraphs = inputs, outputs, [self.graph]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def ssd(weights="float32", last="LOGISTIC", post_process=True):
    """The operators of MobileNet v1 and v2, and those of a feature pyramid."""
    net = Writer(weights)
    image = net.tensor((1, HEIGHT, WIDTH, 3))
    x = net.conv(image, 6, stride=2, activation=RELU6)
    x = net.conv(x, 6, stride=2, activation=RELU, depthwise=True)
    x = net.operator("ADD", [x, net.conv(x, 6, 1)], net.shape(x), "Add")
    window = {"strideW": 3, "strideH": 3, "filterWidth": 3, "filterHeight": 3}
    coarse = net.operator("MAX_POOL_2D", [x], (1, 3, 4, 6), "Pool2D", **window)
    size = net.constant(np.array(net.shape(x)[1:3], "i4"))
    wide = net.operator("RESIZE_NEAREST_NEIGHBOR", [coarse, size], net.shape(x))
    fine = net.operator("ADD", [x, wide], net.shape(x), "Add", fusedActivationFunction=RELU6)
    boxes, logits = (net.heads([fine, coarse], fields) for fields in (4, 1 + CLASSES))
    scores = net.operator(last, [logits], net.shape(logits))
    return net.finish([image], net.post_process(boxes, scores) if post_process else [boxes, scores])
