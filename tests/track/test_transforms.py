"""Positions in other frames, against SciPy's rotations, and what happens when TF lacks a link."""

import pytest

from support import bags, puppet, world
from support.world import OPTICAL, Camera, Rotation, Thing, centres, moved, np, pose

Slerp = pytest.importorskip("scipy.spatial.transform").Slerp

GROUND = ["--locate", "ground", "--camera-height", 1.4]
PERSON, STILL = [Thing(8, 1)], pose()


class Link:
    """A link that moves at random, with a rate of its own, or that is static."""

    def __init__(self, rng, is_static):
        steps = rng.integers(20_000_000, 300_000_000, 1 if is_static else 60)
        self.stamps = bags.stamp(-4) + np.cumsum(steps)
        self.turns = Rotation.from_quat(rng.normal(size=(len(steps), 4)))
        self.shifts = rng.normal(0, 5, (len(steps), 3))
        self.topic = "/tf_static" if is_static else "/tf"

    def at(self, stamp):
        if len(self.stamps) == 1:
            return pose(self.shifts[0], self.turns[0])
        times, time = self.stamps - bags.stamp(0), stamp - bags.stamp(0)
        shift = [np.interp(time, times, axis) for axis in self.shifts.T]
        return pose(shift, Slerp(times, self.turns)(time))


@pytest.mark.parametrize("seed", range(6))
def test_positions_in_a_seeded_tree_equal_scipys(replay, seed):
    rng, camera = np.random.default_rng(seed), Camera()
    names = [f"frame{number}" for number in range(9)] + [camera.name]
    parents = {child: names[rng.integers(at // 2, at)] for at, child in enumerate(names) if at}
    links = {child: Link(rng, rng.random() < 0.3) for child in parents}
    entries = [camera.info()] + [camera.frame(bags.stamp(at), STILL, PERSON) for at in range(12)]
    for child, link in links.items():
        for stamp in map(int, link.stamps):
            entries.append(world.tf(link.topic, stamp, {(parents[child], child): link.at(stamp)}))

    def in_root(name, stamp):
        return in_root(parents[name], stamp) @ links[name].at(stamp) if name in links else STILL

    target = names[rng.integers(9)]
    own, placed = (
        replay(entries, *GROUND, *flags)[0]["/front/detections_3d"]
        for flags in ([], ["--target-frame", target])
    )
    assert len(placed) == 12
    for before, after in zip(own, placed, strict=True):
        stamp = bags.stamp_of(before.header)
        expected = np.linalg.inv(in_root(target, stamp)) @ in_root(camera.name, stamp)
        (old,), (new,), turn = before.detections, after.detections, expected[:3, :3]
        assert after.header == new.header
        assert (after.header.frame_id, bags.stamp_of(after.header)) == (target, stamp)
        assert centres(after) == pytest.approx(moved(expected, centres(before)), abs=1e-6)
        assert world.rotation_of(new.bbox.center.orientation).as_matrix() == pytest.approx(
            turn, abs=1e-6
        )
        old, new = (one.results[0].pose.covariance.reshape(6, 6)[:3, :3] for one in (old, new))
        assert new == pytest.approx(turn @ old @ turn.T, abs=1e-6)


def test_ground_takes_height_pitch_and_roll_from_tf(replay, puppeteer, tmp_path):
    camera = Camera(mount=pose((1, 0.5, 2.2), OPTICAL, yaw=0.2, pitch=0.2, roll=0.15))
    poles = [Thing(7, 1, 0.01, 0.3), Thing(10, 6, 0.01, 0.3), Thing(14, -2, 0.01, 0.3)]
    entries = [*world.mounted([camera]), camera.frame(bags.stamp(0), STILL, poles)]
    flags = ["--locate", "ground", "--target-frame", "base_link"]
    placed = centres(replay(entries, *flags)[0]["/front/detections_3d"][0])
    assert placed == pytest.approx(np.array([pole.centre for pole in poles]), abs=0.06)
    run = puppeteer("detect", tmp_path / "in.mcap", *flags, "--fixed-frame", "base_link")
    assert "--fixed-frame does nothing without --locate lidar" in run.stderr
    (line,) = run.lines
    assert [found["position"] for found in line["detections"]] == placed.tolist()

    topics, log = replay(entries, *flags, "--max-range", 12)
    assert len(centres(topics["/front/detections_3d"][0])) == 2 and "beyond max_range" in log
    entries[0] = world.tf("/tf_static", 0, {("base_link", "front"): pose((0, 0, -1), OPTICAL)})
    topics, log = replay(entries, *flags)
    assert "/front/detections_3d" not in topics and "not above `base_link`" in log


def drive(frames, odometry_until=None, **options):
    camera = Camera()
    entries = world.mounted([camera]) + [
        camera.frame(bags.stamp(at), STILL, PERSON) for at in range(frames)
    ]
    until = frames if odometry_until is None else odometry_until
    return entries + [world.odometry(bags.stamp(at), STILL, **options) for at in range(until)]


@pytest.mark.parametrize(("delay_ms", "placed"), [(700, 30), (1500, 10)])
def test_result_waits_a_second_for_its_transform(replay, delay_ms, placed):
    topics, _ = replay(drive(30, delay=delay_ms * 10**6), *GROUND, "--target-frame", "odom")
    assert len(topics["/front/detections_3d"]) == placed


def test_static_transform_counts_however_late_it_was_recorded(replay):
    entries = drive(30)
    entries[0].log_time = bags.stamp(25)
    topics, _ = replay(entries, *GROUND, "--target-frame", "odom")
    assert len(topics["/front/detections_3d"]) == 30


@pytest.mark.parametrize(
    ("target", "placed", "cause"),
    [
        ("odom", 2, "the link from `odom` to `base_link` ends before the sensor's stamp"),
        ("map", 0, "TF has no frame `map`"),
        ("dock", 0, "no link joins the trees of `odom` and `yard`"),
    ],
)
def test_missing_link_is_named_and_nothing_goes_out_in_another_frame(replay, target, placed, cause):
    entries = [*drive(5, odometry_until=2), world.tf("/tf_static", 0, {("yard", "dock"): STILL})]
    topics, log = replay(entries, *GROUND, "--target-frame", target, "--fixed-frame", target)
    assert len(topics["/front/detections"]) == 5
    for topic, outcome in (("/front/detections_3d", "no position"), ("/objects", "no objects")):
        assert [one.header.frame_id for one in topics.get(topic, [])] == [target] * placed
        assert (
            f"{outcome}, {5 - placed} times: no transform from `front` to `{target}`: {cause}"
            in log
        )


def test_bad_transform_is_rejected_and_the_others_are_used(replay):
    bad = world.odometry(bags.stamp(0) + 1, pose((np.nan, 0, 0)))
    topics, log = replay([*drive(3), bad], *GROUND, "--target-frame", "odom", check=3)
    assert len(topics["/front/detections_3d"]) == 3
    assert "/tf: the transform from `odom` to `base_link`" in log


@pytest.mark.parametrize("tf_delay", [0, 50_000_000])
def test_transforms_and_objects_are_forgotten_when_time_jumps_back(replay, tf_delay):
    again = [world.odometry(bags.stamp(at), pose((100, 0, 0)), delay=tf_delay) for at in range(5)]
    again += drive(5, odometry_until=0)[2:]
    for one in again:
        one.log_time += 2 * 10**9
    topics, _ = replay(drive(20) + again, *GROUND, "--fixed-frame", "odom")
    found = [
        (one.id, round(one.bbox.center.position.x))
        for each in topics["/objects"]
        for one in each.detections
    ]
    assert found == [("1", 8)] * 20 + [("2", 108)] * 5


def depth_bag(frames):
    """Each frame is a stamp, and its depth image's millimetres and delay. 0 mm is no image."""
    entries, picture = [Camera().info()], puppet.png([[300, 200, 340, 280, 0.9, 0]], (640, 480))
    for number, (stamp, millimetres, delay) in enumerate(frames):
        now = bags.stamp(number) - stamp
        entries.append(bags.compressed("/front/image/compressed", stamp, picture, delay=now))
        if millimetres:
            depth = np.full((48, 64), millimetres, np.uint16)
            entries.append(bags.raw("/front/depth", stamp, depth, "16UC1", delay=now + delay))
    return entries


@pytest.mark.parametrize("delay", [-1000, 1000])
def test_depth_serves_one_frame_where_the_stamps_stand_still(replay, delay):
    ranges = [1000, 2000, 3000, 0, 0, 0, 7000]
    topics, log = replay(depth_bag((0, mm, delay) for mm in ranges), "--locate", "depth")
    assert [centres(one)[0, 2] for one in topics["/front/detections_3d"]] == [1, 2, 3, 7]
    assert "3 times: the stamps do not advance" in log


@pytest.mark.parametrize("delay", [-1000, 1000])
def test_depth_from_before_a_jump_in_time_is_forgotten(replay, delay):
    frames = [(0, 1000), (1, 2000), (2, 3000), (0, 4000), (1, 5000), (2, 0)]
    entries = depth_bag((bags.stamp(at), mm, delay) for at, mm in frames)
    topics, _ = replay(entries, "--locate", "depth")
    assert [centres(one)[0, 2] for one in topics["/front/detections_3d"]] == [1, 2, 3, 4, 5]


def test_depth_of_another_frame_is_used_with_a_warning_that_names_both(replay):
    entries = depth_bag([(bags.stamp(0), 0, 0)])
    entries.append(
        bags.raw("/tof/depth", bags.stamp(0), np.full((50, 50), 900, np.uint16), "16UC1")
    )
    topics, log = replay(entries, "--locate", "depth", "--depth-topic", "/tof/depth")
    assert len(topics["/front/detections_3d"]) == 1
    assert "(50x50 in `tof`) is taken to be aligned with the image (640x480 in `front`)" in log


def test_positions_in_the_target_frame_do_not_need_the_fixed_one(replay):
    frames = ["--target-frame", "base_link", "--fixed-frame", "odom"]
    topics, log = replay(drive(5, odometry_until=2), *GROUND, *frames)
    assert [len(topics[name]) for name in ("/front/detections_3d", "/objects")] == [5, 2]
    assert "no objects, 3 times" in log and "no position" not in log
