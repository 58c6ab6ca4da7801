"""A ROS domain that no other test run uses, with its traffic kept on this machine."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

# Above 101, a domain's ports fall in Linux's ephemeral range. Low ones are what robots use.
DOMAINS = range(40, 101)


def loopback():
    """The variables that keep discovery and data on the loopback interface."""
    if os.environ.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}


@contextlib.contextmanager
def private_domain():
    """Yields the variables for a domain, which stays locked against other runs meanwhile."""
    for domain in DOMAINS:
        path = Path(tempfile.gettempdir()) / f"trt_detector-{os.getuid()}-domain-{domain}.lock"
        with path.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield {"ROS_DOMAIN_ID": str(domain), **loopback()}
            return
    raise RuntimeError(f"every ROS domain from {DOMAINS[0]} to {DOMAINS[-1]} is in use by a test")
