"""What a Python user would write on the same TensorRT, and the two lower bounds.

The pipelines take an RGB frame, expect a YOLOv8 head, and return rows of class, score and corners.
"""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torchvision

SCORE_THRESHOLD, IOU_THRESHOLD, MAX_DETECTIONS, PAD = 0.25, 0.45, 100, 114


def bindings(rtx: bool) -> Any:
    """NVIDIA's Python bindings, under either of the names that they are installed by."""
    name = "tensorrt_rtx" if rtx else "tensorrt"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return importlib.import_module(f"{name}_bindings")


def capture(work: Callable[[], Any]) -> tuple[Any, Any]:
    """A CUDA graph of `work`, and the tensors that it returns."""
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        outputs = work()
    return graph, outputs


def built(trt: Any, logger: Any, onnx: Path) -> Any:
    builder = trt.Builder(logger)
    typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if typed is None else 1 << int(typed))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(onnx.read_bytes()):
        raise SystemExit(f"{onnx}: {parser.get_error(0)}")
    return builder.build_serialized_network(network, builder.create_builder_config())


class Engine:
    """An ONNX file of fixed shapes, or a plan at the largest shapes of its last profile."""

    def __init__(self, trt: Any, file: Path, stream: Any = None) -> None:
        self.logger, self.stream = trt.Logger(trt.Logger.ERROR), stream or torch.cuda.Stream()
        plan = built(trt, self.logger, file) if file.suffix == ".onnx" else file.read_bytes()
        self.runtime = trt.Runtime(self.logger)
        self.engine = self.runtime.deserialize_cuda_engine(plan)
        if hasattr(trt, "DynamicShapesKernelSpecializationStrategy"):
            # TensorRT for RTX would otherwise put its slow stand-in kernels into the CUDA graph.
            self.config = self.engine.create_runtime_config()
            eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self.config.dynamic_shapes_kernel_specialization_strategy = eager
            self.context = self.engine.create_execution_context(self.config)
        else:
            self.context = self.engine.create_execution_context()
        image, profile = self.engine[0], self.engine.num_optimization_profiles - 1
        if -1 in tuple(self.engine.get_tensor_shape(image)):
            self.context.set_optimization_profile_async(profile, self.stream.cuda_stream)
            largest = self.engine.get_tensor_profile_shape(image, profile)[2]
            self.context.set_input_shape(image, largest)
        self.tensors = []
        for name in self.engine:
            dtype = getattr(torch, np.dtype(trt.nptype(self.engine.get_tensor_dtype(name))).name)
            shape = tuple(self.context.get_tensor_shape(name))
            self.tensors.append(torch.rand(shape, device="cuda").to(dtype))
            self.context.set_tensor_address(name, self.tensors[-1].data_ptr())
        self.input, outputs = self.tensors[0], sorted(self.tensors[1:], key=torch.Tensor.dim)
        self.output, self.prototypes = outputs[0], outputs[-1]
        torch.cuda.synchronize()
        torch.cuda.set_stream(self.stream)
        self.graph, _ = capture(self.enqueue)

    def enqueue(self) -> None:
        self.context.execute_async_v3(self.stream.cuda_stream)

    def bare(self, _: Any) -> None:
        """The engine alone, as a CUDA graph."""
        self.graph.replay()
        self.stream.synchronize()

    def floor(self, frame_bytes: int) -> Callable[[Any], None]:
        """The upload of a whole frame from pinned memory, and then the bare engine."""
        pinned = torch.randint(256, (frame_bytes,), dtype=torch.uint8).pin_memory()
        uploaded = torch.empty_like(pinned, device="cuda")

        def run(frame: Any) -> None:
            uploaded.copy_(pinned, non_blocking=True)
            self.bare(frame)

        return run


class Letterbox:
    """Where a frame of one size lies in the engine's input."""

    def __init__(self, engine: Engine, width: int, height: int) -> None:
        self.engine, self.limits = engine, np.array([width, height] * 2)
        rows, columns = engine.input.shape[2:]
        self.scale = min(columns / width, rows / height)
        self.size = round(width * self.scale), round(height * self.scale)
        left, top = (columns - self.size[0]) // 2, (rows - self.size[1]) // 2
        self.pads = np.array([left, top] * 2)
        self.inner = np.s_[top : top + self.size[1], left : left + self.size[0]]

    def to_source(self, rows: Any) -> Any:
        rows[:, 2:] = np.clip((rows[:, 2:] - self.pads) / self.scale, 0, self.limits)
        return rows


class Usual(Letterbox):
    """OpenCV letterbox, TensorRT, NumPy decoding and OpenCV NMS."""

    def __call__(self, frame: Any) -> Any:
        engine = self.engine
        padded = np.full((*engine.input.shape[2:], 3), PAD, np.uint8)
        padded[self.inner] = cv2.resize(frame, self.size)
        blob = cv2.dnn.blobFromImage(padded, 1 / 255)
        engine.input.copy_(torch.from_numpy(blob).cuda())
        engine.enqueue()
        output = engine.output[0].float().cpu().numpy()
        scores = output[4:].max(axis=0)
        chosen = scores > SCORE_THRESHOLD
        output, scores = output[:, chosen].T, scores[chosen]
        classes, corner = output[:, 4:].argmax(axis=1), output[:, :2] - output[:, 2:4] / 2
        rectangles = np.hstack([corner, output[:, 2:4]]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(
            rectangles, scores.tolist(), classes.tolist(), 0, IOU_THRESHOLD
        )
        rows = np.column_stack([classes, scores, corner, corner + output[:, 2:4]])
        return self.to_source(rows[list(kept)[:MAX_DETECTIONS]])


class Tuned(Letterbox):
    """PyTorch letterbox, engine and decoding in one CUDA graph, then torchvision NMS.

    With `staged`, the frame goes through a pinned buffer, on PyTorch's threads.
    """

    extra_fields = 0

    def __init__(self, engine: Engine, width: int, height: int, staged: bool) -> None:
        super().__init__(engine, width, height)
        self.frame = torch.zeros((height, width, 3), dtype=torch.uint8, device="cuda")
        self.pinned = self.frame.cpu().pin_memory() if staged else None
        engine.input.fill_(PAD / 255)
        self.graph, self.rows = capture(self.fixed_part)

    def fixed_part(self) -> Any:
        planes = self.frame.permute(2, 0, 1)[None].half()
        small = torch.nn.functional.interpolate(planes, self.size[::-1], mode="bilinear")
        self.engine.input[(..., *self.inner)] = small / 255
        self.engine.enqueue()
        output = self.engine.output[0].float()
        end = len(output) - self.extra_fields
        scores, classes = output[4:end].max(dim=0, keepdim=True)
        centre, half = output[:2], output[2:4] / 2
        parts = [classes, scores, centre - half, centre + half, output[end:]]
        return torch.cat(parts).T.contiguous()

    def kept(self, frame: Any) -> Any:
        """The rows that NMS leaves, still on the GPU."""
        source = torch.from_numpy(frame)
        if self.pinned is not None:
            source = self.pinned.copy_(source)
        self.frame.copy_(source, non_blocking=True)
        self.graph.replay()
        rows = self.rows[self.rows[:, 1] > SCORE_THRESHOLD]
        # An offset for each class makes one NMS serve all, in fewer launches than batched_nms.
        kept = torchvision.ops.nms(rows[:, 2:6] + rows[:, :1] * 4096, rows[:, 1], IOU_THRESHOLD)
        return rows[kept[:MAX_DETECTIONS]]

    def __call__(self, frame: Any) -> Any:
        return self.to_source(self.kept(frame).cpu().numpy())


class TunedMasks(Tuned):
    """The same, and then all masks at once on the GPU, in fp16.

    Only one picture of bytes comes back, through pinned memory, in which i + 1 is detection i.
    """

    extra_fields = 32

    def __init__(self, engine: Engine, width: int, height: int, staged: bool) -> None:
        super().__init__(engine, width, height, staged)
        self.numbers = torch.zeros((height, width), dtype=torch.uint8).pin_memory()
        self.cells = tuple(np.s_[part.start // 4 : part.stop // 4] for part in self.inner)
        # Each source column's and row's place in the network's input.
        self.places = [
            torch.arange(length, device="cuda") * self.scale + int(pad)
            for length, pad in zip((width, height), self.pads, strict=False)
        ]

    def __call__(self, frame: Any) -> Any:
        rows = self.kept(frame)
        if len(rows):
            prototypes = self.engine.prototypes[(0, ..., *self.cells)].half()
            logits = torch.tensordot(rows[:, 6:].half(), prototypes, 1)[None]
            logits = torch.nn.functional.interpolate(logits, self.numbers.shape, mode="bilinear")
            across, down = (
                (places >= rows[:, 2 + axis, None]) & (places < rows[:, 4 + axis, None])
                for axis, places in enumerate(self.places)
            )
            is_object, first = ((logits[0] > 0) & across[:, None] & down[..., None]).max(dim=0)
            self.numbers.copy_((first + 1).byte() * is_object, non_blocking=True)
        else:
            self.numbers.zero_()
        return self.to_source(rows[:, :6].cpu().numpy())
