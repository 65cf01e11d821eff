"""The public keywords as arguments of torch's operators, which cannot be mappings or nested lists, and back.

Dynamo traces `to_operator`, so that sticks to plain Python and never asks for the value of a symbolic integer.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import torch

from . import _core
from ._error import Error
from ._keywords import DetectKeywords, NmsKeywords, unknown_keyword
from ._values import BOOL_TEXTS, NOT_A_BOOL, NOT_A_CLASS, NOT_A_SIZE, NOT_AN_INTEGER

# Each keyword's type in a schema. A mapping of classes to thresholds becomes two lists, and pairs become one flat list.
_THRESHOLDS, _SIZE, _SIZES, _POINTS = "thresholds", "size", "sizes", "points"
_PAIRS, _QUADS = "pairs", "quads"  # One row of so many floats, or a list of such rows.
_WIDTHS = {_SIZES: 2, _POINTS: 2, _PAIRS: 2, _QUADS: 4}
_SCHEMA_TYPES = {
    _THRESHOLDS: "float[]",
    _SIZE: "SymInt[]",
    _SIZES: "SymInt[]",
    **dict.fromkeys([_POINTS, _PAIRS, _QUADS], "float[]"),
}
_LABELS = {"class_iou_thresholds": "iou_classes", "class_score_thresholds": "score_classes"}

_KINDS = {
    **_core.option_types(),
    **dict.fromkeys(["max_candidates", "max_per_class", "max_output", "capacity"], "SymInt"),
    **dict.fromkeys(_LABELS, _THRESHOLDS),
    "network_wh": _SIZE,
    "image_wh": _SIZES,
    "tile_offsets": _POINTS,
    "tile_rows": "SymInt[]",
    **dict.fromkeys(["only_classes", "keypoint_shape", "strides"], "int[]"),
    "delta_weights": "float[]",
    "quantization": _PAIRS,
    "transforms": _QUADS,
    "run_on": "str",  # The keyword `device`, a name that torch would take for the device of the outputs.
}
NMS = {
    name: _KINDS[name]
    for name in ["iou_threshold", *NmsKeywords.__annotations__, "run_on", "tile_offsets", "tile_rows"]
}
NMS_PADDED = {**NMS, "capacity": "SymInt"}
DETECT_PADDED = {
    name: _KINDS[name] for name in [*DetectKeywords.__annotations__, "run_on", "image_wh", "capacity", "transforms"]
}
REDUCE = {"axis": "int", "k": "SymInt", "run_on": "str"}


def schema_of(kinds: Mapping[str, str]) -> str:
    """None stands for the public function's default, so a saved program holds only what its caller gave."""
    arguments = [f"{_SCHEMA_TYPES.get(kind, kind)}? {name}=None" for name, kind in kinds.items()]
    return ", ".join(["*", *arguments, *(f"int[]? {_LABELS[name]}=None" for name in kinds if name in _LABELS)])


def to_operator(kinds: Mapping[str, str], device: object, keywords: Mapping[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {} if device is None else {"run_on": str(device)}
    for name, value in keywords.items():
        if name not in kinds:
            raise unknown_keyword(name, kinds)
        if value is None:
            continue
        if kinds[name] != _THRESHOLDS:
            arguments[name] = _converted(value, name, kinds[name])
        elif labels := [label for label in value if value[label] is not None]:
            arguments[_LABELS[name]] = [_whole(label, NOT_A_CLASS, name, label) for label in labels]
            arguments[name] = [float(value[label]) for label in labels]
    return arguments


def from_operator(kinds: Mapping[str, str], arguments: Mapping[str, Any]) -> dict[str, Any]:
    keywords = {}
    for name, value in arguments.items():
        if value is None or name not in kinds:
            continue
        if kinds[name] == _THRESHOLDS:
            value = dict(zip(arguments[_LABELS[name]], value))
        elif width := _WIDTHS.get(kinds[name]):
            value = [tuple(value[first : first + width]) for first in range(0, len(value), width)]
        keywords["device" if name == "run_on" else name] = value
    return keywords


def _converted(value: Any, name: str, kind: str) -> Any:
    if kind == "float":
        return float(value)
    if kind == "bool":
        if isinstance(value, (str, bytes)) and value not in BOOL_TEXTS:
            _refuse(NOT_A_BOOL.format(name=name, value=value))
        return bool(value)
    if kind in ("int", "SymInt"):
        return _integer(value, name)
    if kind in ("float[]", "int[]") and isinstance(value, (int, float)):  # A lone number is a list of one.
        value = [value]
    if kind == "float[]":
        return [float(each) for each in value]
    if kind in (_PAIRS, _QUADS):
        rows = value if len(value) > 0 and hasattr(value[0], "__len__") else [value]
        if any(len(row) != _WIDTHS[kind] for row in rows):
            _refuse(f"{name} must be {_WIDTHS[kind]} numbers, or a list of those")
        return [float(number) for row in rows for number in row]
    if kind in ("int[]", "SymInt[]"):
        return [_whole(each, "{name} must hold whole numbers", name, value) for each in value]
    if kind == _SIZE:
        return _size(value, name)
    if kind == _SIZES:
        is_list = isinstance(value, (list, tuple)) and len(value) > 0 and isinstance(value[0], (list, tuple))
        return [side for pair in (value if is_list else [value]) for side in _size(pair, name)]
    if kind == _POINTS:
        if not all(hasattr(point, "__len__") and len(point) == 2 for point in value):
            _refuse(f"{name} must be [tiles, 2]")
        return [float(coordinate) for point in value for coordinate in point]
    return value


def _integer(value: Any, name: str) -> Any:
    if _is_integer(value):
        return value
    if isinstance(value, float) or not hasattr(value, "__index__"):
        _refuse(NOT_AN_INTEGER.format(name=name, value=value))
    return operator.index(value)


def _size(pair: Any, name: str) -> list[Any]:
    sides = pair.tolist() if isinstance(pair, (torch.Tensor, np.ndarray)) else pair
    if not isinstance(sides, (list, tuple)) or len(sides) != 2:
        _refuse(NOT_A_SIZE.format(name=name, value=pair))
    return [_whole(side, NOT_A_SIZE, name, pair) for side in sides]


def _whole(number: Any, words: str, name: str, given: Any) -> Any:
    """An integer, which may have been given as a float."""
    if _is_integer(number):
        return number
    if not isinstance(number, (float, np.integer, np.floating, np.ndarray, torch.Tensor)) or number % 1 != 0:
        _refuse(words.format(name=name, value=given))
    return int(number)


def _is_integer(value: object) -> bool:
    return isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool)


def _refuse(why: str) -> NoReturn:
    if torch.compiler.is_dynamo_compiling():  # Dynamo cannot raise an Error. If it must stop, it gives this reason.
        torch._dynamo.graph_break(msg=why)
    _raise_eagerly(why)


def _raise(why: str) -> NoReturn:
    raise Error(why)


_raise_eagerly: Callable[[str], NoReturn] = torch._disable_dynamo(_raise)
