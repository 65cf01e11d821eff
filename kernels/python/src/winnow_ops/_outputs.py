"""The allocators with which the kernels' binding makes a call's outputs."""

from __future__ import annotations

import atexit
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._gpu import Library

#: Whether each output needs storage of its own, as those of a torch operator do.
_apart = contextvars.ContextVar("apart", default=False)
are_apart = _apart.get


def with_outputs_apart(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _apart.set(True)
    try:
        return function(*arguments, **keywords)
    finally:
        _apart.reset(token)


@functools.cache
def allocator(library: Library | None, device: int, apart: bool) -> _core.Allocator:
    """Without a library, of NumPy arrays. Unless they are `apart`, outputs of one dtype may share their storage."""
    if library is None:
        return _core.Allocator(
            lambda shape, _, dtype: np.empty(shape, dtype), lambda array: array.ctypes.data, None, _core.OUTPUT_DTYPES
        )
    dtypes = [*map(library.dtype, _core.OUTPUT_DTYPES)]
    return _core.Allocator(library.empty_on(device), library.address, None if apart else library.view, dtypes)


atexit.register(allocator.cache_clear)  # Or else nanobind reports the cached allocators as leaks.
