"""A call, and its outcome, as messages of the Stream RPC."""

from __future__ import annotations

from typing import NamedTuple

import grpc

from . import _protobuf, _wire
from ._error import Error
from ._reply import LARGE_BYTES
from ._status import from_status

PATH = f"/{_wire.SERVICE}/Stream"

_REQUEST_NUMBERS = {field.name: field.number for field in _wire.StreamRequest.DESCRIPTOR.fields}
_ANSWER_NAMES = {f.number: f.name for f in _wire.StreamResponse.DESCRIPTOR.fields if f.type == f.TYPE_BYTES}


class Answer(NamedTuple):
    field: str | None  # The operation that answered, such as "nms".
    response: _protobuf.Bytes


def header(message_id: int, timeout_seconds: float | None, field: str, length: int) -> bytes:
    """All of a message that comes before the `length` bytes of its call's request."""
    encoded: bytes = _wire.StreamRequest(id=message_id, timeout_seconds=timeout_seconds).SerializeToString()
    return encoded + _protobuf.header(_REQUEST_NUMBERS[field], length)


def with_timeout(message: bytes, timeout_seconds: float) -> bytes:
    """The message with a new timeout appended, which works because protobuf takes a field's last value."""
    encoded: bytes = _wire.StreamRequest(timeout_seconds=timeout_seconds).SerializeToString()
    return message + encoded


def unwrap(reply: bytes) -> tuple[int, Answer | Error]:
    """The id of the message that a reply answers, and its answer or error. Raises if it answers no message."""
    reply, large_answer = _without_large_answer(reply)
    response = _wire.StreamResponse.FromString(reply)
    field = response.WhichOneof("response")
    if response.id == 0:
        raise Error(grpc.StatusCode.INTERNAL, f"the server could not read a message: {response.error.message}")
    if field == "error":
        return response.id, from_status(response.error)
    return response.id, large_answer or Answer(field, getattr(response, field) if field else b"")


def _without_large_answer(reply: bytes) -> tuple[bytes, Answer | None]:
    """Takes out an answer that protobuf would spend long copying."""
    if len(reply) >= LARGE_BYTES:
        for number, start, content, end in _protobuf.large_fields(reply, 0, len(reply), LARGE_BYTES):
            if number in _ANSWER_NAMES:
                return reply[:start] + reply[end:], Answer(_ANSWER_NAMES[number], memoryview(reply)[content:end])
    return reply, None
