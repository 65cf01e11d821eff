"""A tritonserver on loopback, with any models, or with that of model.py under several set-ups."""

import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..programs import PATIENCE_SECONDS, ROOT
from ..server import Server

_TRITON = "server/pytriton/tritonserver"
_CONFIG = """
backend: "python"
max_batch_size: 8
input [
  {name: "head", data_type: TYPE_FP32, dims: [84, -1], optional: true},
  {name: "boxes", data_type: TYPE_FP32, dims: [-1, 4], optional: true},
  {name: "scores", data_type: TYPE_FP32, dims: [-1], optional: true}
]
output [
  {name: "kept_indices", data_type: TYPE_INT64, dims: [-1]},
  {name: "kept_boxes", data_type: TYPE_FP32, dims: [-1, 4]},
  {name: "kept_scores", data_type: TYPE_FP32, dims: [-1]},
  {name: "kept_classes", data_type: TYPE_INT64, dims: [-1]}
]
"""


def set_up(instances: int, *, batching: bool = False) -> str:
    """The part of a model's configuration that decides how it is scheduled."""
    return f"instance_group [{{count: {instances}, kind: KIND_CPU}}]\n" + ("dynamic_batching {}\n" if batching else "")


def _free_port() -> int:
    """Triton does not say which port it got for port 0."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def serving(installation: Path, repository: Path, *flags: str) -> Iterator[tuple[Server, str]]:
    """Gives the server and its gRPC address. The backend embeds this interpreter, without its venv."""
    triton, port = installation / _TRITON, _free_port()
    command = [
        triton / "bin/tritonserver",
        f"--model-repository={repository}",
        f"--backend-directory={triton / 'backends'}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
        *flags,
    ]
    variables = {"PYTHONHOME": sys.base_prefix, "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    with Server(command, variables) as server:
        try:
            server.await_log("Started GRPCInferenceService", 5 * PATIENCE_SECONDS)  # Each instance may import torch.
            yield server, f"127.0.0.1:{port}"
        finally:
            server.process.terminate()  # Killed, it would leave its files in /dev/shm.
            server.process.wait(PATIENCE_SECONDS)


@contextmanager
def triton_server(installation: Path, models: Mapping[str, str]) -> Iterator[str]:
    """Gives the gRPC address. `models` has each model's name and set-up."""
    # The backend ignores PYTHONPATH, and its own NumPy must come before this interpreter's.
    folders = [str(installation / _TRITON / "backends/python"), str(ROOT), *sys.path]
    loader = f"import sys\nsys.path[:0] = {folders!r}\nfrom {__package__}.model import TritonPythonModel\n"
    with tempfile.TemporaryDirectory(prefix="winnow-triton-") as repository:
        for name, scheduling in models.items():
            Path(repository, name, "1").mkdir(parents=True)
            Path(repository, name, "config.pbtxt").write_text(_CONFIG + scheduling)
            Path(repository, name, "1/model.py").write_text(loader)
        with serving(installation, Path(repository), "--disable-auto-complete-config") as (_, address):
            yield address
