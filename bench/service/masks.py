"""Frames a second with instance masks, from C++ callers whose tensors lie in shared memory."""

import os
from functools import partial

from ..peers.measure import TURNS
from .loadgen import gpu_share, run_load
from .race import WARMUP_SECONDS, Figures, race
from .report import Report, number
from .server import SharingServer
from .settings import CALLERS, Settings

_TARGETS = {"segment-20": None, "segment-100": 3}  # For the GPU, as a multiple of the CPU.


def _turn(settings: Settings, server: SharingServer, workload: str, seed: int) -> Figures:
    flags = {
        "concurrency": CALLERS,
        "connections": settings.connections,
        "stream": True,
        "shared_memory": server.socket,
    }
    seconds = settings.seconds / TURNS
    return run_load(
        server.target, workload=workload, duration=seconds, warmup=WARMUP_SECONDS, seed=seed, **flags
    ).checked()


def run(settings: Settings, report: Report) -> None:
    legend = f"Frames of 1920 x 1080 a second, with masks as RLE, from {CALLERS} callers on streams."
    columns = "A second", "On the GPU", "`--backend cpu`", "Ratio", "Target", "With a large lane for every core"
    report.table("Masks", legend, "Workload", *columns)
    with (
        SharingServer(settings.backend) as server,
        SharingServer("cpu") as cpu_server,
        SharingServer("cpu", "--cpu-threads", 2 * len(os.sched_getaffinity(0))) as widest_server,
    ):
        servers = {"Winnow": server, "CPU": cpu_server, "Every core": widest_server}
        _ = [each.target for each in servers.values()]  # None is still warming up while another is timed.
        for workload, target in _TARGETS.items():
            runs = list(
                race({name: partial(_turn, settings, each, workload) for name, each in servers.items()}).values()
            )
            rate, peer_rate, widest_rate = (each.median("frames_per_second") for each in runs)
            least = target if settings.has_gpu else None
            cells = (
                number(rate),
                number(100 * gpu_share(runs[0]), 0, "%"),
                number(peer_rate),
                number(rate / peer_rate, 2, "x"),
                f"{least}x" if least else "",
                number(widest_rate),
            )
            report.row(workload, *cells, runs=runs, met=None if least is None else rate >= least * peer_rate)
