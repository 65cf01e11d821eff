"""Each build's server, under the same build's load generator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from .. import routing
from ..large_frames import LARGE, loop_beside
from ..loadgen import run_load
from ..race import Contender, Figures
from ..report import Report
from ..server import Server, winnow_server
from ..settings import CALLERS, WAYS, Settings
from . import turns

_SMALL, _MEDIUM = "detector-1000", "detector-8400"
_TIMED, _WARMUP = 0.2, 0.1  # Of `--seconds`, in each turn.
# Two processes of one program can differ by several percent for as long as they live, so the turns go round several.
_SERVERS_PER_BUILD = 5
_PER_CALL = {"1 / rate": lambda figures: 1 / figures["calls_per_second"]}
_P99 = {"p99": lambda figures: figures["latency_seconds"]["p99"]}
_BOTH_SIZES = {**_P99, "A large frame": lambda figures: turns.p50(figures["large_frames"])}
_BOTH_SIDES = {"p50": turns.p50, "In the server": lambda figures: figures["server_seconds"]}

# Workloads, with the boxes or elements in each.
_ROUTED = {
    **{f"detector-{boxes}": boxes for boxes in (300, 1000, 2000, 8400)},
    **{f"yolov8-{anchors}": 84 * anchors for anchors in (300, 2100, 8400)},
    **{f"{op}-{elements}": elements for op, elements in (("sum", 10**5), ("sum", 10**7), ("argmax", 10**6))},
    **{f"{op}-{rows}x1000": rows * 1000 for op in ("softmax", "topk") for rows in (10, 100, 1000)},
}


class _Build(NamedTuple):
    server: Server
    flags: Mapping[str, object]  # For its load generator.


_Turn = Callable[[_Build, int], Figures]  # Takes a seed.


class _Pair(NamedTuple):
    ours: Sequence[_Build]
    released: Sequence[_Build]

    def compare(self, report: Report, name: str, turn: _Turn, times: Mapping[str, turns.Time]) -> None:
        def in_rotation(builds: Sequence[_Build]) -> Contender:
            return lambda seed: turn(builds[seed % len(builds)], seed)

        turns.compare(report, name, in_rotation(self.ours), in_rotation(self.released), times)


@contextmanager
def _servers(settings: Settings, backend: str, *flags: object) -> Iterator[_Pair]:
    programs = settings.require_release() / "build/bin"
    with ExitStack() as running:

        def start(name: str, **load_flags: object) -> list[_Build]:
            servers = (winnow_server(backend, *flags, name=name) for _ in range(_SERVERS_PER_BUILD))
            return [_Build(running.enter_context(server), load_flags) for server in servers]

        ours = start("winnow-server", no_sift=True)
        released = start(str(programs / "winnow-server"), generator=programs / "winnow-loadgen")
        _ = [each.server.target for each in ours + released]  # None is still warming up while another is timed.
        yield _Pair(ours, released)


def _load(settings: Settings, build: _Build, seed: int, **flags: object) -> Figures:
    timing = {"warmup": settings.seconds * _WARMUP, "seed": seed}
    return run_load(build.server.target, duration=settings.seconds * _TIMED, **timing, **build.flags, **flags).checked()


def _beside_large_frames(settings: Settings, turn: _Turn, build: _Build, seed: int) -> Figures:
    small: Figures = {}
    loads = [lambda: small.update(turn(build, seed))]
    large = loop_beside(build.server, loads, settings.seconds * (_TIMED + _WARMUP), **build.flags)
    if large["ended_early"]:
        raise RuntimeError("the large frames ended before the small ones")
    return {**small, "large_frames": large}


def _targets(settings: Settings, report: Report) -> None:
    turns.table(report, "Throughput and latency beside the release")
    with _servers(settings, settings.backend) as pair:
        for way, stream in WAYS.items():
            load = partial(_load, settings, stream=stream)
            for workload in (_SMALL, _MEDIUM):
                alone = partial(load, workload=workload, concurrency=1)
                pair.compare(report, f"{workload}, {way}, one caller", alone, {"p50": turns.p50})
            for frames in (1, 64):
                crowd = partial(load, workload=_SMALL, concurrency=CALLERS, connections=settings.connections)
                name = f"{frames} x {_SMALL}, {way}, {CALLERS} callers"
                pair.compare(report, name, partial(crowd, frames_per_call=frames), _PER_CALL)
            spread = partial(load, workload=_SMALL, connections=CALLERS)
            half = spread(pair.released[0], 0, concurrency=CALLERS)["calls_per_second"] / 2
            paced = partial(spread, rate=half)
            pair.compare(report, f"{_SMALL}, {way}, at half the release's rate", paced, _P99)
            disturbed = partial(_beside_large_frames, settings, paced)
            pair.compare(report, f"The same, beside {LARGE}", disturbed, _BOTH_SIZES)


def _batching(settings: Settings, report: Report) -> None:
    turns.table(report, "Batching and streams beside the release")
    load = partial(_load, settings, concurrency=CALLERS, connections=settings.connections, stream=True)
    for batching, flags in (("on", []), ("off", ["--max-batch-size", "1"])):
        for streams in (1, 2, 4):
            with _servers(settings, "cuda", "--streams", streams, *flags) as pair:
                for workload in (_SMALL, _MEDIUM):
                    name = f"{workload}, batching {batching}, `--streams {streams}`"
                    pair.compare(report, name, partial(load, workload=workload), _PER_CALL)


def _routed(settings: Settings, workload: str, flags: Mapping[str, object], build: _Build, seed: int) -> Figures:
    size, seconds = _ROUTED[workload], settings.seconds / 10
    return routing.one_caller(build.server, workload, size, seconds, {**build.flags, **flags}, seed)


def _routing(settings: Settings, report: Report, backend: str) -> None:
    turns.table(report, f"One caller on a stream beside the release, with `--backend {backend}`")
    with _servers(settings, backend) as pair:
        for workload in _ROUTED:
            pair.compare(report, workload, partial(_routed, settings, workload, {}), _BOTH_SIDES)
            if workload.startswith("yolov8"):
                crowded = partial(_routed, settings, workload, {"score_threshold": 0})
                pair.compare(report, f"{workload}, every anchor a candidate", crowded, _BOTH_SIDES)


def run(settings: Settings, report: Report) -> None:
    _targets(settings, report)
    _routing(settings, report, "cpu")
    settings.require_gpu()
    _routing(settings, report, "cuda")
    _batching(settings, report)
