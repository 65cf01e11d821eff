"""A request's tensors as pieces of its encoding, so that joining the pieces is the only copy of their bytes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Union

import grpc
import numpy as np
from numpy.typing import NDArray

from . import _protobuf, _wire
from ._arrays import DTYPE_NUMBERS
from ._error import Error
from ._region import Place
from ._rpc import Fields

# By field: an array for a Tensor, or a list for repeated messages that hold tensors.
Tensors = Mapping[str, Union[NDArray[Any], list["Tensors"]]]

# Protocol Buffers ends at 2 GiB. The margin is for options.
MAX_BYTES = 2**31 - 2**20

_DATA = _wire.Tensor.DESCRIPTOR.fields_by_name["data"].number
_entry_header = functools.lru_cache(4096)(_protobuf.header)


def arrays_in(tensors: Tensors) -> Iterator[NDArray[Any]]:
    for value in tensors.values():
        if isinstance(value, list):
            for entry in value:
                yield from arrays_in(entry)
        else:
            yield value


def append(pieces: list[Any], size: int, fields: Fields, tensors: Tensors, places: Mapping[int, Place]) -> int:
    """Appends a message's encoded tensors to `pieces`, which hold `size` bytes, and gives the total.

    `places` has the arrays that go by reference, by their id.
    """
    for name, value in tensors.items():
        number, inner_fields = fields[name]
        if isinstance(value, list):
            for entry in value:
                index, before = len(pieces), size
                size = append(pieces, size, inner_fields, entry, places)
                pieces.insert(index, _entry_header(number, size - before))
                size += len(pieces[index])
        elif places and id(value) in places:
            pieces.append(_reference(number, value.dtype, value.shape, places[id(value)]))
            size += len(pieces[-1])
        else:
            header, field_size = _tensor_header(number, value.dtype, value.shape)
            size += field_size
            if size > MAX_BYTES:
                refusal = f"{size} bytes do not fit in a 2 GiB message; split the call"
                raise Error(grpc.StatusCode.RESOURCE_EXHAUSTED, refusal)
            pieces += header, value if value.flags.c_contiguous else np.ascontiguousarray(value)
    return size


@functools.lru_cache(256)
def result_room(request_class: Any, place: Place) -> bytes:
    encoded: bytes = request_class(result_room=place._asdict()).SerializeToString()
    return encoded


@functools.lru_cache(4096)
def _tensor_header(number: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[bytes, int]:
    """All of a Tensor field that comes before its data, and the size of the field with its data."""
    length = math.prod(shape) * dtype.itemsize
    tensor: bytes = _wire.Tensor(dtype=DTYPE_NUMBERS[dtype], shape=shape).SerializeToString()
    tensor += _protobuf.header(_DATA, length)
    header = _protobuf.header(number, len(tensor) + length) + tensor
    return header, len(header) + length


@functools.lru_cache(4096)
def _reference(number: int, dtype: np.dtype[Any], shape: tuple[int, ...], place: Place) -> bytes:
    """The whole of a Tensor field whose data is in shared memory."""
    tensor: bytes = _wire.Tensor(dtype=DTYPE_NUMBERS[dtype], shape=shape, shared=place._asdict()).SerializeToString()
    return _protobuf.header(number, len(tensor)) + tensor
