"""The stream of the asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._call import Call
from ._pipeline import Pipeline
from ._signatures import Operations

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncStream(Operations):
    """`Stream` for asyncio. `AsyncClient.stream` makes one.

    Each call gives an `asyncio.Future` at once, and is sent whether or not that is awaited. Calls beyond
    `max_in_flight` wait their turn in this process, so a producer that outruns the server should await some.
    """

    _RETURNS = "asyncio.Future[{}]"

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._unanswered: set[asyncio.Future[Any]] = set()

    async def close(self) -> None:
        """Waits for every answer, and ends the stream."""
        self._pipeline.refuse_more()
        try:
            if self._unanswered:
                await asyncio.wait(self._unanswered)
        finally:
            await self._abort()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        """After an exception it does not wait, and unanswered calls fail with CANCELLED."""
        await (self.close() if kind is None else self._abort())

    @staticmethod
    def _method(make_call: Callable[..., Call[Any]]) -> Callable[..., Any]:
        def method(self: AsyncStream, /, *args: Any, **kwargs: Any) -> Any:
            loop = asyncio.get_running_loop()
            submitted = self._pipeline.submit(make_call(*args, **kwargs), wait_for_room=False)
            future = asyncio.wrap_future(submitted, loop=loop)
            self._unanswered.add(future)
            future.add_done_callback(self._unanswered.discard)
            return future

        return method

    async def _abort(self) -> None:
        await asyncio.shield(asyncio.to_thread(self._pipeline.close, wait=False))
