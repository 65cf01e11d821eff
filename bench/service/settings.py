"""What the command line and the machine decide for every section."""

from dataclasses import dataclass
from pathlib import Path

from ..peers.libraries import UnavailableError

CALLERS = 32
WAYS = {"unary": False, "stream": True}  # With the load generator's `stream` flag for each.


@dataclass(frozen=True)
class Settings:
    backend: str
    has_gpu: bool
    seconds: float
    connections: int
    python_processes: int
    overload_seconds: float
    soak_calls: int
    soak_clients: int
    release: Path | None
    triton: Path | None

    def require_gpu(self) -> None:
        if not self.has_gpu:
            raise UnavailableError("no GPU is in use")

    def require_release(self) -> Path:
        if not self.release:
            raise UnavailableError("needs --release")
        return self.release

    def gpu_backend(self) -> str:
        """For sections about the GPU: cuda, unless --backend cpu asks to try them without one."""
        if self.backend == "cpu":
            return "cpu"
        self.require_gpu()
        return "cuda"
