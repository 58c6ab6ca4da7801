"""Raw frames of noise in every encoding, with padded rows, against OpenCV's conversion."""

import pytest

from support import bags
from support.oracles import cv2, np

WIDTH, HEIGHT, PADDING = 24, 14, 10
RANDOM = np.random.default_rng(1)
PACKED = {"rgb": None, "bgr": "BGR2RGB", "rgba": "RGBA2RGB", "bgra": "BGRA2RGB", "mono": "GRAY2RGB"}
BAYER = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}
UNSTATED = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}


def noise(*shape, bits=8):
    return RANDOM.integers(0, 1 << bits, shape, f"u{bits // 8}")


def convert(pixels, code):
    rgb = cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{code}")) if code else pixels
    return cv2.convertScaleAbs(rgb, alpha=255 / np.iinfo(rgb.dtype).max)


def padded(plane, padding=PADDING):
    rows = plane.reshape(len(plane), -1).view(np.uint8)
    return np.hstack([rows, noise(len(rows), padding)])


def frames():
    """Each frame's encoding, whether it is big-endian, its planes, and OpenCV's RGB."""
    codes = PACKED | {f"bayer_{name}": f"Bayer{code}2RGB" for name, code in BAYER.items()}
    for name, code in codes.items():
        channels = len(name) if name in ("rgb", "bgr", "rgba", "bgra") else 1
        for bits, order in ((8, "<"), (16, "<"), (16, ">")):
            pixels = noise(HEIGHT, WIDTH, channels, bits=bits)
            planes = [padded(pixels.astype(pixels.dtype.newbyteorder(order)))]
            aliases = [alias for alias, same in UNSTATED.items() if same == f"{name}{bits}"]
            for encoding in [f"{name}{bits}", *aliases]:
                yield encoding, order == ">", planes, convert(pixels, code)
    for name, code in {
        "uyvy": "UYVY",
        "yuv422": "UYVY",
        "yuyv": "YUY2",
        "yuv422_yuy2": "YUY2",
    }.items():
        pixels = noise(HEIGHT, WIDTH, 2)
        yield name, False, [padded(pixels)], convert(pixels, f"YUV2RGB_{code}")
    for name in ("nv12", "nv21"):
        pixels = noise(HEIGHT * 3 // 2, WIDTH)
        yield name, False, [padded(pixels)], convert(pixels, f"YUV2RGB_{name.upper()}")
    # OpenCV has no nv24, which is nv12 at twice the size with every other pixel kept.
    luma, chroma = noise(HEIGHT, WIDTH), noise(HEIGHT, 2 * WIDTH)
    doubled = convert(np.vstack([luma.repeat(2, 0).repeat(2, 1), chroma]), "YUV2RGB_NV12")
    yield "nv24", False, [padded(luma), padded(chroma, 2 * PADDING)], doubled[::2, ::2]


WHOLE, ODD_PART = (0, 0, WIDTH, HEIGHT), (3, 1, 18, 11)
TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@pytest.mark.parametrize(
    ("size", "rotation", "roi"),
    [
        ((WIDTH, HEIGHT), 0, WHOLE),
        ((17, 9), 0, WHOLE),
        ((17, 9), 0, ODD_PART),
        *(((17, 9), rotation, roi) for rotation in TURNS for roi in (WHOLE, ODD_PART)),
    ],
    ids=str,
)
def test_every_encoding_gives_opencvs_pixels(network_inputs, tmp_path, size, rotation, roi):
    cases = list(frames())
    entries = [
        bags.entry(
            "/camera/image",
            "Image",
            bags.stamp(at),
            height=HEIGHT,
            width=WIDTH,
            encoding=encoding,
            is_bigendian=int(big_endian),
            step=planes[0].shape[1],
            data=np.concatenate([plane.ravel() for plane in planes]),
        )
        for at, (encoding, big_endian, planes, _) in enumerate(cases)
    ]
    flags = f"--rotation={rotation}", f"--roi={'' if roi == WHOLE else list(roi)}"
    inputs = network_inputs(size, bags.write_mcap(tmp_path / "frames.mcap", entries), *flags)
    left, top, width, height = roi
    for got, (encoding, big_endian, _, rgb) in zip(inputs, cases, strict=True):
        # OpenCV's YUV coefficients have more digits than BT.601's usual three.
        tolerance = 1.01 if encoding.startswith(("yu", "uy", "nv")) else 0.01
        part = rgb[top : top + height, left : left + width].astype("f4")
        expected = cv2.resize(cv2.rotate(part, TURNS[rotation]) if rotation else part, size)
        np.testing.assert_allclose(
            got, expected, atol=tolerance, err_msg=f"{encoding} {big_endian=}"
        )


def test_a_compressed_message_is_told_by_its_bytes_and_never_turned(network_inputs, tmp_path):
    image = pytest.importorskip("PIL.Image")
    rgb, exif = cv2.GaussianBlur(noise(HEIGHT, WIDTH, 3), (0, 0), 3), image.Exif()
    exif[0x0112] = 6
    image.fromarray(rgb).save(tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0)
    jpeg, png = (tmp_path / "turned.jpg").read_bytes(), cv2.imencode(".png", rgb[..., ::-1])[1]
    messages = [(jpeg, "rgb8; jpeg compressed bgr8"), (jpeg, ""), (png.tobytes(), "jpeg")]
    entries = [
        bags.compressed("/camera/image/compressed", bags.stamp(at), *message)
        for at, message in enumerate(messages)
    ]
    inputs = network_inputs((WIDTH, HEIGHT), bags.write_mcap(tmp_path / "frames.mcap", entries))
    np.testing.assert_allclose(inputs, [rgb] * 3, atol=4)
