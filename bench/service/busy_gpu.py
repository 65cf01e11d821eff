"""Whether `--backend auto` follows the better backend as another process takes the GPU and leaves it again."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from ..peers.libraries import require
from ..peers.measure import TURNS
from .loadgen import gpu_share, run_load
from .race import WARMUP_SECONDS, Figures, Runs, race
from .report import Report, microseconds, number
from .server import Server, winnow_server
from .settings import Settings

_WORKLOADS = "detector-2000", "detector-8400"
_RATE = 300
_MOST_RATIO = 1.2
_NOTICE_SECONDS = 0.7  # The server learns that the GPU is shared, or free again, only from its own traffic.


def _turn(server: Server, workload: str, seconds: float, warmup: float, seed: int) -> Figures:
    flags = {"workload": workload, "rate": _RATE, "arrivals": "constant", "connections": 1, "variants": 4}
    figures = run_load(server.target, duration=seconds, warmup=warmup, seed=seed, **flags).checked()
    scrape = server.scrape()
    return {**figures, "gpu_shared": scrape.total("gpu_shared"), "gpu_wait_seconds": scrape.total("gpu_wait_seconds")}


def _phase(report: Report, phase: str, servers: Mapping[str, Server], seconds: float) -> None:
    for workload in _WORKLOADS:
        runs = race(
            {
                name: partial(_turn, server, workload, seconds, _NOTICE_SECONDS if name == "auto" else WARMUP_SECONDS)
                for name, server in servers.items()
            }
        )
        p50 = {name: each.median("latency_seconds", "p50") for name, each in runs.items()}
        ratio = p50["auto"] / min(p50["cpu"], p50["cuda"])
        report.row(
            f"{workload}, {phase}",
            *map(microseconds, p50.values()),
            number(100 * gpu_share(runs["auto"]), 0, "%"),
            " ".join(number(figures["gpu_shared"]) for figures in runs["auto"].figures),
            microseconds(runs["auto"].median("gpu_wait_seconds")),
            number(ratio, 2, "x"),
            f"at most {_MOST_RATIO}x",
            runs=list(runs.values()),
            met=ratio <= _MOST_RATIO,
        )


def run(settings: Settings, report: Report) -> None:
    device, seconds = settings.gpu_backend(), settings.seconds * 0.75 / TURNS
    require("torchvision")
    legend = (
        f"Microseconds at p50 for {_RATE} evenly paced unary calls a second. The GPU is busy while another process "
        f"runs ResNet-50. `auto` has {_NOTICE_SECONDS} s of calls before each turn, and its gauges are read after "
        "each. The ratio is its time over the better backend's."
    )
    gauges = "`winnow_gpu_shared`", "GPU wait"
    columns = "Workload and GPU", "`auto`", "`cpu`", "`cuda`", "`auto` on the GPU", *gauges, "Ratio", "Target"
    report.table("A GPU that another process uses", legend, *columns)
    with ExitStack() as cleanup:
        backends = {"auto": "auto", "cpu": "cpu", "cuda": device}
        servers = {name: cleanup.enter_context(winnow_server(backend)) for name, backend in backends.items()}
        for server in servers.values():
            _ = server.target  # None is still warming up while another is timed.
        _phase(report, "idle", servers, seconds)

        ample_seconds = 60 + 20 * settings.seconds
        neighbour = Runs("ResNet-50")
        command = [sys.executable, "-m", "bench.service.resnet", device, ample_seconds]
        with neighbour.recording_errors(), Server(command) as resnet:
            resnet.await_log("running\n")
            _phase(report, "busy", servers, seconds)
            if resnet.process.poll() is not None:
                raise RuntimeError(f"it ended before the busy rows did: {resnet.log()[-150:]}")
        if neighbour.problem:
            report.row("busy", runs=[neighbour])

        _phase(report, "idle again", servers, seconds)
