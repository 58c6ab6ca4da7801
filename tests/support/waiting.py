"""Waiting for a condition, so that no test depends on how fast the machine is."""

import time


def wait_for(condition, what, timeout=120, interval=0.05):
    """Returns the first true value of `condition()`. `what` is a text, or a function giving one."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
