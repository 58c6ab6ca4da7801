"""Hugging Face names and folders. The hub here is a small server of the test's own."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import model_files as files
import pytest

safetensors = pytest.importorskip("safetensors.numpy")

NAME = "hf://robots/gates"


def tiny_detr():
    """The files of a seeded DETR that is 8 wide, with one block in each place."""
    random, tensors, backbone = (
        files.np.random.default_rng(1),
        {},
        "model.backbone.conv_encoder.model",
    )

    def layer(name, *shape, parts=("bias",)):
        tensors[f"{name}.weight"] = files.floats(random.normal(0, 0.4, shape))
        tensors.update({f"{name}.{part}": files.floats(random.random(shape[0])) for part in parts})

    blocks = [f"{backbone}.layer{stage}.0" for stage in range(1, 5)]
    convolutions = [(f"{backbone}.conv1", f"{backbone}.bn1", 3, 7)]
    for block in blocks:
        convolutions += [(f"{block}.conv{at}", f"{block}.bn{at}", 8, 3) for at in (1, 2)]
        convolutions += [(f"{block}.downsample.0", f"{block}.downsample.1", 8, 1)]
    for convolution, norm, channels, size in convolutions:
        layer(convolution, 8, channels, size, size, parts=())
        layer(norm, 8, parts=("bias", "running_mean", "running_var"))
    encoder, decoder = "model.encoder.layers.0", "model.decoder.layers.0"
    attentions = [f"{encoder}.self_attn", f"{decoder}.self_attn", f"{decoder}.encoder_attn"]
    linear = [f"{name}.{part}_proj" for name in attentions for part in ("q", "k", "v", "out")]
    linear += [f"{name}.fc{at}" for name in (encoder, decoder) for at in (1, 2)]
    for name in [*linear, "bbox_predictor.layers.0", "bbox_predictor.layers.1"]:
        layer(name, 8, 8)
    for name in [*attentions, f"{encoder}.final", f"{decoder}.final"]:
        layer(f"{name}_layer_norm", 8)
    layer("model.decoder.layernorm", 8)
    layer("model.input_projection", 8, 8, 1, 1)
    layer("model.query_position_embeddings", 5, 8, parts=())
    layer("bbox_predictor.layers.2", 4, 8)
    layer("class_labels_classifier", 3, 8)
    config = {"model_type": "detr", "id2label": {"0": "gate", "1": "cone"}}
    config |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    return {
        "config.json": json.dumps(config).encode(),
        "model.safetensors": safetensors.save(tensors),
    }


class Handler(BaseHTTPRequestHandler):
    """As the real hub does, it redirects within itself, and then to a store for the bytes."""

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["Authorization"]))
        place, _, rest = self.path.partition("/robots/gates/resolve/")
        content = hub.files.get(rest.partition("/")[2])
        if hub.stalls:
            hub.closing.wait()
        elif content is None or hub.refusal:
            self.answer(hub.refusal or 404)
        elif place == "":
            self.answer(307, Location=f"/renamed{self.path}")
        elif place == "/renamed":
            store = f"http://127.0.0.1:{hub.server_port}/store/robots/gates/resolve/{rest}"
            etag = f'"{hashlib.sha256(content).hexdigest()}"'
            facts = {"X_Linked_Etag": etag, "X_Linked_Size": len(content)}
            self.answer(302, Location=store, X_Repo_Commit="a" * 40, **facts)
        else:
            first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            self.answer(206 if first else 200, Content_Length=len(content) - first)
            self.wfile.write(hub.line(content[first:]))

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.refusal = tiny_detr(), [], None
    server.stalls, server.closing, server.line = False, threading.Event(), bytes
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("all_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def folder(save):
    return [save(f"detr/{name}", content) for name, content in tiny_detr().items()][0].parent


def test_a_model_is_fetched_once_and_gives_the_boxes_of_its_folder(cli, hub, boxes, folder):
    assert "downloading model.safetensors" in cli("inspect", NAME).stderr
    hub.requests.clear()
    flags = ("--score-threshold", 0)
    found = boxes(NAME, *flags)
    assert found == boxes(NAME, *flags, env={"HF_HUB_OFFLINE": 1}) == boxes(folder, *flags)
    assert {box["class_name"] for box in found} <= {"gate", "cone"} and not hub.requests


def test_the_usual_variables_are_honoured(cli, hub, tmp_path):
    cli(
        "inspect", f"{NAME}@v2", env={"HF_TOKEN": "made-up", "HF_HUB_CACHE": tmp_path / "elsewhere"}
    )
    assert set(hub.requests) >= {("/robots/gates/resolve/v2/config.json", "Bearer made-up")}
    assert list(tmp_path.glob("elsewhere/models--robots--gates/snapshots/*/model.safetensors"))


def test_one_file_of_a_repository_can_be_the_model(hub, report):
    hub.files["onnx/gates.onnx"] = files.yolov8().SerializeToString()
    assert report(f"{NAME}/onnx/gates.onnx")["head"].startswith("yolov8")


def test_offline_mode_never_asks_the_hub(hub, refusal):
    assert "HF_HUB_OFFLINE is set" in refusal(NAME, env={"HF_HUB_OFFLINE": 1})
    assert not hub.requests


def test_a_wrong_name_and_a_private_model_are_named(hub, refusal):
    assert "the hub has no such model" in refusal("hf://robots/cones")
    assert "write hf://robots/gates" in refusal("robots/gates")
    hub.refusal = 401
    assert "HF_TOKEN" in refusal(NAME)


def test_a_hub_that_stalls_is_given_up(hub, refusal):
    hub.stalls = True
    assert "timed out" in refusal(NAME, env={"HF_HUB_DOWNLOAD_TIMEOUT": 1})


def test_a_download_that_breaks_off_is_resumed(cli, hub, tmp_path):
    weights = hub.files["model.safetensors"]
    hub.line = lambda content: content[: len(weights) // 6 + 1]
    assert "cannot fetch model.safetensors" in cli("inspect", NAME, check=1).stderr
    cli("inspect", NAME)
    assert next(tmp_path.rglob("model.safetensors")).read_bytes() == weights


def test_a_damaged_download_is_not_kept(cli, hub, refusal):
    hub.line = lambda content: content[::-1]
    assert "checksum" in refusal(NAME)
    hub.line = bytes
    cli("inspect", NAME)


def test_processes_that_start_together_download_once(cli, hub):
    started = [cli.start("inspect", NAME) for _ in range(4)]
    logs = [process.communicate(timeout=120)[1] for process in started]
    assert [process.returncode for process in started] == [0] * 4, logs
    assert sum("downloading model.safetensors" in log for log in logs) == 1


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, refusal):
    hub.files["config.json"] = b'{"model_type": "yolos"}'
    assert "`yolos` is not supported" in refusal(NAME)
    assert not any("safetensors" in path for path, _ in hub.requests)


def test_damaged_weights_in_a_folder_are_named(refusal, folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors: the file is truncated" in refusal(folder)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "model.safetensors: this is a Git LFS pointer" in refusal(folder)
    weights.unlink()
    assert "model.safetensors is missing" in refusal(folder)
