"""`managed: true`, beside rclpy's own lifecycle node."""

import contextlib
import signal
from pathlib import Path

import pytest
from lifecycle_msgs import msg, srv
from node_parameters import put
from node_rig import ERROR, OK, blank, boxes, image
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from support import rectangles
from support.cli import run

QUESTIONS = {
    "get_state": srv.GetState,
    "get_available_states": srv.GetAvailableStates,
    "get_available_transitions": srv.GetAvailableTransitions,
    "get_transition_graph": srv.GetAvailableTransitions,
}
LABELS = ["configure", "cleanup", "activate", "deactivate", "shutdown", "transition_success", "up"]
IDS = [*range(9), 10, 11, 30, 50, 60, 255]


class Manager:
    """A client of the lifecycle services of the node `name`."""

    def __init__(self, rig, name="detector"):
        self.rig, self.events = rig, rig.listen(f"{name}/transition_event", msg.TransitionEvent)
        kinds = {**QUESTIONS, "change_state": srv.ChangeState}
        self.clients = {
            key: rig.node.create_client(kind, f"{name}/{key}") for key, kind in kinds.items()
        }

    def connect(self):
        """A reply is lost until the server knows the client, so each is asked until it answers."""
        for client in self.clients.values():
            self.rig.wait(client.service_is_ready, client.srv_name)
            futures = []

            def ask(client=client, futures=futures):
                request = client.srv_type.Request()
                if client.srv_type is srv.ChangeState:
                    request.transition.label = "nothing"
                futures.append(client.call_async(request))

            self.rig.wait(
                lambda futures=futures: any(one.done() for one in futures),
                "a reply",
                every=(1, ask),
            )
        return self

    def send(self, service, **request):
        client = self.clients[service]
        return client.call_async(client.srv_type.Request(**request))

    def result(self, future):
        self.rig.wait(future.done, "a reply")
        return future.result()

    def start(self, transition):
        key = "label" if isinstance(transition, str) else "id"
        return self.send("change_state", transition=msg.Transition(**{key: transition}))

    def change(self, *transitions):
        return all(self.result(self.start(one)).success for one in transitions)

    def state(self):
        return self.result(self.send("get_state")).current_state.label

    def answers(self):
        return [self.result(self.send(service)) for service in QUESTIONS]


@pytest.fixture
def pair(rig):
    """Managers of our node and of rclpy's, and rclpy's node."""
    theirs = LifecycleNode("theirs", namespace=rig.namespace, context=rig.node.context)
    rig.executor.add_node(theirs)
    yield Manager(rig), Manager(rig, "theirs").connect(), theirs
    rig.executor.remove_node(theirs)
    theirs.destroy_node()


def assert_alike(ours, theirs, transition):
    succeeded = False
    # rclpy raises, and sends no reply, for an id that is not available. Its state stays.
    with contextlib.suppress(RuntimeError):
        succeeded = theirs.change(transition)
    assert ours.change(transition) == succeeded, transition
    assert ours.answers() == theirs.answers(), transition


def assert_same_events(rig, ours, theirs):
    rig.wait(lambda: len(ours.events) == len(theirs.events) > 0, "the events")
    moves = [[(one.start_state, one.goal_state) for one in own.events] for own in (ours, theirs)]
    assert moves[0] == moves[1]


@pytest.mark.parametrize(
    "way",
    [
        [1, 3, 4, 2, 5],
        ["configure", "activate", "deactivate", "cleanup", "configure", 6],
        [1, 3, 7],
        [1, 3, "shutdown"],
    ],
    ids=str,
)
def test_every_transition_in_every_state_gets_rclpys_answer(rig, pair, way):
    ours, theirs, _ = pair
    detector = rig.launch(managed=True)
    ours.connect()
    for step in [*way, None]:
        available = theirs.result(theirs.send("get_available_transitions")).available_transitions
        legal = {key for one in available for key in (one.transition.id, one.transition.label)}
        for transition in [one for one in IDS + LABELS if one not in legal] + [step] * bool(step):
            assert_alike(ours, theirs, transition)
    assert ours.state() == "finalized"
    assert_same_events(rig, ours, theirs)
    detector.wait_status(lambda status: status["state"] == "finalized")


def test_failed_configuring_leaves_it_unconfigured_with_the_reason(rig, pair):
    ours, theirs, node = pair
    node._callbacks[msg.State.TRANSITION_STATE_CONFIGURING] = lambda _: (
        TransitionCallbackReturn.FAILURE
    )
    camera, detector = rig.camera(), rig.launch(managed=True, model="nowhere.onnx")
    assert_alike(ours.connect(), theirs, "configure")
    assert_same_events(rig, ours, theirs)
    status = detector.wait_status(lambda status: status.level == ERROR)
    assert status["state"] == "unconfigured" and "nowhere.onnx" in status.message

    assert put(detector, model=str(rig.model), classes=["unicorn"]) == [None, None]
    assert not ours.change("configure")
    detector.wait_status(lambda status: "no class `unicorn`" in status.message)
    assert put(detector, classes=["car"]) == [None] and ours.change("configure", "activate")
    assert detector.wait_status(lambda status: status["state"] == "running").level == OK
    assert len(camera.ask(image(rectangles.street().picture())).detections) == 1


def test_it_answers_while_it_configures_and_a_signal_ends_it(rig, endless_model):
    manager, detector = Manager(rig), rig.launch(managed=True, **endless_model)
    configuring = manager.connect().start("configure")
    rig.wait(lambda: manager.state() == "configuring", "configuring")
    assert not any(
        manager.change(one) for one in ("configure", "shutdown", "transition_success", 10)
    )
    assert not configuring.done()
    detector.stop(signal.SIGTERM)


def test_frames_run_only_while_it_is_active(rig, backend):
    camera, manager, scene = rig.camera(), Manager(rig), rectangles.street()
    detector = rig.launch(managed=True, backends=[backend], tracking=True, camera_timeout_s=0.2)
    assert manager.connect().change("configure")
    assert detector.wait_status(lambda status: status["state"] == "inactive")["backend"] == backend
    assert not camera.publisher.get_subscription_count()

    ids = []
    for reopens in (False, True, False):
        assert manager.change("activate")
        result = camera.insist(lambda: image(scene.picture()))
        scene.assert_found(boxes(result))
        ids.append({one.id for one in result.detections})
        assert manager.change("deactivate")
        received = detector.wait_status(
            lambda status: status.level == OK and not status["pending"], "camera"
        )["received"]
        feed = (0.05, lambda: camera.publisher.publish(blank()))
        rig.wait(lambda: not camera.publisher.get_subscription_count(), "no subscriber", every=feed)
        assert detector.counts(received)["processed"] == len(camera.results)
        assert not reopens or manager.change("cleanup", "configure")
    assert ids[0] == ids[1] and not ids[1] & ids[2]


def gpu_mib():
    """That of all processes, so no other test may use the GPU meanwhile."""
    used = run("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits").stdout
    return sum(map(int, used.split()))


@pytest.mark.parametrize("has_frames", [True, False])
def test_fifty_cycles_leave_memory_flat(rig, backend, crowd, has_frames):
    camera, manager = rig.camera(), Manager(rig)
    detector = rig.launch(managed=True, backends=[backend], locate="depth")
    manager.connect()
    tasks, used = Path(f"/proc/{detector.popen.pid}"), []
    for _ in range(50):
        assert manager.change("configure", "activate")
        active = gpu_mib() if backend == "tensorrt" else 0
        assert not has_frames or camera.insist(lambda: image(crowd)).detections
        assert manager.change("deactivate", "cleanup")
        counts = [len(list((tasks / kind).iterdir())) for kind in ("task", "fd")]
        used.append((detector.resident_bytes, gpu_mib() if active else 0, *counts))
        assert not active or used[-1][1] < active
    print("bytes, the GPU's MiB, threads and files after 10 and 50 cycles:", used[9], used[-1])
    assert used[-1][0] - used[9][0] < 4e6 and used[-1][1:] == used[9][1:]
    assert rig.node.count_subscribers(f"{rig.namespace}/depth") == 1


def test_without_managed_there_is_no_lifecycle(rig):
    detector = rig.start()
    assert put(detector, managed=True) != [None]
    services = [name for name, _ in rig.node.get_service_names_and_types() if detector.name in name]
    assert services and not any("state" in name or "transition" in name for name in services)
