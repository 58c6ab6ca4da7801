"""Whether a change in AP is real: the interval of `compare`, and its order of the classes."""

import itertools

import pytest

from support import scoring

np = scoring.np


def scene(rng, frames, classes=3):
    """COCO truth with up to six objects in each frame."""
    objects = [
        {"image_id": frame, "category_id": int(rng.integers(classes)), "area": 2500, "iscrowd": 0}
        | {"bbox": [100 * place, 0, 50, 50], "id": 10 * frame + place + 1}
        for frame in range(frames)
        for place in range(rng.integers(1, 7))
    ]
    return {
        "images": [{"id": frame, "file_name": f"{frame}.jpg"} for frame in range(frames)],
        "categories": [{"id": at, "name": f"class{at}"} for at in range(classes)],
        "annotations": objects,
    }


def detector(rng, truth, recall=0.8):
    """Results that are poorer in some frames than in others, as real ones are."""
    results, blur = [], rng.uniform(1, 6, len(truth["images"]))
    for one in truth["annotations"]:
        for shift, share, highest in ((0, recall, 1), (200, 0.5, 0.6)):
            bbox = np.add(one["bbox"], [0, shift, 0, 0]) + rng.normal(0, blur[one["image_id"]], 4)
            found = {"bbox": bbox.tolist(), "score": rng.uniform(0.05, highest)}
            results += [one | found] * (rng.random() < share)
    return results


@pytest.fixture
def compare(cli, write):
    def compare(truth, a, b, *flags):
        sides = write("a.json", a), write("b.json", b)
        return cli("compare", *sides, "--truth", write("truth.json", truth), *flags)

    return compare


def ap_of_draw(truth, results, frames):
    """pycocotools' AP on a set that has each of `frames`, some perhaps twice."""

    def drawn(items):
        own = [
            one | {"image_id": at}
            for at, frame in enumerate(frames)
            for one in items
            if one["image_id"] == frame
        ]
        return [one | {"id": at} for at, one in enumerate(own, 1)]

    return scoring.evaluate(
        truth | {"annotations": drawn(truth["annotations"])}, drawn(results)
    ).stats[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_ends_are_the_outermost_changes_that_pycocotools_gives_on_any_draw(compare, seed):
    rng = np.random.default_rng(seed)
    truth = scene(rng, 3)
    a, b = detector(rng, truth), detector(rng, truth)
    draws = itertools.combinations_with_replacement(range(3), 3)
    changes = sorted(ap_of_draw(truth, b, draw) - ap_of_draw(truth, a, draw) for draw in draws)
    interval = compare(truth, a, b, "--json").json["AP_change_interval"]
    # The rarest draw comes once in 27, so an end may just miss it.
    assert (
        pytest.approx(interval["low"]) in changes[:2]
        and pytest.approx(interval["high"]) in changes[-2:]
    )
    assert "too few to trust" in compare(truth, a, b).stdout


def test_for_equally_good_detectors_the_interval_holds_zero_in_95_of_100_trials(compare):
    held = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        truth = scene(rng, 100)
        ours = compare(truth, detector(rng, truth), detector(rng, truth), "--json").json
        held += ours["AP_change_interval"]["low"] <= 0 <= ours["AP_change_interval"]["high"]
    print(f"{held} of 100 intervals hold zero")
    assert 90 <= held <= 99


def test_a_real_loss_is_called_so_and_every_run_says_the_same(compare):
    rng = np.random.default_rng(0)
    truth = scene(rng, 200)
    a, b = detector(rng, truth), detector(rng, truth, recall=0.6)
    text = compare(truth, a, b).stdout
    assert "B is worse than A" in text and text == compare(truth, a, b).stdout
    assert "B is better than A" in compare(truth, b, a).stdout
    assert compare(truth, a, a, "--json").json["AP_change_interval"] == {"low": 0, "high": 0}


def test_the_interval_on_consecutive_frames_comes_with_a_doubt(cli, write):
    tracks = write("gt.txt", "".join(f"{frame},1,9,9,30,30\n" for frame in range(1, 40)))
    assert "39 frames of a recording" in cli("compare", tracks, tracks, "--truth", tracks).stdout


def test_a_class_of_three_objects_does_not_come_first(compare):
    truth = scene(np.random.default_rng(0), 100)
    truth["categories"].append({"id": 3, "name": "rare"})
    for one in truth["annotations"][:3]:
        one["category_id"] = 3
    a = [one | {"score": 0.9} for one in truth["annotations"]]
    b = [one for at, one in enumerate(a[3:]) if one["category_id"] != 1 or at % 5]
    first, *_, last = compare(truth, a, b, "--json").json["classes"]
    assert (
        first["name"] == "class1"
        and -0.3 < first["AP_change"] < first["AP_change_interval"]["high"] < 0
    )
    assert (last["name"], last["AP_change"], last["AP_change_interval"]) == ("rare", -1, None)
    text = compare(truth, a, b).stdout
    assert (
        "recording" not in text
        and "One class is worse" in text
        and "class1" in text
        and "rare" not in text
    )
