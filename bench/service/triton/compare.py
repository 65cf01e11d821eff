"""Winnow beside Triton, both on the CPU and both called from the same Python processes."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from ...peers.libraries import UnavailableError, require
from ...peers.measure import TURNS
from .. import python_calls, tasks
from ..programs import PYTHON_CLIENT
from ..python_caller import Prepare, PythonCaller, Trial
from ..race import Figures, Runs, race
from ..report import Report, microseconds, number
from ..server import SharingServer
from ..settings import Settings
from . import calls
from .server import set_up, triton_server


def _p50(runs: Runs) -> float:
    return runs.median("one", "latency_seconds", "p50")


def _rate(runs: Runs) -> float:
    return runs.median("all", "calls_per_second")


def _table(report: Report, title: str, callers: int, ours: list[Runs], theirs: list[Runs]) -> None:
    legend = (
        f"Blocking unary calls: microseconds at p50 for one caller, and calls a second from {callers} processes. "
        "Triton runs torchvision in its Python backend. Each lead is over the best of Triton's rows in that column."
    )
    columns = "Server", "p50", "Calls a second", "Lead in p50", "Lead in calls a second", "Target"
    report.table(title, legend, *columns)
    for runs in theirs:
        report.row(runs.name, microseconds(_p50(runs)), number(_rate(runs)), runs=[runs])
    for runs in ours:
        leads = min(map(_p50, theirs)) / _p50(runs), _rate(runs) / max(map(_rate, theirs))
        cells = microseconds(_p50(runs)), number(_rate(runs)), *(number(lead, 2, "x") for lead in leads), "above 1x"
        report.row(runs.name, *cells, runs=[runs, *theirs], met=min(leads) > 1)


def run(settings: Settings, report: Report) -> None:
    if settings.triton is None:
        raise UnavailableError("skipped without --triton")
    require("torchvision")
    count, seconds = settings.python_processes, settings.seconds / TURNS
    models = {
        "1-instance": set_up(1),
        f"{count}-instances": set_up(count),
        f"{count}-instances-batching": set_up(count, batching=True),
    }
    with ExitStack() as cleanup:
        start = cleanup.enter_context
        winnow = start(SharingServer("cpu"))
        triton = start(triton_server(settings.triton, models))
        callers = [start(PythonCaller([PYTHON_CLIENT, settings.triton / "client"])) for _ in range(count)]

        def turn(task: tasks.Task, prepare: Prepare, seed: int) -> Figures:
            trial = Trial(callers, prepare, task, seed)
            return {"one": trial.time(seconds / 2, callers=1), "all": trial.time(seconds)}

        def table(title: str, task: tasks.Task, winnow_call: Prepare, triton_call: Prepare) -> None:
            by_value = python_calls.Route(winnow.target)
            shared = python_calls.Route(winnow.target, winnow.socket, "shared")
            ours = {"Winnow": partial(winnow_call, by_value), "Winnow, shared memory": partial(winnow_call, shared)}
            theirs = {
                f"Triton, {model}{way}": partial(triton_call, calls.Route(triton, model, is_shared))
                for way, is_shared in (("", False), (", shared memory", True))
                for model in models
            }
            everyone: Mapping[str, Prepare] = ours | theirs
            runs = race({name: partial(turn, task, prepare) for name, prepare in everyone.items()})
            _table(report, title, count, [runs[name] for name in ours], [runs[name] for name in theirs])

        for boxes in (1000, 2000, 8400):
            table(f"Beside Triton: detector-{boxes}", tasks.boxes(boxes), python_calls.winnow_nms, calls.nms)
        table("Beside Triton: a head of [1,84,8400]", tasks.HEAD, python_calls.winnow_detect, calls.detect)
