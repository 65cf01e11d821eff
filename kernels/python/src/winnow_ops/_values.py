"""From the value of one keyword to plain Python, with errors that name the keyword."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from ._error import Error

# Messages that `_torch_options` shares, so that a traced call fails in the same words.
NOT_A_BOOL = "{name} must be True or False, but is {value!r}"
NOT_A_CLASS = "class {value!r} is not a whole number that int64 holds"
NOT_AN_INTEGER = "{name} is {value!r}, but must be an integer or None"
NOT_A_SIZE = "{name} is {value!r}, but must be a width and a height in whole pixels"
# Text is refused as a bool, since bool("False") is True. These are kept, because bool() reads them rightly.
BOOL_TEXTS = ("", "1", "true", "True", "TRUE", "yes", "on")


def to_bool(given: object, name: str) -> bool:
    if not isinstance(given, (str, bytes)) or given in BOOL_TEXTS:
        with contextlib.suppress(ValueError, RuntimeError):  # An array of several numbers is neither true nor false.
            return bool(given)
    error = Error(NOT_A_BOOL.format(name=name, value=given))
    error.option = name
    raise error


def to_int64(number: int | None, name: str) -> int | None:
    """An integer, clamped to int64. None stays None."""
    try:
        return None if number is None else max(-(2**63), min(operator.index(number), 2**63 - 1))
    except TypeError:
        raise Error(NOT_AN_INTEGER.format(name=name, value=number)) from None


def to_class(label: float) -> int:
    with contextlib.suppress(TypeError):
        if -(2**63) <= label < 2**63 and label == int(label):
            return int(label)
    raise Error(NOT_A_CLASS.format(value=label))


def to_size(pair: Any, name: str) -> tuple[int, int]:
    try:
        width, height = pair
        if width == int(width) and height == int(height) and max(abs(width), abs(height)) < 2**31:
            return int(width), int(height)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Error(NOT_A_SIZE.format(name=name, value=pair))


def to_numbers(given: Any, name: str, *, whole: bool = True) -> list[Any]:
    """The numbers of a keyword that takes a list of them. A lone number is a list of one."""
    try:
        plain = given.tolist() if hasattr(given, "tolist") else given
        listed = list(plain) if np.iterable(plain) else [plain]
        # A mask of True and False would pass for the numbers 1 and 0, and float() would parse text.
        is_numeric = not any(isinstance(each, (bool, np.bool_, str, bytes)) for each in listed)
        if listed and is_numeric and not (whole and any(number != int(number) for number in listed)):
            return [int(number) if whole else float(number) for number in listed]
    except (TypeError, ValueError, OverflowError):
        pass
    raise Error(f"{name} is {given!r}, but must be one or more {'whole ' * whole}numbers in a list, or None")


def to_rows(given: Any, name: str, form: str) -> list[list[float]]:
    """The rows of a keyword that takes one row of the numbers that `form` names, or a list of such rows."""
    width = form.count(",") + 1
    try:
        listed = given.tolist() if hasattr(given, "tolist") else given
        # Unary plus refuses text, which float() would parse.
        rows = [[float(+number) for number in row] for row in (listed if np.iterable(listed[0]) else [listed])]
        if all(len(row) == width for row in rows):
            return rows
    except (TypeError, ValueError, LookupError):
        pass
    raise Error(f"{name} must be ({form}), or a list of those")


def to_keypoint_shape(given: Any) -> tuple[int, ...]:
    shape = tuple(to_numbers(given, "keypoint_shape"))
    if len(shape) != 2:
        raise Error(f"keypoint_shape is {given!r}, but must be a count of keypoints, and 2 or 3")
    return shape
