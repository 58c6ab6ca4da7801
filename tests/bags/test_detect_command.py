"""`detect` on pictures, folders and videos, and the pictures and videos that it writes."""

import json
import shutil

import pytest

from support import bags, oracles, rectangles
from support.cli import run
from support.matching import assert_pooled_match

cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


def ffmpeg(*words):
    run("ffmpeg", "-v", "error", *words)


def probe(video):
    """The frame count, rate and size of a video."""
    words = ["-v", "error", "-count_frames", "-show_streams", "-of", "json", video]
    (stream,) = json.loads(run("ffprobe", *words).stdout)["streams"]
    return int(stream["nb_read_frames"]), stream["r_frame_rate"], stream["width"], stream["height"]


def test_lines_have_the_documented_form_and_opencvs_boxes(on_cpu, model, files):
    done = on_cpu("detect", *files)
    assert "back end: cpu" in done.stderr
    pictures = [cv2.imread(str(file)) for file in files]
    for at, line in enumerate(done.lines):
        assert list(line) == ["source", "frame", "width", "height", "detections"]
        assert (line["source"], line["frame"]) == (str(files[at]), at)
        assert (line["height"], line["width"]) == pictures[at].shape[:2]
        scores = [box["score"] for box in line["detections"]]
        assert scores == sorted(scores, reverse=True)
        assert all(
            list(b) == ["class_index", "class_name", "score", "box"] for b in line["detections"]
        )
    found = [line["detections"] for line in done.lines]
    assert_pooled_match(found, [oracles.yolov8(model, picture) for picture in pictures])


def test_a_folder_is_read_in_name_order_and_bad_pictures_are_named(
    on_cpu, files, expected, tmp_path
):
    for name, file in zip(["e.JPG", "d", "c é.jpeg", "b.png", "a.jpg"], files, strict=True):
        shutil.copy(file, tmp_path / name)
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._a.jpg").write_text("left by macOS")
    cv2.imwrite(str(tmp_path / "f.png"), np.zeros((9, 9), np.uint8))
    (tmp_path / "g.jpg").write_bytes(files[0].read_bytes()[:3000])
    done = on_cpu("detect", tmp_path, check=3)
    assert [line["detections"] for line in done.lines] == [*expected[::-1], []]
    assert done.lines[2]["source"] == str(tmp_path / "c é.jpeg")
    assert "g.jpg: the JPEG is truncated" in done.stderr and "notes.txt" in done.stderr


def test_inputs_that_cannot_be_used_are_refused_with_the_cause(on_cpu, files, tmp_path):
    missing = on_cpu("detect", files[0], tmp_path / "gone.jpg", check=1)
    assert missing.stdout == "" and "gone.jpg" in missing.stderr
    assert "no picture, video or bag" in on_cpu("detect", tmp_path, check=1).stderr
    assert "--topic is for bags" in on_cpu("detect", files[0], "--topic", "/a", check=2).stderr
    on_cpu("detect", files[0], "--every", "0", check=2)
    (tmp_path / "empty.mcap").touch()
    assert len(on_cpu("detect", tmp_path / "empty.mcap", files[0], check=3).lines) == 1


def test_a_reader_that_closes_the_pipe_ends_the_run_quietly(cli, model, files):
    process = cli.start("detect", "--model", model, "--backends", "cpu", *files * 800)
    assert json.loads(process.stdout.readline())["frame"] == 0
    process.stdout.close()
    assert "error" not in process.stderr.read()
    assert process.wait(120) == 0


def test_a_closed_pipe_does_not_cost_the_pictures(cli, model, files, tmp_path):
    flags = ["--model", model, "--backends", "cpu", "--annotate", tmp_path]
    process = cli.start("detect", *flags, *files)
    process.stdout.close()
    assert process.wait(120) == 0
    assert len(list(tmp_path.iterdir())) == len(files)


def test_annotation_draws_on_the_boxes_and_replaces_nothing(on_cpu, street, tmp_path):
    source, out = tmp_path / "a.png", tmp_path / "drawn/a.png"
    original = cv2.imread(str(street[0]))
    cv2.imwrite(str(source), original)
    (line,) = on_cpu("detect", source, "--annotate", out.parent).lines
    changed = (cv2.imread(str(out)) != original).any(axis=2)
    assert line["detections"] and changed.mean() < 0.2
    for found in line["detections"]:
        left, top, right, bottom = map(round, found["box"])
        assert changed[top:bottom, max(left - 2, 0) : left + 3].any(axis=1).mean() > 0.9

    assert "--force" in on_cpu("detect", source, "--annotate", out.parent, check=1).stderr
    on_cpu("detect", source, "--annotate", out, "--force")
    assert (
        "is an input" in on_cpu("detect", source, "--annotate", tmp_path, "--force", check=1).stderr
    )
    assert (cv2.imread(str(source)) == original).all()
    on_cpu("detect", *street[:2], "--annotate", tmp_path / "one.jpg", check=2)


def test_two_pictures_of_one_name_are_both_written(on_cpu, files, tmp_path):
    for folder, file in zip("ab", files, strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(file, tmp_path / folder / "x.jpg")
    on_cpu("detect", tmp_path / "a", tmp_path / "b", "--annotate", tmp_path / "out")
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"x.jpg", "x__2.jpg"}


def test_sampled_frames_are_saved_untouched_and_eval_matches_them_to_the_bag(
    on_cpu, files, tmp_path
):
    pixels = cv2.imread(str(files[1]))
    entries = [*bags.camera(files), bags.raw("/rear/image_raw", bags.stamp(9), pixels)]
    bag, saved = bags.write_rosbag2(tmp_path / "day 1", entries), tmp_path / "saved"
    lines = on_cpu("detect", bag, "--every", "2", "--save-frames", saved).lines
    assert [line["frame"] for line in lines] == [0, 2, 4, 0]
    names = [f"day_1__front-image-compressed__{bags.stamp(at)}.jpg" for at in (0, 2, 4)]
    names.append(f"day_1__rear-image_raw__{bags.stamp(9)}.png")
    assert sorted(file.name for file in saved.iterdir()) == names
    assert [(saved / name).read_bytes() for name in names[:3]] == [
        f.read_bytes() for f in files[::2]
    ]
    assert (cv2.imread(str(saved / names[3])) == pixels).all()

    # With its own boxes as the labels of the saved files, the model is perfect on the bag.
    (tmp_path / "truth.json").write_text(json.dumps(bags.coco_truth(names, lines)))
    as_detect = ["--multi-label=false", "--score-threshold", "0.25"]
    score = on_cpu("eval", bag, "--truth", tmp_path / "truth.json", "--json", *as_detect).json
    assert score["AP50"] == pytest.approx(1)


@pytest.fixture
def clip(street, tmp_path):
    """Six lossless frames of odd size at 12.5 Hz, and a folder with the same pixels."""
    (tmp_path / "frames").mkdir()
    for at, file in enumerate(street[:6]):
        cv2.imwrite(str(tmp_path / f"frames/{at}.png"), cv2.imread(str(file))[:201, :601])
    video = tmp_path / "-a: clip.mov"
    ffmpeg("-framerate", "12.5", "-i", tmp_path / "frames/%d.png", "-c:v", "copy", f"file:{video}")
    return video


@needs_ffmpeg
def test_a_video_gives_the_detections_of_its_frames_and_is_annotated_at_its_rate(
    on_cpu, clip, tmp_path
):
    lines = on_cpu("detect", "--annotate", "out.mp4", "--", clip.name, cwd=tmp_path).lines
    stills = on_cpu("detect", tmp_path / "frames").lines
    assert lines == [{**line, "source": clip.name} for line in stills]
    assert probe(tmp_path / "out.mp4") == (6, "25/2", 602, 202)
    flags = ["--every", "2", "--annotate", tmp_path / "half.mkv", "--save-frames", tmp_path / "s"]
    on_cpu("detect", clip, *flags)
    assert probe(tmp_path / "half.mkv")[:2] == (3, "25/4")
    assert (tmp_path / "s/-a__clip__000004.png").exists()


@needs_ffmpeg
def test_each_camera_of_a_bag_gets_a_video_at_its_rate(on_cpu, street, tmp_path):
    entries = bags.camera(street[:4]) + bags.camera(street[:5], "/rear/image")[::2]
    bag = bags.write_mcap(tmp_path / "drive.mcap", entries)
    on_cpu("detect", bag, "--annotate", tmp_path / "out.mp4")
    assert probe(tmp_path / "out__drive__front-image-compressed.mp4")[:2] == (4, "10/1")
    assert probe(tmp_path / "out__drive__rear-image.mp4")[:2] == (3, "5/1")


@needs_ffmpeg
def test_a_phones_video_is_upright_and_each_frame_comes_once(on_cpu, clip, tmp_path):
    uneven = ["-vf", "setpts=N*N/TB/10", "-vsync", "passthrough", "-c:v", "mjpeg"]
    ffmpeg("-i", f"file:{clip}", *uneven, tmp_path / "uneven.mov")
    # A quarter turn, in the matrix of the track's header.
    content, one = (tmp_path / "uneven.mov").read_bytes(), b"\0\1\0\0"
    at = content.index(one + bytes(12) + one, content.index(b"tkhd"))
    turn = bytes(4) + one + bytes(4) + b"\xff\xff\0\0" + bytes(4)
    (tmp_path / "phone.mov").write_bytes(content[:at] + turn + content[at + 20 :])
    lines = on_cpu("detect", tmp_path / "phone.mov").lines
    assert [(line["width"], line["height"]) for line in lines] == [(201, 601)] * 6


@needs_ffmpeg
def test_a_cut_off_video_gives_its_frames_and_exit_code_3(on_cpu, clip, tmp_path):
    video = tmp_path / "cut.mkv"
    ffmpeg("-i", f"file:{clip}", "-c:v", "ffv1", video)
    video.write_bytes(video.read_bytes()[:-50_000])
    done = on_cpu("detect", video, check=3)
    assert len(done.lines) == 5 and "cut.mkv: the video is cut off" in done.stderr


def test_without_ffmpeg_a_video_gets_the_command_that_installs_it(on_cpu, tmp_path):
    (tmp_path / "a.mp4").write_text("anything")
    done = on_cpu("detect", tmp_path / "a.mp4", env={"PATH": tmp_path}, check=1)
    assert "apt install ffmpeg" in done.stderr


def test_each_frame_of_a_video_has_its_own_time(on_cpu, street, tmp_path):
    # Six frames, a pause of a minute, and six more. The title imitates a line of ffmpeg's log.
    times = ["-vf", "setpts=(N/10+60*gte(N\\,6))/TB", "-vsync", "passthrough"]
    title = ["-metadata", "title=x s:8x8 \ncolor_range: [error] no"]
    ffmpeg(
        "-pattern_type",
        "glob",
        "-i",
        street[0].with_name("*.jpg"),
        *times,
        *title,
        tmp_path / "a.mkv",
    )
    lines = on_cpu("detect", tmp_path / "a.mkv", "--tracking").lines
    ids = [{one.get("track_id") for one in line["detections"]} for line in lines]
    assert ids[0] == ids[5] and None not in ids[5] | ids[11] and not ids[5] & ids[11]


def test_a_video_whose_size_changes_is_read_at_each_size(on_cpu, files, street, tmp_path):
    for name, first in (("a.ts", files[0]), ("b.ts", street[0])):
        ffmpeg(
            "-loop",
            "1",
            "-i",
            first,
            "-frames:v",
            "3",
            "-q:v",
            "2",
            "-c:v",
            "mpeg2video",
            tmp_path / name,
        )
    (tmp_path / "c.ts").write_bytes(
        (tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes()
    )
    lines = on_cpu("detect", tmp_path / "c.ts").lines
    for line, file in ((lines[0], files[0]), (lines[-1], street[0])):
        assert (line["height"], line["width"]) == cv2.imread(str(file)).shape[:2]
    rectangles.street(0, (640, 240)).assert_found(lines[-1]["detections"])


def test_recorded_videos_that_pause_or_change_their_size(cli, testdata):
    def detect(name):
        model = testdata("models/yolo-fastest-1.1.cfg")
        return cli.detect(model, testdata(f"faults/{name}"), "--backends=cpu", "--tracking")

    paused, steady = (
        str(detect(name)[:20]).count("track_id") for name in ("pause.mp4", "pause_control.mp4")
    )
    assert paused > 0.8 * steady > 20
    assert [line["width"] for line in detect("size_change.ts")] == [384] * 30 + [768] * 30


@pytest.mark.parametrize("encoding", ["mono16", "bgr16", "bayer_rggb16"])
def test_frames_of_16_bits_are_saved_with_all_of_them(on_cpu, tmp_path, encoding):
    shape = (24, 32, 3) if encoding == "bgr16" else (24, 32)
    pixels = bags.np.random.default_rng(0).integers(65536, size=shape, dtype="u2")
    bag = bags.write_mcap(tmp_path / "a.mcap", [bags.raw("/a/image", 1, pixels, encoding)])
    on_cpu("detect", bag, "--save-frames", tmp_path / "saved")
    (saved,) = (
        cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in (tmp_path / "saved").iterdir()
    )
    if "bayer" in encoding:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BayerRGGB2BGR)
    assert saved.dtype == "u2" and saved.shape == pixels.shape and (saved == pixels).all()
