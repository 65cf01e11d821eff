"""From keywords to the kernels' options, with errors that name the keyword."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TypedDict

from . import _core
from ._error import Error

NOT_A_CLASS = "class {value!r} is not a whole number that int64 holds"
NOT_AN_INTEGER = "{name} is {value!r}, but must be an integer or None"
NOT_A_SIZE = "{name} is {value!r}, but must be a width and a height in whole pixels"


class SharedKeywords(TypedDict, total=False):
    """The options of NMS that `detect` takes too. They mean what they do to the service."""

    max_candidates: int | None
    max_per_class: int | None
    max_output: int | None
    box_format: str
    invalid: str
    metric: str
    method: str
    sigma: float
    class_iou_thresholds: Mapping[int, float] | None
    class_score_thresholds: Mapping[int, float] | None


class NmsKeywords(SharedKeywords, total=False):
    """The options of every NMS function. All are off unless given."""

    score_threshold: float | None
    return_keeper: bool
    return_overlap: bool


def nms_options(
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    max_output: int | None = None,
    box_format: str = "xyxy",
    invalid: str = "reject",
    metric: str = "iou",
    method: str = "greedy",
    sigma: float = 0.5,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_score_thresholds: Mapping[int, float] | None = None,
    return_keeper: bool = False,
    return_overlap: bool = False,
) -> _core.NmsOptions:
    ious, floors = class_iou_thresholds or {}, class_score_thresholds or {}
    return _core.nms_options(
        iou_threshold,
        score_threshold,
        whole(max_candidates, "max_candidates"),
        whole(max_per_class, "max_per_class"),
        whole(max_output, "max_output"),
        box_format,
        invalid,
        [(_label(label), ious.get(label), floors.get(label)) for label in {*ious, *floors}],
        bool(return_keeper),
        metric,
        method,
        sigma,
        bool(return_overlap),
    )


def _label(label: float) -> int:
    if not (-(2**63) <= label < 2**63 and label == int(label)):
        raise Error(NOT_A_CLASS.format(value=label))
    return int(label)


def whole(number: int | None, name: str) -> int | None:
    try:
        return None if number is None else max(-(2**63), min(operator.index(number), 2**63 - 1))
    except TypeError:
        raise Error(NOT_AN_INTEGER.format(name=name, value=number)) from None
