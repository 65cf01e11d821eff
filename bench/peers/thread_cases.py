"""Batches on the CPU: Winnow on eight threads, beside itself on one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from . import detect_cases, nms_reference, workloads
from .case import Case, Contender, Table
from .compare import frames_difference
from .libraries import winnow_on
from .workloads import IOU_THRESHOLD

_WORKLOAD, _FRAMES, _HEADS = "detector-1000", 256, 32


def _frames(threads: int, seed: int) -> Contender:
    frames = [workloads.frame(_WORKLOAD, seed, index) for index in range(_FRAMES)]
    boxes, scores, classes = map(np.stack, zip(*frames, strict=True))
    expected = [nms_reference.per_class(_WORKLOAD, seed, index) for index in range(_FRAMES)]
    call = partial(winnow_on(None).nms_frames, boxes, scores, IOU_THRESHOLD, classes, threads=threads)
    return Contender(call, lambda results: frames_difference([each.indices for each in results], expected))


def _heads(threads: int, seed: int) -> Contender:
    return detect_cases.contender(partial(detect_cases.winnow, threads=threads), _HEADS, seed)


def _case(name: str, prepare: Callable[[int, int], Contender]) -> Case:
    return Case(name, 5, partial(prepare, 8), {"One thread": partial(prepare, 1)})


def tables() -> list[Table]:
    cases = [_case(f"{_FRAMES} x {_WORKLOAD}", _frames), _case(f"[{_HEADS},84,8400]", _heads)]
    return [Table("threads", "Batches on eight CPU threads", cases)]
