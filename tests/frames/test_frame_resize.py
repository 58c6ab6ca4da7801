"""The resize, against OpenCV's INTER_LINEAR."""

import pytest

from support.oracles import cv2, np

WIDTH, HEIGHT = 48, 32
SOURCES = [(48, 32), (96, 64), (1920, 1080), (641, 479), (333, 500), (23, 17), (1, 1), (3000, 70)]


def placed(rgb, resize):
    rows, columns = rgb.shape[:2]
    ratio = min(WIDTH / columns, HEIGHT / rows)
    width, height = {
        "stretch": (WIDTH, HEIGHT),
        "letterbox": (round(columns * ratio), round(rows * ratio)),
        "letterbox_top_left": (int(columns * ratio), int(rows * ratio)),
        "letterbox_darknet": (
            min(WIDTH, columns * HEIGHT // rows),
            min(HEIGHT, rows * WIDTH // columns),
        ),
    }[resize]
    centred = resize != "letterbox_top_left"
    left, top = centred * (WIDTH - width) // 2, centred * (HEIGHT - height) // 2
    canvas = np.full((HEIGHT, WIDTH, 3), 114, "f4")
    canvas[top : top + height, left : left + width] = cv2.resize(rgb.astype("f4"), (width, height))
    return canvas


@pytest.mark.parametrize(
    "resize", ["stretch", "letterbox", "letterbox_top_left", "letterbox_darknet"]
)
def test_each_resize_gives_opencvs_pixels(network_inputs, tmp_path, resize):
    random, paths = np.random.default_rng(1), [tmp_path / f"{at}.bmp" for at in range(len(SOURCES))]
    pictures = [random.integers(0, 256, (rows, columns, 3), "u1") for columns, rows in SOURCES]
    for path, picture in zip(paths, pictures, strict=True):
        cv2.imwrite(str(path), picture)
    inputs = network_inputs((WIDTH, HEIGHT), *paths, resize=resize, order="bgr")
    for got, picture in zip(inputs, pictures, strict=True):
        np.testing.assert_allclose(
            got, placed(picture, resize), atol=0.1, err_msg=str(picture.shape)
        )
