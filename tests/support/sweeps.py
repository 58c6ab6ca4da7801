"""Point clouds as each driver sends them, and the boxes of a `Detection3DArray`."""

from support import bags, world

np = world.np
XYZ = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}
IRC = {"intensity": ("u1", 12), "return_type": ("u1", 13), "channel": ("u2", 14)}
RING = {"intensity": ("f4", 12), "ring": ("u2", 16)}


def layout(step, **fields):
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": step})


LAYOUTS = {
    "XYZIRC": layout(16, **XYZ, **IRC),
    "XYZIRCAEDT": layout(32, **XYZ, **IRC, azimuth=("f4", 16), time_stamp=("u4", 28)),
    "velodyne": layout(22, **XYZ, **RING, time=("f4", 18)),
    "ouster": layout(48, **XYZ, intensity=("f4", 16), t=("u4", 20), range=("u4", 32)),
    "hesai": layout(26, **XYZ, **RING, timestamp=("f8", 18)),
    "livox": layout(26, **XYZ, intensity=("f4", 12), tag=("u1", 16), timestamp=("f8", 18)),
    "doubles": layout(27, intensity=(">u2", 0), z=(">f8", 3), y=(">f8", 11), x=(">f8", 19)),
}


def cloud(stamp_ns, points, driver="XYZIRC", **options):
    """A `/points` message of rows of x, y, z and intensity."""
    table = np.zeros(len(points), LAYOUTS[driver])
    for name, column in zip([*XYZ, "intensity"], np.transpose(points), strict=True):
        table[name] = column
    options.setdefault("data", table.view("u1"))
    return world.cloud(stamp_ns, points[:, :3], LAYOUTS[driver], **options)


def seen_from(pose, points):
    """`points` in the frame that has this `pose`."""
    return np.c_[world.moved(np.linalg.inv(pose), points[:, :3]), points[:, 3]].astype("f4")


def boxes(array):
    """In the form that `detect` prints."""
    return [
        {
            "class_name": found.results[0].hypothesis.class_id,
            "score": found.results[0].hypothesis.score,
            "box_3d": [
                *world.xyz(found.bbox.center.position),
                *world.xyz(found.bbox.size),
                world.rotation_of(found.bbox.center.orientation).as_euler("ZYX")[0],
            ],
        }
        for found in array.detections
    ]


def write_bag(path, entries):
    return bags.write_mcap(path, sorted(entries, key=lambda one: one.log_time))
