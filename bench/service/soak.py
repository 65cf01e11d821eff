"""Many mixed calls, and whether memory grows."""

from collections.abc import Sequence

from .loadgen import run_load
from .race import Figures, Runs
from .report import Report, mebibytes, number
from .server import Server, winnow_server
from .settings import CALLERS, Settings

_MIX = (
    "detector-300:20,detector-1000:29,sparse-1024:4,detector-8400:1,rotated-300:3,yolov8-300:3,"
    "softmax-8x1000:10,topk-8x1000:10,argmax-100x80:10,sum-10000:10"
)
_MOST_SECONDS = 600  # Of each phase, should the calls not end it first.
_HOST_ALLOWANCE = 0.05  # For the allocator's fragments.


def memory_in_use(server: Server) -> dict[str, float]:
    scrape = server.scrape()
    return {
        "Host, resident": server.resident_bytes(),
        "Pinned buffers": scrape.total("gpu_buffer_bytes", kind="pinned"),
        "Device buffers": scrape.total("gpu_buffer_bytes", kind="device"),
        "Device, all processes": scrape.total("gpu_memory_total_bytes") - scrape.total("gpu_memory_free_bytes"),
    }


def memory_row(report: Report, kind: str, phases: Sequence[Runs]) -> None:
    """Of one kind of memory after each phase. The first phase is the warm-up."""
    sizes = [runs.median("memory", kind) for runs in phases]
    allowance = _HOST_ALLOWANCE if kind.startswith("Host") else 0
    target = f"at most {allowance:.0%} more" if allowance else "no more"
    report.row(kind, *map(mebibytes, sizes), target, runs=phases, met=sizes[-1] <= sizes[0] * (1 + allowance))


def run(settings: Settings, report: Report) -> None:
    backend = settings.gpu_backend()
    legend = (
        f"Nms, Detect and Reduce with `--backend {backend}`, every answer checked: `{_MIX}`. "
        "Unary calls send their heads whole."
    )
    report.table("Soak", legend, "Phase", "Calls", "Calls a second", "Calls a batch", "Wrong answers")
    with winnow_server(backend) as server:

        def phase(name: str, calls: int, **flags: object) -> Runs:
            def load(seed: int) -> Figures:
                common = {"workload": _MIX, "classes": True, "connections": settings.connections, "max_attempts": 1}
                outcome = run_load(
                    server.target, duration=_MOST_SECONDS, calls=calls, warmup=0, seed=seed, **common, **flags
                )
                return {**outcome.checked(), "memory": memory_in_use(server)}

            runs = Runs(name)
            runs.take_turn(load, 0)
            figures = [runs.median("calls"), runs.median("calls_per_second")]
            cells = *map(number, figures), number(runs.median("batch_size", "mean"), 1), number(runs.median("wrong"))
            report.row(name, *cells, runs=[runs], met=runs.median("ok") == calls)
            return runs

        # Buffers grow to the largest batch so far, so the warm-up has twice the callers.
        few, half = max(settings.soak_calls // 20, 1), (settings.soak_calls + 1) // 2
        phase("warm-up, unary", few, concurrency=2 * CALLERS, no_sift=True)
        phases = [
            phase("warm-up, stream", few, concurrency=2 * CALLERS, stream=True),
            phase("unary", half, concurrency=CALLERS, no_sift=True),
            phase("stream", half, concurrency=CALLERS, stream=True),
        ]
        kinds = list(memory_in_use(server))

    report.table("Memory in the soak", "MiB.", "Memory", "After the warm-up", "Halfway", "At the end", "Target")
    for kind in kinds:
        memory_row(report, kind, phases)
