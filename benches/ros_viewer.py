"""What a slow viewer of `annotated`, in a process of its own, costs a subscriber of `detections`.

python3 benches/ros_viewer.py
"""

import contextlib
import sys

import numpy as np

import ros_common

VIEWER = """
import time, rclpy
from sensor_msgs.msg import Image
rclpy.init()
node, seen = rclpy.create_node("viewer"), []
node.create_subscription(Image, "annotated", lambda _: seen.append(time.sleep(0.2)), 10)
try:
    rclpy.spin(node)
except (KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
    print("the viewer got", len(seen), "pictures")
"""


def main() -> None:
    parser = ros_common.parser(__doc__)
    parser.set_defaults(profile="", rate=20)
    parser.add_argument("--frames", type=int, default=300, help="for each turn")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--size", type=int, nargs=2, default=[426, 640])
    parser.add_argument("--encoding", choices=["rgb8", "mono8"], default="rgb8")
    args = parser.parse_args()
    frames = ros_common.frames(args.photos, args.size[0], args.size[1], 16)
    for frame in frames if args.encoding == "mono8" else []:
        frame.data, frame.encoding, frame.step = frame.data[1::3], "mono8", frame.width

    with ros_common.private_domain(args.profile):
        client = ros_common.Client("viewer_bench")
        route = ros_common.Route(client, "")
        times: dict[str, list[float]] = {"no viewer": [], "slow viewer": []}
        with ros_common.running(ros_common.detector(args)) as process:
            state = client.diagnostics(process)["state"]
            print(f"{args.model.name} on {state['backend']} ({state['hardware']})")
            route.first_answer(frames[0], args.rate)
            for name in [*times] * args.turns:
                with contextlib.ExitStack() as stack:
                    if name == "slow viewer":
                        stack.enter_context(ros_common.running([sys.executable, "-c", VIEWER]))
                    # The viewer gets the time to start and to connect.
                    route.stream(frames, args.rate, lambda sent: sent < 4 * args.rate)
                    times[name] += route.stream(frames, args.rate, lambda sent: sent < args.frames)
    print(f"{'ms':14}{'p50':>8}{'p99':>8}{'worst':>8}{'unanswered':>12}")
    for name, taken in times.items():
        answered = [one for one in taken if np.isfinite(one)]
        figures = "".join(f"{one:8.1f}" for one in np.percentile(answered, [50, 99, 100]))
        print(f"{name:14}{figures}{len(taken) - len(answered):6} of {len(taken)}")


if __name__ == "__main__":
    main()
