"""A robot with cameras and a lidar, among upright things whose places are known.

SciPy gives its poses and OpenCV its projections. Its pictures are those of `support.puppet`.
"""

from dataclasses import dataclass, field, replace

import pytest

from support import bags, puppet, turns

cv2, np = puppet.cv2, puppet.np
Rotation = pytest.importorskip("scipy.spatial.transform").Rotation

TYPES = bags.STORE.types
# The axes of an optical frame, in a frame whose x is forward and whose z is up.
OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
DATATYPES = {"u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
PLAIN = np.dtype([(axis, "<f4") for axis in "xyz"])


def pose(shift=(0, 0, 0), turn=None, yaw=0.0, pitch=0.0, roll=0.0):
    """A 4x4 matrix. The angles come before `turn`, and a positive pitch looks down."""
    rotation = Rotation.from_euler("ZYX", [yaw, pitch, roll]) * (turn or Rotation.identity())
    return np.block([[rotation.as_matrix(), np.reshape(shift, (3, 1))], [np.zeros(3), 1]])


def moved(matrix, points):
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def centres(array):
    """Those of a `Detection3DArray`."""
    return np.reshape([xyz(found.bbox.center.position) for found in array.detections], (-1, 3))


def rotation_of(quaternion):
    return Rotation.from_quat([*xyz(quaternion), quaternion.w])


def rows(cloud):
    """The points of a `PointCloud2`, as a structured array."""
    formats = {number: name for name, number in DATATYPES.items()}
    fields = {one.name: (formats[one.datatype], one.offset) for one in cloud.fields}
    return np.frombuffer(bytes(cloud.data), np.dtype(fields), cloud.width * cloud.height)


def header(frame_id, stamp_ns):
    time = TYPES["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return TYPES["std_msgs/msg/Header"](time, frame_id)


def entry(topic, message, log_time):
    data = bags.STORE.serialize_cdr(message, message.__msgtype__)
    return bags.Entry(topic, message.__msgtype__, log_time, bytes(data))


def tf(topic, stamp_ns, links, delay=0):
    """`links` maps each pair of a parent and a child to the child's pose."""

    def stamped(parent, child, matrix):
        shift = TYPES["geometry_msgs/msg/Vector3"](*matrix[:3, 3])
        turn = TYPES["geometry_msgs/msg/Quaternion"](
            *Rotation.from_matrix(matrix[:3, :3]).as_quat()
        )
        transform = TYPES["geometry_msgs/msg/Transform"](shift, turn)
        kind = TYPES["geometry_msgs/msg/TransformStamped"]
        return kind(header(parent, stamp_ns), child, transform)

    transforms = [stamped(*names, matrix) for names, matrix in links.items()]
    return entry(topic, TYPES["tf2_msgs/msg/TFMessage"](transforms), stamp_ns + delay)


def cloud(stamp_ns, points, layout=PLAIN, height=1, padding=0, frame_id="lidar", **changes):
    """A `/points` message. All bytes but those of x, y and z are noise."""
    rng = np.random.default_rng(0)
    table = rng.integers(0, 256, len(points) * layout.itemsize, np.uint8).view(layout)
    table["x"], table["y"], table["z"] = np.reshape(points, (-1, 3)).T
    lines = table.view(np.uint8).reshape(height, -1)
    data = np.hstack([lines, rng.integers(0, 256, (height, padding), np.uint8)])
    fields = [
        TYPES["sensor_msgs/msg/PointField"](name, offset, DATATYPES[kind.str[1:]], 1)
        for name, (kind, offset) in layout.fields.items()
    ]
    values = {
        "header": header(frame_id, stamp_ns),
        "height": height,
        "width": len(points) // height,
        "fields": fields,
        "is_bigendian": layout["x"].byteorder == ">",
        "point_step": layout.itemsize,
        "row_step": data.shape[1],
        "data": data.ravel(),
        "is_dense": True,
    }
    message = TYPES["sensor_msgs/msg/PointCloud2"](**values | changes)
    return entry("/points", message, stamp_ns + 20_000_000)


@dataclass
class Thing:
    """An upright cylinder on the ground. One with no `label` is not detected."""

    x: float
    y: float
    radius: float = 0.25
    height: float = 1.7
    label: str | None = "person"

    @property
    def centre(self):
        return np.array([self.x, self.y, self.height / 2])

    def outline(self):
        angles = np.linspace(0, 2 * np.pi, 64)
        ring = [self.x, self.y] + self.radius * np.c_[np.cos(angles), np.sin(angles)]
        return np.vstack([np.c_[ring, np.full(64, z)] for z in (0, self.height)])


def sweep(lidar, things, beams=32, columns=900, walls=45.0):
    """What a lidar with this pose in the world sees, in its own frame, with ground and walls."""
    up, around = np.meshgrid(
        np.linspace(-0.35, 0.12, beams), np.arange(columns) * 2 * np.pi / columns
    )
    rays = np.stack([np.cos(around), np.sin(around), np.tan(up)], -1).reshape(-1, 3)
    origin, steps = lidar[:3, 3], rays @ lidar[:3, :3].T
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.minimum(np.where(steps[:, 2] < 0, -origin[2] / steps[:, 2], np.inf), walls)
        for thing in things:
            offset, flat = origin[:2] - [thing.x, thing.y], steps[:, :2]
            a, b = (flat**2).sum(1), flat @ offset
            hit = (-b - np.sqrt(b**2 - a * (offset @ offset - thing.radius**2))) / a
            is_hit = (hit > 0) & (hit < reach) & (origin[2] + hit * steps[:, 2] < thing.height)
            reach = np.where(is_hit, hit, reach)
    return rays * reach[:, None]


@dataclass
class Camera:
    """Its frame and its namespace are its `name`. `mount` is its pose on the robot."""

    name: str = "front"
    mount: np.ndarray = field(default_factory=lambda: pose((0.3, 0, 1.4), OPTICAL))
    lens: str = "plumb_bob"
    d: tuple = (0, 0, 0, 0, 0)
    size: tuple = (640, 480)
    focal: float = 400.0
    # The turn that makes its pictures upright. `mount` and `size` are those of the real sensor.
    rotation: int = 0

    def on_its_side(self, rotation):
        """The same camera, rolled about its axis so that its pictures need this `rotation`."""
        roll = pose(turn=Rotation.from_euler("z", rotation, degrees=True))
        size = self.size if rotation == 180 else self.size[::-1]
        return replace(self, mount=self.mount @ roll, size=size, rotation=rotation)

    @property
    def k(self):
        width, height = self.size
        return np.array([[self.focal, 0, width / 2], [0, self.focal, height / 2], [0, 0, 1]])

    def info(self):
        plain = bags.camera_info(f"/{self.name}/camera_info", bags.stamp(0), *self.size, self.focal)
        message = bags.STORE.deserialize_cdr(plain.data, plain.msgtype)
        message.distortion_model, message.d = self.lens, np.array(self.d, float)
        return entry(plain.topic, message, bags.stamp(-1))

    def box(self, base, thing):
        """The thing's box from a robot at `base`, or None where less than a third is in view."""
        points = moved(np.linalg.inv(base @ self.mount), thing.outline())
        if points[:, 2].min() < 0.3:
            return None
        model = cv2.fisheye if self.lens == "equidistant" else cv2
        still, d = np.zeros(3), np.array(self.d, float)
        pixels = model.projectPoints(points[None], still, still, self.k, d)[0].reshape(-1, 2)
        whole = np.array([*pixels.min(0), *pixels.max(0)])
        box = np.clip(whole, 0, self.size * 2)
        return box if box[2] - box[0] > (whole[2] - whole[0]) / 3 else None

    def frame(self, stamp_ns, base, things, jitter=lambda: 0, **options):
        """A picture in which the model finds the labelled things, in their order."""
        boxes = [(self.box(base, thing), thing.label) for thing in things if thing.label]
        found = [
            [*np.clip(box + jitter(), 0, self.size * 2), 0.9 - at / 100, puppet.LABELS.index(label)]
            for at, (box, label) in enumerate(boxes)
            if box is not None
        ]
        for one in found:
            one[:4] = turns.box_as_sent(one[:4], self.size, -self.rotation % 360)
        upright = puppet.picture(found, self.size[::-1] if self.rotation % 180 else self.size)
        png = cv2.imencode(".png", turns.as_sent(upright, self.rotation))[1].tobytes()
        return bags.compressed(f"/{self.name}/image/compressed", stamp_ns, png, **options)


LIDAR = pose((0, 0, 1.6))


def mounted(cameras, lidar=LIDAR):
    """The calibrations, and the static transforms from `base_link`."""
    links = {("base_link", one.name): one.mount for one in cameras}
    static = tf("/tf_static", bags.stamp(-1), links | {("base_link", "lidar"): lidar})
    return [static, *(camera.info() for camera in cameras)]


def odometry(stamp_ns, base, **options):
    return tf("/tf", stamp_ns, {("odom", "base_link"): base}, **options)


class Crossing:
    """Three people walk past a robot that drives and turns, from one camera's view to the other's.

    The right camera runs 30 ms behind the left one, and the lidar has stamps of its own.
    """

    CAMERAS = [
        Camera("left", pose((0.3, 0.2, 1.4), OPTICAL, yaw=0.55, pitch=0.1)),
        Camera("right", pose((0.3, -0.2, 1.4), OPTICAL, yaw=-0.55, pitch=0.1, roll=0.03)),
    ]

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.starts = np.array([[7.5, 4.5], [10, -4], [12.5, 6]]) + self.rng.normal(0, 0.2, (3, 2))
        self.velocities = np.array([[0.2, -1.4], [0, 1.6], [-0.1, -1.5]])
        self.velocities += self.rng.normal(0, 0.05, (3, 2))

    @staticmethod
    def seconds(stamp_ns):
        return (stamp_ns - bags.stamp(0)) / 1e9

    def base(self, stamp_ns):
        time = self.seconds(stamp_ns)
        return pose((0.4 * time, 0, 0), yaw=0.25 * np.sin(1.2 * time))

    def people(self, stamp_ns):
        return [Thing(*place) for place in self.starts + self.velocities * self.seconds(stamp_ns)]

    def entries(self, frames):
        """In the order of their log times."""
        entries = mounted(self.CAMERAS)
        for stamp in range(bags.stamp(-1), bags.stamp(frames + 1), 20_000_000):
            entries.append(odometry(stamp, self.base(stamp)))
        for frame in range(frames):
            stamp = bags.stamp(frame) + 12_000_000
            entries.append(cloud(stamp, sweep(self.base(stamp) @ LIDAR, self.people(stamp))))
            for camera, lag in zip(self.CAMERAS, (0, 30_000_000), strict=True):
                stamp, jitter = bags.stamp(frame) + lag, lambda: self.rng.normal(0, 0.5, 4)
                things = self.people(stamp)
                entries.append(
                    camera.frame(stamp, self.base(stamp), things, jitter, delay=45_000_000)
                )
        return sorted(entries, key=lambda one: one.log_time)
