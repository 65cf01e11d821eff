"""From a call's keywords to the bytes of all of its request but the tensors.

A keyword sets the field of its name, in the request or in the options within it, as that field's type demands. None
leaves a field unset. Ranges are the server's to check.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor

from . import _wire
from ._arrays import to_array, widen_bfloat16
from ._error import Error, invalid_argument
from ._keywords import unknown_keyword
from ._scalars import to_bool, to_float, to_int

# The keywords that are not named after their fields.
_FIELDS = {
    "network_wh": "network_size",
    "image_wh": "image_sizes",
    "class_iou_thresholds": "per_class",
    "class_score_thresholds": "per_class",
}
# A server that predates a field would refuse every call that sends the field's default.
_UNSENT_DEFAULTS = {"sigma": 0.5, "clip": True}
_BOOLS = (bool, np.bool_)


def encode(request_class: Any, keywords: dict[str, Any]) -> bytes:
    """The encoded options. They are cached where every value is immutable."""
    values = keywords.values()
    # Within a tuple the cache would take True for 1, though only one of them is a class.
    has_bools = any(type(each) in _BOOLS for value in values if type(value) is tuple for each in value)
    try:
        if not has_bools:
            return _encode_constants(request_class, tuple(keywords), *values)
    except TypeError:  # A value has no hash, or is not constant.
        pass
    return _encode(request_class, keywords.items())


@functools.lru_cache(256, typed=True)
def _encode_constants(request_class: Any, names: tuple[str, ...], *values: object) -> bytes:
    if not all(map(_is_constant, values)):
        raise TypeError("a value may change, as a tensor does under the same hash")
    return _encode(request_class, zip(names, values))


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, (int, float, str, np.generic))


def _encode(request_class: Any, keywords: Iterable[tuple[str, object]]) -> bytes:
    request = request_class()
    for keyword, value in keywords:
        path, field = _find_field(request_class, keyword)
        # Only an `optional` enum, which has a oneof, can be left unset. For any other, `_set` refuses None.
        if value is not None or (field.enum_type is not None and field.containing_oneof is None):
            try:
                _set(functools.reduce(getattr, path, request), field, keyword, value)
            except Error as error:
                error.option = field.name
                raise
    encoded: bytes = request.SerializeToString()
    return encoded


@functools.cache
def _find_field(request_class: Any, keyword: str) -> tuple[tuple[str, ...], Any]:
    """The names of the messages that lead to a keyword's field, and the field. The outermost of that name wins."""
    name = _FIELDS.get(keyword, keyword)
    messages: list[tuple[tuple[str, ...], Any]] = [((), request_class.DESCRIPTOR)]
    for path, message in messages:
        if name in message.fields_by_name:
            return path, message.fields_by_name[name]
        inner = (field for field in message.fields if field.message_type is not None)
        messages += [((*path, each.name), each.message_type) for each in inner if _holds_options(each)]
    raise LookupError(f"{request_class.__name__} has no field for the keyword {keyword}")


def _holds_options(field: Any) -> bool:
    return bool(field.message_type.name.endswith("Options"))


def _set(message: Any, field: Any, keyword: str, value: object) -> None:
    if field.message_type is not None:
        write = _MESSAGE_WRITERS.get(field.message_type.name) or functools.partial(_write_rows, kind=field.message_type)
        write(getattr(message, field.name), keyword, value)
        return
    convert = _enum(field.enum_type.name).number if field.enum_type is not None else _SCALARS[field.type]
    target = getattr(message, field.name)
    if not isinstance(target, (int, float)):  # The field is repeated.
        items: Any = value if field.type == field.TYPE_STRING else _to_numbers(value, keyword)
        target.extend(convert(_whole(item), f"each number of {keyword}") for item in items)
        return
    # "unknown invalid" would read oddly.
    number = convert(value, "setting of invalid" if keyword == "invalid" else keyword)
    if number != _UNSENT_DEFAULTS.get(keyword):
        setattr(message, field.name, number)


def _to_numbers(value: object, keyword: str) -> list[Any]:
    """The numbers of a keyword that takes a list of them. A lone number is a list of one."""
    listed: Any = list(value) if isinstance(value, Iterable) and not hasattr(value, "shape") else value
    numbers = widen_bfloat16(to_array(listed, keyword))
    if numbers.size == 0:
        raise invalid_argument(f"{keyword} is empty; None leaves it unset")
    if numbers.ndim > 1:
        raise invalid_argument(f"{keyword} has shape {list(numbers.shape)}, but must be a number or a flat list")
    if np.asarray(listed.tolist() if hasattr(listed, "tolist") else listed).dtype == bool:
        raise invalid_argument(f"{keyword} must hold numbers, and not a mask of True and False")
    items: list[Any] = numbers.ravel().tolist()
    return items


def _write_sizes(target: Any, keyword: str, value: object) -> None:
    """Fills one ImageSize or a list of them. Whole floats pass, since a size often comes out of a float tensor."""
    many = hasattr(target, "add")
    sizes = widen_bfloat16(to_array(value, keyword))
    is_list = sizes.shape[1:] == (2,) or sizes.shape == (0,)
    if sizes.shape != (2,) and not (many and is_list):
        expected = "(width, height), or one such pair for each image" if many else "(width, height)"
        raise invalid_argument(f"{keyword} has shape {list(sizes.shape)}, but must be {expected}")
    for pair in sizes.reshape(-1, 2).tolist():
        if not all(1 <= side < 2**31 and side == int(side) for side in pair):
            raise invalid_argument(f"{keyword} holds {pair}, but sizes must be positive whole numbers below 2^31")
        size = target.add() if many else target
        size.width, size.height = map(int, pair)


def _write_class_thresholds(per_class: Any, keyword: str, table: object) -> None:
    """The keyword class_Xs sets the field X. The wire takes one entry a class, which the keywords share."""
    if not isinstance(table, Mapping):
        raise invalid_argument(f"{keyword} must map classes to thresholds, but is a {type(table).__name__}")
    field = keyword.removeprefix("class_").removesuffix("s")
    entries = {entry.class_id: entry for entry in per_class}
    for key, threshold in table.items():
        class_id = to_int(_whole(key), f"a class in {keyword}")
        if class_id not in entries:
            entries[class_id] = per_class.add(class_id=class_id)
        setattr(entries[class_id], field, to_float(threshold, f"{keyword}[{key}]"))


def _write_rows(target: Any, keyword: str, value: object, kind: Any) -> None:
    """Fills a message of plain numbers, or a list of such, each from a row that has its fields in order."""
    many, fields = hasattr(target, "add"), kind.fields
    rows = widen_bfloat16(to_array(value, keyword))
    if rows.size == 0 and keyword == "tile_offsets":
        return
    if rows.size == 0 or rows.shape[-1:] != (len(fields),) or rows.ndim > (2 if many else 1):
        form = ", ".join(field.name for field in fields)
        raise invalid_argument(f"{keyword} must be ({form})" + ", or a list of those" * many)
    for row in rows.reshape(-1, len(fields)).tolist():
        message = target.add() if many else target
        for field, number in zip(fields, row):
            setattr(message, field.name, _SCALARS[field.type](_whole(number), f"{field.name} in {keyword}"))


def _write_nms_options(options: Any, keyword: str, keywords: object) -> None:
    if not isinstance(keywords, Mapping):
        raise invalid_argument(f"{keyword} must be a dict of the keywords of nms, but is a {type(keywords).__name__}")
    known = {*options.DESCRIPTOR.fields_by_name, "class_iou_thresholds", "class_score_thresholds"} - {"per_class"}
    for name in keywords.keys() - known:
        raise unknown_keyword(name, known)
    options.MergeFromString(_encode(type(options), keywords.items()))
    options.SetInParent()


def _whole(number: Any) -> Any:
    """A whole float as an int, since detectors often give classes as floats. Any other value is unchanged."""
    return int(number) if isinstance(number, (float, np.floating)) and float(number).is_integer() else number


def _to_int32(value: object, keyword: str) -> int:
    """Clamps to int32. No option allows either end of that range, so the server still refuses the value."""
    return min(max(to_int(value, keyword), -(2**31)), 2**31 - 1)


_enum = functools.cache(_wire.Enum)
_SCALARS: dict[int, Callable[[object, str], Any]] = {
    FieldDescriptor.TYPE_BOOL: to_bool,
    FieldDescriptor.TYPE_FLOAT: to_float,
    FieldDescriptor.TYPE_DOUBLE: to_float,
    FieldDescriptor.TYPE_INT32: _to_int32,
    FieldDescriptor.TYPE_INT64: to_int,
    FieldDescriptor.TYPE_STRING: lambda value, _: value,
}
_MESSAGE_WRITERS = {
    "ImageSize": _write_sizes,
    "ClassThresholds": _write_class_thresholds,
    "NmsOptions": _write_nms_options,
}
