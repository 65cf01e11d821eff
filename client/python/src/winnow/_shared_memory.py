"""One client's shared memory: the regions of its shared arrays, and a pool of scratch regions for other arrays."""

from __future__ import annotations

import bisect
import math
import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import DTypeLike, NDArray

from ._arrays import BFLOAT16, DTYPE_NUMBERS
from ._error import Error, closed_error, invalid_argument
from ._region import Region
from ._scalars import to_int

_LEAST_SCRATCH_BYTES = 1 << 20
_MOST_IDLE_BYTES = 256 << 20
_MOST_SCRATCH_REGIONS = 64  # Idle or lent. Each takes three descriptors, and a process may have as few as 1,024.
_PAUSE_AFTER_REFUSAL_SECONDS = 1.0

_instances: weakref.WeakSet[SharedMemory] = weakref.WeakSet()


class SharedMemory:
    def __init__(self, path: str | os.PathLike[str], token: str) -> None:
        self.path = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(self.path, str) or not self.path or self.path.startswith("unix:"):
            raise invalid_argument(f"shared_memory must be the path of a socket, but is {path!r}")
        self._token = token
        self._closed = False
        # The regions of shared arrays by rising address. It is replaced whole, so that looking needs no lock.
        self._arrays: tuple[list[int], list[weakref.ref[Region]]] = [], []
        self._start_afresh()
        _instances.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedMemory, (self.path, self._token)

    def _start_afresh(self) -> None:
        """Makes new locks and an empty pool. A forked child needs both, since its parent goes on using the old."""
        self._registering = threading.Lock()
        self._lock = threading.Lock()  # Guards changes to `_arrays`, `_closed` and all that follows.
        self._scratch: weakref.WeakValueDictionary[bytes, Region] = weakref.WeakValueDictionary()  # Idle or lent.
        self._idle: list[Region] = []  # The longest idle comes first.
        self._no_new_scratch_until = 0.0

    def close(self) -> None:
        with self._lock:
            self._closed = True
            regions = [*self._array_regions(), *self._scratch.values()]
            self._idle.clear()
        for region in regions:
            region.unregister()

    def register_again(self, regions: Iterable[Region], seconds: float | None) -> None:
        """Registers regions with a server that has restarted. It is no error if the server has one already."""
        with self._registering:
            for region in regions:
                try:
                    self._register(region, seconds)
                except Error as error:
                    if error.code != StatusCode.ALREADY_EXISTS and not region.is_registered():
                        raise

    def _register(self, region: Region, seconds: float | None) -> None:
        if not self._closed:
            region.register(self.path, self._token, seconds)
        if self._closed:
            region.unregister()
            raise closed_error()

    # ---- Shared arrays ----

    def new_array(self, shape: int | Sequence[int], dtype: DTypeLike, seconds: float | None) -> NDArray[Any]:
        extents, element = _to_shape(shape), _to_dtype(dtype)
        count = math.prod(extents)
        region = Region.allocate(max(count, 1) * element.itemsize)
        self._add_array_region(region)
        try:
            self._register(region, seconds)
        except Error as error:
            if error.code != StatusCode.RESOURCE_EXHAUSTED or not self._drop_idle():
                raise
            self._register(region, seconds)
        return np.frombuffer(region, element, count).reshape(extents)

    def locate(self, array: NDArray[Any]) -> tuple[Region, int] | None:
        """The region and the offset of an array that can go by reference.

        It goes by address, and so also finds a view that has been through another library, such as torch.
        """
        addresses, regions = self._arrays
        if not addresses or array.flags.owndata or not array.flags.c_contiguous or array.size == 0:
            return None
        address = array.ctypes.data
        index = bisect.bisect(addresses, address) - 1
        region = regions[index]() if index >= 0 else None
        if region is None:
            return None
        offset = address - region.address
        return (region, offset) if offset + array.nbytes <= len(region) and offset % array.itemsize == 0 else None

    def _add_array_region(self, region: Region) -> None:
        with self._lock:
            regions = sorted([*self._array_regions(), region], key=lambda each: each.address)
            self._arrays = [each.address for each in regions], [weakref.ref(each) for each in regions]

    def _array_regions(self) -> list[Region]:
        return [region for reference in self._arrays[1] if (region := reference()) is not None]

    # ---- Scratch ----

    def borrow_scratch(self, size: int, seconds: float | None) -> Region | None:
        """A registered region of at least `size` bytes that no other call is using, or None if there can be none."""
        with self._lock:
            while fitting := [region for region in reversed(self._idle) if len(region) >= size]:
                region = min(fitting, key=len)
                self._idle.remove(region)
                if region.is_registered():
                    return region
                self._drop(region)
            if len(self._scratch) >= _MOST_SCRATCH_REGIONS and self._idle:
                self._drop(self._idle.pop(0))
            if len(self._scratch) >= _MOST_SCRATCH_REGIONS or time.monotonic() < self._no_new_scratch_until:
                return None
        return self._new_scratch(size, seconds)

    def return_scratch(self, region: Region, *, is_reusable: bool) -> None:
        with self._lock:
            if self._closed or not is_reusable or region.name not in self._scratch or len(region) > _MOST_IDLE_BYTES:
                self._drop(region)
                return
            self._idle.append(region)
            while sum(map(len, self._idle)) > _MOST_IDLE_BYTES:
                self._drop(self._idle.pop(0))

    def _new_scratch(self, size: int, seconds: float | None) -> Region | None:
        if size <= _MOST_IDLE_BYTES:  # A larger region serves only this call.
            size = max(1 << (size - 1).bit_length(), _LEAST_SCRATCH_BYTES)
        try:
            region = Region.allocate(size)
            self._register(region, seconds)
        except Error as error:
            self._no_new_scratch_until = time.monotonic() + _PAUSE_AFTER_REFUSAL_SECONDS
            if error.code not in (StatusCode.RESOURCE_EXHAUSTED, StatusCode.DEADLINE_EXCEEDED) and not self._closed:
                warnings.warn(f"Winnow sends arrays by value: {error}", RuntimeWarning, stacklevel=1)
            return None
        with self._lock:
            self._scratch[region.name] = region
        return region

    def _drop_idle(self) -> bool:
        """Makes room on the server. Gives whether there was any scratch to drop."""
        with self._lock:
            idle, self._idle = self._idle, []
            for region in idle:
                self._drop(region)
        return bool(idle)

    def _drop(self, region: Region) -> None:
        self._scratch.pop(region.name, None)
        region.unregister()


def _to_shape(shape: Any) -> tuple[int, ...]:
    extents = tuple(to_int(extent, "each extent of shape") for extent in (shape if np.iterable(shape) else [shape]))
    if any(extent < 0 for extent in extents):
        raise invalid_argument(f"shape {list(extents)} has a negative extent")
    return extents


def _to_dtype(dtype: Any) -> np.dtype[Any]:
    """Allows only the types of the wire. Any other would be converted for each call, and not go by reference."""
    try:
        element: np.dtype[Any] = np.dtype(dtype)
        if element in DTYPE_NUMBERS or element.name == "bfloat16":
            return element
    except (TypeError, ValueError):
        pass
    names = ", ".join(each.name for each in DTYPE_NUMBERS if each is not BFLOAT16)
    raise invalid_argument(f"dtype is {dtype!r}, but must be {names}, or the bfloat16 of ml_dtypes")


def _start_afresh_in_child() -> None:
    for memory in list(_instances):
        memory._start_afresh()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_start_afresh_in_child)
