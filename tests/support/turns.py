"""What a camera on its side sends of an upright picture, and where things then lie in it."""

import pytest

np = pytest.importorskip("numpy")

ROTATIONS = [90, 180, 270]


def as_sent(upright, rotation):
    """The pixels that a clockwise turn by `rotation` degrees makes into `upright`."""
    return np.ascontiguousarray(np.rot90(upright, rotation // 90))


def points_as_sent(points, size, rotation):
    """Pairs of x and y in an upright picture of this width and height."""
    (x, y), (width, height) = np.reshape(points, (-1, 2)).T, size
    for _ in range(rotation // 90):
        x, y, width, height = y, width - x, height, width
    return np.column_stack([x, y])


def box_as_sent(box, size, rotation, shift=(0, 0)):
    corners = points_as_sent(box, size, rotation) + shift
    return [*corners.min(0).tolist(), *corners.max(0).tolist()]


def inset(picture, left, top, margin=9):
    """A larger, white frame with `picture` at this place, and the flag that finds it there."""
    height, width = picture.shape[:2]
    frame = np.pad(picture, [(top, margin), (left, margin), (0, 0)], constant_values=255)
    return frame, f"--roi={left},{top},{width},{height}"
