"""An rclpy client of the real node: it starts the process, feeds it and reads all that it says."""

import contextlib
import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.cli import environment
from support.waiting import wait_for

rclpy = pytest.importorskip("rclpy")
cv2 = pytest.importorskip("cv2")
np = pytest.importorskip("numpy")
pytest.importorskip("vision_msgs")

from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy  # noqa: E402
from sensor_msgs.msg import CompressedImage, Image  # noqa: E402
from std_msgs.msg import Header  # noqa: E402
from vision_msgs.msg import Detection2DArray  # noqa: E402

RELIABLE = QoSProfile(depth=200)
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OK, WARN, ERROR = 0, 1, 2
COUNTS = ("received", "processed", "dropped", "rejected", "pending")

_serial = itertools.count(1)


def header(frame_id="lens", stamp_ns=None):
    """A header whose stamp no other has, unless one is given."""
    made = Header(frame_id=frame_id)
    if stamp_ns is None:
        stamp_ns = 1_700_000_000_000_000_007 + next(_serial) * 33_000_000
    made.stamp.sec, made.stamp.nanosec = divmod(stamp_ns, 10**9)
    return made


def image(pixels, encoding="bgr8", padding=0, size=None, **fields):
    """An `Image` of an array's rows, each followed by `padding` bytes of noise."""
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    noise = np.random.default_rng(0).integers(0, 256, (len(rows), padding), np.uint8)
    width, height = size or pixels.shape[1::-1]
    fields = {"header": header(), "step": rows.shape[1] + padding, **fields}
    message = Image(width=width, height=height, encoding=encoding, **fields)
    message.data.frombytes(np.hstack([rows, noise]).tobytes())
    return message


def compressed(data, form="jpeg"):
    message = CompressedImage(header=header(), format=form)
    message.data.frombytes(bytes(data))
    return message


def blank(width=64, height=48, **fields):
    return image(np.full((height, width, 3), 114, np.uint8), **fields)


def boxes(result):
    """A result in the form of `support.matching`. A name stands for its index."""
    found = []
    for detection in result.detections:
        (hypothesis,) = (entry.hypothesis for entry in detection.results)
        centre, half = (
            detection.bbox.center.position,
            np.array([detection.bbox.size_x, detection.bbox.size_y]) / 2,
        )
        middle, name = np.array([centre.x, centre.y]), hypothesis.class_id
        corners = [*(middle - half), *(middle + half)]
        found.append(
            {
                "class_index": int(name) if name.isdigit() else name,
                "score": hypothesis.score,
                "box": corners,
            }
        )
    return found


def _yaml(value):
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else value


class Status:
    """One `DiagnosticStatus`. Index it by a key."""

    def __init__(self, status):
        self.level, self.message = ord(status.level), status.message
        self.values = {entry.key: entry.value for entry in status.values}

    def __getitem__(self, key):
        return int(self.values[key]) if key in COUNTS else self.values.get(key)

    def __repr__(self):
        return f"{self.level} {self.message} {self.values}"


class Process:
    """A program that the rig has started, with its output in a file."""

    def __init__(self, rig, command, env=None):
        self.rig, self.path = rig, rig.folder / f"process{next(_serial)}.log"
        with self.path.open("w") as log:
            words = [str(word) for word in command]
            self.popen = subprocess.Popen(words, env=environment(env), stdout=log, stderr=log)
        self.may_exit = False
        rig.processes.append(self)

    @property
    def log(self):
        return self.path.read_text(errors="replace")

    @property
    def resident_bytes(self):
        pages = Path(f"/proc/{self.popen.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def exit_code(self):
        """Waits for the end."""
        self.may_exit = True
        self.rig.wait(lambda: self.popen.poll() is not None, "the process to end")
        assert "panicked at" not in self.log, self.log
        return self.popen.returncode

    def stop(self, number=signal.SIGINT):
        """Ends it as a user does. It must exit cleanly."""
        self.popen.send_signal(number)
        assert self.exit_code() == 0, self.log


class Detector(Process):
    """A `detector_node`."""

    def __init__(self, rig, command, name, env):
        self.name = f"{rig.namespace}/{name}"
        super().__init__(rig, command, env)

    def history(self, title="state"):
        return self.rig.statuses.get(f"{self.name[1:]}: {title}", [])

    def wait_status(self, condition, title="state", **options):
        """The next status that meets `condition`."""
        seen = len(self.history(title))
        return self.rig.wait(
            lambda: next(filter(condition, self.history(title)[seen:]), None),
            lambda: f"another {title} than {self.history(title)[-1:]}",
            **options,
        )

    def wait_running(self):
        return self.rig.wait(
            lambda: next((s for s in self.history() if s["state"] == "running"), None), "running"
        )

    def counts(self, received, title="camera"):
        """The camera's status after this many frames, each of which must be accounted for."""
        status = self.wait_status(lambda s: s["received"] >= received and not s["pending"], title)
        assert (
            status["received"]
            == received
            == status["processed"] + status["dropped"] + status["rejected"]
        )
        return status

    def call(self, service, name, **request):
        client = self.rig.node.create_client(service, f"{self.name}/{name}")
        self.rig.wait(client.service_is_ready, f"the service {name}")
        futures = []
        # A reply is lost if the server has not yet discovered this client, so ask again.
        self.rig.wait(
            lambda: any(future.done() for future in futures),
            f"a reply to {name}",
            every=(2, lambda: futures.append(client.call_async(service.Request(**request)))),
        )
        self.rig.node.destroy_client(client)
        return next(future.result() for future in futures if future.done())


class Camera:
    """A publisher of images, and a subscriber to their detections."""

    def __init__(self, rig, topic, output, kind, qos):
        self.rig, self.results = rig, rig.listen(output, Detection2DArray)
        self.publisher, self.output = rig.node.create_publisher(kind, topic, qos), output

    def connect(self):
        known = self.rig.node.resolve_topic_name(self.output)
        self.rig.wait(
            self.publisher.get_subscription_count, f"a subscriber to {self.publisher.topic_name}"
        )
        self.rig.wait(lambda: self.rig.node.count_publishers(known), f"a publisher of {known}")

    def result(self, message):
        """Waits for the result of a frame that was published."""
        return self.rig.wait(
            lambda: next((r for r in self.results if r.header.stamp == message.header.stamp), None),
            "a frame's result",
        )

    def ask(self, message):
        """Publishes one frame, and returns its result."""
        self.connect()
        self.publisher.publish(message)
        return self.result(message)

    def insist(self, make=blank):
        """Publishes new frames until there is a new result, as a camera would."""
        seen = len(self.results)
        feed = (0.1, lambda: self.publisher.publish(make()))
        return self.rig.wait(lambda: self.results[seen:], "any result", every=feed)[0]


class Rig:
    """One rclpy node in a namespace of its own, which the detectors that it starts share.

    Make cameras and listeners before `start`, so that a detector knows them once it says `running`.
    """

    def __init__(self, context, folder, executable, model):
        self.folder, self.executable, self.model = folder, executable, model
        self.namespace = f"/rig{next(_serial)}"
        self.node = rclpy.create_node(
            "client", namespace=self.namespace, context=context, start_parameter_services=False
        )
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.processes, self.statuses, self.diagnostics = [], {}, None

    def close(self):
        """Ends what still runs, and checks that no detector had crashed or fails to stop."""
        try:
            for process in self.processes:
                if isinstance(process, Detector) and not process.may_exit:
                    process.stop()
        finally:
            for process in self.processes:
                # A process that is killed leaves its shared memory behind.
                process.popen.send_signal(signal.SIGCONT)
                process.popen.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.popen.wait(10)
                process.popen.kill()
                process.popen.wait()
                print(process.log)
            self.executor.shutdown()
            self.node.destroy_node()

    def wait(self, condition, what, every=None, timeout=120):
        """Spins until `condition()`. `every` is a period in seconds and something to do at it."""
        due = 0

        def step():
            nonlocal due
            if found := condition():
                return found
            if every and time.monotonic() >= due:
                due = time.monotonic() + every[0]
                every[1]()
            self.executor.spin_once(timeout_sec=0.02)
            for process in self.processes:
                assert process.may_exit or process.popen.poll() is None, f"it ended:\n{process.log}"
            return None

        return wait_for(step, what, timeout, interval=0)

    def listen(self, topic, kind, qos=RELIABLE):
        """A list that the topic's messages are appended to."""
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def camera(self, topic="image", output="detections", kind=Image, qos=RELIABLE):
        return Camera(self, topic, output, kind, qos)

    def watch_diagnostics(self):
        def record(message):
            for status in message.status:
                self.statuses.setdefault(status.name, []).append(Status(status))

        if self.diagnostics is None:
            self.diagnostics = self.node.create_subscription(
                DiagnosticArray, "/diagnostics", record, RELIABLE
            )

    def launch(self, *ros_arguments, name="detector", env=None, **parameters):
        """Starts a detector, by default with the small model on the CPU."""
        self.watch_diagnostics()
        command = [
            self.executable,
            "--ros-args",
            "-r",
            f"__ns:={self.namespace}",
            "-r",
            f"__node:={name}",
        ]
        command += ros_arguments
        for key, value in {"model": self.model, "backends": ["cpu"], **parameters}.items():
            command += ["-p", f"{key}:={_yaml(value)}"]
        return Detector(self, command, name, env)

    def start(self, *ros_arguments, backend="cpu", **parameters):
        """As `launch`, and waits until it runs, on that very back end."""
        detector = self.launch(*ros_arguments, **{"backends": [backend], **parameters})
        assert detector.wait_running()["backend"] == backend
        return detector
