"""Seeded CenterPoint models in Autoware's layouts, and a NumPy statement of what one finds.

ONNX Runtime runs the networks, and OpenCV gives the overlaps. A box is a dict as `detect` prints.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
import onnx
import onnxruntime
import yaml
from onnx import helper, numpy_helper

CLASSES = ["CAR", "TRUCK", "BUS", "BICYCLE", "PEDESTRIAN"]
MAPS = {"reg": 2, "height": 1, "dim": 3, "rot": 2, "vel": 2}
# The mean and the deviation that each map is given over the cells that score best.
SPREADS = {"reg": (0.5, 0.4), "height": (1, 0.3), "dim": (1, 0.6), "rot": (0, 1), "vel": (0, 3)}


@dataclass
class Spec:
    """The fields up to `has_twist` are Autoware's `model_params`. By default, those of tiny."""

    point_cloud_range: tuple = (-76.8, -76.8, -4.0, 76.8, 76.8, 6.0)
    voxel_size: tuple = (0.32, 0.32, 10.0)
    downsample_factor: int = 2
    encoder_in_feature_size: int = 9
    point_feature_size: int = 4
    max_voxel_size: int = 40000
    has_variance: bool = False
    has_twist: bool = False
    bands: tuple = (50.0, 90.0, 121.0, 200.0)
    scores: dict = field(default_factory=dict)
    yaw_norms: tuple = (0.3, 0.3, 0.3, 0.3, 0.0)
    circle: float = 0.5
    iou: float = 0.1

    @property
    def cells(self):
        low, high = np.reshape(self.point_cloud_range, (2, 3))
        return np.round((high - low) / self.voxel_size).astype(int)[:2].tolist()

    def model_params(self):
        stated = dict(list(vars(self).items())[:8])
        lists = {key: list(value) for key, value in stated.items() if isinstance(value, tuple)}
        return {"class_names": CLASSES, **stated, **lists}


def write_parameters(path, **parameters):
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return path


def pillars(spec, sweeps):
    """The encoder's input, and each pillar's column and row. A sweep is its points and its lag."""
    points = np.vstack([np.c_[own, np.full(len(own), lag)] for own, lag in sweeps]).astype("f4")
    low, high = np.reshape(spec.point_cloud_range, (2, 3)).astype("f4")
    size = np.array(spec.voxel_size, "f4")
    points = points[((points[:, :3] >= low) & (points[:, :3] < high)).all(1)]
    cells = np.minimum(((points[:, :3] - low) / size).astype(int), [*np.subtract(spec.cells, 1), 0])
    # From the front, so that the rearmost are those that do not fit.
    keys = -cells[:, 0] * spec.cells[1] + cells[:, 1]
    order = np.argsort(keys, kind="stable")
    _, first, pillar = np.unique(keys[order], return_index=True, return_inverse=True)
    place, count = np.arange(len(order)) - first[pillar], min(len(first), spec.max_voxel_size)
    kept = (place < 32) & (pillar < count)
    table, used = np.zeros((count, 32, 5), "f4"), np.zeros((count, 32, 1), "f4")
    table[pillar[kept], place[kept]], used[pillar[kept], place[kept]] = points[order[kept]], 1
    cells, xyz = cells[order[first[:count]]], table[..., :3]
    mean = xyz.sum(1, keepdims=True) / used.sum(1, keepdims=True)
    centre = ((cells + 0.5) * size + low).astype("f4")[:, None]
    own = table if spec.point_feature_size == 5 else table[..., [0, 1, 2, 4]]
    features = np.concatenate([own, xyz - mean, xyz - centre], 2) * used
    return features[..., : spec.encoder_in_feature_size], cells[:, :2]


def run(network, values):
    source = network.SerializeToString() if isinstance(network, onnx.ModelProto) else network
    session = onnxruntime.InferenceSession(source)
    return session.run(None, {session.get_inputs()[0].name: values})


def maps_of(spec, encoder, head, sweeps):
    features, cells = pillars(spec, sweeps)
    padded = np.pad(features, [(0, spec.max_voxel_size - len(features)), (0, 0), (0, 0)])
    encoded = run(encoder, padded)[0][: len(cells), 0]
    canvas = np.zeros((1, encoded.shape[1], *spec.cells[::-1]), "f4")
    canvas[0, :, cells[:, 1], cells[:, 0]] = encoded
    return [one[0] for one in run(head, canvas)]


def iou(a, b):
    corners = [
        cv2.boxPoints(((x - a[0], y - a[1]), (length, width), math.degrees(yaw)))
        for x, y, _, length, width, _, yaw in (a, b)
    ]
    shared = cv2.intersectConvexConvex(*corners)[0]
    return shared / (a[3] * a[4] + b[3] * b[4] - shared)


def candidates(spec, maps):
    heat, reg, height, dim, rot, vel = (one.astype(float) for one in maps)
    scores, cell = 1 / (1 + np.exp(-heat.max(0))), spec.voxel_size[0] * spec.downsample_factor
    for row, column in np.argwhere(scores > 0.01):
        at, score = np.s_[:, row, column], scores[row, column]
        label = heat[at].argmax()
        x, y = ([column, row] + reg[at][:2]) * cell + spec.point_cloud_range[:2]
        least = [*spec.scores.get(CLASSES[label], [0.35] * len(spec.bands)), math.inf]
        sine, cosine = rot[at][:2]
        if score < least[np.searchsorted(spec.bands, math.hypot(x, y), "right")]:
            continue
        if math.hypot(sine, cosine) < spec.yaw_norms[label]:
            continue
        width, length, tall = np.exp(dim[at][:3])
        box = [x, y, height[at][0], length, width, tall, -math.atan2(sine, cosine) - math.pi / 2]
        found = {"class_name": CLASSES[label], "score": score, "box_3d": box}
        if spec.has_twist:
            found["velocity"] = list(vel[at][:2])
        if spec.has_variance:
            found["variances"] = [*(np.exp(reg[at][2:]) * cell), np.exp(height[at][1])]
        yield found


def boxes_of(spec, maps):
    """Circle NMS, IoU NMS and remapping, on the head's outputs."""
    peaks, kept = [], []

    def apart(a, b):
        return math.dist(a["box_3d"][:2], b["box_3d"][:2])

    for found in sorted(candidates(spec, maps), key=lambda one: -one["score"]):
        if all(apart(found, better) >= spec.circle for better in peaks):
            peaks.append(found)
    for at, found in enumerate(peaks):
        if not any(
            (found["class_name"] == "PEDESTRIAN") == (better["class_name"] == "PEDESTRIAN")
            and apart(found, better) <= 10
            and iou(found["box_3d"], better["box_3d"]) > spec.iou
            for better in peaks[:at]
        ):
            kept.append(found)
    return remapped(kept)


def remapped(boxes):
    def name(found):
        own, area = found["class_name"], found["box_3d"][3] * found["box_3d"][4]
        if own in CLASSES[:3] and 36 < area < 1000:
            return "TRAILER"
        return "TRUCK" if own == "CAR" and 12.1 <= area <= 36 else own

    return [{**found, "class_name": name(found)} for found in boxes]


class Network:
    """Builds one ONNX graph with seeded weights."""

    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], {}

    def add(self, operator, *inputs, name=None, **attributes):
        """An input that is an array becomes a weight."""
        name, names = name or f"n{len(self.nodes)}", list(inputs)
        for at, one in enumerate(inputs):
            if not isinstance(one, str):
                names[at] = f"{name}.{at}"
                self.weights[names[at]] = one
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def normal(self, *shape, fan):
        return self.random.normal(size=shape) * math.sqrt(2 / fan)

    def conv(self, source, width, channels, stride=1, side=3):
        weights = self.normal(channels, width, side, side, fan=width * side * side)
        sizes = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        return self.add("Relu", self.add("Conv", source, weights, **sizes))

    def model(self, inputs, outputs):
        declared = [
            [helper.make_tensor_value_info(name, 1, shape) for name, shape in side.items()]
            for side in (inputs, outputs)
        ]
        weights = [numpy_helper.from_array(v.astype("f4"), k) for k, v in self.weights.items()]
        graph = helper.make_graph(self.nodes, "seeded", *declared, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def real_trunk(net):
    """The backbone and neck of `centerpoint_tiny`, with some 5 million weights."""
    source, width, levels = "spatial_features", 32, []
    for level, (channels, depth) in enumerate([(64, 3), (128, 5), (256, 5)]):
        source, width = net.conv(source, width, channels, stride=2), channels
        for _ in range(depth):
            source = net.conv(source, width, width)
        up = net.normal(width, 128, 2**level, 2**level, fan=width)
        levels.append(net.add("Relu", net.add("ConvTranspose", source, up, strides=[2**level] * 2)))
    shared = net.conv(net.add("Concat", *levels, axis=1), 384, 64)
    return [net.conv(shared, 64, 64) for _ in range(6)], 64


def networks(spec, sweeps, is_dynamic=False, is_real=False, cells=300):
    """An encoder and a head, scaled so that about so many `cells` of `sweeps` are candidates."""
    net, count = Network(0), "pillars" if is_dynamic else spec.max_voxel_size
    size = np.abs(pillars(spec, sweeps)[0]).max((0, 1)).clip(0.1)[:, None]
    # Absolute places count for little, or the farthest corner would have all the best cells.
    size[:2] *= 8
    first = net.add("MatMul", "input_features", net.normal(len(size), 32, fan=1) / size)
    second = net.add("MatMul", net.add("Relu", first), net.normal(32, 32, fan=32))
    net.add("ReduceMax", net.add("Relu", second), name="pillar_features", axes=[1])
    encoder = net.model(
        {"input_features": [count, 32, len(size)]}, {"pillar_features": [count, 1, 32]}
    )

    net, step = Network(1), spec.downsample_factor
    sources, width = (
        real_trunk(net) if is_real else ([net.conv("spatial_features", 32, 16, step, 5)] * 6, 16)
    )
    counts = {"heatmap": 5} | {name: own << spec.has_variance for name, own in MAPS.items()}
    for (name, own), source in zip(counts.items(), sources, strict=True):
        net.add("Conv", source, net.normal(own, width, 1, 1, fan=width), np.zeros(own), name=name)
    whole = ["n", "h", "w"] if is_dynamic else [1, *spec.cells[::-1]]
    small = ["n", "y", "x"] if is_dynamic else [1, whole[1] // step, whole[2] // step]

    def head():
        outputs = {name: [small[0], own, *small[1:]] for name, own in counts.items()}
        return net.model({"spatial_features": [whole[0], 32, *whole[1:]]}, outputs)

    heat, *others = maps_of(spec, encoder, head(), sweeps)
    gain = 3 / np.sort(np.abs(heat).reshape(5, -1))[:, -cells]
    sign = np.sign(heat.reshape(5, -1)[range(5), np.abs(heat).reshape(5, -1).argmax(1)])
    best = (heat * (gain * sign)[:, None, None]).max(0)
    edge = np.sort(best, None)[-cells]
    net.weights["heatmap.1"] *= (gain * sign)[:, None, None, None]
    net.weights["heatmap.2"] -= edge + 0.62
    for (name, (mean, deviation)), own in zip(SPREADS.items(), others, strict=True):
        # A deep network in fp16 is noisy, and exp() would make metres of that on a giant box.
        spread = deviation / 2 if is_real and name == "dim" else deviation
        gain = spread / own[:, best >= edge].std(1)
        net.weights[f"{name}.1"] *= gain[:, None, None, None]
        net.weights[f"{name}.2"] += mean - gain * own[:, best >= edge].mean(1)
    return encoder, head()


def write_model(folder, spec, nets, name="", **more):
    """With a `name`, in the layout of Autoware 0.51. Gives the `ml_package` file."""
    folder.mkdir(parents=True, exist_ok=True)
    for start, net in zip(("pts_voxel_encoder", "pts_backbone_neck_head"), nets, strict=True):
        onnx.save(net, folder / f"{start}{name and '_'}{name}.onnx")
    stated = spec.model_params() | more.pop("model_params", {})
    file = folder / f"{name}{name and '_'}ml_package.param.yaml"
    return write_parameters(file, model_params=stated, **more)


def street(seed, count=20_000, reach=45):
    """Points of x, y, z and intensity: ground at z = 0, and heaps that stand on it."""
    random = np.random.default_rng(seed)
    ground = np.c_[random.normal(0, reach / 3, (count // 2, 2)), random.normal(0, 0.02, count // 2)]
    middles = np.c_[random.uniform(-reach, reach, (50, 2)), np.ones(50)]
    heaps = middles.repeat(count // 100, 0) + random.normal(0, [0.5, 0.3, 0.4], (count // 2, 3))
    points = np.c_[np.vstack([ground, heaps]), random.integers(0, 256, count)]
    return random.permutation(points).astype("f4")


def is_same(a, b, metres, score):
    turn = math.remainder(a["box_3d"][6] - b["box_3d"][6], math.tau)
    numbers = [[*one["box_3d"][:6], *one.get("velocity", [])] for one in (a, b)]
    return (
        a["class_name"] == b["class_name"]
        and abs(a["score"] - b["score"]) <= score
        and max(abs(turn), *np.abs(np.subtract(*numbers))) <= metres
    )


def assert_same_boxes(found, expected, is_exact=True):
    """Exact: within 1 cm and 0.001. Else 95% of the sure ones are within 10 cm and 0.03."""
    tolerance, sure, share = ((0.01, 0.001), 0, 1) if is_exact else ((0.1, 0.03), 0.4, 0.95)
    pairs = [(one, expected) for one in found] + [(one, found) for one in expected]
    pairs = [(one, others) for one, others in pairs if one["score"] >= sure]
    lonely = [a for a, others in pairs if not any(is_same(a, b, *tolerance) for b in others)]
    assert pairs and 1 - len(lonely) / len(pairs) >= share, f"of {len(pairs)}, alone: {lonely}"


class Small:
    """A model that is quick to run, with the `points` that it was scaled on, also as `cloud`."""

    def __init__(self, folder):
        limits = (-25.6, -19.2, -4.0, 32.0, 19.2, 6.0)
        self.spec = Spec(limits, (0.32, 0.32, 10.0), 2, 11, 5, 6000, True, True)
        self.points, self.cloud = street(0, 8000, 22), folder / "street.bin"
        self.nets = networks(self.spec, [(self.points, 0)], cells=100)
        self.file = write_model(folder / "model", self.spec, self.nets)
        self.points.tofile(self.cloud)
        self.expected = self.boxes([(self.points, 0)])

    def boxes(self, sweeps, spec=None):
        return boxes_of(spec or self.spec, maps_of(spec or self.spec, *self.nets, sweeps))


def still(boxes):
    """Without their velocities, which `vision_msgs` has no place for."""
    return [{key: one[key] for key in ("class_name", "score", "box_3d")} for one in boxes]
