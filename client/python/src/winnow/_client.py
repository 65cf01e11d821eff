"""The blocking client."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import grpc

from . import _envelope, _fork
from ._call import Call
from ._connection import Connection
from ._error import Error, closed_error
from ._pipeline import Pipeline
from ._signatures import Operations, Queries
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self


class Client(Connection[grpc.Channel], Operations, Queries):
    """A connection to a Winnow server. Threads may share one, and each process that gets one connects by itself.

    A busy server is retried with back-off. Every failure raises `winnow.Error`.

    Fork workers before the first call, or spawn them. A later fork needs grpcio 1.71 and no call in flight.
    """

    def stream(self, max_in_flight: int = 32) -> Stream:
        """Opens a stream, on which at most `max_in_flight` calls are unanswered at a time. Use it in a `with`."""
        return Stream(self._pipeline(max_in_flight))

    def close(self) -> None:
        """Disconnects for good. Calls in flight fail with CANCELLED."""
        self._refuse_more()
        channel = self._release_channel()
        if channel is not None:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @staticmethod
    def _method(make_call: Callable[..., Call[Any]]) -> Callable[..., Any]:
        def method(self: Client, /, *args: Any, **kwargs: Any) -> Any:
            call = make_call(*args, **kwargs)
            try:
                reply = self._send(call)
            except Error as error:
                raise call.failure(error) from None
            return call.result(reply)

        return method

    def _send(self, call: Call[Any]) -> bytes:
        request = call.encode(self._memory, self._timeout)
        while True:
            try:
                reply = self._attempt(call.rpc.path, request, call.seconds_left())
            except Error as error:
                time.sleep(self._pause_after(error, call))
                self._check_before_retry(call)
            else:
                self._retry_budget.add_success()
                return reply

    def _attempt(self, path: str, request: bytes, timeout: float | None) -> bytes:
        _fork.begin_call(self.target)
        try:
            stub = self._link(grpc.insecure_channel, grpc.secure_channel).unary_stub(path)
            reply: bytes = stub(request, timeout, self._metadata)
            return reply
        except (grpc.RpcError, ValueError) as failure:
            raise self._error_from(failure) from None
        finally:
            _fork.end_call()

    def _pipeline(self, max_in_flight: int) -> Pipeline:
        if self._closed:
            raise closed_error()
        return Pipeline(self._open_stream_rpc, self._error, self._timeout, self._memory, max_in_flight)

    @contextlib.contextmanager
    def _open_stream_rpc(self, requests: Iterator[bytes]) -> Iterator[Any]:
        _fork.begin_call(self.target)
        try:
            channel = self._link(grpc.insecure_channel, grpc.secure_channel).channel
            stub: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(_envelope.PATH)
            rpc = stub(requests, metadata=self._metadata)
            try:
                yield rpc
            finally:
                rpc.cancel()
        except (grpc.RpcError, ValueError) as failure:
            raise self._error_from(failure) from None
        finally:
            _fork.end_call()

    def _error_from(self, failure: grpc.RpcError | ValueError) -> Exception:
        if isinstance(failure, grpc.RpcError):
            trailers: Any = failure.trailing_metadata()
            return self._error(failure.code(), failure.details(), trailers)
        return closed_error() if self._closed else failure  # Another thread may just have closed the channel.
