"""From keywords to the kernels' options, with errors that name the keyword."""

from __future__ import annotations

import atexit
import contextlib
import difflib
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _core
from ._error import Error

if TYPE_CHECKING:
    from typing_extensions import Unpack

NOT_A_CLASS = "class {value!r} is not a whole number that int64 holds"
NOT_AN_INTEGER = "{name} is {value!r}, but must be an integer or None"
NOT_A_SIZE = "{name} is {value!r}, but must be a width and a height in whole pixels"

# What other libraries call some options.
_OTHER_NAMES = {
    "score_threshold": ("conf", "conf_thres", "confidence", "threshold"),
    "iou_threshold": ("iou", "iou_thres", "nms_thresh"),
    "max_output": ("max_det", "top_k"),
    "max_candidates": ("max_nms",),
    "only_classes": ("classes",),
    "class_count": ("nc", "num_classes"),
    "class_agnostic": ("agnostic", "agnostic_nms"),
    "keypoint_shape": ("kpt_shape",),
    "network_wh": ("imgsz",),
}


class LayoutDefault:
    """Marks the default of a keyword that the layout decides. It equals the value that most layouts give it."""


class _Name(LayoutDefault, str):
    pass


class _Off(LayoutDefault, int):
    def __repr__(self) -> str:
        return "False"


OFF: Any = _Off()
NO_ACTIVATION, LETTERBOX = _Name("none"), _Name("letterbox")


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


class HeadKeywords(SharedKeywords, total=False):
    """The options that `detect` takes besides those in its signature."""

    only_classes: Iterable[int] | None
    clip: bool
    objectness_only: bool
    keypoint_shape: Sequence[int] | None
    quantization: Any
    strides: Sequence[int] | None
    delta_weights: Sequence[float] | None
    masks: str | None
    prototypes_channels_last: bool


class DetectKeywords(HeadKeywords, total=False):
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


def detect_options(layout: str, /, **keywords: Unpack[DetectKeywords]) -> _core.DetectOptions:
    """Checking them takes as long as a launch, so those made of values that cannot change are checked once."""
    values = layout, *keywords.values()
    is_constant = _PLAIN_TYPES.issuperset(map(type, values)) or all(map(_is_constant, values))
    options: _core.DetectOptions = (_kept_detect_options if is_constant else _new_detect_options)(layout, **keywords)
    return options


def _is_constant(value: Any) -> bool:
    return type(value) in _PLAIN_TYPES or (type(value) is tuple and {int}.issuperset(map(type, value)))


def _new_detect_options(layout: str, /, **keywords: Unpack[DetectKeywords]) -> _core.DetectOptions:
    return _core.detect_options(_detect_fields(layout, keywords))


_PLAIN_TYPES = frozenset((bool, int, float, str, type(None)))
_kept_detect_options: Any = functools.lru_cache(maxsize=256, typed=True)(_new_detect_options)
atexit.register(_kept_detect_options.cache_clear)  # Or nanobind reports them as leaks.


def scene_options(layout: str, merge: Mapping[str, Any] | None, keywords: DetectKeywords) -> _core.DetectOptions:
    if not isinstance(merge, (Mapping, type(None))):
        raise Error(f"merge must be a dict of the keywords of nms, but is a {type(merge).__name__}")
    if "prototypes" in keywords:
        raise Error("a scene has no masks; call detect on its tiles")
    merging = _fields(merge or {}, _NMS_NAMES | {"iou_threshold"})
    return _core.detect_options({**_detect_fields(layout, keywords), "merge": merging})


def _detect_fields(layout: str, keywords: DetectKeywords) -> dict[str, Any]:
    fields = _fields(keywords, _DETECT_NAMES)
    fields["layout"] = layout
    for keyword in _CONVERSIONS.keys() & fields:
        if (given := fields.pop(keyword)) is not None:
            name, convert = _CONVERSIONS[keyword]
            fields[name] = convert(given)
    return fields


def _fields(keywords: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """Most keywords are fields of the kernels' options as they stand."""
    if not names.issuperset(keywords):
        raise unknown_keyword(min(keywords.keys() - names), names)
    fields = dict(keywords)
    ious, floors = fields.pop("class_iou_thresholds", None) or {}, fields.pop("class_score_thresholds", None) or {}
    if ious or floors:
        for name, table in (("class_iou_thresholds", ious), ("class_score_thresholds", floors)):
            if not isinstance(table, Mapping):
                raise Error(f"{name} must map classes to thresholds, but is a {type(table).__name__}")
        fields["per_class"] = [
            {"class_id": _label(label), "iou_threshold": ious.get(label), "score_threshold": floors.get(label)}
            for label in {*ious, *floors}
        ]
    return fields


def unknown_keyword(name: str, known: Collection[str]) -> TypeError:
    meant = [ours for ours in known if name in _OTHER_NAMES.get(ours, ())] or difflib.get_close_matches(name, known, 1)
    return TypeError(
        f"got an unexpected keyword argument {name!r}" + (f"; did you mean {meant[0]!r}?" if meant else "")
    )


def number_rows(given: Any, name: str, form: str) -> list[list[float]]:
    """Of a keyword that takes one row of the numbers that `form` names, or a list of such rows."""
    width = form.count(",") + 1
    with contextlib.suppress(TypeError, ValueError, LookupError):
        listed = given.tolist() if hasattr(given, "tolist") else given
        is_list = np.iterable(listed[0])
        rows = [[*map(float, row)] for row in (listed if is_list else [listed])]
        if all(len(row) == width for row in rows):
            return rows
    raise Error(f"{name} must be ({form}), or a list of those")


def numbers(given: Any, name: str, *, whole: bool = True) -> list[Any]:
    try:
        listed = list(given.tolist() if hasattr(given, "tolist") else given)
        if listed and not (whole and any(isinstance(number, bool) or number != int(number) for number in listed)):
            return [int(number) if whole else float(number) for number in listed]
    except (TypeError, ValueError, OverflowError):
        pass
    raise Error(f"{name} is {given!r}, but must be one or more {'whole ' * whole}numbers in a list, or None")


def keypoint_shape(given: Any) -> tuple[int, ...]:
    shape = tuple(numbers(given, "keypoint_shape"))
    if len(shape) != 2:
        raise Error(f"keypoint_shape is {given!r}, but must be a count of keypoints, and 2 or 3")
    return shape


def _quantization(given: Any) -> list[dict[str, Any]]:
    pairs = number_rows(given, "quantization", "scale, zero_point")
    return [{"scale": scale, "zero_point": int(zero) if zero.is_integer() else zero} for scale, zero in pairs]


# For each keyword that is not a field as it stands: its field, and what makes that from a value other than None.
_CONVERSIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "network_wh": ("network_size", lambda given: dict(zip(("width", "height"), size(given, "network_wh")))),
    "keypoint_shape": ("keypoint_shape", lambda given: dict(zip(("count", "numbers"), keypoint_shape(given)))),
    "quantization": ("quantization", _quantization),
    "only_classes": ("only_classes", lambda given: numbers(given, "only_classes")),
    "strides": ("strides", lambda given: numbers(given, "strides")),
    "delta_weights": ("delta_weights", lambda given: numbers(given, "delta_weights", whole=False)),
}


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
