"""A short drive with known labels and known detections, in each form that `eval` reads."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import REPO

SIZE = (320, 256)
FRAMES = 12


@dataclass
class Drive:
    """Pictures in which the puppet model finds `lines`, and the COCO labels of those pictures."""

    pictures: Path
    model: Path
    truth: dict
    lines: list

    @property
    def files(self):
        return sorted(self.pictures.iterdir())

    @property
    def names(self):
        return [category["name"] for category in self.truth["categories"]]

    def labels(self, frame):
        """A frame's truth, as pairs of a class's index and a rectangle."""
        own = (one for one in self.truth["annotations"] if one["image_id"] == frame)
        return [(one["category_id"] - 1, one["bbox"]) for one in own]

    def expected(self, frames=range(FRAMES), without=()):
        """pycocotools' figures for these frames, without some classes."""
        from support import scoring

        truth = {
            **self.truth,
            "images": [self.truth["images"][frame] for frame in frames],
            "categories": [one for one in self.truth["categories"] if one["name"] not in without],
        }
        return scoring.expected(truth, scoring.as_results(truth, self.lines))


@pytest.fixture(scope="session")
def drive(cli, tmp_path_factory):
    from support import puppet

    rng, folder = random.Random(5), tmp_path_factory.mktemp("drive")
    (folder / "images").mkdir()
    images, annotations = [], []
    for frame in range(FRAMES):
        found = [[5, 5, 45, 35, rng.uniform(0.01, 0.6), rng.randrange(4)]] * (frame % 2)
        for _ in range(0 if frame in (4, 7) else 5):
            kind, rect = rng.randrange(4), [rng.randrange(10, 100) for _ in "xy"]
            rect += [rng.choice([21, 50, 130]) + rng.randrange(9)] * 2
            annotations.append(
                {"id": len(annotations) + 1, "image_id": frame, "category_id": kind + 1}
                | {"bbox": rect, "area": rect[2] * rect[3], "iscrowd": 0}
            )
            corners = [*rect[:2], rect[0] + rect[2], rect[1] + rect[3]]
            seen = [edge + rng.uniform(-4, 4) for edge in corners] + [rng.uniform(0.1, 0.95)]
            found += [[*seen, kind if rng.random() < 0.8 else (kind + 1) % 4]] * (
                rng.random() < 0.9
            )
        name = f"{frame:03}.png"
        (folder / "images" / name).write_bytes(puppet.png(found, SIZE))
        images.append({"id": frame, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
    categories = [{"id": at, "name": name} for at, name in enumerate(puppet.LABELS, 1)]
    truth = {"images": images, "annotations": annotations, "categories": categories}
    model = puppet.model(folder)
    lines = cli.detect(model, folder / "images", "--backends", "cpu", "--score-threshold", "0.005")
    assert sum(len(line["detections"]) for line in lines) > 40
    return Drive(folder / "images", model, truth, lines)


@pytest.fixture
def write(tmp_path):
    """`write(name, content)` gives a file's path. A `.jsonl` takes a list, a `.json` any value."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            values = content if name.endswith(".jsonl") else [content]
            content = "".join(json.dumps(value) + "\n" for value in values)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def truth(write, drive):
    return write("truth.json", drive.truth)


@pytest.fixture
def found(write, drive):
    return write("found.jsonl", drive.lines)


@pytest.fixture
def yolo(write, drive):
    """The drive's labels as a folder of YOLO files, with no names."""
    for frame, file in enumerate(drive.files):
        rows = (
            f"{kind} {(x + w / 2) / SIZE[0]} {(y + h / 2) / SIZE[1]} {w / SIZE[0]} {h / SIZE[1]}\n"
            for kind, (x, y, w, h) in drive.labels(frame)
        )
        path = write(f"set/labels/val/{file.stem}.txt", "".join(rows))
    return path.parent


@pytest.fixture(scope="session")
def score(cli):
    """`score(truth, detections, ...)` runs `eval --json` on stored detections."""
    return lambda truth, detections, *words, **options: cli(
        "eval", "--truth", truth, "--detections", detections, "--json", *words, **options
    )


@pytest.fixture(scope="session")
def box_topic():
    """`box_topic(topic, frames)` gives bag entries. A box is a class id, rectangle and score."""
    from support import bags

    for file in (REPO / "scripts/vision_msgs/msg").glob("*.msg"):
        name = f"vision_msgs/msg/{file.stem}"
        bags.STORE.register(bags.typesys.get_types_from_msg(file.read_text(), name))

    def new(name, *fields):
        return bags.STORE.types[name.replace("/", "/msg/")](*fields)

    still = new("geometry_msgs/Point", 0, 0, 0), new("geometry_msgs/Quaternion", 0, 0, 0, 1)
    pose = new(
        "geometry_msgs/PoseWithCovariance", new("geometry_msgs/Pose", *still), bags.np.zeros(36)
    )

    def detection(header, class_id, rect, score):
        x, y, w, h = rect
        centre = new("vision_msgs/Pose2D", new("vision_msgs/Point2D", x + w / 2, y + h / 2), 0)
        guess = new("vision_msgs/ObjectHypothesis", class_id, score)
        results = [new("vision_msgs/ObjectHypothesisWithPose", guess, pose)]
        bbox = new("vision_msgs/BoundingBox2D", centre, w, h)
        return new("vision_msgs/Detection2D", header, results, bbox, "")

    def entries(topic, frames, frame_id=""):
        kind, made = "vision_msgs/msg/Detection2DArray", []
        for at, boxes in enumerate(frames):
            time = new("builtin_interfaces/Time", *divmod(bags.stamp(at), 10**9))
            header = new("std_msgs/Header", time, frame_id)
            array = bags.STORE.types[kind](header, [detection(header, *one) for one in boxes])
            data = bytes(bags.STORE.serialize_cdr(array, kind))
            made.append(bags.Entry(topic, kind, bags.stamp(at) + 3 * bags.DELAY_NS, data))
        return made

    return entries
