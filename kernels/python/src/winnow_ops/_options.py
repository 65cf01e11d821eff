"""From a call's keywords to the kernels' options."""

from __future__ import annotations

import atexit
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from ._error import Error
from ._keywords import DetectKeywords, NmsKeywords, unknown_keyword
from ._values import to_bool, to_class, to_keypoint_shape, to_numbers, to_rows, to_size

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NMS_NAMES = frozenset(("iou_threshold", *NmsKeywords.__annotations__))
# With the keywords that only NMS takes, so that the kernels can say why Detect does not.
_DETECT_NAMES = _NMS_NAMES.union(DetectKeywords.__annotations__)

_ANNOTATIONS = {**NmsKeywords.__annotations__, **DetectKeywords.__annotations__, "allows_overflow": bool}
_BOOLS = frozenset(name for name, annotation in _ANNOTATIONS.items() if "bool" in str(annotation))
# The kernels have a default for each of these numbers, but take no None.
_DEFAULTED_NUMBERS = ("iou_threshold", "score_threshold", "sigma")
_PLAIN_TYPES = frozenset((bool, int, float, str, type(None)))


def nms_options(iou_threshold: float | None, keywords: Mapping[str, Any]) -> _core.NmsOptions:
    fields = _nms_fields(keywords, _NMS_NAMES)
    if iou_threshold is not None:
        fields["iou_threshold"] = iou_threshold
    return _core.nms_options(fields)


def detect_options(layout: str, /, **keywords: Unpack[DetectKeywords]) -> _core.DetectOptions:
    """Making the options takes as long as a kernel launch, so they are cached where every value is immutable."""
    values = layout, *keywords.values()
    is_constant = _PLAIN_TYPES.issuperset(map(type, values)) or all(map(_is_constant, values))
    options: _core.DetectOptions = (_cached_detect_options if is_constant else _new_detect_options)(layout, **keywords)
    return options


def scene_options(layout: str, merge: Mapping[str, Any] | None, keywords: DetectKeywords) -> _core.DetectOptions:
    if not isinstance(merge, (Mapping, type(None))):
        raise Error(f"merge must be a dict of the keywords of nms, but is a {type(merge).__name__}")
    if "prototypes" in keywords:
        raise Error("a scene has no masks; call detect on its tiles")
    return _core.detect_options({**_detect_fields(layout, keywords), "merge": _nms_fields(merge or {}, _NMS_NAMES)})


def fuse_options(weights: Any, keywords: Mapping[str, Any]) -> _core.FuseOptions:
    fields = _fields(keywords)
    if weights is not None:
        fields["weights"] = to_numbers(weights, "weights", whole=False)
    return _core.fuse_options(fields)


def _is_constant(value: Any) -> bool:
    """A tuple may hold only numbers or rows of numbers, since there the cache would take True for 1."""
    if type(value) is not tuple:
        return type(value) in _PLAIN_TYPES
    has_rows = {tuple}.issuperset(map(type, value))
    return {int, float}.issuperset(map(type, itertools.chain(*value) if has_rows else value))


def _new_detect_options(layout: str, /, **keywords: Unpack[DetectKeywords]) -> _core.DetectOptions:
    return _core.detect_options(_detect_fields(layout, keywords))


_cached_detect_options: Any = functools.lru_cache(maxsize=256, typed=True)(_new_detect_options)
atexit.register(_cached_detect_options.cache_clear)  # Or else nanobind reports the cached options as leaks.


def _fields(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as fields of the kernels' options. As in the client, None leaves a number or a bool unset."""
    fields = dict(keywords)
    for name, value in keywords.items():
        if value is None:
            if name in _DEFAULTED_NUMBERS:
                del fields[name]
        elif name in _BOOLS and type(value) is not bool:
            fields[name] = to_bool(value, name)
    return fields


def _nms_fields(keywords: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """Refuses a keyword that is not in `names`, and joins the two tables of class thresholds into `per_class`."""
    if not names.issuperset(keywords):
        raise unknown_keyword(min(keywords.keys() - names), names)
    fields = _fields(keywords)
    ious, floors = fields.pop("class_iou_thresholds", None) or {}, fields.pop("class_score_thresholds", None) or {}
    if ious or floors:
        for name, table in (("class_iou_thresholds", ious), ("class_score_thresholds", floors)):
            if not isinstance(table, Mapping):
                raise Error(f"{name} must map classes to thresholds, but is a {type(table).__name__}")
        fields["per_class"] = [
            {"class_id": to_class(label), "iou_threshold": ious.get(label), "score_threshold": floors.get(label)}
            for label in {*ious, *floors}
        ]
    return fields


def _detect_fields(layout: str, keywords: DetectKeywords) -> dict[str, Any]:
    fields = _nms_fields(keywords, _DETECT_NAMES)
    fields["layout"] = layout
    for keyword in _CONVERSIONS.keys() & fields:
        if (given := fields.pop(keyword)) is not None:
            name, convert = _CONVERSIONS[keyword]
            fields[name] = convert(given)
    return fields


def _quantization(given: Any) -> list[dict[str, Any]]:
    pairs = to_rows(given, "quantization", "scale, zero_point")
    return [{"scale": scale, "zero_point": int(zero) if zero.is_integer() else zero} for scale, zero in pairs]


# For each keyword that is not a field as it stands: its field, and what makes that from a value other than None.
_CONVERSIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "network_wh": ("network_size", lambda given: dict(zip(("width", "height"), to_size(given, "network_wh")))),
    "keypoint_shape": ("keypoint_shape", lambda given: dict(zip(("count", "numbers"), to_keypoint_shape(given)))),
    "quantization": ("quantization", _quantization),
    "only_classes": ("only_classes", lambda given: to_numbers(given, "only_classes")),
    "strides": ("strides", lambda given: to_numbers(given, "strides")),
    "delta_weights": ("delta_weights", lambda given: to_numbers(given, "delta_weights", whole=False)),
}
