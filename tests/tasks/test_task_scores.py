"""`eval --kind` and `compare --kind` against pycocotools, from each form of labels."""

import base64
import json
import re

import pytest
import task_oracles
from task_models import Design, cv2, np, picture

from support import bags, scoring

SIZE = 200, 150
TASKS = {"segm": "segment", "keypoints": "pose", "obb": "obb"}


@pytest.fixture
def score(cli, tmp_path):
    """`score(kind, truth, results)` runs `eval` on JSON values or paths."""

    def run(kind, truth, results, *flags, **options):
        paths = []
        for name, content in (("truth.json", truth), ("found.json", results)):
            paths.append(content if hasattr(content, "exists") else tmp_path / name)
            if content is not paths[-1]:
                paths[-1].write_text(json.dumps(content))
        words = "--kind", kind, "--truth", paths[0], "--detections", paths[1]
        return cli("eval", *words, "--json", *flags, **options)

    return run


def dataset(annotations, images=range(12), size=SIZE):
    sized = {"width": size[0], "height": size[1]}
    return {
        "images": [{"id": n, "file_name": f"{n}.png", **sized} for n in images],
        "categories": [{"id": n, "name": f"thing {n}"} for n in range(3)],
        "annotations": [{"iscrowd": 0, **one, "id": n} for n, one in enumerate(annotations, 1)],
    }


def filled(polygons):
    runs = scoring.mask.merge(scoring.mask.frPyObjects(polygons, *SIZE[::-1]))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def run_lengths(pixels):
    flat = np.hstack([0, pixels.ravel(order="F")])
    ends = [*np.flatnonzero(np.diff(flat)), pixels.size]
    return {"size": list(pixels.shape), "counts": np.diff([0, *ends]).tolist()}


def seeded_case(kind, seed, points=17):
    """Truth and results of every size and closeness, with tied scores, crowds and blanks."""
    random, annotations, results = np.random.default_rng(seed), [], []
    corners = {"segm": 7, "keypoints": points, "obb": 4}[kind]
    for _ in range(60):
        ids = {"image_id": int(random.integers(10)), "category_id": int(random.integers(2))}
        centre, reach = random.uniform(0, SIZE), random.choice([4, 20, 50, 90])
        turns = np.sort(random.uniform(0, 2 * np.pi, corners))
        outline = centre + reach * np.column_stack([np.cos(turns), np.sin(turns)])
        box = [*outline.min(axis=0), *np.ptp(outline, axis=0)]
        one = {
            **ids,
            "bbox": box,
            "area": 0.6 * box[2] * box[3],
            "iscrowd": int(random.random() < 0.1),
        }
        if kind == "keypoints":
            seen = random.integers(0, 3, (corners, 1)) * (random.random() > 0.15)
            one["keypoints"] = np.hstack([outline * (seen > 0), seen]).ravel().tolist()
            one["num_keypoints"] = int((seen > 0).sum())
        elif kind == "obb":
            one |= {"poly": outline.ravel().tolist(), "iscrowd": 0}
        else:
            parts = [outline, outline[:3] + reach / 2][: random.integers(1, 3)]
            one["segmentation"] = [part.ravel().tolist() for part in parts]
            if one["iscrowd"]:
                one["segmentation"] = run_lengths(task_oracles.decode(filled(one["segmentation"])))
        annotations.append(one)
        for _ in range(random.choice([0, 1, 1, 2, 25])):
            noise = reach * random.choice([0, 0.02, 0.1, 0.3])
            found = {**ids, "score": int(random.integers(11)) / 10}
            if kind == "obb":
                (x, y), sides, degrees = cv2.minAreaRect(np.float32(outline))
                # The box around a triangle would overlap it by exactly a half.
                sides = sides * random.uniform(0.8, 0.99, 2)
                found["rbox"] = [x + noise, y, *sides, np.radians(degrees)]
            else:
                moved = outline + random.normal(0, noise, outline.shape)
                shapes = {
                    "segm": {"segmentation": filled([moved.ravel().tolist()])},
                    "keypoints": {"keypoints": np.pad(moved, ((0, 0), (0, 1))).ravel().tolist()},
                }
                found |= shapes[kind]
            results.append(found)
    return dataset(annotations), results


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["segm", "keypoints"])
def test_seeded_figures_equal_pycocotools(score, kind, seed):
    truth, results = seeded_case(kind, seed)
    figures = score(kind, truth, results).json
    assert figures["kind"] == kind and 0.02 < figures["AP"] < 0.98
    assert scoring.figures(figures, kind) == scoring.expected(truth, results, kind)


@pytest.mark.parametrize("seed", range(3))
def test_oriented_figures_equal_pycocotools_with_scipys_overlaps(score, seed):
    truth, results = seeded_case("obb", seed)
    figures, expected = score("obb", truth, results).json, scoring.oriented_figures(truth, results)
    assert expected["AP"] > 0.02
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "kind", "labels"),
    [
        ("yolov8n-seg", "segm", "coco/instances_segm.json"),
        ("yolov8n-pose", "keypoints", "coco/person_keypoints.json"),
        ("yolo26n-pose", "keypoints", "coco/person_keypoints.json"),
        ("yolov8n-obb", "obb", "dota/labels.json"),
    ],
)
def test_real_results_have_their_reference_figures(score, testdata, name, kind, labels):
    expected = json.loads(testdata("tasks/reference/metrics.json").read_text())[name][kind]
    figures = score(
        kind, testdata(f"tasks/{labels}"), testdata(f"tasks/reference/{name}.json.gz")
    ).json
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_polygons_cover_the_very_pixels_that_pycocotools_gives_them(cli, tmp_path):
    """A mask of at most 9 pixels that differs by one has an IoU of at most 0.9."""
    random, size = np.random.default_rng(0), (3, 3)
    polygons = [random.uniform(-2, 5, 2 * random.integers(3, 7)).round(n % 3) for n in range(3000)]
    files = []
    for name, convert in (
        ("polygons", lambda one: [one]),
        (
            "runs",
            lambda one: task_oracles.encode(
                scoring.mask.decode(scoring.mask.frPyObjects([one], *size))[..., 0]
            ),
        ),
    ):
        objects = [
            {
                "image_id": n,
                "category_id": 0,
                "bbox": [0, 0, 3, 3],
                "segmentation": convert(one.tolist()),
            }
            for n, one in enumerate(polygons)
        ]
        files.append(tmp_path / f"{name}.json")
        files[-1].write_text(json.dumps(dataset(objects, range(len(polygons)), size)))
    result = cli("compare", *files, "--kind=segm", "--json").json
    assert (result["agreement"], result["both"]) == (1, len(polygons))


def test_other_numbers_of_keypoints_take_stated_or_even_sigmas(score):
    truth, results = seeded_case("keypoints", 0, points=4)
    even = score("keypoints", truth, results)
    assert "sigma of 1/4" in even.stderr
    assert scoring.figures(even.json, "keypoints") == scoring.expected(
        truth, results, "keypoints", [0.25] * 4
    )
    sigmas = [0.02, 0.05, 0.1, 0.07]
    stated = score("keypoints", truth, results, "--sigmas", ",".join(map(str, sigmas)))
    assert "sigma" not in stated.stderr and stated.json["AP"] < even.json["AP"]
    assert scoring.figures(stated.json, "keypoints") == scoring.expected(
        truth, results, "keypoints", sigmas
    )


def as_yolo(folder, truth, kind, fields=3):
    """Writes the labels as Ultralytics has them, and returns what they hold in COCO's form."""
    folder.mkdir()
    (folder / "classes.txt").write_text("thing 0\nthing 1\nthing 2\n")
    rows, kept = {image["id"]: "" for image in truth["images"]}, []
    for one in (one for one in truth["annotations"] if not one["iscrowd"]):
        left, top, width, height = one["bbox"]
        if kind == "keypoints":
            points = np.reshape(one["keypoints"], (-1, 3)) / [*SIZE, 1]
            box = np.divide([left + width / 2, top + height / 2, width, height], SIZE * 2)
            numbers, one = (
                [*box, *points[:, :fields].ravel()],
                one | {"area": 0.53 * width * height},
            )
            if fields == 2 and (points < 0).any():
                continue
        else:
            outline = one["segmentation"][0] if kind == "segm" else one["poly"]
            numbers = (np.reshape(outline, (-1, 2)) / SIZE).ravel()
            area = cv2.contourArea(np.float32(outline).reshape(-1, 2))
            area = float(scoring.mask.area(filled([outline]))) if kind == "segm" else area
            one = one | {"segmentation": [outline], "area": area}
        if np.abs(numbers[:4] if kind == "keypoints" else numbers).max() < 1.5:
            rows[one["image_id"]] += " ".join(map(str, [one["category_id"], *numbers])) + "\n"
            kept.append(one)
    for image, text in rows.items():
        (folder / f"{image}.txt").write_text(text)
    return truth | {"annotations": kept}


@pytest.mark.parametrize(
    ("kind", "fields"), [("segm", 3), ("keypoints", 3), ("keypoints", 2), ("obb", 3)]
)
def test_yolo_labels_score_as_the_same_labels_in_coco_s_form(score, tmp_path, kind, fields):
    truth, results = seeded_case(kind, 1)
    same = as_yolo(tmp_path / "labels", truth, kind, fields)
    found = tmp_path / "lines.json"
    found.write_text(json.dumps(dataset(results)))
    figures, expected = (score(kind, labels, found).json for labels in (tmp_path / "labels", same))
    assert expected["AP"] > 0.02
    names = [name for name in expected if name[:2] in ("AP", "AR")]
    assert [figures[name] for name in names] == pytest.approx(
        [expected[name] for name in names], abs=1e-6
    )


@pytest.mark.parametrize("fields", [3, 2])
def test_boxes_of_yolo_poses_are_not_taken_for_polygons(score, tmp_path, fields):
    truth = as_yolo(
        tmp_path / "labels", seeded_case("keypoints", 2, points=4)[0], "keypoints", fields
    )
    if fields == 2:
        (tmp_path / "labels/classes.txt").unlink()
        (tmp_path / "data.yaml").write_text("names: [thing 0, thing 1]\nkpt_shape: [4, 2]\n")
    assert score("bbox", tmp_path / "labels", truth).json["AP"] == pytest.approx(1)


@pytest.mark.parametrize("kind", TASKS)
def test_model_its_lines_and_the_report_agree_with_the_oracle(cli, seeded, saved, tmp_path, kind):
    design = Design(TASKS[kind], kpt_shape=(17, 3))
    model, pictures = seeded(design), [picture(seed, SIZE) for seed in range(3)]
    files, annotations = saved(pictures), []
    for image, pixels in enumerate(pictures):
        for one in task_oracles.detect(model, design, pixels, threshold=0.5):
            box = scoring.rectangle(one["box"])
            one = scoring.as_result(one, kind) | {"category_id": one["class_index"], "bbox": box}
            annotations.append(
                one | {"image_id": image, "area": box[2] * box[3], "num_keypoints": 17}
            )
    truth, labels = dataset(annotations, range(3)), tmp_path / "truth.json"
    labels.write_text(json.dumps(truth))
    common = "eval", "--kind", kind, "--truth", labels, "--json"
    flags = "--model", model, "--backends=cpu", "--score-threshold=0.6", *files
    figures = cli(*common, *flags, "--report", tmp_path / "report.html").json

    lines = cli("detect", *flags, "--multi-label")
    (tmp_path / "lines.jsonl").write_text(lines.stdout)
    assert cli(*common, "--detections", tmp_path / "lines.jsonl").json["AP"] == figures["AP"]
    results = scoring.as_results(truth, lines.lines, kind)
    if kind == "obb":
        expected = scoring.oriented_figures(truth, results)["AP"]
    else:
        expected = scoring.evaluate(truth, results, kind).stats[0]
    assert 0.3 < expected < 1 and figures["AP"] == pytest.approx(expected, abs=1e-6)

    page = (tmp_path / "report.html").read_text()
    assert {"segm": "for masks", "keypoints": "at OKS 0.5", "obb": "for oriented boxes"}[
        kind
    ] in page
    cli("eval", "--truth", labels, *flags, "--report", tmp_path / "boxes.html")
    drawn = [
        re.findall('base64,([^"]+)', text) for text in (page, (tmp_path / "boxes.html").read_text())
    ]
    assert drawn[0] and not set(drawn[0]) & set(drawn[1])
    assert cv2.imdecode(np.frombuffer(base64.b64decode(drawn[0][0]), np.uint8), 1).shape == (
        540,
        720,
        3,
    )


@pytest.mark.parametrize("kind", TASKS)
def test_compare_sees_other_shapes_in_the_same_boxes(cli, seeded, saved, tmp_path, kind):
    flags = "--backends=cpu", "--max-detections=8"
    (line,) = cli.detect(seeded(Design(TASKS[kind])), *saved([picture(0)]), *flags)
    (tmp_path / "a.jsonl").write_text(json.dumps(line))
    for one in line["detections"]:
        if kind == "segm":
            one["mask"] = task_oracles.encode(~task_oracles.decode(one["mask"]))
        elif kind == "keypoints":
            one["keypoints"] = [[x + 50, y, seen] for x, y, seen in one["keypoints"]]
        else:
            one["rbox"][4] += 0.8
    (tmp_path / "b.jsonl").write_text(json.dumps(line))

    def compare(other, *flags):
        return cli("compare", tmp_path / "a.jsonl", tmp_path / other, "--json", *flags).json

    assert compare("b.jsonl")["agreement"] == compare("a.jsonl", "--kind", kind)["agreement"] == 1
    truth = "--truth", tmp_path / "a.jsonl", "--report", tmp_path / "report.html"
    result = compare("b.jsonl", "--kind", kind, *truth)
    assert result["agreement"] < 0.1 and (tmp_path / "report.html").stat().st_size
    assert result["a"]["scores"]["AP"] > 0.9 and result["b"]["scores"]["AP"] < 0.5


def test_bag_gives_its_oriented_boxes_and_their_upright_ones(cli, score, seeded, tmp_path):
    entries = [bags.raw("/cam/image", bags.stamp(at), picture(at)) for at in range(2)]
    bag, out = bags.write_mcap(tmp_path / "in.mcap", entries), tmp_path / "out.mcap"
    flags = "--model", seeded(Design("obb")), "--backends=cpu"
    cli("replay", bag, *flags, "--output", out)
    (tmp_path / "lines.jsonl").write_text(cli("detect", bag, *flags).stdout)
    for kind in ("obb", "bbox"):
        assert score(kind, tmp_path / "lines.jsonl", out).json["AP"] == pytest.approx(1)
    assert "score the lines of `detect`" in score("segm", out, out, check=1).stderr


ONE = {"image_id": 0, "category_id": 0, "bbox": [1, 2, 3, 4], "score": 1}


@pytest.mark.parametrize(
    ("kind", "labelled", "found", "cause"),
    [
        ("segm", {}, {}, "object 1, in 0.png: it has no `segmentation`"),
        ("segm", {"segmentation": [[1, 2, 3]]}, {}, "not a list of polygons"),
        ("segm", {"segmentation": {"size": [150, 200], "counts": [5]}}, {}, "150 by 200 pixels"),
        ("segm", {"segmentation": {"size": [2, 3], "counts": [6]}}, {}, "its mask is 3x2"),
        (
            "keypoints",
            {"keypoints": [1, 2, 2]},
            {},
            "found.json: object 1, in 0.png: it has no `keypoints`",
        ),
        ("keypoints", {"keypoints": [1, 2, 2]}, {"keypoints": [1] * 6}, "has 1 keypoints in"),
        ("keypoints", {"keypoints": [1, 2, 2] * 1025}, {}, "number of keypoints"),
        ("obb", {"segmentation": [[1, 2, 3, 4, 5, 9]]}, {}, "it has no oriented box"),
        ("obb", {"poly": [0, 0, 9, 0, 0, 9, 9, 9]}, {}, "list its corners in order"),
        ("segm", {"segmentation": [[1, 2, "3", 4, 5, "nan"]]}, {}, "not a list of polygons"),
        ("obb", {"rbox": [1e308, 2, 1e308, 1e308, 1]}, {}, "not a finite number"),
    ],
)
def test_labels_without_usable_shapes_are_refused(score, kind, labelled, found, cause):
    assert cause in score(kind, dataset([ONE | labelled]), [ONE | found], check=1).stderr


def test_what_has_only_boxes_is_refused(cli, score, small_model, saved, tmp_path):
    truth, results = seeded_case("segm", 0)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/0.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "gt.txt").write_text("1,1,5,5,9,9\n")
    for kind in TASKS:
        assert (
            f"which `--kind {kind}` scores"
            in score(kind, tmp_path / "labels", results, check=1).stderr
        )
    assert (
        "MOT columns have no masks" in score("segm", tmp_path / "gt.txt", results, check=1).stderr
    )
    assert "--sigmas goes with" in score("segm", truth, results, "--sigmas=0.1", check=2).stderr
    flags = (
        "--kind=segm",
        "--truth",
        tmp_path / "truth.json",
        "--model",
        small_model,
        "--backends=cpu",
    )
    assert "gives boxes" in cli("eval", *flags, *saved([picture(0)]), check=2).stderr
