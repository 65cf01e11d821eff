"""Fixtures for all Python tests: real servers, GPUs, sample frames, and fresh virtual environments.

WINNOW_BIN_DIR (default build/bin) holds winnow-server, and WINNOW_TEST_BACKEND (default cpu) is its --backend.
WINNOW_REQUIRE_GPU=1 fails the tests that would be skipped for want of a GPU.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest

import winnow

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = ROOT / os.environ.get("WINNOW_BIN_DIR", "build/bin")
BACKEND = os.environ.get("WINNOW_TEST_BACKEND", "cpu")

# Last, so that a winnow_ops on PYTHONPATH comes first.
sys.path.append(str(ROOT / "build/python"))

# Or else a thread of ONNX Runtime's reports to its makers, and through any proxy that a test has set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Only ends a test that hangs; nothing is expected to take this long.
PATIENCE_SECONDS = 120


class Server:
    """A winnow-server on loopback. `target` and `metrics_target` are its addresses."""

    def __init__(
        self, log: Path, *flags: str, listen: str = "127.0.0.1:0", metrics_listen: str = "127.0.0.1:0"
    ) -> None:
        program = BIN_DIR / "winnow-server"
        if not program.exists():
            pytest.fail(f"{program} is missing; build it, or set WINNOW_BIN_DIR", pytrace=False)
        command = [program, "--listen", listen, "--metrics-listen", metrics_listen, "--backend", BACKEND]
        # Every flag is also read from the environment, where a developer may have left one.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WINNOW_")}
        self.log = log
        self._expected_status = 0
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*command, "--log-format", "json", *flags], stdout=output, stderr=output, env=environment
            )
        try:
            self.target, self.metrics_target = self._wait_until_ready()
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    def stop(self) -> None:
        """Also fails if the server has crashed. May be called again."""
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
        assert status == self._expected_status, f"winnow-server exited with {status}:\n{self.log.read_text()}"

    def kill(self) -> None:
        """Ends it as a crash would."""
        self._expected_status = -signal.SIGKILL
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, but it reads and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _wait_until_ready(self) -> tuple[str, str]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            # The comma or the closing quote shows that the address is whole.
            if ready := re.search(r'ready: gRPC on (\S+), metrics on ([\d.:]+|off)[,"]', self.log.read_text()):
                return ready[1], ready[2]
            time.sleep(0.01)
        pytest.fail(f"winnow-server did not become ready:\n{self.log.read_text()}", pytrace=False)


class Venv:
    """An empty virtual environment, from which the checkout cannot be imported."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / "bin/python"
        _run(sys.executable, "-m", "venv", folder, cwd=folder)

    def pip(self, *arguments: str | Path) -> str:
        return _run(self.python, "-m", "pip", "--disable-pip-version-check", *arguments, cwd=self.folder)

    def build_wheel(self, source: Path, *arguments: str) -> Path:
        """Builds in isolation and installs nothing. `arguments` go to `pip wheel`."""
        self.pip("wheel", "--no-deps", "--wheel-dir", self.folder / "wheels", *arguments, source)
        (wheel,) = (self.folder / "wheels").iterdir()
        return wheel

    def run(self, code: str, *arguments: str) -> str:
        """Runs Python code and gives what it printed."""
        return _run(self.python, "-I", "-c", code, *arguments, cwd=self.folder)


def _run(*command: str | Path, cwd: Path) -> str:
    # A git hook sets GIT_DIR and its like, which would point git at the real checkout.
    hidden = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="session")
def repo_root() -> Path:
    return ROOT


@pytest.fixture(scope="session")
def backend() -> str:
    """The --backend of every server that the fixtures start."""
    return BACKEND


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """A server with default limits, which all tests share."""
    running = Server(tmp_path_factory.mktemp("server") / "log")
    yield running
    running.stop()


@pytest.fixture
def start_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    """`start_server("--max-rank", "2")` gives a server that lives until the test ends."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags: str, **options: str) -> Server:
            running = Server(tmp_path_factory.mktemp("server") / "log", *flags, **options)
            cleanup.callback(running.stop)
            return running

        yield start


@pytest.fixture
def client(server):
    with winnow.Client(server.target, timeout=120) as connected:
        yield connected


@pytest.fixture
def dead_target():
    """An address that refuses connections, and that nothing else can take during the test."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def _no_gpu(reason):
    if os.environ.get("WINNOW_REQUIRE_GPU") == "1":
        pytest.fail(f"WINNOW_REQUIRE_GPU is set, but {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def gpu():
    """For tests in which winnow_ops uses a GPU."""
    import winnow_ops

    info = winnow_ops.build_info()
    if "device" not in info:
        _no_gpu(f"CUDA is {info['cuda']}")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cuda_torch(gpu):
    """torch, where both it and winnow_ops can use a GPU."""
    try:
        import torch
    except ImportError:
        _no_gpu("torch is missing")
    if not torch.cuda.is_available():
        _no_gpu("torch cannot use the GPU")
    return torch


@pytest.fixture
def pair():
    """Boxes and scores of two objects, the first seen twice. Rows 0 and 2 are kept."""
    return np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]]), np.float32([9, 8, 7])


@pytest.fixture
def scene():
    """`scene(seed, n)` gives boxes clustered round objects, distinct scores, and five classes."""

    def make(seed, n):
        random = np.random.default_rng(seed)
        objects = np.hstack([random.uniform(100, 900, (n // 8 + 1, 2)), random.uniform(20, 120, (n // 8 + 1, 2))])
        seen = objects[random.integers(len(objects), size=n)] + random.uniform(-9, 9, (n, 4))
        boxes = np.hstack([seen[:, :2] - seen[:, 2:] / 2, seen[:, :2] + seen[:, 2:] / 2])
        return np.float32(boxes), np.float32((random.permutation(n) + 1) / (n + 1)), random.integers(5, size=n)

    return make


@pytest.fixture
def fresh_venv(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Venv]:
    folder = tmp_path_factory.mktemp("venv")
    yield Venv(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def source_repo(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A git repository of the working tree as it is now, so that packaging tests see uncommitted changes too."""
    if shutil.which("git") is None or not (ROOT / ".git").exists():
        pytest.skip("needs git and a git checkout")
    copy = tmp_path_factory.mktemp("source")
    for name in _run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    _run("git", "init", cwd=copy)
    _run("git", "add", ".", cwd=copy)
    _run("git", *identity, "commit", "--message", "Snapshot", cwd=copy)
    return copy
