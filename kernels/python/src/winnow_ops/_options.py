"""From keywords to the kernels' options, with errors that name the keyword."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from . import _core
from ._error import Error

if TYPE_CHECKING:
    from typing_extensions import Unpack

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


class DetectKeywords(SharedKeywords, total=False):
    """The options of `detect` that say how to read and filter a head."""

    score_threshold: float | None
    iou_threshold: float
    suppress: bool | None
    class_agnostic: bool
    multi_label: bool
    channels_last: bool | None
    class_count: int | None
    activation: str
    background_class: int | None
    normalized: bool
    network_wh: Any
    resize: str
    return_extras: bool


_NMS_NAMES = frozenset(NmsKeywords.__annotations__)
_DETECT_NAMES = _NMS_NAMES.union(DetectKeywords.__annotations__)  # The kernels say why the others are not for Detect.


def nms_options(iou_threshold: float, **keywords: Unpack[NmsKeywords]) -> _core.NmsOptions:
    fields = _fields(keywords, _NMS_NAMES)
    fields["iou_threshold"] = iou_threshold
    return _core.nms_options(fields)


def detect_options(layout: str, **keywords: Unpack[DetectKeywords]) -> _core.DetectOptions:
    fields = _fields(keywords, _DETECT_NAMES)
    fields["layout"] = layout
    if (network_wh := fields.pop("network_wh", None)) is not None:
        fields["network_size"] = dict(zip(("width", "height"), size(network_wh, "network_wh")))
    return _core.detect_options(fields)


def _fields(keywords: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """Most keywords are fields of the kernels' options as they stand."""
    if not names.issuperset(keywords):
        raise TypeError(f"got an unexpected keyword argument {min(keywords.keys() - names)!r}")
    fields = dict(keywords)
    ious, floors = fields.pop("class_iou_thresholds", None) or {}, fields.pop("class_score_thresholds", None) or {}
    if ious or floors:
        fields["per_class"] = [
            {"class_id": _label(label), "iou_threshold": ious.get(label), "score_threshold": floors.get(label)}
            for label in {*ious, *floors}
        ]
    return fields


def size(pair: Any, name: str) -> tuple[int, int]:
    try:
        width, height = pair
        if width == int(width) and height == int(height) and max(abs(width), abs(height)) < 2**31:
            return int(width), int(height)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Error(NOT_A_SIZE.format(name=name, value=pair))


def _label(label: float) -> int:
    if not (-(2**63) <= label < 2**63 and label == int(label)):
        raise Error(NOT_A_CLASS.format(value=label))
    return int(label)


def whole(number: int | None, name: str) -> int | None:
    try:
        return None if number is None else max(-(2**63), min(operator.index(number), 2**63 - 1))
    except TypeError:
        raise Error(NOT_AN_INTEGER.format(name=name, value=number)) from None
