"""What the test areas share: running the binaries, comparing results, independent oracles."""

from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
