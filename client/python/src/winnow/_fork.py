"""Keeps gRPC usable in a forked child, and refuses where it would hang or crash instead.

A child of a process that has made no call is always safe. After a call it is safe only if grpcio is recent, no call
is in flight at the fork, gRPC's asyncio thread has not started, and gRPC is not in the middle of shutting down.
"""

from __future__ import annotations

import os

import grpc

from ._error import Error

_OLDEST_FORKABLE_GRPCIO = (1, 71)

process = os.getpid()  # Asking the system anew would slow every call.

_never_released: list[object] = []
_calls_in_flight: list[None] = []  # A counter whose updates are atomic.
_used_asyncio = False
_refusal: str | None = None


def abandon(channel: object) -> None:
    """Keeps an inherited channel for ever, since closing or freeing it would touch the parent's connection."""
    _never_released.append(channel)


def begin_call(target: str, with_asyncio: bool = False) -> None:
    """Comes before each RPC and its channel. Unless it raises, `end_call` must follow."""
    global _used_asyncio
    if _refusal is not None:
        raise Error(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"gRPC cannot run in this process, which was forked {_refusal}. Start workers before the first call, or "
            "with multiprocessing.get_context('spawn')",
        )
    _used_asyncio = _used_asyncio or with_asyncio
    _calls_in_flight.append(None)
    if not _never_released:
        # gRPC shuts down in the background when its last channel goes, and a child forked just then hangs. This
        # channel, which never connects, prevents that.
        try:
            _never_released.append(grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]))
        except BaseException:
            end_call()
            raise


def end_call() -> None:
    _calls_in_flight.pop()


def _hazard() -> str | None:
    if _calls_in_flight:
        return "while a call was in flight"
    if _used_asyncio:
        return "after a call of AsyncClient"
    if not _never_released:
        return None
    if tuple(int(part) for part in grpc.__version__.split(".")[:2]) < _OLDEST_FORKABLE_GRPCIO:
        return "after a call, which needs grpcio {}.{} or later".format(*_OLDEST_FORKABLE_GRPCIO)
    if os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "1").lower() not in ("1", "true"):
        return "after a call, with GRPC_ENABLE_FORK_SUPPORT off"
    return None


def _after_fork_in_child() -> None:
    global _refusal, process
    process = os.getpid()
    _refusal = _refusal or _hazard()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork_in_child)
