"""Single arguments as plain Python values. Their ranges are the server's to check."""

from __future__ import annotations

import contextlib
import math
import operator
from typing import Any

import numpy as np

from ._error import invalid_argument

# gRPC overflows on a far deadline and fails the call at once.
_FOREVER_SECONDS = 1e8
# Text is refused as a bool, since bool("False") is True. These are kept, because bool() reads them rightly.
_BOOL_TEXTS = ("", "1", "true", "True", "TRUE", "yes", "on")


def to_bool(value: object, name: str) -> bool:
    if not isinstance(value, (str, bytes)) or value in _BOOL_TEXTS:
        with contextlib.suppress(ValueError, RuntimeError):  # An array of several numbers is neither true nor false.
            return bool(value)
    raise invalid_argument(f"{name} must be True or False, but is {value!r}")


def to_float(value: Any, name: str) -> float:
    # float() would parse text, and drop the imaginary part of NumPy's complex numbers.
    if not isinstance(value, (str, bytes, np.complexfloating)):
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return float(value)
    raise invalid_argument(f"{name} must be a number, but is {value!r}")


def to_int(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid_argument(f"{name} must be an integer, but is {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise invalid_argument(f"{name} is {number}, which does not fit in int64")
    return number


def to_seconds(timeout: Any) -> float | None:
    """A timeout in seconds, or None if it is so long as to be no limit."""
    seconds = to_float(timeout, "timeout")
    if math.isnan(seconds):
        raise invalid_argument("timeout is NaN")
    return None if seconds > _FOREVER_SECONDS else max(seconds, 0.0)
