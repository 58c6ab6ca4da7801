"""`locate: lidar` on sweeps that are cast in a known world, in the layouts of real drivers."""

import pytest

from support import bags, world
from support.world import LIDAR, OPTICAL, PLAIN, Camera, Thing, centres, cloud, cv2, np, pose, sweep

FLAGS = ["--locate", "lidar", "--target-frame", "base_link"]
STILL, NOW = pose(), bags.stamp(0)
PEOPLE = [Thing(6, 2), Thing(11, -5), Thing(19, 1)]


def layout(step, coordinates="<f4", first=0, **others):
    size = np.dtype(coordinates).itemsize
    fields = others | {axis: (coordinates, first + size * at) for at, axis in enumerate("xyz")}
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": step})


LAYOUTS = {
    "autoware": layout(16, intensity=("u1", 12), return_type=("u1", 13), channel=("u2", 14)),
    "velodyne": layout(22, intensity=("f4", 12), ring=("u2", 16), time=("f4", 18)),
    "ouster": layout(48, intensity=("f4", 16), t=("u4", 20), range=("u4", 32)),
    "hesai": layout(26, intensity=("f4", 12), ring=("u2", 16), timestamp=("f8", 18)),
    "doubles after a byte": layout(27, "<f8", 1, tag=("u1", 0)),
    "big-endian": layout(13, ">f4"),
}


def assert_on(things, array, within=0.1):
    """Each position is on the near side of its thing."""
    for thing, centre in zip([one for one in things if one.label], centres(array), strict=True):
        assert np.hypot(*(centre - thing.centre)[:2]) == pytest.approx(thing.radius, abs=within)


@pytest.fixture
def place(replay):
    """One frame's `detections_3d`, and the log."""

    def place(things, points=None, camera=None, lidar=LIDAR):
        camera = camera or Camera()
        points = sweep(lidar, things) if points is None else points
        entries = [
            *world.mounted([camera], lidar),
            camera.frame(NOW, STILL, things),
            cloud(NOW, points),
        ]
        topics, log = replay(entries, *FLAGS)
        return topics["/front/detections_3d"][0], log

    return place


def test_every_layout_gives_the_same_positions(replay):
    points, camera = sweep(LIDAR, PEOPLE), Camera()
    holes = np.resize([[np.nan] * 3, [0, 0, 0], [np.inf, 1, 1], [5, 0, np.nan]], (3200, 3))
    shuffled = np.random.default_rng(0).permutation(np.vstack([points, holes]))
    forms = [(points, {}), (points, {"row_step": 0})]
    forms += [(points, {"layout": one}) for one in LAYOUTS.values()]
    forms += [(shuffled, {"layout": one, "height": 32, "padding": 5}) for one in LAYOUTS.values()]
    entries = world.mounted([camera])
    for at, (own, form) in enumerate(forms):
        entries += [camera.frame(bags.stamp(at), STILL, PEOPLE), cloud(bags.stamp(at), own, **form)]
    first, *others = replay(entries, *FLAGS)[0]["/front/detections_3d"]
    assert_on(PEOPLE, first)
    assert [centres(one).tolist() for one in others] == [centres(first).tolist()] * (len(forms) - 1)


def test_any_other_cloud_is_rejected_with_its_cause(replay):
    field, camera, points = (
        world.TYPES["sensor_msgs/msg/PointField"],
        Camera(),
        sweep(LIDAR, PEOPLE),
    )
    x, y, z = (field(axis, offset, 7, 1) for axis, (_, offset) in PLAIN.fields.items())
    faults = {
        "has no field `z`": {"fields": [x, y]},
        "has two fields `x`": {"fields": [x, x, y, z]},
        "has `x` as datatype 3": {"fields": [field("x", 0, 3, 1), y, z]},
        "has `z` at byte 8, beyond its point_step of 11": {"point_step": 11},
        "has a row_step of 12 bytes": {"height": 2, "row_step": 12},
        "has 7 bytes, and needs 345600": {"data": np.zeros(7, np.uint8)},
        "over the limit of 16777216": {"width": 2**32 - 1},
    }
    entries = world.mounted([camera]) + [cloud(NOW, points, **one) for one in faults.values()]
    entries += [camera.frame(bags.stamp(at), STILL, PEOPLE) for at in (0, 5)]
    topics, log = replay([*entries, cloud(bags.stamp(5), points)], *FLAGS, check=3)
    assert [cause for cause in faults if cause not in log] == []
    assert len(topics["/front/detections_3d"]) == 1 and "no point cloud within 100 ms" in log


def test_a_real_drivers_cloud_gives_the_ranges_that_numpy_reads_in_it(replay, testdata):
    data = testdata("lidar/data/pointcloud2_step26.cdr").read_bytes()
    message = bags.STORE.deserialize_cdr(data, "sensor_msgs/msg/PointCloud2")
    table = np.frombuffer(message.data, layout(message.point_step))
    stamp, name = bags.stamp_of(message.header), message.header.frame_id
    rewritten = cloud(stamp, np.c_[table["x"], table["y"], table["z"]], frame_id=name)
    real = bags.Entry("/points", rewritten.msgtype, rewritten.log_time, data)
    camera = Camera()
    info, static = camera.info(), world.tf("/tf_static", 0, {(name, "front"): pose(turn=OPTICAL)})
    info.log_time = 0
    entries = [info, static, camera.frame(stamp, STILL, [Thing(5, 0, 2, 3, "dog")])]
    a, b = (replay([*entries, one], "--locate", "lidar")[0] for one in (real, rewritten))
    (placed,) = centres(a["/front/detections_3d"][0])
    assert placed.tolist() == centres(b["/front/detections_3d"][0])[0].tolist()


@pytest.mark.parametrize(
    ("lens", "d"),
    [
        # This one folds back at 52 degrees, where it would put the pillars onto the people.
        ("plumb_bob", (-0.2, 0, 0.001, -0.002, 0)),
        ("rational_polynomial", (0.4, -0.1, 0.001, 0.002, 0.01, 0.7, -0.05, 0.02)),
        ("equidistant", (-0.04, 0.02, -0.01, 0.002)),
    ],
)
def test_sweep_is_projected_through_the_mounting_and_the_lens(place, lens, d):
    camera = Camera(mount=pose((1, 0.4, 1.2), OPTICAL, yaw=-0.1, pitch=0.1), lens=lens, d=d)
    pillars = [Thing(2.5, 3, 0.7, 3, None), Thing(2, -3, 0.7, 3, None)]
    lidar = pose((0.8, 0.3, 1.5), yaw=2.0, pitch=0.02)
    assert_on(PEOPLE, place(PEOPLE + pillars, camera=camera, lidar=lidar)[0], 0.15)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([Thing(7, 0.02, 0.1, 4, None)], id="a pole hides its middle"),
        pytest.param([Thing(9.5, 0, 1.2, 1.1, None)], id="a hedge hides its lower half"),
        pytest.param([Thing(6, 0.24)], id="another person hides half of it"),
        pytest.param([Thing(17, 0, 4, 5, None)], id="a wall is close behind it"),
    ],
)
def test_what_is_in_front_or_behind_does_not_decide_the_range(place, others):
    things = [Thing(12, 0), *others]
    assert_on(things, place(things, sweep(LIDAR, things, columns=2400))[0], 0.15)


def test_ground_does_not_decide_the_range(place):
    """The dog's box is mostly ground, and the other box is nothing else."""
    camera = Camera(mount=pose((0, 0, 3), OPTICAL, pitch=0.3))
    lidar, boxes = pose((0, 0, 3)), [Thing(11, 0, 1, 0.7, "dog"), Thing(12, 4, 1, 0.7, "dog")]
    dog = Thing(11, 0, 0.15, 0.7)
    placed, log = place(boxes, sweep(lidar, [dog], beams=64), camera, lidar)
    assert_on([dog], placed, 0.2)
    assert "1 times: no lidar return inside a box" in log


def test_nearest_sweep_is_taken_and_the_robots_motion_is_undone_in_a_fixed_frame(replay):
    def base(stamp):
        time = (stamp - NOW) / 1e9
        return pose((20 * time, 0, 0), yaw=time)

    camera, stamps = Camera(), [NOW - 60_000_000, NOW + 40_000_000]
    entries = [*world.mounted([camera]), camera.frame(NOW, STILL, PEOPLE)]
    entries += [world.odometry(stamp, base(stamp)) for stamp in stamps]
    for stamp, things in zip(stamps, [[], PEOPLE], strict=True):
        entries.append(cloud(stamp, sweep(base(stamp) @ LIDAR, things)))
    assert_on(
        PEOPLE, replay(entries, *FLAGS, "--fixed-frame", "odom")[0]["/front/detections_3d"][0]
    )
    uncorrected = centres(replay(entries, *FLAGS)[0]["/front/detections_3d"][0])
    assert np.hypot(*(uncorrected[0] - PEOPLE[0].centre)[:2]) > 0.8


def test_pictures_show_each_range_and_a_colour_for_each_track(puppeteer, tmp_path):
    camera = Camera()

    def drawn(name, people, *flags):
        entries = [*world.mounted([camera]), camera.frame(NOW, STILL, PEOPLE)]
        bag = bags.write_mcap(
            tmp_path / f"{name}.mcap", [*entries, cloud(NOW, sweep(LIDAR, people))]
        )
        (line,) = puppeteer("detect", bag, "--annotate", tmp_path / f"{name}.png", *flags).lines
        picture = cv2.imread(str(tmp_path / f"{name}.png"))
        boxes = np.array([found["box"] for found in line["detections"]]).round().astype(int)
        return picture, {tuple(picture[bottom - 1, left + 3]) for left, _, _, bottom in boxes}

    (plain, of_class), (_, of_tracks) = drawn("plain", PEOPLE), drawn("ids", PEOPLE, "--tracking")
    assert (len(of_class), len(of_tracks)) == (1, 3)
    further = [Thing(one.x * 1.2, one.y * 1.2) for one in PEOPLE]
    near, far = drawn("near", PEOPLE, *FLAGS)[0], drawn("far", further, *FLAGS)[0]
    assert 0 < (near != far).any(2).sum() < (near != plain).any(2).sum(), "only the digits differ"
