"""The stream of the blocking client."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._call import Call
from ._pipeline import Pipeline
from ._signatures import Operations

if TYPE_CHECKING:
    from typing_extensions import Self


class Stream(Operations):
    """Calls that are sent without waiting for earlier answers. `Client.stream` makes one, and threads may share it.

    Each call copies its arrays, but for shared ones, waits while `max_in_flight` are unanswered, and gives a
    `concurrent.futures.Future`. A call that fails, fails only its own future. What a busy or lost server leaves
    unanswered is sent again.
    """

    _RETURNS = "Future[{}]"

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def close(self) -> None:
        """Waits for every answer, and ends the stream."""
        self._pipeline.close(wait=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        """After an exception it does not wait, and unanswered calls fail with CANCELLED."""
        self._pipeline.close(wait=kind is None)

    @staticmethod
    def _method(make_call: Callable[..., Call[Any]]) -> Callable[..., Any]:
        def method(self: Stream, /, *args: Any, **kwargs: Any) -> Any:
            return self._pipeline.submit(make_call(*args, **kwargs), wait_for_room=True)

        return method
