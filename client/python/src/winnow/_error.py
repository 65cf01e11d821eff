"""The one exception that the client raises."""

from __future__ import annotations

import re

import grpc

# gRPC gives an absent server the same code as a busy one, so only its wording tells them apart.
_UNREACHABLE = re.compile(r"failed to connect|all backends failing|resolution failed|errors resolving", re.IGNORECASE)
_DROPPED = (
    "the server dropped the call while too many bytes were on their way in: the request is past --max-message-bytes, "
    "or callers together are past --max-incoming-bytes"
)


class Error(Exception):
    """A failed call. `code` is for programs; `message`, which is also `str(error)`, names the cause."""

    __module__ = "winnow"  # For tracebacks and pickles.

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)  # Pickling rebuilds an exception from these.
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid_argument(message: str) -> Error:
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


def from_status(code: grpc.StatusCode, details: str | None, target: str, proxy: str | None) -> Error:
    """The server's words as they are. Where gRPC speaks instead, adds what to do."""
    message = details or code.name
    if code == grpc.StatusCode.UNAVAILABLE and _UNREACHABLE.search(message):
        advice = "check the address and the TLS settings, or start one with `winnow-server`"
        message = f"no server answers at {target}; {advice} ({message})"
    elif code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in message:
        message += "; send less in one call, or raise the server's --max-message-bytes"
    elif code == grpc.StatusCode.RESOURCE_EXHAUSTED and "RST_STREAM" in message:
        message = _DROPPED
    if proxy is not None and code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
        message += f"; calls go through {proxy}, unless no_proxy lists the server"
    return Error(code, message)


def was_dropped(error: Error) -> bool:
    """A server with too many bytes on their way in resets calls at random, so this one may not be to blame."""
    return error.message == _DROPPED
