"""How late the answers to a camera come while the node builds another model and changes to it.

python3 benches/ros_model_change.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rcl_interfaces.msg import Parameter, ParameterType, ParameterValue
from rcl_interfaces.srv import SetParameters
from rclpy.qos import qos_profile_action_status_default as LATCHED
from vision_msgs.msg import VisionInfo

import ros_common

LONGEST_CHANGE_S = 1800


def main() -> None:
    parser = ros_common.parser(__doc__)
    parser.add_argument("--other", type=Path, help="the model to change to; yolov4-tiny.cfg")
    parser.add_argument("--size", type=int, nargs=2, default=[1280, 720])
    args = parser.parse_args()
    other = args.other or args.model.with_name("yolov4-tiny.cfg")
    frames = ros_common.frames(args.photos, args.size[0], args.size[1], 16)

    with ros_common.private_domain(args.profile), tempfile.TemporaryDirectory() as cache:
        client = ros_common.Client("change_bench")
        route = ros_common.Route(client, "")
        infos: list[Any] = []
        client.node.create_subscription(VisionInfo, "vision_info", infos.append, LATCHED)
        setter = client.node.create_client(SetParameters, "detector/set_parameters")

        def change_to(model: Path) -> list[float]:
            """Streams from the request until two seconds after the new model has taken over."""
            value = ParameterValue(type=ParameterType.PARAMETER_STRING, string_value=str(model))
            parameter = Parameter(name="model", value=value)
            setter.call_async(SetParameters.Request(parameters=[parameter]))
            end = LONGEST_CHANGE_S * args.rate

            def goes_on(sent: int) -> bool:
                nonlocal end
                if str(model) in infos[-1].method:
                    end = min(end, sent + 2 * args.rate)
                return bool(sent < end)

            taken = route.stream(frames, args.rate, goes_on)
            if str(model) not in infos[-1].method:
                raise SystemExit(f"the node did not change to {model}")
            return taken

        with ros_common.running(ros_common.detector(args, f"engine_cache:={cache}")) as process:
            state = client.diagnostics(process)["state"]
            print(f"{args.model.name} on {state['backend']} ({state['hardware']})")
            route.first_answer(frames[0], args.rate)
            client.wait(lambda: infos and setter.service_is_ready(), 10)
            times = {
                "no change": route.stream(frames, args.rate, lambda sent: sent < 5 * args.rate),
                f"to {other.name}, not cached": change_to(other),
                f"back to {args.model.name}, cached": change_to(args.model),
            }
            counts = client.diagnostics(process)["camera"]
    for name, taken in times.items():
        answered = [one for one in taken if np.isfinite(one)]
        median, worst = np.percentile(answered, [50, 100])
        print(f"{name}: {len(answered)} of {len(taken)} answered")
        print(f"  p50 {median:.1f} ms, worst {worst:.1f} ms")
    print({key: counts[key] for key in ("received", "processed", "dropped", "rejected")})


if __name__ == "__main__":
    main()
