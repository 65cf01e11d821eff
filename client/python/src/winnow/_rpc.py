"""What a call needs to know of its RPC, read from the service's descriptor."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _wire


class Rpc(NamedTuple):
    path: str
    request: Any  # The classes of its messages.
    response: Any
    stream_field: str = ""  # Its name in the messages of a stream, if those can carry it.
    is_retried: bool = True


def rpc_named(name: str) -> Rpc:
    method = _wire.service.methods_by_name[name]
    on_stream = (field.name for field in _wire.StreamRequest.DESCRIPTOR.fields)
    return Rpc(
        path=f"/{_wire.SERVICE}/{name}",
        request=_wire.message_class(method.input_type),
        response=_wire.message_class(method.output_type),
        stream_field=next((field for field in on_stream if field.replace("_", "") == name.lower()), ""),
    )
