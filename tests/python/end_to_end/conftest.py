"""Fixtures for tests of the built programs as processes.

These need more of a server than the shared fixtures give (other programs, other addresses, deaths), so they borrow the
service benchmark's. WINNOW_REQUIRE_GPU=1 makes the lack of a GPU a failure.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[3]))  # The benchmark is not installed.

from bench.service.loadgen import Load
from bench.service.programs import PATIENCE_SECONDS, environment, program
from bench.service.server import winnow_server


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup, backend):
    """`serve(*flags)` gives a server that is ready, and is killed when the test ends."""

    def start(*flags, backend=backend, **options):
        started = cleanup.enter_context(winnow_server(backend, *flags, **options))
        assert started.target
        return started

    return start


@pytest.fixture
def refusal(run):
    """What a server that must not start has to say."""

    def start(*flags, status=1, **variables):
        defaults = {"WINNOW_LISTEN": "127.0.0.1:0", "WINNOW_METRICS_LISTEN": "off", "WINNOW_BACKEND": "cpu"}
        done = run("winnow-server", *flags, **{**defaults, **variables})
        assert done.returncode == status, done.stderr
        assert "ready:" not in done.stderr
        return done.stderr

    return start


@pytest.fixture
def load(cleanup):
    """`load(target, duration=1, ...)` starts a winnow-loadgen whose every call counts."""
    return lambda target, **flags: cleanup.enter_context(Load(target, **{"warmup": 0, **flags}))


@pytest.fixture(scope="session")
def run():
    """`run("winnow", "info")` runs a built program to its end. Keywords are environment variables."""

    def run_program(name, *arguments, stdin="", **variables):
        command = [program(name), *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        return subprocess.run(command, input=stdin, env={**environment(), **variables}, check=False, **options)

    return run_program


class Command:
    """Runs a subcommand of winnow on a file that holds text, bytes or an array."""

    def __init__(self, run, target, path):
        self._run, self.target, self._path = run, target, path

    def run(self, subcommand, content, flags=""):
        with self._path.open("wb") as file:
            if isinstance(content, np.ndarray):
                np.save(file, content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
        return self._run("winnow", subcommand, self._path, "--server", self.target, *flags.split())

    def output(self, subcommand, content, flags=""):
        done = self.run(subcommand, content, flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, subcommand, content, flags=""):
        return json.loads(self.output(subcommand, content, f"{flags} --json"))

    def refusal(self, subcommand, content, flags=""):
        """The message, without the file's path, in which the test's name appears."""
        done = self.run(subcommand, content, flags)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr.replace(str(self._path), "FILE")


@pytest.fixture
def command(run, server, tmp_path):
    return Command(run, server.target, tmp_path / "input")


@pytest.fixture(scope="session")
def pair_csv(tmp_path_factory):
    """Two objects, the first seen twice. Rows 0 and 2 are kept."""
    path = tmp_path_factory.mktemp("boxes") / "pair.csv"
    path.write_text("x1,y1,x2,y2,score\n0,0,10,10,0.9\n1,0,11,10,0.8\n50,50,60,60,0.7\n")
    return path


@pytest.fixture(scope="session")
def gpu():
    with winnow_server("auto") as probe:
        if probe.scrape().total("gpu_up") == 0:
            give_up = pytest.fail if os.environ.get("WINNOW_REQUIRE_GPU") == "1" else pytest.skip
            give_up(f"needs a GPU: {probe.log().splitlines()[0]}")
