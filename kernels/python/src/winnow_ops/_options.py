"""From a call's keywords to the kernels' options."""

from __future__ import annotations

import atexit
import functools
import marshal
from collections.abc import Callable, Mapping
from typing import Any

from . import _core
from ._error import Error
from ._keywords import DetectKeywords, NmsKeywords, unknown_keyword
from ._values import to_bool, to_class, to_keypoint_shape, to_numbers, to_rows, to_size

_NMS_NAMES = frozenset(("iou_threshold", *NmsKeywords.__annotations__))
# With the keywords that only NMS takes, so that the kernels can say why Detect does not.
_DETECT_NAMES = _NMS_NAMES.union(DetectKeywords.__annotations__)

_ANNOTATIONS = {**NmsKeywords.__annotations__, **DetectKeywords.__annotations__, "allows_overflow": bool}
_BOOLS = frozenset(name for name, annotation in _ANNOTATIONS.items() if "bool" in str(annotation))
# The kernels have a default for each of these numbers, but take no None.
_DEFAULTED_NUMBERS = ("iou_threshold", "score_threshold", "sigma")
_MARSHAL_WITHOUT_REFERENCES = 2  # Later versions write equal values differently if they are shared.


def nms_options(iou_threshold: float | None, keywords: Mapping[str, Any]) -> _core.NmsOptions:
    fields = _nms_fields(keywords, _NMS_NAMES)
    if iou_threshold is not None:
        fields["iou_threshold"] = iou_threshold
    return _core.nms_options(fields)


def detect_options(layout: str, keywords: Any) -> _core.DetectOptions:
    """Making the options takes as long as a kernel launch, so they are cached where every value is Python's own.

    As a key, marshal's bytes are quick to make, tell True from 1, and do not change with the caller's lists.
    """
    try:
        key = marshal.dumps((layout, keywords), _MARSHAL_WITHOUT_REFERENCES)
    except ValueError:
        key = None
    return (key and _cached_detect_options(key)) or _core.detect_options(_detect_fields(layout, keywords))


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


@functools.lru_cache(maxsize=256)
def _cached_detect_options(key: bytes) -> _core.DetectOptions | None:
    layout, keywords = marshal.loads(key)
    return _core.detect_options(_detect_fields(layout, keywords)) if _is_intact((layout, keywords)) else None


def _is_intact(value: object) -> bool:
    """marshal reorders sets, and turns arrays and NumPy's numbers into bytes of no type."""
    if isinstance(value, (dict, list, tuple)):
        return all(map(_is_intact, value.items() if isinstance(value, dict) else value))
    return not isinstance(value, (bytes, set, frozenset))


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


def _detect_fields(layout: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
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
