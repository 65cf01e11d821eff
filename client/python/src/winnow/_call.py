"""One call, from its arguments to its result. Clients and streams differ only in how they send it and wait."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

import grpc
from google.protobuf.message import DecodeError

from . import _protobuf, _request
from ._error import Error
from ._loan import Loan
from ._reply import Reply
from ._rpc import Rpc
from ._shared_memory import SharedMemory

Result = TypeVar("Result")


class Call(Generic[Result]):
    """An operation is a subclass that sets `rpc`, `options`, `tensors` and `timeout`, and defines `_decode`.

    Its sender calls `encode` once, `recover` or `lose_attempt` after each attempt that fails, and at last `result`,
    `failure` or `abandon`.
    """

    rpc: ClassVar[Rpc]
    options: bytes = b""  # All of the request but its tensors.
    tensors: _request.Tensors = MappingProxyType({})
    timeout: float | None = None
    size = 0  # Of the request, once it is encoded.
    _loan: Loan | None = None

    def encode(
        self, memory: SharedMemory | None, seconds: float | None, envelope: Callable[[int], bytes] | None = None
    ) -> bytes:
        """The request, after what `envelope` gives for its length. The call then lets go of the caller's arrays."""
        self._prepare(memory)
        tensors, self.tensors = self.tensors, {}
        options, places = self.options, {}
        if memory is not None:
            loan = self._loan = Loan(memory, _request.arrays_in(tensors), self._result_sizes(tensors), seconds)
            places = loan.places
            if loan.result_room is not None:
                options += _request.result_room(self.rpc.request, loan.result_room)
        pieces = [options]
        self.size = _request.append(pieces, len(options), self.rpc.request.DESCRIPTOR, tensors, places)
        return b"".join(pieces if envelope is None else [envelope(self.size), *pieces])

    def recover(self, error: Error, seconds: float | None) -> bool:
        """Gives whether it has mended the cause of a failed attempt, so that the request should go again at once."""
        if not error._is_answer:
            self.lose_attempt()
        return self._loan is not None and self._loan.recover(error, seconds)

    def lose_attempt(self) -> None:
        """Notes that an attempt ended without an answer, so that the server may still be running it."""
        if self._loan is not None:
            self._loan.may_be_in_use = True

    def result(self, reply: _protobuf.Bytes) -> Result:
        loan = self._loan
        try:
            return self._decode(Reply(self.rpc.response, reply, None if loan is None else loan.scratch))
        except (DecodeError, LookupError, ValueError) as cause:
            raise Error(grpc.StatusCode.INTERNAL, f"the reply to {self.rpc.path} is malformed: {cause!r}") from cause
        finally:
            if loan is not None:
                loan.end(answered=True)

    def failure(self, error: Error) -> Error:
        """The error for the caller."""
        if self._loan is None:
            return error
        self._loan.end(answered=error._is_answer)
        return self._loan.explain(error)

    def abandon(self) -> None:
        """Ends the call without an answer, unless it has ended."""
        if self._loan is not None:
            self._loan.end(answered=False)

    def _prepare(self, memory: SharedMemory | None) -> None:
        """May change `options` and `tensors`, now that the client's shared memory is known."""

    def _result_sizes(self, tensors: Any) -> Iterable[int]:
        """About the most bytes that each tensor of the reply can have. Small ones may be left out."""
        return ()

    def _decode(self, reply: Reply) -> Result:
        raise NotImplementedError
