"""`objects` and the topics that go with it, for people whose paths are known."""

import pytest

from support import REPO, bags, world
from support.world import Camera, Crossing, Thing, centres, np, pose, rows, xyz

yaml = pytest.importorskip("yaml")

FRAMES = ["--target-frame", "base_link", "--fixed-frame", "odom"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("locate", ["lidar", "ground"])
def test_people_who_cross_between_two_cameras_each_keep_one_id(replay, locate, seed):
    scene = Crossing(seed)
    topics, _ = replay(scene.entries(60), "--locate", locate, *FRAMES)
    counts = [
        [len(one.detections) for one in topics[f"/{side}/detections"]] for side in ("left", "right")
    ]
    assert all(len(set(own)) > 1 for own in counts), "each camera's view is entered or left"
    assert np.sum(counts, 0).max() > 3, "someone is seen by both"

    owners, worst = {}, 0
    assert len(topics["/objects/points"]) == 120
    for cloud in topics["/objects/points"][1:]:
        stamp, found = bags.stamp_of(cloud.header), rows(cloud)
        assert len(found) == 3
        for person, (thing, velocity) in enumerate(
            zip(scene.people(stamp), scene.velocities, strict=True)
        ):
            misses = np.hypot(found["x"] - thing.x, found["y"] - thing.y)
            own = found[misses.argmin()]
            assert misses.min() < 0.5 and owners.setdefault(person, own["id"]) == own["id"]
            if scene.seconds(stamp) >= 1.5:
                worst = max(
                    worst, np.linalg.norm([*own[["vx", "vy", "vz"]]] - np.append(velocity, 0))
                )
    print(f"worst error of a velocity: {worst:.3f} m/s")
    assert len(set(owners.values())) == 3 and worst <= 0.2


def walk(things_at, cameras, frames):
    """A robot that stands turned in `odom`. `things_at(frame, camera)` is None for no picture."""
    base, entries = pose((5, 5, 0), yaw=1.0), world.mounted(cameras)
    for frame in range(frames):
        entries.append(world.odometry(bags.stamp(frame), base))
        for camera in cameras:
            if (things := things_at(frame, camera)) is not None:
                entries.append(camera.frame(bags.stamp(frame), base, things))
    return entries


def walker(frame):
    return Thing(8 + 0.1 * frame, 12)


def test_hidden_object_coasts_for_a_second_while_another_camera_is_silent(replay):
    def things_at(frame, camera):
        if camera.name == "spare" and frame >= 5:
            return None
        return [walker(frame)] if frame < 15 else []

    entries = walk(things_at, [Camera(), Camera("spare")], 30)
    topics, _ = replay(entries, "--locate", "ground", *FRAMES)
    lists = {bags.stamp_of(one.header): one for one in topics["/objects"]}
    assert list(lists) == [bags.stamp(frame) for frame in range(30)]
    assert [[found.id for found in one.detections] for one in lists.values()] == [["1"]] * 25 + [
        []
    ] * 5
    assert centres(lists[bags.stamp(24)])[0] == pytest.approx(walker(24).centre, abs=0.2)


def test_every_topic_tells_of_the_same_objects(replay):
    entries = walk(lambda frame, _: [walker(frame), Thing(11, 10, 0.3, 0.6, "dog")], [Camera()], 20)
    flags = ["--autoware", "--class-sizes", "person=0.4x0.5x1.8"]
    topics, _ = replay(entries, "--locate", "ground", *FRAMES, *flags)
    objects, points, markers, detected, tracked, rois, flat = (
        topics[name][-1]
        for name in "/objects /objects/points /markers /autoware/detected /autoware/tracked "
        "/front/rois /front/detections".split()
    )
    assert objects.header == points.header == tracked.header
    assert (objects.header.frame_id, bags.stamp_of(objects.header)) == ("odom", bags.stamp(19))
    person, dog = objects.detections
    assert centres(objects) == pytest.approx(np.array([walker(19).centre, [11, 10, 0.3]]), abs=0.15)
    assert xyz(person.bbox.size) == pytest.approx([0.4, 0.5, 1.8])
    assert xyz(dog.bbox.size) == pytest.approx([0.6] * 3, abs=0.15), "it is as large as it looks"
    assert world.rotation_of(person.bbox.center.orientation).magnitude() < 0.05, "it walks along x"

    table = rows(points)
    assert table.dtype.names == ("x", "y", "z", "vx", "vy", "vz", "score", "id", "class")
    assert table[["id", "class"]].tolist() == [(int(person.id), 0), (int(dog.id), 3)]
    assert np.array(table[["x", "y", "z"]].tolist()) == pytest.approx(centres(objects))
    assert [*table["vx"], *table["score"]] == pytest.approx([1, 0, 0.9, 0.89], abs=0.05)

    clear, cube, text, arrow = markers.markers[:4]
    assert (clear.action, cube.type, text.type, arrow.type, len(markers.markers)) == (3, 1, 9, 0, 7)
    assert (cube.pose, cube.scale, cube.id) == (person.bbox.center, person.bbox.size, 1)
    assert text.text == "#1 person 1.0 m/s" and cube.color != markers.markers[4].color
    assert xyz(arrow.points[1]) == pytest.approx([*table[0][["vx", "vy", "vz"]]], abs=1e-6)

    assert [one.classification[0].label for one in tracked.objects] == [7, 0]
    assert [one.kinematics.is_stationary for one in tracked.objects] == [False, True]
    assert [one.object_id.uuid[-1] for one in tracked.objects] == [1, 2]
    assert tracked.objects[0].kinematics.pose_with_covariance.pose == person.bbox.center
    assert tracked.objects[0].shape.dimensions == person.bbox.size

    place = xyz(detected.objects[0].kinematics.pose_with_covariance.pose.position)
    assert detected.header.frame_id == "base_link"
    assert world.moved(pose((5, 5, 0), yaw=1.0), place) == pytest.approx(
        walker(19).centre, abs=0.15
    )

    assert rois.header == flat.header
    for one, found in zip(rois.feature_objects, flat.detections, strict=True):
        roi, box = one.feature.roi, found.bbox
        assert roi.x_offset == round(box.center.position.x - box.size_x / 2)
        assert roi.y_offset + roi.height == round(box.center.position.y + box.size_y / 2)
        assert one.object.existence_probability == found.results[0].hypothesis.score


def test_autoware_gets_the_velocity_along_the_objects_own_axes(replay):
    entries = walk(lambda frame, _: [Thing(9, 10 + 0.15 * frame)], [Camera()], 20)
    topics, _ = replay(entries, "--locate", "ground", *FRAMES, "--autoware")
    (kinematics,) = (one.kinematics for one in topics["/autoware/tracked"][-1].objects)
    own = xyz(kinematics.twist_with_covariance.twist.linear)
    turn = world.rotation_of(kinematics.pose_with_covariance.pose.orientation)
    assert [*own, *turn.apply(own)] == pytest.approx([1.5, 0, 0, 0, 1.5, 0], abs=0.05)


def test_van_that_is_found_as_car_and_as_truck_is_one_object(replay):
    van = [Thing(11, 15, 1, 1.8, label) for label in ("car", "truck")]
    topics, _ = replay(walk(lambda *_: van, [Camera()], 3), "--locate", "ground", *FRAMES)
    assert [len(topics[name][-1].detections) for name in ("/front/detections_3d", "/objects")] == [
        2,
        1,
    ]


def test_topics_and_flags_that_need_other_settings(replay):
    entries = walk(lambda frame, _: [walker(frame)], [Camera()], 1)
    topics, log = replay(entries, "--autoware", *FRAMES, "--points-topic", "a", "--max-range", 9)
    assert {name.split("/")[-1] for name in topics} == {
        "detections",
        "rois",
        "label_info",
        "vision_info",
    }
    for flag in ("target-frame", "fixed-frame", "points-topic", "max-range"):
        assert f"--{flag} does nothing without --locate" in log
    flags = ["--camera-pitch", 0.1, "--class-sizes", "persom=1x1x1"]
    _, log = replay(entries, "--locate", "ground", *FRAMES, *flags)
    assert "camera_pitch does nothing without camera_height" in log
    assert "no class `persom`" in log and "`person`" in log


def test_shipped_parameter_file_gives_the_markers_that_the_shipped_rviz_file_shows(replay):
    view = yaml.safe_load((REPO / "config/objects.rviz").read_text())["Visualization Manager"]
    (shown,) = (one for one in view["Displays"] if one["Class"].endswith("/MarkerArray"))
    flags = ["--config", REPO / "config/objects.yaml", "--classes", "person"]
    markers = replay(Crossing(0).entries(2), *flags)[0][shown["Topic"]["Value"]][-1].markers
    assert [one.header.frame_id for one in markers] == [view["Global Options"]["Fixed Frame"]] * 10
