"""Reads a reply, and copies each large tensor only once: from the reply's own bytes, or from shared memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _protobuf, _wire
from ._arrays import BFLOAT16, DTYPES, widen_bfloat16
from ._region import Region
from ._results import Execution, make_record

BACKEND = _wire.Enum("Backend")

# Below this size, protobuf's two copies cost less than avoiding them.
LARGE_BYTES = 128 * 1024

_INT64 = np.dtype(np.int64)
_TENSOR = _wire.Tensor.DESCRIPTOR
_DATA = _TENSOR.fields_by_name["data"].number


class Reply:
    __slots__ = ("_encoded", "_room", "message")

    def __init__(self, response_class: Any, encoded: _protobuf.Bytes, room: Region | None) -> None:
        self._encoded = encoded
        self._room = room
        if len(encoded) >= LARGE_BYTES:
            encoded = _without_large_data(response_class.DESCRIPTOR, encoded, 0, len(encoded))
        self.message = response_class.FromString(encoded)

    def array(self, tensor: Any) -> NDArray[Any]:
        """A writable array of the tensor's own type, but bfloat16 becomes float32."""
        array = self._elements(tensor).reshape(tensor.shape[:])
        return widen_bfloat16(array) if array.dtype is BFLOAT16 else array.copy()

    def integers(self, tensor: Any) -> NDArray[np.int64]:
        """A flat, writable int64 array of a tensor of integers."""
        return self._elements(tensor).astype(_INT64)

    def execution(self) -> Execution:
        message = self.message.execution
        fields = {
            "backend": BACKEND.name(message.backend),
            "batch_size": message.batch_size,
            "queue_seconds": message.queue_seconds,
            "compute_seconds": message.compute_seconds,
        }
        return make_record(Execution, fields)

    def _elements(self, tensor: Any) -> NDArray[Any]:
        return np.frombuffer(tensor.data or self._referenced_bytes(tensor.shared), DTYPES[tensor.dtype])

    def _referenced_bytes(self, shared: Any) -> memoryview:
        """The bytes that a SharedBytes names: in shared memory, or without a region in the encoded reply."""
        source = self._room if shared.region else self._encoded
        if source is None or (isinstance(source, Region) and source.name != shared.region):
            raise ValueError("a tensor lies outside the room that the call gave")
        if shared.offset + shared.length > len(source):
            raise ValueError("a tensor runs past the end of its room")
        return memoryview(source)[shared.offset : shared.offset + shared.length]


def _without_large_data(descriptor: Any, reply: _protobuf.Bytes, start: int, end: int) -> bytes:
    """The message at reply[start:end], with the data of each large tensor replaced by its place in `reply`."""
    pieces: list[_protobuf.Bytes] = []
    for number, field_start, content, field_end in _protobuf.large_fields(reply, start, end, LARGE_BYTES):
        field = descriptor.fields_by_number.get(number)
        if descriptor is _TENSOR and number == _DATA:
            replacement = _wire.Tensor(shared={"offset": content, "length": field_end - content}).SerializeToString()
        elif field is not None and field.message_type is not None:
            inner = _without_large_data(field.message_type, reply, content, field_end)
            replacement = _protobuf.header(number, len(inner)) + inner
        else:
            continue
        pieces += reply[start:field_start], replacement
        start = field_end
    return b"".join([*pieces, reply[start:end]])
