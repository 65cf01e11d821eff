"""A tritonserver on loopback, with the model of model.py under several set-ups."""

import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..programs import PATIENCE_SECONDS, ROOT
from ..server import Server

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
def triton_server(installation: Path, models: Mapping[str, str]) -> Iterator[str]:
    """Gives the gRPC address. `models` has each model's name and set-up."""
    triton, port = installation / "server/pytriton/tritonserver", _free_port()
    # The backend embeds this interpreter. It ignores PYTHONPATH, and its own NumPy must come before this one's.
    variables = {"PYTHONHOME": sys.base_prefix, "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    folders = [str(triton / "backends/python"), str(ROOT), *sys.path]
    loader = f"import sys\nsys.path[:0] = {folders!r}\nfrom {__package__}.model import TritonPythonModel\n"
    with tempfile.TemporaryDirectory(prefix="winnow-triton-") as repository:
        for name, scheduling in models.items():
            Path(repository, name, "1").mkdir(parents=True)
            Path(repository, name, "config.pbtxt").write_text(_CONFIG + scheduling)
            Path(repository, name, "1/model.py").write_text(loader)
        command = [
            triton / "bin/tritonserver",
            f"--model-repository={repository}",
            f"--backend-directory={triton / 'backends'}",
            "--disable-auto-complete-config",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={port}",
            "--allow-http=false",
            "--allow-metrics=false",
        ]
        with Server(command, variables) as server:
            try:
                server.await_log("Started GRPCInferenceService", 5 * PATIENCE_SECONDS)  # Each instance imports torch.
                yield f"127.0.0.1:{port}"
            finally:
                server.process.terminate()  # Killed, it would leave its files in /dev/shm.
                server.process.wait(PATIENCE_SECONDS)
