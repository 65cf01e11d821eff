"""Frames a second with instance masks, from C++ callers whose tensors lie in shared memory."""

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
    report.table("Masks", legend, "Workload", "A second", "On the GPU", "`--backend cpu`", "Ratio", "Target")
    with SharingServer(settings.backend) as server, SharingServer("cpu") as cpu_server:
        _ = server.target, cpu_server.target  # Neither is still warming up while the other is timed.
        for workload, target in _TARGETS.items():
            servers = {"Winnow": server, "CPU": cpu_server}
            ours, peer = race(
                {name: partial(_turn, settings, each, workload) for name, each in servers.items()}
            ).values()
            rate, peer_rate = ours.median("frames_per_second"), peer.median("frames_per_second")
            least = target if settings.has_gpu else None
            cells = (
                number(rate),
                number(100 * gpu_share(ours), 0, "%"),
                number(peer_rate),
                number(rate / peer_rate, 2, "x"),
            )
            met = None if least is None else rate >= least * peer_rate
            report.row(workload, *cells, f"{least}x" if least else "", runs=[ours, peer], met=met)
