"""Shows tests the very numbers that a network is fed, through a model that reports its input."""

import pytest


def probe_model(width, height):
    """Input element k comes out as a box of class k, whose score is (element + 1) / 257."""
    np, onnx = pytest.importorskip("numpy"), pytest.importorskip("onnx")
    count = 3 * width * height
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        probe (float[1, 3, {height}, {width}] images) => (float[1, {count}, 6] rows)
        <int64[3] column = {{1, {count}, 1}}> {{
            flat = Reshape(images, column)
            scores = Mul(flat, gain)
            rows = Add(scores, offset)
        }}""")
    gain, offset = (
        np.zeros(6, "f4"),
        np.tile(np.float32([0, 0, width, height, 1 / 257, 0]), (count, 1)),
    )
    gain[4], offset[:, 5] = 1 / 257, range(count)
    weights = map(onnx.numpy_helper.from_array, (gain, offset), ("gain", "offset"))
    graph.graph.initializer.extend(weights)
    return graph.SerializeToString()


@pytest.fixture
def network_inputs(cli, tmp_path, backend):
    """`network_inputs(size, *sources)` gives, for each frame, the input as rows of RGB pixels."""
    np = pytest.importorskip("numpy")

    def read(size, *sources, resize="stretch", order="rgb"):
        (tmp_path / "probe.onnx").write_bytes(probe_model(*size))
        count = 3 * size[0] * size[1]
        (tmp_path / "probe.yaml").write_text(
            f"model: probe.onnx\nhead: end_to_end\nclasses: {count}\n"
            f"input: {{resize: {resize}, order: {order}, pad: 114, mean: 0, std: 1}}"
        )
        flags = ("--backends", backend, "--precision", "fp32", "--max-batch", 1)
        flags += ("--score-threshold", 0, "--max-detections", count)
        inputs = []
        for line in cli.detect(tmp_path / "probe.yaml", *sources, *flags):
            found = sorted(line["detections"], key=lambda box: box["class_index"])
            planes = np.reshape([box["score"] * 257 - 1 for box in found], (3, *size[::-1]))
            inputs.append(planes.transpose(1, 2, 0))
        return inputs

    return read
