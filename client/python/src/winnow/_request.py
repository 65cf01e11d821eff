"""A request's tensors as pieces of its encoding, so that joining the pieces is the only copy of their bytes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, Union

import grpc
import numpy as np
from numpy.typing import NDArray

from . import _protobuf, _wire
from ._arrays import DTYPE_NUMBERS
from ._error import Error
from ._region import Place

# By field: an array for a Tensor, or a list for repeated messages that hold tensors.
Tensors = Mapping[str, Union[NDArray[Any], list["Tensors"]]]

# Protocol Buffers ends at 2 GiB. The margin is for options.
MAX_BYTES = 2**31 - 2**20

_DATA = _wire.Tensor.DESCRIPTOR.fields_by_name["data"].number


def arrays_in(tensors: Tensors) -> Iterator[NDArray[Any]]:
    for value in tensors.values():
        if isinstance(value, list):
            for entry in value:
                yield from arrays_in(entry)
        else:
            yield value


def append(pieces: list[Any], size: int, message: Any, tensors: Tensors, places: Mapping[int, Place]) -> int:
    """Appends the tensors of the message with this descriptor to pieces of `size` bytes, and gives their new size.

    `places` has the arrays that go by reference, by their id.
    """
    for name, value in tensors.items():
        if isinstance(value, list):
            for entry in value:
                index, before = len(pieces), size
                size = append(pieces, size, _entry_type(message, name), entry, places)
                pieces.insert(index, _entry_header(message, name, size - before))
                size += len(pieces[index])
        elif id(value) in places:
            pieces.append(_reference(message, name, value.dtype, value.shape, places[id(value)]))
            size += len(pieces[-1])
        else:
            header = _tensor_header(message, name, value.dtype, value.shape, value.nbytes)
            size += len(header) + value.nbytes
            if size > MAX_BYTES:
                refusal = f"{size} bytes do not fit in a 2 GiB message; split the call"
                raise Error(grpc.StatusCode.RESOURCE_EXHAUSTED, refusal)
            pieces += header, value if value.flags.c_contiguous else np.ascontiguousarray(value)
    return size


@functools.lru_cache(256)
def result_room(request_class: Any, place: Place) -> bytes:
    encoded: bytes = request_class(result_room=place._asdict()).SerializeToString()
    return encoded


@functools.cache
def _entry_type(message: Any, name: str) -> Any:
    return message.fields_by_name[name].message_type


@functools.lru_cache(4096)
def _entry_header(message: Any, name: str, length: int) -> bytes:
    return _protobuf.header(message.fields_by_name[name].number, length)


@functools.lru_cache(4096)
def _tensor_header(message: Any, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], length: int) -> bytes:
    """All of a Tensor field that comes before its `length` bytes of data."""
    tensor: bytes = _wire.Tensor(dtype=DTYPE_NUMBERS[dtype], shape=shape).SerializeToString()
    tensor += _protobuf.header(_DATA, length)
    return _protobuf.header(message.fields_by_name[name].number, len(tensor) + length) + tensor


@functools.lru_cache(4096)
def _reference(message: Any, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], place: Place) -> bytes:
    """The whole of a Tensor field whose data is in shared memory."""
    tensor: bytes = _wire.Tensor(dtype=DTYPE_NUMBERS[dtype], shape=shape, shared=place._asdict()).SerializeToString()
    return _protobuf.header(message.fields_by_name[name].number, len(tensor)) + tensor
