"""What a call needs to know of its RPC, read from the service's descriptor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import _wire

# For each field of a message that is a message itself: its number, and the same for its own fields.
Fields = dict[str, tuple[int, "Fields"]]


@dataclass(frozen=True)
class Rpc:
    path: str
    request: Any  # The classes of its messages.
    response: Any
    request_fields: Fields
    stream_field: str = ""  # Its name in the messages of a stream, if those can carry it.
    is_retried: bool = True


def rpc_named(name: str) -> Rpc:
    method = _wire.service.methods_by_name[name]
    on_stream = (field.name for field in _wire.StreamRequest.DESCRIPTOR.fields)
    return Rpc(
        path=f"/{_wire.SERVICE}/{name}",
        request=_wire.message_class(method.input_type),
        response=_wire.message_class(method.output_type),
        request_fields=_fields_of(method.input_type),
        stream_field=next((field for field in on_stream if field.replace("_", "") == name.lower()), ""),
    )


def _fields_of(message: Any) -> Fields:
    inner = (field for field in message.fields if field.message_type is not None)
    return {field.name: (field.number, _fields_of(field.message_type)) for field in inner}
