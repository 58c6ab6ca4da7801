"""Limits for a command that is given oversized input. Pass one as its `preexec_fn`."""

import resource


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def cap_memory_and_time():
    cap_memory()
    # Processor time, which a busy machine does not stretch.
    resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
