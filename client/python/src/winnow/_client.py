"""The blocking client."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import grpc

from . import _detect, _envelope, _fork, _nms, _reduce, _status
from ._call import Call, Result, describe_method
from ._connection import Connection, closed_error
from ._error import Error
from ._pipeline import Pipeline
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec, Self

    Arguments = ParamSpec("Arguments")


def _method(operation: Callable[Arguments, Call[Result]]) -> Callable[Concatenate[Client, Arguments], Result]:
    def method(self: Client, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = operation(*args, **kwargs)
        return call.result(self._send(call))

    describe_method(method, operation, "Client")
    return method


class Client(Connection[grpc.Channel]):
    """A connection to a Winnow server. Threads may share one, and each process that gets one connects by itself.

    A busy server is retried with back-off. Every failure raises `winnow.Error`.

    Fork workers before the first call, or spawn them. A later fork needs grpcio 1.71 and no call in flight.
    """

    nms = _method(_nms.nms)
    nms_frames = _method(_nms.nms_frames)
    detect = _method(_detect.detect)
    reduce = _method(_reduce.reduce)
    info = _method(_status.info)
    health = _method(_status.health)

    def stream(self, max_in_flight: int = 32) -> Stream:
        """Opens a stream, on which at most `max_in_flight` calls are unanswered at a time. Use it in a `with`."""
        return Stream(self._pipeline(max_in_flight))

    def close(self) -> None:
        """Disconnects for good. Calls in flight fail with CANCELLED."""
        self._closed = True
        channel = self._release_channel()
        if channel is not None:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, call: Call[Any]) -> bytes:
        attempts = self._attempts(call)
        while True:
            try:
                with self._using_channel() as channel:
                    stub: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(call.path)
                    reply = stub(call.request, timeout=attempts.seconds_left(), metadata=self._metadata)
            except Error as error:
                time.sleep(attempts.pause_after(error))
                self._check_before_retry(attempts)
            else:
                attempts.succeeded()
                return reply

    def _pipeline(self, max_in_flight: int) -> Pipeline:
        if self._closed:
            raise closed_error()
        return Pipeline(self._open_stream_rpc, self._seconds, self._error, max_in_flight)

    @contextlib.contextmanager
    def _open_stream_rpc(self, requests: Iterator[bytes]) -> Iterator[Any]:
        with self._using_channel() as channel:
            stub: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(_envelope.PATH)
            rpc = stub(requests, metadata=self._metadata)
            try:
                yield rpc
            finally:
                rpc.cancel()

    @contextlib.contextmanager
    def _using_channel(self) -> Iterator[grpc.Channel]:
        """Surrounds each RPC, and turns its failure into an Error."""
        with _fork.using_grpc(self.target):
            channel = self._channel(grpc.insecure_channel, grpc.secure_channel)
            try:
                yield channel
            except grpc.RpcError as failure:
                raise self._error(failure.code(), failure.details()) from None
            except ValueError:  # Another thread has just closed the channel.
                if self._closed:
                    raise closed_error() from None
                raise
