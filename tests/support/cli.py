"""Running `trt_detector` as a user does, and reading what it prints."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Run:
    """A finished command."""

    code: int
    stdout: str
    stderr: str

    @property
    def lines(self):
        """Standard output as JSON Lines."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def json(self):
        """Standard output as one JSON value."""
        return json.loads(self.stdout)


def environment(changes=None):
    """This process's environment with `changes` applied; a value of None removes a variable."""
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, check=0, env=None, timeout=600, **options):
    """Runs any command. It must not panic, and must exit with `check` unless that is None."""
    words = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        words,
        env=environment(env),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    account = f"{' '.join(words)}\nexit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr}"
    assert "panicked at" not in done.stderr, account
    assert check is None or done.returncode == check, account
    return Run(done.returncode, done.stdout, done.stderr)


@dataclass
class Cli:
    """One `trt_detector` executable. Call it with its arguments and the options of `run`."""

    path: Path

    def __call__(self, *arguments, **options):
        return run(self.path, *arguments, **options)

    @property
    def env(self):
        """The environment that a command gets by default."""
        return environment()

    def detect(self, model: object, *arguments: object, **options: Any) -> Any:
        """The parsed lines of `detect`, one for each frame."""
        return self("detect", "--model", model, *arguments, **options).lines

    def start(self, *arguments, env=None, **options):
        """Starts a command in the background, with its output piped. The caller ends it."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [str(word) for word in (self.path, *arguments)]
        return subprocess.Popen(words, env=environment(env), text=True, **{**pipes, **options})
