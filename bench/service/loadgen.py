"""Runs winnow-loadgen and reads its report."""

import json
import math
import subprocess
from dataclasses import dataclass
from typing import Any

from .programs import PATIENCE_SECONDS, environment, program
from .race import Runs


@dataclass(frozen=True)
class Outcome:
    exit_status: int
    report: dict[str, Any]  # Its JSON.
    complaint: str  # Why the status is not 0.

    def checked(self) -> dict[str, Any]:
        if self.exit_status != 0:
            raise RuntimeError(self.complaint)
        if self.report["calls"] == 0:
            raise RuntimeError("the run was too short for one call after its warm-up")
        return self.report


class Load:
    """A winnow-loadgen that is running. Leaving a `with` block kills it.

    `generator` names another build of it. Each further keyword is a flag:
    `max_attempts=1` is `--max-attempts 1`, and `stream=True` is `--stream`.
    """

    def __init__(self, target: str, *, duration: float, generator: object = "winnow-loadgen", **flags: object) -> None:
        command = [str(program(str(generator))), "--json", "--server", target, "--duration", str(duration)]
        for name, value in flags.items():
            if value is not False:
                command += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        self._patience_seconds = 2 * duration + PATIENCE_SECONDS
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=environment())

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self.kill()

    def kill(self) -> None:
        self._process.kill()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def finish(self) -> Outcome:
        output, errors = self._process.communicate(timeout=self._patience_seconds)
        status = self._process.returncode
        last_line = errors.strip().rpartition("\n")[2]
        complaint = f"exit status {status}: {last_line}" if status else ""
        if not output:
            raise RuntimeError(f"winnow-loadgen gave no report; {complaint}")
        return Outcome(status, json.loads(output), complaint)


def run_load(target: str, *, duration: float, **flags: object) -> Outcome:
    with Load(target, duration=duration, **flags) as load:
        return load.finish()


def gpu_share(runs: Runs) -> float:
    """Of the calls in reports of winnow-loadgen, over all turns."""
    on_gpu = sum(figures["backends"]["cuda"] for figures in runs.figures)
    return math.nan if runs.problem else on_gpu / max(runs.total("calls"), 1)
