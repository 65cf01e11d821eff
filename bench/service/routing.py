"""From what size the GPU is faster than the CPU for one caller, and when reducing locally beats both."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np

from ..peers.case import Contender as LocalCall
from ..peers.libraries import UnavailableError
from ..peers.workloads import Array
from .loadgen import Load
from .race import Contender, Figures, in_process, race
from .report import Report, microseconds
from .server import Server, SharingServer
from .settings import Settings

_BOXES = (300, 1000, 2000, 3000, 5000, 8400)
_ANCHORS = (300, 2100, 8400)
_ELEMENTS = (10**4, 10**5, 10**6, 10**7)
_ROW = 1000  # Softmax and topk are of rows this long, as of a classifier's logits.
_LEGEND = (
    "Microseconds for one caller on a stream: its p50, and the server's mean queue and compute time. "
    "Heads are not sifted. The least p50 is fastest."
)


def _softmax(logits: Array) -> object:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _top_5(logits: Array) -> object:
    best = np.argpartition(logits, -5, axis=-1)[..., -5:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(logits, best, -1), axis=-1), -1)


_NUMPY: dict[str, Callable[[Array], object]] = {"sum": np.sum, "argmax": np.argmax, "softmax": _softmax, "topk": _top_5}


def _local(op: str, shape: tuple[int, ...], seed: int) -> LocalCall:
    tensor = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return LocalCall(partial(_NUMPY[op], tensor), difference=lambda result: None)


def one_caller(
    server: Server, workload: str, size: int, seconds: float, flags: Mapping[str, object], seed: int
) -> Figures:
    """The load generator's figures, and as `server_seconds` the server's mean queue and compute time."""
    seconds = max(seconds, size * 1e-7)  # Enough for a few calls, even of 40 MB each way.
    variants = max(1, min(16, 2_000_000 // size))
    idle = server.scrape()
    with Load(
        server.target,
        duration=seconds,
        warmup=seconds / 4,
        workload=workload,
        variants=variants,
        stream=True,
        seed=seed,
        **flags,
    ) as load:
        warm = server.await_gain(idle, "queue_duration_seconds_count", 1)  # The first call may grow buffers.
        figures = load.finish().checked()
    after = server.scrape()
    inside = after.mean(warm, "queue_duration_seconds") + after.mean(warm, "compute_duration_seconds")
    return {**figures, "server_seconds": inside}


def _row(report: Report, workload: str, contenders: dict[str, Contender]) -> None:
    runs = race(contenders, turns=1)
    p50 = {name: each.median("latency_seconds", "p50") for name, each in runs.items()}
    inside = [runs[name].median("server_seconds") for name in ("CPU", "GPU")]
    fastest = min((name for name in runs if not runs[name].problem), key=p50.__getitem__, default="")
    report.row(workload, *map(microseconds, [*p50.values(), *inside]), fastest, runs=list(runs.values()))


def run(settings: Settings, report: Report, by_reference: bool = False) -> None:
    seconds, where = settings.seconds / 5, ", in shared memory" if by_reference else ""
    with ExitStack() as cleanup:
        servers = {
            "CPU": cleanup.enter_context(SharingServer("cpu")),
            "GPU": cleanup.enter_context(SharingServer("cuda")) if settings.has_gpu else None,
        }

        def remote(workload: str, size: int, **flags: object) -> dict[str, Contender]:
            def turn(server: SharingServer | None, seed: int) -> Figures:
                if server is None:
                    raise UnavailableError("no GPU is in use")
                route = {"no_sift": True, "shared_memory": by_reference and server.socket}
                return one_caller(server, workload, size, seconds, route | flags, seed)

            return {name: partial(turn, server) for name, server in servers.items()}

        rest = "In the server, CPU", "In the server, GPU", "Fastest"
        report.table(f"Routing NMS{where}", _LEGEND, "Workload", "CPU", "GPU", *rest)
        for boxes in _BOXES:
            _row(report, f"detector-{boxes}", remote(f"detector-{boxes}", boxes))

        report.table(f"Routing Detect{where}", _LEGEND, "Workload", "CPU", "GPU", *rest)
        for anchors in _ANCHORS:
            head = f"yolov8-{anchors}"
            _row(report, head, remote(head, 84 * anchors))
            _row(report, f"{head}, every anchor a candidate", remote(head, 84 * anchors, score_threshold=0))

        report.table(f"Routing reductions{where}", _LEGEND, "Workload", "CPU", "GPU", "NumPy, locally", *rest)
        for op in _NUMPY:
            for elements in _ELEMENTS:
                shape = (elements // _ROW, _ROW) if op in ("softmax", "topk") else (elements,)
                workload = f"{op}-{'x'.join(map(str, shape))}"
                local = partial(in_process, partial(_local, op, shape), seconds / 10)
                _row(report, workload, {**remote(workload, elements), "NumPy": local})
