"""What a bag costs to read, in bytes and in memory, stays in proportion to it."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import bags

np = bags.np


@pytest.fixture
def cost(cli, model, tmp_path):
    """Runs `detect`, and gives its lines, the bytes that it read, and its peak memory in bytes."""

    def cost(bag, *flags):
        words, peak = ["detect", "--model", model, "--backends=cpu", bag, *flags], 0
        with open(tmp_path / "lines", "w") as lines:
            process = cli.start(*words, stdout=lines, stderr=subprocess.DEVNULL)
        own = Path(f"/proc/{process.pid}")
        # The process is not reaped yet, so its counters are still there.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            found = re.findall(r"VmHWM:\s*(\d+)", (own / "status").read_text())
            peak = max([peak, *map(int, found)])
            time.sleep(0.002)
        read = int(re.search(r"rchar: (\d+)", (own / "io").read_text())[1])
        assert process.wait() == 0
        return (tmp_path / "lines").read_text(), read, peak * 1024

    return cost


def test_a_thousand_cameras_do_not_read_the_bag_a_thousand_times(cost, tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    entries = [bags.raw(f"/camera{at}/image", bags.stamp(0), pixels) for at in range(1000)]
    bag = bags.write_mcap(tmp_path / "many.mcap", entries, "none", chunk_size=1 << 20)
    lines, read, _ = cost(bag)
    assert lines.count("\n") == 1000 and read < 4 * bag.stat().st_size


@pytest.mark.parametrize("form", ["another topic", "the camera's topic", "a compressed file"])
def test_a_message_at_time_0_in_each_chunk_leaves_memory_flat_and_the_order_right(
    cost, tmp_path, form
):
    topic, peaks = "/other/image" if form == "another topic" else "/front/image", []
    for count in (20, 120):
        entries = []
        for at in range(count):
            entries.append(bags.raw(topic, at, np.zeros((8, 8, 3), np.uint8), delay=-at))
            entries.append(
                bags.raw("/front/image", bags.stamp(at), np.zeros((600, 600, 3), np.uint8))
            )
        bag = bags.write_mcap(tmp_path / "a.mcap", entries, chunk_size=1 << 20)
        if form == "a compressed file":
            bag.write_bytes(pytest.importorskip("zstandard").compress(bag.read_bytes()))
        lines, _, peak = cost(bag, "--topic=/front/image", "--every=10")
        early = [*range(count)] if topic == "/front/image" else []
        stamps = [*early, *map(bags.stamp, range(count))][::10]
        assert [int(stamp) for stamp in re.findall(r'"stamp_ns":(\d+)', lines)] == stamps
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 25e6, "the further frames are 108 MB"
