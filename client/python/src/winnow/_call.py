"""One call, from its arguments to its result. Clients and streams differ only in how they send it and wait."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

import grpc
from google.protobuf.message import DecodeError

from . import _buffer, _options, _protobuf, _request
from ._error import Error
from ._loan import Loan
from ._reply import Reply
from ._rpc import Rpc
from ._scalars import to_seconds
from ._shared_memory import SharedMemory

Result = TypeVar("Result")

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class Call(Generic[Result]):
    """An operation is a subclass that sets `rpc` and `tensors`, and defines `_decode`.

    Its sender calls `encode` once, `recover` or `lose_attempt` after each attempt that fails, and at last `result`,
    `failure` or `abandon`.
    """

    rpc: ClassVar[Rpc]
    tensors: _request.Tensors = _NOTHING
    failures = 0  # How many attempts have failed.
    # These are set by `encode`.
    size = 0  # The request's length in bytes.
    deadline: float | None = None  # By time.monotonic.
    _loan: Loan | None = None
    _large_request: io.BytesIO | None = None

    def __init__(self, arguments: dict[str, Any]) -> None:
        """Takes the caller's arguments by name, once the subclass has removed those that are not options."""
        self._timeout = arguments.pop("timeout")
        self.options = _options.encode(self.rpc.request, arguments)  # All of the request but its tensors.
        self._keywords = arguments

    def encode(
        self, memory: SharedMemory | None, default_timeout: float | None, envelope: Callable[[int], bytes] | None = None
    ) -> bytes:
        """The request's bytes. On a stream, `envelope(length of the request)` gives the header to put before them.

        The timeout runs from here, and the call lets go of the caller's arrays.
        """
        seconds = default_timeout if self._timeout is None else to_seconds(self._timeout)
        if seconds is not None:
            self.deadline = time.monotonic() + seconds
        self._prepare(memory)
        tensors, self.tensors = self.tensors, _NOTHING
        options, places = self.options, _NOTHING
        if memory is not None:
            loan = self._loan = Loan(memory, _request.arrays_in(tensors), self._result_sizes(tensors), seconds)
            places = loan.places
            if loan.result_room is not None:
                options += _request.result_room(self.rpc.request, loan.result_room)
        pieces = [options]
        self.size = _request.append(pieces, len(options), self.rpc.request_fields, tensors, places)
        if envelope is not None:
            pieces.insert(0, envelope(self.size))
        if self.size < _buffer.LEAST_BYTES:
            return b"".join(pieces)
        self._large_request = _buffer.filled_with(pieces)
        return self._large_request.getvalue()

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0.0)

    def recover(self, error: Error) -> bool:
        """Tries to mend the cause of a failed attempt. True means that the request should go again at once."""
        if not error._is_answer:
            self.lose_attempt()
        return self._loan is not None and self._loan.recover(error, self.seconds_left())

    def lose_attempt(self) -> None:
        """Notes that an attempt ended without an answer, so that the server may still be running it."""
        if self._loan is not None:
            self._loan.may_be_in_use = True

    def result(self, reply: _protobuf.Bytes) -> Result:
        if self._large_request is not None:
            _buffer.give_back(self._large_request)
            self._large_request = None
        loan = self._loan
        try:
            return self._decode(Reply(self.rpc.response, reply, None if loan is None else loan.scratch))
        except (DecodeError, LookupError, ValueError) as cause:
            raise Error(grpc.StatusCode.INTERNAL, f"the reply to {self.rpc.path} is malformed: {cause!r}") from cause
        finally:
            if loan is not None:
                loan.end(answered=True)

    def failure(self, error: Error) -> Error:
        """Ends the call after its last attempt has failed, and gives the error to raise."""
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
        """Estimates the most bytes of each tensor of the reply, to size its shared memory. It may omit small ones."""
        return ()

    def _decode(self, reply: Reply) -> Result:
        raise NotImplementedError
