"""The places where a caller's arrays may lie. Those that this machine lacks are skipped."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import winnow_ops


class NumPyPlace:
    torch_device = "cpu"

    def __init__(self, device):
        self.device = device  # What calls pass as `device`.

    def put(self, array):
        return np.array(array)

    def get(self, result):
        """The result in NumPy, having checked that it is of this place's kind."""
        assert isinstance(result, np.ndarray if np.ndim(result) else np.generic)
        return np.asarray(result)


class TorchPlace:
    def __init__(self, torch, torch_device, device):
        self.torch = torch
        self.torch_device = torch_device
        self.device = device

    def put(self, array):
        return self.torch.from_numpy(np.array(array)).to(self.torch_device)

    def get(self, result):
        assert isinstance(result, self.torch.Tensor)
        assert result.device.type == self.torch_device
        return result.cpu().numpy()


@pytest.fixture(params=["numpy", "torch_cpu", "torch_cuda", "numpy_via_cuda", "torch_cpu_via_cuda"])
def place(request):
    """`put` takes a NumPy array there, and `get` brings a result back. Calls pass `device=place.device`."""
    name = request.param
    device = "cuda" if name.endswith("via_cuda") else None
    if "cuda" in name:
        request.getfixturevalue("gpu" if name.startswith("numpy") else "cuda_torch")
    if name.startswith("numpy"):
        return NumPyPlace(device)
    return TorchPlace(request.getfixturevalue("torch"), "cuda" if name == "torch_cuda" else "cpu", device)


@pytest.fixture(scope="session")
def run_python():
    """Runs a new interpreter that can import this winnow_ops, and gives what it printed."""

    def run(*arguments, **environment):
        paths = [str(Path(winnow_ops.__file__).parents[1]), os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **environment}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True, timeout=120).strip()

    return run
