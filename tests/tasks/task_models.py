"""Small seeded models with Ultralytics' outputs for each task, and pictures for them.

A cell scores by how red, green or blue it is, so a grey picture holds nothing. Its box, its angle,
its keypoints and its mask's weights are seeded functions of its colour.
"""

import re
from dataclasses import dataclass

import pytest

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
cv2 = pytest.importorskip("cv2")

WIDTH, HEIGHT, STRIDES, BEST = 160, 128, (8, 16, 32), 40
CENTRES = np.float32(
    [
        ((x + 0.5) * stride, (y + 0.5) * stride, stride)
        for stride in STRIDES
        for y in range(HEIGHT // stride)
        for x in range(WIDTH // stride)
    ]
).T
CELLS = CENTRES.shape[1]


@dataclass(frozen=True)
class Design:
    task: str
    classes: int = 3
    end_to_end: bool = False
    kpt_shape: tuple = (5, 3)
    prototypes: int = 32

    @property
    def extra(self):
        """How many numbers follow the scores."""
        points, fields = self.kpt_shape
        return {"segment": self.prototypes, "pose": points * fields, "obb": 1}[self.task]

    @property
    def metadata(self):
        names = {index: f"thing {index}" for index in range(self.classes)}
        keys = {"task": self.task, "names": names, "end2end": self.end_to_end}
        return keys | ({"kpt_shape": list(self.kpt_shape)} if self.task == "pose" else {})


def _planes(name, filters, biases):
    """The text and constants that make `name`, of [1, fields, CELLS], from each cell's colour."""
    lines, constants = [], {f"{name}_w": filters[..., None, None], f"{name}_b": biases}
    constants[f"{name}_shape"] = np.int64([1, len(filters), -1])
    for stride in STRIDES:
        lines.append(f"{name}{stride} = Conv(mean{stride}, {name}_w, {name}_b)")
        lines.append(f"{name}_flat{stride} = Reshape({name}{stride}, {name}_shape)")
    flat = ", ".join(f"{name}_flat{stride}" for stride in STRIDES)
    return [*lines, f"{name} = Concat<axis=2>({flat})"], constants


def _extra(design):
    """The text and the constants that decode `raw` into `extra`, as Ultralytics' graphs do."""
    if design.task == "segment":
        return ["extra = Identity(raw)"], {}
    if design.task == "obb":
        lines = """extra = Mul(raw, two)
            cosine = Cos(extra)
            sine = Sin(extra)
            shift = Concat<axis=1>(cosine, sine)
            centre = Add(plain_centre, shift)""".splitlines()
        return lines, {"two": np.float32(2)}
    points, fields = design.kpt_shape
    lines = """by_point = Reshape(raw, point_shape)
        offsets = Slice(by_point, zero, pair, pair)
        far = Mul(offsets, strides)
        places = Add(far, cell_centres)""".splitlines()
    if fields == 3:
        lines += ["logit = Slice(by_point, pair, three, pair)", "seen = Sigmoid(logit)"]
        lines += ["whole = Concat<axis=2>(places, seen)"]
    lines += [f"extra = Reshape({'whole' if fields == 3 else 'places'}, raw_shape)"]
    return lines, {"point_shape": np.int64([1, points, fields, CELLS]), "three": np.int64([3])}


def _best(design):
    """From the raw parts to the `BEST` rows of a model that needs no NMS."""
    corners = """half = Mul(size, one_half)
        low = Sub(centre, half)
        high = Add(centre, half)
        place = Concat<axis=1>(low, high)"""
    place = "place = Concat<axis=1>(centre, size)" if design.task == "obb" else corners
    lines = f"""{place}
        top = ReduceMax<axes=[1]>(scores)
        index = ArgMax<axis=1>(scores)
        label = Cast<to=1>(index)
        columns = Concat<axis=1>(place, top, label, extra)
        rows = Transpose<perm=[0,2,1]>(columns)
        ranked = Transpose<perm=[0,2,1]>(top)
        leading, chosen = TopK<axis=1>(ranked, best)
        spread = Expand(chosen, row_shape)
        output0 = GatherElements<axis=1>(rows, spread)""".splitlines()
    shape = np.int64([1, 1, 6 + design.extra])
    return lines, {"one_half": np.float32(0.5), "best": np.int64([BEST]), "row_shape": shape}


def model(path, design, metadata=None):
    """Saves the model with Ultralytics' metadata, or with `metadata` in its place."""
    random = np.random.default_rng(design.extra)

    def seeded(count, spread):
        return np.float32(spread * random.normal(size=(count, 3))), np.zeros(count, np.float32)

    tints = np.float32([np.roll([8, -4, -4], index) for index in range(design.classes)])
    parts = [
        _planes("shape", *seeded(4, 0.5)),
        _planes("logits", tints, np.full(design.classes, -4, np.float32)),
        _planes("raw", *seeded(design.extra, 1)),
        _extra(design),
    ]
    pool = "mean@ = AveragePool<kernel_shape=[@,@], strides=[@,@]>(images)"
    lines = [pool.replace("@", str(stride)) for stride in (4, *STRIDES)]
    lines += sum((text for text, _ in parts[:3]), [])
    lines += f"""scores = Sigmoid(logits)
        shares = Sigmoid(shape)
        lengths = Mul(shares, reach)
        nudge = Slice(lengths, zero, pair, one)
        size = Slice(lengths, pair, four, one)
        {"plain_centre" if design.task == "obb" else "centre"} = Add(nudge, cell_centres)
        """.splitlines()
    lines += parts[3][0]
    constants = {name: np.int64([n]) for name, n in dict(zero=0, one=1, pair=2, four=4).items()}
    constants |= {"cell_centres": CENTRES[:2], "strides": CENTRES[2]}
    constants["reach"] = np.float32([[0.2], [0.2], [5], [3]]) * CENTRES[2]
    if design.end_to_end:
        parts.append(_best(design))
        lines += parts[-1][0]
        outputs = f"float[1,{BEST},{6 + design.extra}] output0"
    else:
        lines += ["boxes = Concat<axis=1>(centre, size)"]
        lines += ["output0 = Concat<axis=1>(boxes, scores, extra)"]
        outputs = f"float[1,{4 + design.classes + design.extra},{CELLS}] output0"
    if design.task == "segment":
        lines += ["output1 = Conv<pads=[1,1,1,1]>(mean4, prototype_w)"]
        constants["prototype_w"] = np.float32(random.normal(size=(design.prototypes, 3, 3, 3)))
        constants["prototype_w"] -= constants["prototype_w"].mean(axis=(2, 3), keepdims=True)
        outputs += f", float[1,{design.prototypes},{HEIGHT // 4},{WIDTH // 4}] output1"

    body = "\n".join(lines)
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        seeded (float[1,3,{HEIGHT},{WIDTH}] images) => ({outputs}) {{ {body} }}"""
    made = onnx.parser.parse_model(text)
    for _, own in parts:
        constants |= own
    for name, values in constants.items():
        if re.search(rf"\b{name}\b(?!=)", body):
            made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    keys = design.metadata if metadata is None else metadata
    onnx.helper.set_model_props(made, {key: str(value) for key, value in keys.items()})
    onnx.save(made, path)
    return path


def picture(seed, size=(333, 217)):
    """A BGR picture of smooth, strong colours."""
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def grey(size=(333, 217)):
    return np.full((*size[::-1], 3), 114, np.uint8)
