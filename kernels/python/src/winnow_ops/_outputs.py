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
        return _core.Allocator(_empty_on_host, lambda array: array.ctypes.data, None, _core.OUTPUT_DTYPES, False)
    view, dtypes = None if apart else library.view, [*map(library.dtype, _core.OUTPUT_DTYPES)]
    return _core.Allocator(library.empty_on(device), library.address, view, dtypes, not library.frees_in_order)


def _empty_on_host(shape: tuple[int, ...], _strides: object, dtype: str) -> Any:
    return np.empty(shape, dtype)


atexit.register(allocator.cache_clear)  # Or else nanobind reports the cached allocators as leaks.
