"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import grpc
import grpc.aio

from . import _fork
from ._async_stream import AsyncStream
from ._call import Call
from ._client import Client
from ._connection import Connection
from ._error import Error, closed_error
from ._signatures import Operations, Queries

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncClient(Connection[grpc.aio.Channel], Operations, Queries):
    """`Client` for asyncio: the same calls, awaited. Cancelling a task cancels its call.

    It serves one event loop at a time. A process forked after its first call cannot make calls; spawn those instead.
    """

    _loop: asyncio.AbstractEventLoop | None = None  # The event loop that the channel is tied to.
    _blocking: Client | None = None  # Streams run on threads, and so need a blocking client's channel.

    def stream(self, max_in_flight: int = 32) -> AsyncStream:
        """Opens a stream, on which at most `max_in_flight` calls are unanswered at a time. Use it in `async with`."""
        if self._closed:
            raise closed_error()
        if self._blocking is None:
            self._blocking = Client()
            vars(self._blocking).update(super().__getstate__(), _memory=self._memory)
        return AsyncStream(self._blocking._pipeline(max_in_flight))

    async def close(self) -> None:
        """Disconnects for good. Calls in flight fail with CANCELLED."""
        self._refuse_more()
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

    @staticmethod
    def _method(make_call: Callable[..., Call[Any]]) -> Callable[..., Any]:
        async def method(self: AsyncClient, /, *args: Any, **kwargs: Any) -> Any:
            call = make_call(*args, **kwargs)
            try:
                reply = await self._send(call)
            except Error as error:
                raise call.failure(error) from None
            except asyncio.CancelledError:
                call.abandon()
                raise
            return call.result(reply)

        return method

    async def _send(self, call: Call[Any]) -> bytes:
        request = call.encode(self._memory, self._timeout)
        while True:
            try:
                reply = await self._attempt(call.rpc.path, request, call.seconds_left())
            except Error as error:
                await asyncio.sleep(self._pause_after(error, call))
                self._check_before_retry(call)
            else:
                self._retry_budget.add_success()
                return reply

    async def _attempt(self, path: str, request: bytes, timeout: float | None) -> bytes:
        _fork.begin_call(self.target, with_asyncio=True)
        try:
            self._move_to_running_loop()
            stub = self._link(grpc.aio.insecure_channel, grpc.aio.secure_channel).unary_stub(path)
            rpc = stub(request, timeout=timeout, metadata=self._metadata)
            # Awaiting the reply itself would raise CancelledError when the channel closes, as if the task were.
            try:
                code = await rpc.code()
            except asyncio.CancelledError:
                rpc.cancel()
                raise
            if code != grpc.StatusCode.OK:
                raise self._error(code, await rpc.details(), await rpc.trailing_metadata())
            reply: bytes = await rpc
            return reply
        finally:
            _fork.end_call()

    def _move_to_running_loop(self) -> None:
        """Lets one client serve several runs of asyncio.run, each of which has a loop of its own."""
        loop = asyncio.get_running_loop()
        if self._loop is not None and self._loop is not loop and self._links:
            if not self._loop.is_closed():
                raise Error(
                    grpc.StatusCode.FAILED_PRECONDITION, "the client serves another event loop; make one for each loop"
                )
            self._release_channel()
        self._loop = loop
