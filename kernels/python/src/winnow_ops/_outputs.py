"""Allocating the outputs of a padded call on a GPU.

Ten allocations take as long as the kernels. So with torch, the outputs of one dtype are pieces of one buffer, and the
tensors for them are made while the GPU works.
"""

from __future__ import annotations

import collections
import contextvars
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._gpu import Library, contiguous_strides

_ALIGNMENT = 256  # Of each piece, in bytes.

#: Whether each output needs storage of its own, as those of a torch operator do.
_apart = contextvars.ContextVar("apart", default=False)
are_apart = _apart.get


def with_outputs_apart(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _apart.set(True)
    try:
        return function(*arguments, **keywords)
    finally:
        _apart.reset(token)


class Outputs:
    """How to allocate arrays of these shapes and dtypes. It holds none of them."""

    def __init__(
        self, library: Library, device: int, types: Sequence[tuple[tuple[int, ...], str]], apart: bool
    ) -> None:
        self._address = library.address
        self._view = None if apart else library.view
        if self._view is None:
            self._makers = [library.maker(shape, dtype, device) for shape, dtype in types]
            return
        lengths: dict[str, int] = collections.defaultdict(int)
        self._pieces = []
        self._places = []
        for shape, dtype in types:
            start, size = lengths[dtype], np.dtype(dtype).itemsize
            buffer = list(lengths).index(dtype)
            self._pieces.append((buffer, shape, contiguous_strides(shape), start))
            self._places.append((buffer, start * size))
            lengths[dtype] += -(-math.prod(shape) * size // _ALIGNMENT) * _ALIGNMENT // size
        self._makers = [library.maker((length,), dtype, device) for dtype, length in lengths.items()]

    def allocate(self, buffers: list[Any]) -> list[int]:
        """Fills the empty list `buffers`, and returns the address of each output."""
        buffers += [make() for make in self._makers]
        starts = [*map(self._address, buffers)]
        return starts if self._view is None else [starts[buffer] + offset for buffer, offset in self._places]

    def arrays_in(self, buffers: list[Any]) -> list[Any]:
        if (view := self._view) is None:
            return buffers
        return [view(buffers[buffer], shape, strides, start) for buffer, shape, strides, start in self._pieces]
