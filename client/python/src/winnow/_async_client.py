"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import grpc
import grpc.aio

from . import _detect, _fork, _nms, _reduce, _status
from ._async_stream import AsyncStream
from ._call import Call, Result, describe_method
from ._client import Client
from ._connection import Connection, closed_error
from ._error import Error

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec, Self

    Arguments = ParamSpec("Arguments")


def _method(
    operation: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]:
    async def method(self: AsyncClient, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = operation(*args, **kwargs)
        return call.result(await self._send(call))

    describe_method(method, operation, "AsyncClient")
    return method


class AsyncClient(Connection[grpc.aio.Channel]):
    """`Client` for asyncio: the same calls, awaited. Cancelling a task cancels its call.

    It serves one event loop at a time. A process forked after its first call cannot make calls; spawn those instead.
    """

    nms = _method(_nms.nms)
    nms_frames = _method(_nms.nms_frames)
    detect = _method(_detect.detect)
    reduce = _method(_reduce.reduce)
    info = _method(_status.info)
    health = _method(_status.health)

    _loop: asyncio.AbstractEventLoop | None = None  # The one that the channel is tied to.
    _blocking: Client | None = None  # Streams run on threads, which need a channel of the other kind.

    def stream(self, max_in_flight: int = 32) -> AsyncStream:
        """Opens a stream, on which at most `max_in_flight` calls are unanswered at a time. Use it in `async with`."""
        if self._closed:
            raise closed_error()
        if self._blocking is None:
            self._blocking = Client()
            vars(self._blocking).update(super().__getstate__())
        return AsyncStream(self._blocking._pipeline(max_in_flight))

    async def close(self) -> None:
        """Disconnects for good. Calls in flight fail with CANCELLED."""
        self._closed = True
        if self._blocking is not None:
            self._blocking.close()
        channel = self._release_channel()
        if channel is not None:
            await channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_loop": None, "_blocking": None}

    async def _send(self, call: Call[Any]) -> bytes:
        attempts = self._attempts(call)
        while True:
            try:
                reply = await self._attempt(call, attempts.seconds_left())
            except Error as error:
                await asyncio.sleep(attempts.pause_after(error))
                self._check_before_retry(attempts)
            else:
                attempts.succeeded()
                return reply

    async def _attempt(self, call: Call[Any], timeout: float | None) -> bytes:
        with _fork.using_grpc(self.target, with_asyncio=True):
            self._move_to_running_loop()
            channel = self._channel(grpc.aio.insecure_channel, grpc.aio.secure_channel)
            stub: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(call.path)
            rpc = stub(call.request, timeout=timeout, metadata=self._metadata)
            # Awaiting the reply itself would raise CancelledError when the channel closes, as if the task were.
            try:
                code = await rpc.code()
            except asyncio.CancelledError:
                rpc.cancel()
                raise
            if code != grpc.StatusCode.OK:
                raise self._error(code, await rpc.details())
            return await rpc

    def _move_to_running_loop(self) -> None:
        """Lets one client serve several runs of asyncio.run, each of which has a loop of its own."""
        loop = asyncio.get_running_loop()
        if self._loop is not None and self._loop is not loop and self._channels:
            if not self._loop.is_closed():
                raise Error(
                    grpc.StatusCode.FAILED_PRECONDITION, "the client serves another event loop; make one for each loop"
                )
            self._release_channel()
        self._loop = loop
