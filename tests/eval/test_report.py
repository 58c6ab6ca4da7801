"""The report, as headless Chromium shows it."""

import base64
import hashlib
import json
import shutil

import pytest

from support import bags, puppet

HOSTILE = "<script>alert(1)<\\script>\"'><img src=x onerror=alert(2)>&amp;"
SECTIONS = ["How it was made", "Worst frames", "Scores", "Classes", "Confusions", "Latency"]
MISSED, FALSE_ALARM, GREY = (66, 228, 240), (0, 94, 213), (70, 70, 70)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def show(browser):
    """Opens a report, which must load no other file, run nothing and log nothing."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)

    def show(path):
        page, events = context.new_page(), []
        for kind in ("console", "pageerror", "dialog", "request"):
            page.on(kind, lambda event: events.append(event))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert [getattr(event, "url", event) for event in events] == [path.as_uri()]
        assert page.locator("script").count() == 0
        return page

    yield show
    context.close()


def pictures(page):
    sources = page.evaluate("[...document.images].map(image => image.src)")
    data = (base64.b64decode(source.partition(",")[2]) for source in sources)
    return [puppet.cv2.imdecode(puppet.np.frombuffer(jpeg, "u1"), 1).astype(int) for jpeg in data]


def test_the_report_has_each_part_and_a_hostile_name_stays_text(cli, show, write, drive, tmp_path):
    model = puppet.model(tmp_path, [HOSTILE, *drive.names[1:]])
    truth = json.loads(json.dumps(drive.truth).replace('"person"', json.dumps(HOSTILE)))
    for image, file in zip(truth["images"], drive.files, strict=True):
        image["file_name"] = f"<script>{file.name}"
        write(f"images/{image['file_name']}", file.read_bytes())
    write("images/<b>stray.png", drive.files[0].read_bytes())
    words = ["--truth", write("<script>.json", truth), "--backends", "cpu", "--json", "--report"]
    ours = cli("eval", "--model", model, tmp_path / "images", *words, tmp_path / "r.html").json
    page = show(tmp_path / "r.html")
    assert page.locator("h2").all_inner_texts() == [f"AP is {ours['AP']:.3f}", *SECTIONS]
    assert hashlib.sha256(model.read_bytes()).hexdigest() in page.inner_text("dl")
    assert "backends: [cpu]" in page.inner_text("dl")
    assert {HOSTILE, f"{ours['AP']:.3f}"} <= set(page.locator("td").all_inner_texts())
    assert "<script>.json" in page.inner_text("dl") and "<b>stray.png" in page.inner_text(".notes")
    captions = page.locator(".gallery b").all_inner_texts()
    assert len(captions) > 5 and all(name.startswith("<script>0") for name in captions)
    assert page.locator(".charts svg").count() == 3 and page.locator(".thumbnails svg").count() == 4

    words = [*words, tmp_path / "c.html", "--set-b", "score_threshold=0.6"]
    cli("compare", model, model, tmp_path / "images", *words)
    page = show(tmp_path / "c.html")
    headings = page.locator("h2").all_inner_texts()
    assert headings[0].startswith("A and B agree on") and headings[2] == "Agreement"
    assert HOSTILE in page.locator("td").all_inner_texts() and pictures(page)


def test_the_verdict_comes_first_and_two_detectors_are_led_by_their_ap(
    cli, show, write, drive, truth, found, tmp_path
):
    blind = write(
        "blind.jsonl", [line | {"detections": line["detections"][:1]} for line in drive.lines]
    )
    words = ["--truth", truth, "--require=AP_change>=0", "--report", tmp_path / "c.html"]
    cli("compare", found, blind, *words, check=4)
    page = show(tmp_path / "c.html")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:2] == ["The gate fails", "B is worse than A"] and headings[-2] == "Agreement"
    assert "FAILS" in page.inner_text(".fails") and "got worse" in page.inner_text(
        ".conclusion + div"
    )


def test_both_reports_on_positions_draw_their_worst_frames(cli, show, write, tmp_path):
    def labels(name, *ranges):
        return write(name, "".join(f"<b> 0 0 0 1 2 3 4 1 1 1 0 0 {z} 0\n" for z in ranges))

    truth, poor, flags = labels("t.txt", 5, 15), labels("b.txt", 5, 25), ["--kind=3d", "--force"]
    for words, views in ((["eval", "--detections", poor], 1), (["compare", truth, poor], 2)):
        cli(*words, "--truth", truth, *flags, "--report", tmp_path / "r.html")
        page = show(tmp_path / "r.html")
        assert (
            page.locator(".gallery svg").count() == views
            and "<b>" in page.locator("td").all_inner_texts()
        )
        assert "missed: 1, false alarms: 1, found: 1" in page.inner_text(".gallery")


def test_labels_do_not_bury_a_crowded_frame(score, show, write, drive, tmp_path):
    box = drive.lines[0]["detections"][0] | {"class_name": "a person who is far away"}
    crowd = [
        box | {"box": [x, y, x + 12, y + 12]} for x in range(0, 300, 30) for y in range(0, 240, 30)
    ]
    truth = write("truth.jsonl", [drive.lines[0] | {"detections": crowd, "source": "gone.png"}])
    found = write("found.jsonl", [drive.lines[0] | {"detections": crowd[:1], "source": "gone.png"}])
    score(truth, found, "--report", tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    assert (abs(pictures(page)[0] - GREY).max(axis=2) < 30).mean() > 0.8
    assert "missed: 79 a person who is far away" in page.inner_text(".gallery")


@pytest.mark.parametrize("source", ["file", "bag", "gone"])
def test_the_worst_frame_is_found_again_and_drawn_with_its_mistakes(
    cli, score, show, write, drive, tmp_path, source
):
    hit, miss, alarm = [20, 40, 80, 100], [120, 40, 180, 100], [220, 40, 280, 100]
    frames = [[[*hit, 0.5, 0]], [[*hit, 0.5, 0], [*alarm, 0.9, 0]]]
    inputs = [write(f"{at}.png", puppet.png(boxes)) for at, boxes in enumerate(frames)]
    if source != "file":
        inputs = [bags.write_mcap(tmp_path / "drive.mcap", bags.camera(inputs))]
    lines = cli.detect(drive.model, *inputs, "--backends", "cpu")
    found = write("found.jsonl", lines)
    lines[1]["detections"][0]["box"] = miss
    if source == "gone":
        inputs[0].unlink()
    run = score(write("truth.jsonl", lines), found, "--report", tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    assert "missed: 1, false alarms: 1, found: 1" in page.inner_text(".gallery")
    (drawn,) = pictures(page)
    scale = drawn.shape[1] / 320

    def colour(x, y):
        return pytest.approx(tuple(drawn[int(y * scale), int(x * scale) + 1]), abs=60)

    assert colour(miss[0], 70) == MISSED and colour(alarm[0], 70) == FALSE_ALARM
    assert colour(160, 220) == (GREY if source == "gone" else (0, 0, 0))
    assert ("pictures were not found" in run.stderr) == (source == "gone")


def test_no_file_is_replaced_without_force_and_an_input_never(score, write, truth, found):
    report, labels = write("r.html", "mine"), truth.read_text()
    assert "--force" in score(truth, found, "--report", report, check=1).stderr
    assert report.read_text() == "mine"
    score(truth, found, "--report", report, "--force")
    assert report.read_text().startswith("<!doctype html>")
    assert "never replaced" in score(truth, found, "--report", truth, "--force", check=1).stderr
    assert truth.read_text() == labels


def test_a_report_that_cannot_be_written_is_refused_before_any_work(score, truth, found):
    run = score(truth, found, "--report", truth / "r.html", check=1)
    assert "truth.json" in run.stderr and run.stdout == ""
