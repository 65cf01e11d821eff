"""How many heads and frames a second C++ callers get through, by reference and by value."""

from functools import partial

from ..peers.measure import TURNS
from .loadgen import gpu_share, run_load
from .race import WARMUP_SECONDS, Contender, Figures, race
from .report import Report, number
from .server import SharingServer
from .settings import CALLERS, Settings

# The targets, a second, for an H100. They count only if the GPU did the work.
_HEADS, _FRAMES = 10_000, 500_000
_LEAST_GPU_SHARE = 0.9
_FEW_CALLERS = 8
_PEER = "by value, `--backend cpu`"


def _turn(settings: Settings, server: SharingServer, flags: dict[str, object], seed: int) -> Figures:
    common = {"warmup": WARMUP_SECONDS, "connections": settings.connections, "seed": seed}
    return run_load(server.target, duration=settings.seconds / TURNS, **common, **flags).checked()


def run(settings: Settings, report: Report) -> None:
    def table(title: str, target: int, extra_rows: dict[str, dict[str, object]], **workload: object) -> None:
        def load(server: SharingServer, **flags: object) -> Contender:
            return partial(_turn, settings, server, {"concurrency": CALLERS, "stream": True, **workload, **flags})

        by_reference = partial(load, server, shared_memory=server.socket)
        with_target = {
            "in shared memory": by_reference(),
            "in shared memory, unary": by_reference(stream=False),
            f"in shared memory, {_FEW_CALLERS} callers": by_reference(concurrency=_FEW_CALLERS),
        }
        others = {
            "in shared memory, `--backend cpu`": load(cpu_server, shared_memory=cpu_server.socket),
            **{name: load(server, **flags) for name, flags in extra_rows.items()},
            "by value": load(server, no_sift=True),
            _PEER: load(cpu_server, no_sift=True),
        }
        runs = race(with_target | others)

        legend = f"From {CALLERS} callers on streams, unless the row says otherwise. The ratio is to the last row."
        report.table(title, legend, "Inputs", "A second", "On the GPU", "Calls a batch", "Ratio", "Target")
        for name, each in runs.items():
            rate, share = each.median("frames_per_second"), gpu_share(each)
            ratio = rate / runs[_PEER].median("frames_per_second")
            judged = name in with_target and settings.has_gpu
            report.row(
                name,
                number(rate),
                number(100 * share, 0, "%"),
                number(each.median("batch_size", "mean"), 1),
                number(ratio, 2, "x"),
                f"{target:,}, on the GPU" if judged else "",
                runs=[each],
                met=rate >= target and share >= _LEAST_GPU_SHARE if judged else None,
            )

    with SharingServer(settings.backend) as server, SharingServer("cpu") as cpu_server:
        _ = server.target, cpu_server.target  # Neither is still warming up while the other is timed.
        table("Heads of [1,84,8400] a second", _HEADS, {"sifted": {}}, workload="yolov8-8400")
        table("Frames of detector-1000 a second, 64 a call", _FRAMES, {}, workload="detector-1000", frames_per_call=64)
