"""4K frames that are made of the COCO photos, and the AP that a model reaches in them."""

import json
from pathlib import Path
from typing import Any

from support import scoring
from support.oracles import cv2, np

COLUMNS, ROWS, CELL = 6, 4, np.array([640, 540])
PROTOCOL = ["--multi-label", "--score-threshold=0.005"]


class Mosaics:
    """Each photo has a cell, at its own size unless it is too tall."""

    def __init__(self, coco: Path, folder: Path) -> None:
        self.truth = json.loads((coco / "instances.json").read_text())
        images = self.truth["images"]
        images.sort(key=lambda image: image["file_name"])
        self.photos = [coco / "images" / image["file_name"] for image in images]
        self.files, self.scales = [], []
        for first in range(0, len(images), COLUMNS * ROWS):
            frame = np.full((ROWS * CELL[1], COLUMNS * CELL[0], 3), 114, np.uint8)
            for cell, path in enumerate(self.photos[first : first + COLUMNS * ROWS]):
                photo = cv2.imread(str(path))
                self.scales.append(min(1, *(CELL / photo.shape[1::-1])))
                photo = cv2.resize(photo, None, fx=self.scales[-1], fy=self.scales[-1])
                left, top = CELL * divmod(cell, COLUMNS)[::-1]
                frame[top : top + photo.shape[0], left : left + photo.shape[1]] = photo
            self.files.append(folder / f"{first:04}.bmp")
            cv2.imwrite(str(self.files[-1]), frame)

    def ap(self, lines: Any) -> float:
        """Of `detect`'s lines for the photos one by one."""
        return float(scoring.evaluate(self.truth, scoring.as_results(self.truth, lines)).stats[0])

    def ap_in_mosaics(self, lines: Any) -> float:
        """Each box counts for the photo in whose cell its centre lies."""
        photos = [{"source": str(path), "detections": []} for path in self.photos]
        for number, line in enumerate(lines):
            for found in line["detections"]:
                corners = np.reshape(found["box"], (2, 2))
                column, row = (corners.mean(0) // CELL).astype(int)
                if (at := (number * ROWS + row) * COLUMNS + column) < len(photos):
                    box = (corners - CELL * (column, row)).ravel() / self.scales[at]
                    photos[at]["detections"].append(found | {"box": box.tolist()})
        return self.ap(photos)
