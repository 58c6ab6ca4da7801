"""A camera on its side gives the positions and the objects of an upright one at its place."""

import pytest

from support import bags, puppet, turns, world
from support.world import LIDAR, OPTICAL, Camera, Thing, centres, cloud, np, pose, sweep, xyz

UPRIGHT = Camera(mount=pose((0.3, 0, 1.4), OPTICAL, pitch=0.1))
# The nearest one's feet are below the picture, and the last is partly hidden by the one before it.
THINGS = [Thing(2, -1), Thing(6, 2), Thing(11, -3, 1.0, 1.5, "car"), Thing(8, 0), Thing(12, 0.3)]
FRAMES = ["--target-frame=base_link", "--fixed-frame=odom"]
WAYS = {
    "ground by TF": ["--locate=ground", *FRAMES],
    "ground as stated": ["--locate=ground", "--camera-height=1.4", "--camera-pitch=0.1", *FRAMES],
    "lidar": ["--locate=lidar", *FRAMES],
    "lidar with no fixed frame": ["--locate=lidar", FRAMES[0]],
    "depth": ["--locate=depth", *FRAMES],
}


def recording(camera):
    entries = world.mounted([camera])
    depth = turns.as_sent(np.tile(np.linspace(3, 9, 640, dtype="f4"), (480, 1)), camera.rotation)
    for stamp in map(bags.stamp, range(3)):
        entries += [world.odometry(stamp, pose()), cloud(stamp, sweep(LIDAR, THINGS))]
        entries += [
            bags.raw("/front/depth", stamp, depth, "32FC1"),
            camera.frame(stamp, pose(), THINGS),
        ]
    return entries


def measures(array):
    """Each box's centre, extent along the axes of the message's frame, and covariance."""
    return [
        [
            *xyz(one.bbox.center.position),
            *abs(world.rotation_of(one.bbox.center.orientation).as_matrix()) @ xyz(one.bbox.size),
            *np.reshape(one.results[0].pose.covariance, (6, 6))[:3, :3].ravel(),
        ]
        for one in array.detections
    ]


@pytest.mark.parametrize("rotation", turns.ROTATIONS)
@pytest.mark.parametrize("flags", WAYS.values(), ids=WAYS)
def test_positions_and_objects_are_those_of_the_upright_camera(replay, flags, rotation):
    upright, _ = replay(recording(UPRIGHT), *flags)
    turned, _ = replay(recording(UPRIGHT.on_its_side(rotation)), *flags, "--rotation", rotation)
    assert len(upright["/front/detections_3d"][-1].detections) == len(THINGS)
    for topic in {"/front/detections_3d", "/objects"} & set(upright):
        # Depth is sampled on a grid, which turns with the picture.
        tolerance = 0.05 if "--locate=depth" in flags else 0.005
        np.testing.assert_allclose(
            measures(turned[topic][-1]), measures(upright[topic][-1]), atol=tolerance
        )


def test_box_that_the_roi_cuts_off_is_in_doubt(replay):
    """Its foot is on the roi's lower edge, and the person stands nearer than that suggests."""
    camera, person = Camera(), Thing(3.5, 0)
    box = np.minimum(camera.box(pose(), person), [640, 360] * 2)
    frame = np.pad(puppet.picture([[*box, 0.9, 0]], (640, 360)), [(0, 120), (0, 0), (0, 0)])
    entries = [*world.mounted([camera]), bags.raw("/front/image", bags.stamp(0), frame)]
    topics, _ = replay(entries, "--locate=ground", FRAMES[0], "--roi=0,0,640,360")
    (array,) = topics["/front/detections_3d"]
    deviation = array.detections[0].results[0].pose.covariance[0] ** 0.5
    assert 1 < centres(array)[0, 0] - person.x < deviation
