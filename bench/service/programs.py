"""Where the built programs are, and the environment that they run in."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHON_CLIENT = ROOT / "client/python/src"

# Only ends a wait for a program that hangs; nothing is expected to take this long.
PATIENCE_SECONDS = 60


def program(name: str) -> Path:
    return ROOT / os.environ.get("WINNOW_BIN_DIR", "build/bin") / name


def environment() -> dict[str, str]:
    """This process's, less any flags that were left in it as WINNOW_*."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WINNOW_")}
