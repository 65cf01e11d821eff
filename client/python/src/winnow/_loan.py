"""The shared memory that one call uses: the regions of its shared arrays, and scratch for other arrays and results."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from ._error import Error
from ._region import Place, Region
from ._request import MAX_BYTES
from ._shared_memory import SharedMemory

# Ordinary arrays go through scratch if together they have this many bytes, not counting those too small to gain.
_LEAST_COPIED_BYTES = 256 * 1024
_LEAST_ARRAY_BYTES = 2 * 1024
# The server keeps smaller results in its reply.
_LEAST_RESULT_BYTES = 64 * 1024
_ALIGNMENT = 256


class Loan:
    def __init__(
        self, memory: SharedMemory, arrays: Iterable[NDArray[Any]], result_sizes: Iterable[int], seconds: float | None
    ) -> None:
        """Finds the shared arrays, and copies the others to scratch if that pays. What has no place goes by value."""
        self.places: dict[int, Place] = {}  # By the id of the array.
        self.result_room: Place | None = None
        self.scratch: Region | None = None
        self.may_be_in_use = False  # True once an attempt has gone unanswered: the server may still use the scratch.
        self._memory = memory
        self._regions: dict[bytes, Region] = {}  # Holding them keeps them registered until the call ends.
        self._has_registered_again = False
        self._failure_to_register: Error | None = None

        ordinary = {}
        for array in arrays:
            if (found := memory.locate(array)) is not None:
                region, offset = found
                self._regions[region.name] = region
                self.places[id(array)] = Place(region.name, offset, array.nbytes)
            elif array.nbytes >= _LEAST_ARRAY_BYTES:
                ordinary[id(array)] = array
        input_bytes = sum(_aligned(array.nbytes) for array in ordinary.values())
        if not _LEAST_COPIED_BYTES <= input_bytes <= MAX_BYTES:
            ordinary, input_bytes = {}, 0
        result_bytes = sum(_aligned(size) for size in result_sizes if size >= _LEAST_RESULT_BYTES)
        if result_bytes > MAX_BYTES:
            result_bytes = 0
        if input_bytes or result_bytes:
            self.scratch = memory.borrow_scratch(input_bytes + result_bytes, seconds)
        if self.scratch is not None:
            self._fill(self.scratch, ordinary.values(), result_bytes > 0)

    def recover(self, error: Error, seconds: float | None) -> bool:
        """After NOT_FOUND, as from a restarted server, registers the regions again, once. True if that worked."""
        if error.code != StatusCode.NOT_FOUND or not self._regions or self._has_registered_again:
            return False
        self._has_registered_again = True
        try:
            self._memory.register_again(list(self._regions.values()), seconds)
        except Error as failure:
            self._failure_to_register = Error(failure.code, failure.message)
        return self._failure_to_register is None

    def explain(self, error: Error) -> Error:
        """Says why a region stayed unknown to the server. Any other error is given back."""
        if error.code != StatusCode.NOT_FOUND or not self._has_registered_again:
            return error
        return self._failure_to_register or Error(
            error.code,
            f"the server does not have shared memory that is registered at {self._memory.path}, so that socket may "
            f"belong to another server; shared_memory needs a target that is this one server alone ({error})",
        )

    def end(self, *, answered: bool) -> None:
        """Lets go of the regions, and returns the scratch. Only the first `end` counts, even if two threads race."""
        regions, self._regions, scratch = self._regions, {}, self.scratch
        if scratch is not None and regions.pop(scratch.name, None) is not None:
            self._memory.return_scratch(scratch, is_reusable=answered and not self.may_be_in_use)

    def _fill(self, scratch: Region, arrays: Iterable[NDArray[Any]], has_results: bool) -> None:
        self._regions[scratch.name] = scratch
        offset = 0
        for array in arrays:
            np.ndarray(array.shape, array.dtype, scratch, offset)[...] = array
            self.places[id(array)] = Place(scratch.name, offset, array.nbytes)
            offset += _aligned(array.nbytes)
        if has_results:
            self.result_room = Place(scratch.name, offset, len(scratch) - offset)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
