"""Throughput and latency beside the same server doing no work, a Python server, and torchvision in process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from ..peers import nms_calls
from ..peers.libraries import UnavailableError, require
from ..peers.measure import TURNS
from ..peers.nms_cases import host_case
from .large_frames import LARGE, loop_beside
from .loadgen import Outcome, gpu_share, run_load
from .race import WARMUP_SECONDS, Contender, Figures, Runs, in_process, race
from .report import Report, microseconds, number
from .server import Server, python_server, winnow_server
from .settings import CALLERS, WAYS, Settings

_ONE_CUDA, _MANY_CPU, _IN_PROCESS = "one Python CUDA process", "Python CPU processes", "torchvision CUDA in process"
_SMALL = "detector-1000"


class _Field:
    """The servers that race. They start together, and all are ready before anything is timed."""

    def __init__(self, settings: Settings, cleanup: ExitStack) -> None:
        self.settings = settings
        self.turn_seconds = settings.seconds / TURNS
        start = cleanup.enter_context
        self._python = {
            _ONE_CUDA: [start(python_server("cuda"))] if settings.has_gpu else [],
            _MANY_CPU: [start(python_server("cpu")) for _ in range(settings.python_processes)],
        }
        self.winnow = start(winnow_server(settings.backend))
        self._null = start(winnow_server(settings.backend, name="winnow-null-server"))
        with Runs("start-up").recording_errors():  # Whatever fails here fails again in its own row.
            require("torchvision")
            for server in [self.winnow, self._null, *self._python[_ONE_CUDA], *self._python[_MANY_CPU]]:
                _ = server.target

    def load(self, server: Server, **flags: object) -> Contender:
        return lambda turn: self._run(server.target, turn, flags).checked()

    def both_ways(self, **flags: object) -> dict[str, Contender]:
        contenders = {}
        for way, stream in WAYS.items():
            contenders[f"Winnow {way}"] = self.load(self.winnow, stream=stream, **flags)
            contenders[f"no work {way}"] = self.load(self._null, stream=stream, no_check=True, **flags)
        return contenders

    def python(self, name: str, **flags: object) -> Contender:
        def run(turn: int) -> Figures:
            require("torchvision")
            if not self._python[name]:
                raise UnavailableError("no GPU is in use")
            target = ",".join(server.target for server in self._python[name])
            outcome = self._run(target, turn, flags)
            # torchvision rounds IoU in its own way, so a differing answer is noted and no failure.
            return outcome.checked() if outcome.report["errors"] else outcome.report

        return run

    def torchvision(self, workload: str) -> Contender:
        return partial(in_process, host_case(workload, 1, nms_calls.torchvision_cuda, {}).winnow, self.turn_seconds)

    def _run(self, target: str, turn: int, flags: Mapping[str, object]) -> Outcome:
        return run_load(target, duration=self.turn_seconds, warmup=WARMUP_SECONDS, seed=turn, **flags)


def _where(runs: Runs) -> str:
    if runs.problem:
        return ""
    on_gpu = gpu_share(runs)
    return f"{on_gpu:.0%} on the GPU, in batches of {runs.median('batch_size', 'mean'):.1f}" if on_gpu else "on the CPU"


def _throughput(field: _Field, report: Report) -> None:
    def row(name: str, ours: Runs, peer: Runs, target: float) -> None:
        rate, peer_rate = ours.median("frames_per_second"), peer.median("frames_per_second")
        ratio = rate / max(peer_rate, 1)
        cells = number(rate), peer.name, number(peer_rate), number(ratio, 2, "x"), f"{target:g}x"
        report.row(name, *cells, runs=[ours, peer], met=ratio >= target, note=_where(ours))

    legend = (
        f"Frames of {_SMALL} a second, from {CALLERS} callers that each wait for their reply. "
        f"There are {field.settings.python_processes} Python CPU processes, and the Python servers are always unary."
    )
    report.table("Throughput", legend, "Calls", "Winnow", "Peer", "Peer's", "Ratio", "Target")
    callers = {"workload": _SMALL, "concurrency": CALLERS, "connections": field.settings.connections}
    single = race(field.both_ways(**callers) | {name: field.python(name, **callers) for name in (_ONE_CUDA, _MANY_CPU)})
    for way in WAYS:
        for peer, target in ((f"no work {way}", 0.8), (_ONE_CUDA, 20), (_MANY_CPU, 4)):
            row(f"1 frame, {way}", single[f"Winnow {way}"], single[peer], target)
    many = race(field.both_ways(frames_per_call=64, **callers))
    for way in WAYS:
        row(f"64 frames, {way}", many[f"Winnow {way}"], many[f"no work {way}"], 0.6)


def _latency(field: _Field, report: Report) -> None:
    legend = "Microseconds at p50, host to host. The ratio is Winnow's time over torchvision's."
    columns = "Workload", "Winnow", "No work", "Python CUDA server", _IN_PROCESS, "Ratio", "Target"
    report.table("One caller", legend, *columns)
    for workload in (_SMALL, "detector-8400"):
        alone = {"workload": workload, "concurrency": 1}
        peers = {_ONE_CUDA: field.python(_ONE_CUDA, **alone), _IN_PROCESS: field.torchvision(workload)}
        runs = race(field.both_ways(**alone) | peers)
        for way, stream in WAYS.items():
            shown = [runs[name] for name in (f"Winnow {way}", f"no work {way}", *peers)]
            times = [each.median("latency_seconds", "p50") for each in shown]
            ratio = times[0] / times[-1]
            cells = *map(microseconds, times), number(ratio, 2, "x"), "below 1x" if stream else ""
            report.row(
                f"{workload}, {way}", *cells, runs=shown, met=ratio < 1 if stream else None, note=_where(shown[0])
            )


def _isolation(field: _Field, report: Report) -> None:
    legend = (
        f"Microseconds at p99 for {_SMALL}, arriving at random on {CALLERS} connections at half the rate that they "
        f"can carry, alone and while another caller loops on {LARGE}. The generator's own lateness is part of both."
    )
    columns = "Calls", "Calls a second", "Alone", "Beside", "Lateness", "Large frames a second", "Ratio", "Target"
    report.table("Small frames beside large ones", legend, *columns)
    # A connection for each caller costs more a call than the few of the first table, so it has a capacity of its own.
    closed = {"workload": _SMALL, "concurrency": CALLERS, "connections": CALLERS}
    capacity = race({way: field.load(field.winnow, stream=stream, **closed) for way, stream in WAYS.items()})
    rates = {way: capacity[way].median("calls_per_second") / 2 for way in WAYS}
    loads = {
        way: field.load(field.winnow, workload=_SMALL, rate=rates[way], connections=CALLERS, stream=stream)
        for way, stream in WAYS.items()
    }
    alone, beside = ({way: Runs(name) for way in WAYS} for name in ("alone", "beside"))
    large = Runs(LARGE)

    def loop_on_large_frames(small: Sequence[Callable[[], None]], seed: int) -> Figures:
        return loop_beside(field.winnow, small, field.turn_seconds + WARMUP_SECONDS, seed=seed)

    for turn in range(TURNS):
        for way in WAYS:
            alone[way].take_turn(loads[way], turn)
        small = [partial(beside[way].take_turn, loads[way], turn) for way in WAYS]
        large.take_turn(partial(loop_on_large_frames, small), turn)
    for way in WAYS:
        quiet, busy = (runs[way].median("latency_seconds", "p99") for runs in (alone, beside))
        times = map(microseconds, (quiet, busy, beside[way].median("lateness_seconds", "p99")))
        cells = number(rates[way]), *times, number(large.median("calls_per_second"), 1), number(busy / quiet, 2, "x")
        note = "no verdict: the large frames ended before the small ones" if large.total("ended_early") else ""
        met = None if note else busy <= 3 * quiet
        report.row(way, *cells, "at most 3x", runs=[alone[way], beside[way], large], met=met, note=note)


def run(settings: Settings, report: Report) -> None:
    with ExitStack() as cleanup:
        field = _Field(settings, cleanup)
        _throughput(field, report)
        _latency(field, report)
        _isolation(field, report)
