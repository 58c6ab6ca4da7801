"""What the installation tests share: a machine with nothing set up, and doctor's report."""

import re

from support import REPO, machine

# The changes to the environment that take ROS and every hint about libraries away.
BARE = dict.fromkeys(
    [
        *("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH", "ROS_DISTRO", "LD_LIBRARY_PATH", "PYTHONPATH"),
        *("TRT_DETECTOR_HOME", "ORT_DYLIB_PATH", "TENSORRT_INCLUDE_DIR", "TENSORRT_LIB_DIR"),
    ]
)
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": None, "CARGO_NET_OFFLINE": "true"}
TARGET_DIR = machine.BINARIES.parent
VERSION = re.search(r'^version = "(.*)"', (REPO / "Cargo.toml").read_text(), re.M)[1]


def at_home(home, **more):
    """A bare environment whose libraries are in `home`."""
    return {**BARE, "TRT_DETECTOR_HOME": home, **more}


def doctor(cli, env):
    """For each piece in the report, its state and the text about it."""
    report = cli("doctor", env=env).stdout
    rows = re.findall(r"^(ok|missing|broken) +(\S+(?: \S+)*?)  +(.*(?:\n {9}.*)*)", report, re.M)
    return {piece: (state, text) for state, piece, text in rows} | {
        "summary": report.splitlines()[-1]
    }
