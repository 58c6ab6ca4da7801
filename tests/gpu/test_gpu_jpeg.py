"""JPEGs on the `tensorrt` back end: which decoder takes each, and that damage is never missed."""

import pytest

from support import oracles
from support.matching import assert_pooled_match
from support.plain_bag import write_jpeg_bag

cv2 = oracles.cv2
pytestmark = pytest.mark.gpu

END = b"\xff\xd9"
LEFT_TO_THE_CPU = "this JPEG is left to the CPU"


def sampled(name):
    return [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{name}")]


# The GPU's own decoder takes all but 4:1:1, which nvJPEG's kernels do.
FORMS = [
    *map(sampled, ("420", "422", "440", "444", "411")),
    [cv2.IMWRITE_JPEG_OPTIMIZE, 1],
    [cv2.IMWRITE_JPEG_QUALITY, 100],
    [cv2.IMWRITE_JPEG_RST_INTERVAL, 1],
    [cv2.IMWRITE_JPEG_RST_INTERVAL, 700],
]


def encoded(pixels, flags=()):
    return cv2.imencode(".jpg", pixels, flags)[1].tobytes()


def decoded(jpeg):
    return cv2.imdecode(oracles.np.frombuffer(jpeg, "u1"), cv2.IMREAD_COLOR)


@pytest.fixture(scope="module")
def jpegs(photos):
    sizes = [(1921, 1079), (640, 480), (1280, 720), (333, 517)]
    return [
        encoded(cv2.resize(cv2.imread(photo), sizes[at % len(sizes)]), FORMS[at % len(FORMS)])
        for at, photo in enumerate(photos(54))
    ]


@pytest.fixture(scope="module")
def model(testdata):
    return testdata("models/yolov8n.onnx")


@pytest.fixture
def detect(cli, model):
    def run(*inputs, check=0):
        flags = "--model", model, "--backends=tensorrt"
        done = cli("detect", *flags, *inputs, check=check, env={"TRT_DETECTOR_LOG": "debug"})
        if "JPEGs are decoded on the CPU" in done.stderr:
            pytest.skip("needs nvJPEG")
        return done

    return run


def boxes(done):
    return [line["detections"] for line in done.lines]


def test_every_baseline_form_stays_on_the_gpu_and_gives_opencvs_boxes(
    detect, model, jpegs, tmp_path
):
    first = decoded(jpegs[0])
    unusual = [
        encoded(cv2.cvtColor(first, cv2.COLOR_BGR2GRAY)),
        encoded(first * 0),
        jpegs[0][:-2] + bytes(40) + END + bytes(999),
    ]
    done = detect(write_jpeg_bag(tmp_path / "a.db3", {"/image": jpegs + unusual}))
    assert "decoded by nvJPEG" in done.stderr and LEFT_TO_THE_CPU not in done.stderr
    expected = [oracles.yolov8(model, decoded(jpeg)) for jpeg in jpegs + unusual]
    assert_pooled_match(boxes(done), expected)


def test_damaged_jpegs_are_rejected_and_change_nothing_in_their_batch(
    detect, jpegs, testdata, tmp_path
):
    damaged = [jpeg[: len(jpeg) * 2 // 3] + END for jpeg in jpegs[:18]]
    damaged += [jpeg[: len(jpeg) // 2] + jpeg[len(jpeg) * 3 // 4 :] for jpeg in jpegs[:18]]
    damaged += [
        testdata(f"faults/{name}.jpg").read_bytes() for name in ("short_with_eoi", "lost_middle")
    ]
    mixed = [jpeg for pair in zip(jpegs, damaged, strict=False) for jpeg in pair]
    alone = detect(write_jpeg_bag(tmp_path / "a.db3", {"/image": mixed[::2]}))
    done = detect(write_jpeg_bag(tmp_path / "b.db3", {"/image": mixed}), check=3)
    assert [line["frame"] for line in done.lines] == list(range(0, len(mixed), 2))
    assert f"{len(damaged)} rejected" in done.stderr and boxes(done) == boxes(alone)


def test_jpeg_of_odd_headers_or_shape_does_not_fail_its_batch(detect, jpegs, tmp_path):
    good = jpegs[0]
    no_quantisation = good[: good.index(b"\xff\xdb")] + good[good.index(b"\xff\xc0") :]
    strips = [encoded(cv2.resize(decoded(good), size)) for size in [(9600, 8), (8, 9600)]]
    frames = [good] * 30 + [no_quantisation, *strips] + [good] * 32
    done = detect(write_jpeg_bag(tmp_path / "a.db3", {"/image": frames}), check=3)
    print(*(line for line in done.stderr.splitlines() if LEFT_TO_THE_CPU in line), sep="\n")
    assert len(done.lines) == 64 and "1 rejected" in done.stderr
    assert boxes(done)[0] and boxes(done)[:30] + boxes(done)[32:] == [boxes(done)[0]] * 62


def test_folder_is_decoded_on_the_gpu_but_for_what_it_would_misread(
    detect, model, photos, tmp_path
):
    pil = pytest.importorskip("PIL.Image")
    (folder := tmp_path / "in").mkdir()
    turned = pil.Exif()
    turned[0x0112] = 6
    for at, photo in enumerate(photos(48)):
        picture, file = pil.open(photo).convert("RGB"), folder / f"{at:02}.jpg"
        if at % 3 == 0:
            picture.transpose(pil.Transpose.ROTATE_90).save(file, exif=turned)
        else:
            picture.save(file, keep_rgb=at % 3 == 1)
    done = detect(folder, "--annotate", tmp_path / "out")
    assert "decoded by nvJPEG" in done.stderr
    files = sorted(folder.iterdir())
    assert_pooled_match(boxes(done), [oracles.yolov8(model, cv2.imread(file)) for file in files])
    for file in files:
        assert cv2.imread(tmp_path / "out" / file.name).shape == cv2.imread(file).shape


def test_two_replays_of_many_jpegs_give_the_same_bytes(cli, model, jpegs, tmp_path):
    bag = write_jpeg_bag(tmp_path / "a.db3", {"/a/image": jpegs * 6, "/b/image": jpegs[::-1] * 6})
    outputs = [tmp_path / "1.mcap", tmp_path / "2.mcap"]
    for output in outputs:
        done = cli("replay", "--model", model, "--backends=tensorrt", bag, "--output", output)
        assert "648 processed, 0 rejected" in done.stderr
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
