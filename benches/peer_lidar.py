"""What a PyTorch user would write around CenterPoint's two engines, for 9 features."""

import math
from typing import Any

import cv2
import numpy as np
import torch

from peer_pipelines import Engine, capture

CLASSES = ["CAR", "TRUCK", "BUS", "BICYCLE", "PEDESTRIAN"]
MAPS = "heatmap", "reg", "height", "dim", "rot"
BEST_CELLS = 1000


class TunedLidar:
    """One CUDA graph goes from the uploaded points to the best cells. NMS is in NumPy and OpenCV.

    No shape depends on the data, so the graph serves only clouds of as many points as `points`.
    """

    def __init__(self, spec: Any, encoder: Engine, head: Engine, points: Any) -> None:
        self.spec, self.encoder, self.head = spec, encoder, head
        self.pinned = torch.from_numpy(points).pin_memory()
        self.points = self.pinned.cuda()
        self.low, self.high = torch.tensor(spec.point_cloud_range, device="cuda").view(2, 3)
        self.size = torch.tensor(spec.voxel_size, device="cuda")
        self.norms = torch.tensor(spec.yaw_norms, device="cuda")
        self.maps = dict(zip(head.engine, head.tensors, strict=True))
        self.graph, self.rows = capture(self.fixed_part)
        self.bare, _ = capture(lambda: (encoder.enqueue(), head.enqueue()))  # type: ignore[func-returns-value]

    def floor(self, _: Any) -> None:
        """The upload from pinned memory, and then the two bare engines."""
        self.points.copy_(self.pinned, non_blocking=True)
        self.bare.replay()
        self.encoder.stream.synchronize()

    def pillars(self) -> Any:
        """Fills the encoder's input, and gives each pillar's cell. One past the grid is none."""
        side, most, xyz = self.spec.cells[0], self.spec.max_voxel_size, self.points[:, :3]
        indices = ((xyz - self.low) / self.size).long().clamp(max=side - 1)
        inside = ((xyz >= self.low) & (xyz < self.high)).all(1)
        keys = torch.where(inside, indices[:, 1] * side + indices[:, 0], side * side).int()
        keys, order = keys.sort(stable=True)
        pillar = (keys.diff(prepend=keys[:1]) != 0).cumsum(0)
        place = torch.arange(len(keys), device="cuda") - torch.searchsorted(keys, keys)
        pillar = torch.where((place < 32) & (keys < side * side), pillar.clamp(max=most), most)
        xyz, kept = xyz[order], torch.ones_like(xyz[:, :1])
        sums = xyz.new_zeros((most + 1, 4)).index_add_(0, pillar, torch.cat([xyz, kept], 1))[pillar]
        centre = (indices[order] + 0.5) * self.size + self.low
        rows = torch.cat([xyz, kept * 0, xyz - sums[:, :3] / sums[:, 3:], (xyz - centre)[:, :2]], 1)
        table = self.encoder.input.new_zeros((most + 1, 32, 9))
        table[pillar, place.clamp(max=31)] = rows.to(table.dtype)
        self.encoder.input.copy_(table[:most])
        cells = keys.new_full((most + 1,), side * side).scatter_(0, pillar, keys)
        return cells[:most].long()

    def fixed_part(self) -> Any:
        cells, canvas = self.pillars(), self.head.input[0].flatten(1)
        self.encoder.enqueue()
        wider = canvas.new_zeros((len(canvas), canvas.shape[1] + 1))
        canvas.copy_(
            wider.index_copy_(1, cells, self.encoder.output[:, 0].T.to(wider.dtype))[:, :-1]
        )
        self.head.enqueue()
        heat, *others = (self.maps[name][0].flatten(1) for name in MAPS)
        scores, labels = heat.max(0)
        scores, best = scores.topk(BEST_CELLS)
        reg, height, dim, rot = (one[:, best].float() for one in others)
        columns, step = self.maps["heatmap"].shape[-1], self.size[0] * self.spec.downsample_factor
        place = (torch.stack([best % columns, best // columns]) + reg) * step + self.low[:2, None]
        scores = scores.float().sigmoid() * (rot.norm(dim=0) >= self.norms[labels[best]])
        yaw, (width, length, tall) = -torch.atan2(*rot) - math.pi / 2, dim.exp()
        return torch.stack([labels[best], scores, *place, *height, length, width, tall, yaw], 1)

    def __call__(self, points: Any) -> Any:
        self.points.copy_(self.pinned.copy_(torch.from_numpy(points)), non_blocking=True)
        self.graph.replay()
        rows = self.rows.cpu().numpy()
        rows = rows[rows[:, 1] >= 0.35]
        apart = np.hypot(*(rows[:, None, axis] - rows[:, axis] for axis in (2, 3)))
        alive, close = np.ones(len(rows), bool), np.triu(apart < self.spec.circle, 1)
        for at in np.flatnonzero(close.any(1)):
            alive &= ~(close[at] & alive[at])
        rows, apart = rows[alive], apart[alive][:, alive]
        reach, walks = np.hypot(rows[:, 5], rows[:, 6]) / 2, rows[:, 0] == 4
        near = (apart <= np.minimum(reach[:, None] + reach, 10)) & (walks[:, None] == walks)
        listed, hidden = rows.tolist(), set()
        shapes = [(row[2:4], row[5:7], math.degrees(row[8])) for row in listed]
        for worse, better in np.argwhere(np.tril(near, -1)).tolist():
            if worse not in hidden:
                corners = cv2.rotatedRectangleIntersection(shapes[worse], shapes[better])[1]
                shared = 0 if corners is None else cv2.contourArea(corners)
                both = sum(math.prod(shapes[at][1]) for at in (worse, better))
                if shared > self.spec.iou * (both - shared):
                    hidden.add(worse)
        return [
            {"class_name": CLASSES[int(row[0])], "score": row[1], "box_3d": row[2:]}
            for at, row in enumerate(listed)
            if at not in hidden
        ]
