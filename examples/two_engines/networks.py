#!/usr/bin/env python3
"""Writes the example's two networks, with seeded weights, and inputs of 1, 700 and 4096 pillars.

usage: networks.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper, parser

SIDE = 80
OUTPUTS = {"heatmap": 3, "offset": 2, "height": 1, "size": 3, "rotation": 2, "velocity": 2}

ENCODER = """encoder (float[P,32,9] pillars) => (float[P,1,32] features) {
    wide = MatMul(pillars, points)
    active = Relu(wide)
    features = ReduceMax<axes=[1]>(active)
}"""

# It first scatters each pillar's features to its cell of the grid.
HEAD = """head (float[P,1,32] features, int32[P] cells) => (%s) {
    rows = Squeeze(features, one)
    wide_cells = Cast<to=7>(cells)
    places = Unsqueeze(wide_cells, one)
    filled = ScatterND(empty, places, rows)
    planes = Transpose<perm=[1,0]>(filled)
    grid = Reshape(planes, grid_shape)
    mixed = Conv<pads=[1,1,1,1]>(grid, shared)
    trunk = Relu(mixed)
    %s
}"""


def save(path: Path, graph: str, constants: dict[str, Any]) -> None:
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>\n{graph}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def main(folder: Path) -> None:
    random = np.random.default_rng(0)

    def weights(*shape: int) -> Any:
        return (random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    folder.mkdir(parents=True, exist_ok=True)
    save(folder / "encoder.onnx", ENCODER, {"points": weights(9, 32)})
    declared = ", ".join(f"float[1,{size},{SIDE},{SIDE}] {name}" for name, size in OUTPUTS.items())
    branches = "\n".join(f"{name} = Conv(trunk, {name}_weights)" for name in OUTPUTS)
    constants = {
        "one": np.array([1]),
        "empty": np.zeros((SIDE * SIDE, 32), np.float32),
        "grid_shape": np.array([1, 32, SIDE, SIDE]),
        "shared": weights(64, 32, 3, 3),
        **{f"{name}_weights": weights(size, 64, 1, 1) for name, size in OUTPUTS.items()},
    }
    save(folder / "head.onnx", HEAD % (declared, branches), constants)
    for count in (1, 700, 4096):
        random.normal(size=(count, 32, 9)).astype("<f4").tofile(folder / f"{count}.pillars")
        random.permutation(SIDE * SIDE)[:count].astype("<i4").tofile(folder / f"{count}.cells")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
