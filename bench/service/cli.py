"""Measures winnow-server over loopback, with winnow-loadgen and from Python, and checks the answers.

The programs are in WINNOW_BIN_DIR (default build/bin). Exits with 1 on a wrong answer or a failure. A missed target is
only shown, and so is the lack of a GPU, unless WINNOW_REQUIRE_GPU=1.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..peers import machine
from ..peers.measure import TURNS
from . import batching, busy_gpu, churn, idle, masks, overload, python_client, routing, shared_memory, soak, targets
from .programs import environment, program
from .race import Runs
from .release import local as release_local
from .release import served as release_served
from .report import FAILED, Report
from .server import winnow_server
from .settings import Settings
from .triton import compare as triton

_SECTIONS: dict[str, Callable[[Settings, Report], None]] = {
    "targets": targets.run,
    "python": python_client.run,
    "shared": shared_memory.run,
    "masks": masks.run,
    "busy": busy_gpu.run,
    "triton": triton.run,
    "batching": batching.run,
    "routing": routing.run,
    "shared-routing": partial(routing.run, by_reference=True),
    "overload": overload.run,
    "soak": soak.run,
    "churn": churn.run,
    "idle": idle.run,
    "release-local": release_local.run,
    "release-server": release_served.run,
}
_DEFAULT_SECTIONS = ["targets", "python", "shared", "masks", "busy", "triton", "batching", "routing", "idle"]


def _folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return Path(name).resolve()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench.service", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--sections", nargs="+", choices=list(_SECTIONS), default=_DEFAULT_SECTIONS, help="what to measure, in order")
    add(
        "--backend",
        choices=["auto", "cuda", "cpu"],
        default="auto",
        help="of the server in targets, python, shared and idle; "
        "busy, batching, soak and churn use cuda unless this is cpu",
    )
    add("--seconds", type=float, default=2, help="for each figure of targets; other sections take up to that")
    add("--connections", type=int, default=4, help="that the callers of a closed loop share")
    add(
        "--python-processes",
        type=int,
        default=8,
        help="of the Python server on the CPU; in triton, the callers and the model's instances",
    )
    add("--overload-seconds", type=float, default=60, help="how long the overload lasts")
    add("--soak-calls", type=int, default=1_000_000, help="how long the soak lasts")
    add("--soak-clients", type=int, default=100, help="how many come and go in churn, the soak of shared memory")
    add(
        "--release",
        type=_folder,
        metavar="DIR",
        help="a checkout of an earlier Winnow, after its `make build`, for the python and release sections",
    )
    add("--triton", type=_folder, metavar="DIR", help="where bench/service/triton/install has put Triton")
    add("--out", type=Path, metavar="DIR", help="write service.md and service.json there")
    return parser


def _server_info(backend: str) -> Any:
    with winnow_server(backend) as server:
        command = [str(program("winnow")), "info", "--json", "--server", server.target]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=environment(), check=True).stdout)


def _facts(info: Any, settings: Settings) -> dict[str, str]:
    peers = ", ".join(f"{name} {machine.version_text([name])}" for name in ("numpy", "torch", "torchvision", "grpcio"))
    return {
        "CPU": f"{machine.cpu_text()}, {os.cpu_count()} logical cores",
        "GPU": machine.gpu_text(),
        "Winnow": f"{info['version']} with `--backend {settings.backend}`: {info['backend_note']}",
        "Peers": f"{peers}, on Python {platform.python_version()}",
        "Method": f"loopback; `--seconds {settings.seconds:g} --connections {settings.connections}`; "
        f"throughput and latency are medians of {TURNS} turns with a seed each, except in routing and python",
    }


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    amounts = {
        name: getattr(options, name)
        for name in ("seconds", "connections", "python_processes", "overload_seconds", "soak_calls", "soak_clients")
    }
    for name, amount in amounts.items():
        if not amount > 0:
            parser.error(f"--{name.replace('_', '-')} must be above 0")
    for package in ("client/python/src/winnow", "build/python/winnow_ops"):
        if options.release and not (options.release / package).is_dir():  # Today's would be timed instead.
            parser.error(f"{options.release} has no {package}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # Unwinding ends the servers.

    try:
        info = _server_info(options.backend)
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        sys.exit(f"cannot run Winnow: {error}")
    has_gpu = info["backend"] == "cuda"
    settings = Settings(options.backend, has_gpu, release=options.release, triton=options.triton, **amounts)
    if os.environ.get("WINNOW_REQUIRE_GPU") == "1" and not settings.has_gpu:
        sys.exit(f"WINNOW_REQUIRE_GPU is set, but {info['backend_note']}")

    report = Report(_facts(info, settings), options.out)
    for name in options.sections:
        section = Runs(name)
        with section.recording_errors():
            _SECTIONS[name](settings, report)
        if section.problem:
            report.table(f"The {name} section", "It did not run to its end.", "Section")
            report.row(name, runs=[section])
    report.finish()
    return int(report.verdicts[FAILED] > 0)
