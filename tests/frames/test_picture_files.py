"""Picture files in their odd forms, against `cv2.imread`."""

import pytest

from support import bags, rectangles
from support.oracles import cv2, np

Image = pytest.importorskip("PIL.Image")

SIZE = (45, 29)


@pytest.fixture
def photo():
    """Smooth, as photos are, and like none of its turned or mirrored selves."""
    coarse = np.random.default_rng(1).integers(0, 256, (3, 4, 3), "u1")
    return Image.fromarray(cv2.resize(coarse, SIZE))


@pytest.fixture
def assert_read_as_opencv_does(network_inputs, tmp_path):
    def check(pattern, tolerance):
        paths = sorted(tmp_path.glob(pattern))
        assert paths
        for path, got in zip(paths, network_inputs(SIZE, *paths), strict=True):
            expected = cv2.resize(cv2.imread(str(path))[..., ::-1].astype("f4"), SIZE)
            assert abs(got - expected).max() <= tolerance, path.name
            assert abs(got - expected).mean() <= tolerance / 3 + 0.01, path.name

    return check


# JPEG decoders differ in their rounding, and in how they widen the chroma.
JPEG = 6


def test_odd_jpegs(assert_read_as_opencv_does, photo, tmp_path):
    forms = {
        "444": {"subsampling": 0},
        "422": {"subsampling": 1},
        "420": {"subsampling": 2},
        "progressive": {"progressive": True},
        "restarts": {"restart_marker_blocks": 2},
        "rgb": {"keep_rgb": True},
    }
    for name, options in forms.items():
        photo.save(tmp_path / f"{name}.jpg", quality=95, **options)
    for mode in ("L", "CMYK"):
        photo.convert(mode).save(tmp_path / f"{mode}.jpg", quality=95)
    photo.convert("L").save(tmp_path / "progressive grey.jpg", progressive=True)
    (tmp_path / "padded.jpg").write_bytes((tmp_path / "420.jpg").read_bytes() + bytes(1000))
    assert_read_as_opencv_does("*.jpg", JPEG)


def test_a_webcams_jpeg_needs_no_huffman_tables(assert_read_as_opencv_does, photo, tmp_path):
    content = cv2.imencode(".jpg", np.array(photo))[1].tobytes()
    bare = content[: content.index(b"\xff\xc4")] + content[content.index(b"\xff\xda") :]
    (tmp_path / "jfif.jpg").write_bytes(bare)
    (tmp_path / "avi1.jpg").write_bytes(bare.replace(b"JFIF", b"AVI1"))
    assert_read_as_opencv_does("*.jpg", JPEG)


@pytest.mark.parametrize(("kind", "tolerance"), [("jpg", JPEG), ("png", 0.01)])
def test_exif_orientation_is_applied(assert_read_as_opencv_does, photo, tmp_path, kind, tolerance):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        photo.save(tmp_path / f"{orientation}.{kind}", exif=exif, quality=95)
    assert_read_as_opencv_does(f"*.{kind}", tolerance)


def test_png_forms(assert_read_as_opencv_does, photo, tmp_path):
    alpha = photo.getchannel("G")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        converted = photo.convert(mode)
        if "A" in mode:
            converted.putalpha(alpha)
        converted.save(tmp_path / f"{mode}.png")
    photo.quantize(16).save(tmp_path / "four bits.png", bits=4, transparency=0)
    for channels in (1, 3):
        deep = np.array(photo)[..., :channels].astype("u2") * 257
        cv2.imwrite(str(tmp_path / f"deep {channels}.png"), deep)
    assert_read_as_opencv_does("*.png", 0.01)


def test_a_file_is_told_by_its_bytes_and_not_by_its_name(
    assert_read_as_opencv_does, photo, tmp_path
):
    for kind in ("PNG", "BMP", "TIFF", "PPM", "WEBP"):
        photo.save(tmp_path / f"{kind}.JPG", kind, lossless=True)
    assert_read_as_opencv_does("*.JPG", 0.01)


def test_jpeg_with_stray_bytes_between_its_headers_is_read(
    assert_read_as_opencv_does, photo, tmp_path
):
    content = cv2.imencode(".jpg", np.array(photo))[1].tobytes()
    (tmp_path / "stray.jpg").write_bytes(content.replace(b"\xff\xc0", b"\1" * 9 + b"\xff\xc0", 1))
    assert_read_as_opencv_does("*.jpg", JPEG)


def assert_rejected_as_files_and_as_frames(cli, model, files, folder):
    bag = bags.write_mcap(folder / "frames.mcap", bags.camera(files))
    for inputs in (files, [bag]):
        run = cli("detect", "--model", model, "--backends=cpu", *inputs, check=3)
        assert not run.lines and run.stderr.count("it is damaged") == len(files), run.stderr


def test_jpegs_that_lost_data_before_their_end_marker_are_rejected(cli, small_model, tmp_path):
    kinds = [[], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 4]]
    picture, files = rectangles.still(0).picture(), []
    for options in kinds:
        content = cv2.imencode(".jpg", picture, options)[1].tobytes()
        third = len(content) // 3
        for damaged in (content[:third] + b"\xff\xd9", content[:third] + content[2 * third :]):
            files.append(tmp_path / f"{len(files)}.jpg")
            files[-1].write_bytes(damaged)
    # A progressive JPEG that ends early is the whole picture in less detail, which JPEG allows.
    del files[2]
    assert_rejected_as_files_and_as_frames(cli, small_model, files, tmp_path)


def test_damaged_photos_are_rejected(cli, small_model, testdata, tmp_path):
    files = [testdata(f"faults/{name}.jpg") for name in ("short_with_eoi", "lost_middle")]
    assert_rejected_as_files_and_as_frames(cli, small_model, files, tmp_path)


@pytest.mark.parametrize(
    ("mode", "compression", "kind"),
    [("P", None, "has a palette"), ("YCbCr", "jpeg", "is in YCbCr"), ("F", None, "of 32 bits")],
)
def test_a_tiff_that_is_not_read_is_named_by_its_kind(
    cli, small_model, tmp_path, mode, compression, kind
):
    pytest.importorskip("PIL.Image").new(mode, (32, 32)).save(
        tmp_path / "a.tif", compression=compression
    )
    stderr = cli(
        "detect", "--model", small_model, "--backends=cpu", tmp_path / "a.tif", check=3
    ).stderr
    assert kind in stderr and "save it as a PNG" in stderr
