"""What Python callers are given to compute, and how their answers are checked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..peers import nms_reference, workloads
from ..peers.compare import detections_difference, kept_difference, values_difference
from ..peers.workloads import SCORE_THRESHOLD, Array, Frame


@dataclass(frozen=True)
class Task:
    inputs: Callable[[int], tuple[Array, ...]]  # Of a seed. It is pickled, and runs in the caller's process.
    difference: Callable[[int, Any], str | None]  # Of a seed and an answer. None if the answer is right.


def _boxes_and_scores(workload: str, seed: int) -> tuple[Array, ...]:
    return workloads.frame(workload, seed)[:2]


def boxes(count: int) -> Task:
    """NMS of a camera frame, as one class. The answer is the kept indices."""
    workload = f"detector-{count}"
    return Task(
        partial(_boxes_and_scores, workload),
        lambda seed, kept: kept_difference(kept, nms_reference.one_class(workload, seed).kept),
    )


def _head(seed: int) -> tuple[Array, ...]:
    return (workloads.yolov8_head(1, seed),)


@cache
def _detections(seed: int) -> Frame:
    (image,) = workloads.yolov8_head(1, seed)
    centres, sides, scores = np.split(image.T[image[4:].max(axis=0) > SCORE_THRESHOLD], [2, 4], axis=1)
    candidates = Frame(np.hstack([centres - sides / 2, centres + sides / 2]), scores.max(axis=1), scores.argmax(axis=1))
    kept = nms_reference.class_by_class(candidates)
    return Frame(*(column[kept] for column in candidates))


def _floats(seed: int) -> tuple[Array, ...]:
    return (np.random.default_rng(seed).random(10**7, np.float32),)


@cache
def _total(seed: int) -> float:
    return float(_floats(seed)[0].sum(dtype=np.float64))


# A [1, 84, 8400] head of YOLOv8. The answer is a Frame of its detections.
HEAD = Task(_head, lambda seed, found: detections_difference([found], [_detections(seed)]))
# The sum of 10^7 floats.
SUM = Task(_floats, lambda seed, total: values_difference(total, _total(seed), tolerance=1e-5))
