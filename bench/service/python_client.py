"""What one call costs a Python program, beside a small call, the released client, and computing locally."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from ..peers.measure import TURNS
from . import python_calls as calls
from . import tasks
from .python_caller import Prepare, PythonCaller, Trial
from .python_calls import Route
from .race import Contender, Figures, Runs, race
from .report import Report, microseconds, number
from .server import Server, SharingServer, winnow_server
from .settings import Settings

_TURNS = 2 * TURNS  # Short turns, since how quickly threads wake drifts by more than some of the targets allow.
_PAUSE_SECONDS = {"back to back": 0, "with 10 ms between calls": 0.01}


class _Row(NamedTuple):
    name: str
    peer: str
    most: float | None = None  # The target: its time over the peer's.


_ROWS = [
    _Row("116 boxes", "116 boxes, bare grpcio", 1.2),
    _Row("head, whole by value", "head, the release"),
    _Row("head, sifted from NumPy", "1,000 boxes", 2),
    _Row("head, sifted from a CUDA tensor", "1,000 boxes", 2),
    _Row("head, in shared memory", "1,000 boxes", 1.5),
    _Row("head, sifted from NumPy", "head, local PyTorch on one CPU thread"),
    _Row("head, in shared memory", "head, local PyTorch on one CPU thread"),
    _Row("head, sifted from a CUDA tensor", "head, local PyTorch on CUDA"),
    _Row("sum, in shared memory", "sum, local NumPy", 1 / 3),
    _Row("sum, copied to shared memory by the client", "sum, local NumPy"),
    _Row("sum, by value", "sum, the release", 1 / 2),
]


def _turn(caller: PythonCaller, seconds: float, task: tasks.Task, prepare: Prepare, seed: int) -> Figures:
    trial = Trial([caller], prepare, task, seed)
    return {pace: trial.time(seconds, pause_seconds=pause) for pace, pause in _PAUSE_SECONDS.items()}


def _watched(server: Server, contender: Contender, seed: int) -> Figures:
    """Adds what the server saw, which shows that the inputs travelled as the row's name says."""
    before = server.scrape()
    figures = contender(seed)
    after = server.scrape()
    routed = after.gain(before, "routed_total")
    return {
        **figures,
        "gpu_share": after.gain(before, "routed_total", backend="cuda") / routed,
        "bytes_by_value": after.gain(before, "input_bytes_total", via="value") / routed,
    }


def _release(settings: Settings, cleanup: ExitStack, seconds: float) -> Callable[[tasks.Task, Prepare, int], Figures]:
    """Gives a function that takes a turn with the released client and server."""
    if settings.release:
        server = cleanup.enter_context(
            winnow_server(settings.backend, name=str(settings.release / "build/bin/winnow-server"))
        )
        caller = cleanup.enter_context(PythonCaller([settings.release / "client/python/src"]))
        with suppress(RuntimeError):  # A server that cannot start fails again in its own rows.
            _ = server.target

    def turn(task: tasks.Task, call: Prepare, seed: int) -> Figures:
        settings.require_release()
        return _turn(caller, seconds, task, partial(call, Route(server.target)), seed)

    return turn


def _contenders(settings: Settings, cleanup: ExitStack) -> dict[str, Contender]:
    start, seconds = cleanup.enter_context, settings.seconds / 2 / _TURNS
    server = start(SharingServer(settings.backend))
    local = partial(_turn, start(PythonCaller()), seconds)

    def remote(task: tasks.Task, prepare: Prepare) -> Contender:
        return partial(_watched, server, partial(local, task, prepare))

    released = _release(settings, cleanup, seconds)
    by_value, cuda = Route(server.target), Route(server.target, memory="cuda")
    copied, shared = Route(server.target, server.socket), Route(server.target, server.socket, "shared")
    return {
        "116 boxes": remote(tasks.boxes(116), partial(calls.winnow_nms, by_value)),
        "116 boxes, bare grpcio": remote(tasks.boxes(116), partial(calls.bare_grpcio_nms, server.target)),
        "head, sifted from NumPy": remote(tasks.HEAD, partial(calls.winnow_detect, by_value)),
        "1,000 boxes": remote(tasks.boxes(1000), partial(calls.winnow_nms, by_value)),
        "head, in shared memory": remote(tasks.HEAD, partial(calls.winnow_detect, shared)),
        "head, sifted from a CUDA tensor": remote(tasks.HEAD, partial(calls.winnow_detect, cuda)),
        "head, local PyTorch on CUDA": partial(local, tasks.HEAD, partial(calls.torch_detect, "cuda")),
        "head, local PyTorch on one CPU thread": partial(local, tasks.HEAD, partial(calls.torch_detect, "cpu")),
        "head, whole by value": remote(tasks.HEAD, partial(calls.winnow_detect, by_value, sift=False)),
        "head, the release": partial(released, tasks.HEAD, calls.winnow_detect),
        "sum, in shared memory": remote(tasks.SUM, partial(calls.winnow_sum, shared)),
        "sum, local NumPy": partial(local, tasks.SUM, calls.numpy_sum),
        "sum, copied to shared memory by the client": remote(tasks.SUM, partial(calls.winnow_sum, copied)),
        "sum, by value": remote(tasks.SUM, partial(calls.winnow_sum, by_value)),
        "sum, the release": partial(released, tasks.SUM, calls.winnow_sum),
    }


def _table(report: Report, pace: str, runs: Mapping[str, Runs]) -> None:
    legend = (
        f"Microseconds at p50 for one blocking caller, over {_TURNS} turns. A head is [1,84,8400], and a sum is of "
        "10^7 floats. Local PyTorch has the head on its device, and leaves the detections there."
    )
    columns = "Call", "Winnow", "Bytes by value", "On the GPU", "Peer", "Peer's", "Ratio", "Target"
    report.table(f"The Python client, {pace}", legend, *columns)
    for row in _ROWS:
        ours, peer = runs[row.name], runs[row.peer]
        time, peer_time = (each.median(pace, "latency_seconds", "p50") for each in (ours, peer))
        report.row(
            row.name,
            microseconds(time),
            number(ours.median("bytes_by_value")),
            number(100 * ours.median("gpu_share"), 0, "%"),
            peer.name,
            microseconds(peer_time),
            number(time / peer_time, 2, "x"),
            f"at most {row.most:.3g}x" if row.most else "",
            runs=[ours, peer],
            met=time <= row.most * peer_time if row.most else None,
        )


def run(settings: Settings, report: Report) -> None:
    with ExitStack() as cleanup:
        runs = race(_contenders(settings, cleanup), _TURNS)
    for pace in _PAUSE_SECONDS:
        _table(report, pace, runs)
