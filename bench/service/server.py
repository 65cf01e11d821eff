"""A server process on loopback."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .programs import PATIENCE_SECONDS, ROOT, environment, program
from .scrape import Scrape

_READY = r"ready: (gRPC on .*?)(?:\"\})?\n"
_Self = TypeVar("_Self")
_ANY_PORT = "127.0.0.1:0"


class Server:
    """Starts at once, and is waited for when an address is first needed. Leaving a `with` block kills it."""

    def __init__(self, command: Sequence[object], variables: Mapping[str, str] | None = None) -> None:
        variables = {**environment(), **(variables or {})}
        with tempfile.NamedTemporaryFile(prefix="winnow-log-", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=ROOT, env=variables)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self._log.unlink()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def await_log(self, pattern: str, seconds: float = PATIENCE_SECONDS) -> re.Match[str]:
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, self.log())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not become ready: {self.log()[-2000:]}")
            time.sleep(0.01)
        return found

    @cached_property
    def addresses(self) -> dict[str, str]:
        """By what the log calls them: gRPC, metrics and health."""
        return dict(re.findall(r"(\w+) on ([^\s,]+)", self.await_log(_READY)[1]))

    @property
    def target(self) -> str:
        return self.addresses["gRPC"]

    def scrape(self) -> Scrape:
        return Scrape.of(self.addresses["metrics"])

    def await_gain(self, earlier: Scrape, name: str, least: float, **labels: str) -> Scrape:
        """Waits until a metric has risen by `least`, which shows that a load has really begun."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (now := self.scrape()).gain(earlier, name, **labels) < least:
            if time.monotonic() > deadline:
                raise TimeoutError(f"winnow_{name}{labels} did not rise by {least}")
            time.sleep(0.02)
        return now

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self) -> float:
        after_name = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = after_name[11:13]
        return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def _command(backend: str, name: str, listen: str, metrics: str) -> list[object]:
    return [program(name), "--backend", backend, "--listen", listen, "--metrics-listen", metrics]


def winnow_server(
    backend: str, *flags: object, name: str = "winnow-server", listen: str = _ANY_PORT, metrics: str = _ANY_PORT
) -> Server:
    return Server([*_command(backend, name, listen, metrics), *flags])


class SharingServer(Server):
    """A winnow-server that takes shared memory at `socket`."""

    def __init__(self, backend: str, *flags: object) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="winnow-")
        self.socket = f"{self._folder.name}/memory.sock"
        command = _command(backend, "winnow-server", _ANY_PORT, _ANY_PORT)
        super().__init__([*command, "--shared-memory-listen", self.socket, *flags])

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._folder.cleanup()


def python_server(device: str) -> Server:
    return Server([sys.executable, "-m", "bench.service.python_server", device])
