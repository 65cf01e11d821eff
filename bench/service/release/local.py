"""The cases of bench.peers in two processes, of which one imports the release's winnow_ops."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ...peers import detect_cases, merge_cases, nms_cases, reduce_cases, variant_cases
from ...peers.case import Prepare
from ..python_caller import Call, PythonCaller, Trial
from ..race import Contender
from ..report import Report
from ..settings import Settings
from ..tasks import Task
from . import turns

_SEED = 0
_UNRELEASED = "Merging along chains"


def _call(core: int, prepare: Prepare, seed: int) -> Call:
    os.sched_setaffinity(0, {core})  # Both builds share one, since the cores of a virtual machine differ in speed.
    contender = prepare(seed)
    return Call(contender.call, contender.difference)


def _only_the_seed(seed: int) -> tuple[Any, ...]:
    return (seed,)


def _contender(caller: PythonCaller, prepare: Prepare, seconds: float) -> Contender:
    checked_by_the_caller = Task(_only_the_seed, lambda seed, difference: difference)
    call = partial(_call, max(os.sched_getaffinity(0)), prepare)
    trial: Callable[[], Trial] = cache(lambda: Trial([caller], call, checked_by_the_caller, _SEED))
    return lambda turn: trial().time(seconds)


def run(settings: Settings, report: Report) -> None:
    modules = nms_cases, detect_cases, variant_cases, merge_cases, reduce_cases
    with PythonCaller([settings.require_release() / "build/python"]) as released, PythonCaller() as ours:
        for table in (table for module in modules for table in module.tables() if table.title != _UNRELEASED):
            turns.table(report, table.title)
            for case in table.cases:
                new, old = (_contender(caller, case.winnow, settings.seconds / 50) for caller in (ours, released))
                turns.compare(report, case.name, new, old, {"p50": turns.p50})
