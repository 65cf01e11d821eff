"""From the status with which a call ended to an Error."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from typing import Any, Optional

from google.protobuf.message import DecodeError
from grpc import StatusCode

from . import _wire
from ._error import Error

Trailers = Optional[Iterable[tuple[str, Any]]]

_CODES = {code.value[0]: code for code in StatusCode}
_DETAILS_TYPE = f"type.googleapis.com/{_wire.ErrorDetails.DESCRIPTOR.full_name}"

# gRPC gives an absent server the same code as a busy one, so only its wording tells them apart.
_UNREACHABLE = re.compile(r"failed to connect|all backends failing|resolution failed|errors resolving", re.IGNORECASE)
_DROPPED = (
    "the server dropped the call while too many bytes were on their way in: the request is past --max-message-bytes, "
    "or callers together are past --max-incoming-bytes"
)


def from_status(status: Any) -> Error:
    """The error that a Status message describes."""
    error = Error(_CODES.get(status.code, StatusCode.UNKNOWN), status.message)
    for detail in status.details:
        if detail.type_url == _DETAILS_TYPE:
            details = detail.value
            error.frame = details.frame if details.HasField("frame") else None
            error.row = details.row if details.HasField("row") else None
            error.option, error.cause = details.option, details.cause
            error._is_answer = True
    return error


def from_rpc(code: StatusCode, text: str | None, trailers: Trailers, target: str, proxy: str | None) -> Error:
    """The error of a failed RPC. The server's own errors are unchanged, and those of gRPC gain advice."""
    for key, value in trailers or ():
        if key == "grpc-status-details-bin":
            with contextlib.suppress(DecodeError):  # A proxy may send details of its own.
                answer = from_status(_wire.Status.FromString(value))
                if answer._is_answer and answer.code == code:
                    return answer
    message = text or code.name
    if code == StatusCode.UNAVAILABLE and _UNREACHABLE.search(message):
        advice = "check the address and the TLS settings, or start one with `winnow-server`"
        message = f"no server answers at {target}; {advice} ({message})"
    elif code == StatusCode.RESOURCE_EXHAUSTED and "larger than max" in message:
        message += "; send less in one call, or raise the server's --max-message-bytes"
    elif code == StatusCode.RESOURCE_EXHAUSTED and tells_of_reset(message):
        message = f"{_DROPPED} ({message})"
    if proxy is not None and code in (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED):
        message += f"; calls go through {proxy}, unless no_proxy lists the server"
    return Error(code, message)


def tells_of_reset(message: str) -> bool:
    """Whether a status message is the one that gRPC writes when the peer resets the call's HTTP/2 stream.

    gRPC turns a reset into INTERNAL or RESOURCE_EXHAUSTED, and exposes the HTTP/2 error only as text. Missing details
    are no sign of a reset either: a 0.1.0 server's refusals have none, and nor has gRPC's own "larger than max".
    tests/python/end_to_end/test_connections.py resets real streams, and so notices if the wording changes.
    """
    return "RST_STREAM" in message
