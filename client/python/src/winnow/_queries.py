"""The calls that ask about the server itself."""

from __future__ import annotations

import dataclasses
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.wrappers_pb2 import Int32Value

from ._call import Call
from ._reply import BACKEND, Reply
from ._results import Device, Limits, ServerInfo
from ._rpc import Rpc, rpc_named

_SERVING = 1


class InfoCall(Call[ServerInfo]):
    rpc = rpc_named("GetServerInfo")

    def _decode(self, reply: Reply) -> ServerInfo:
        response = reply.message
        return ServerInfo(
            version=response.version,
            backend=BACKEND.name(response.backend),
            backend_note=response.backend_note,
            cpu_target=response.cpu_target,
            device=Device(**_fields(response.device, Device)) if response.HasField("device") else None,
            limits=Limits(**_fields(response.limits, Limits)),
        )


class HealthCall(Call[bool]):
    # A HealthCheckResponse is one number in field 1, as is an Int32Value. That spares a dependency.
    # It is not retried, since its failure is its answer.
    rpc = Rpc("/grpc.health.v1.Health/Check", Empty, Int32Value, {}, is_retried=False)

    def _decode(self, reply: Reply) -> bool:
        return bool(reply.message.value == _SERVING)


def _fields(message: Any, record: type[Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value if isinstance(value, (str, int, float)) else tuple(value)

    return {field.name: plain(getattr(message, field.name)) for field in dataclasses.fields(record)}
