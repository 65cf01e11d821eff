"""What Client and AsyncClient share: their settings, and a channel that is made on first use."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import grpc
import grpc.aio
from numpy.typing import DTypeLike, NDArray

from . import _fork
from ._access import Pem, Tls, to_token, token_metadata
from ._call import Call
from ._channel_options import channel_arguments, sets_own_retries
from ._error import Error, closed_error, invalid_argument
from ._proxy import describe_proxy
from ._retries import MAX_ATTEMPTS, RetryBudget, pause_after
from ._scalars import to_seconds
from ._shared_memory import SharedMemory
from ._status import Trailers, from_rpc
from ._target import Target

Channel = TypeVar("Channel", grpc.Channel, grpc.aio.Channel)


class Link(Generic[Channel]):
    """One process's channel, with a stub for each method that it has called."""

    def __init__(self, channel: Channel) -> None:
        self.channel: Channel = channel
        self._stubs: dict[str, Any] = {}

    def unary_stub(self, path: str) -> Any:
        return self._stubs.get(path) or self._stubs.setdefault(path, self.channel.unary_unary(path))


class Connection(Generic[Channel]):
    def __init__(
        self,
        target: str | Sequence[str] = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        tls: bool = False,
        tls_ca: Pem | None = None,
        tls_cert: Pem | None = None,
        tls_key: Pem | None = None,
        tls_server_name: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        channel_options: Mapping[str, int | str] | None = None,
        shared_memory: str | os.PathLike[str] | None = None,
    ) -> None:
        """Does not connect: the first call does.

        Args:
            target: "HOST:PORT", several of those in a list or joined by commas, "unix:PATH", or any other gRPC target.
                Calls are spread over all its addresses.
            timeout: Seconds for each call that names none, retries included. None is no limit.
            token: The server's bearer token. Without TLS it travels unencrypted.
            tls: Use TLS, trusting gRPC's default authorities. Each of the next four also turns TLS on.
            tls_ca: The authority to trust instead, as the path or content of a PEM file.
            tls_cert: Likewise this client's certificate chain, for mutual TLS.
            tls_key: Likewise its private key.
            tls_server_name: The name in the servers' certificates, if it is not the target's first host.
            credentials: gRPC's own credentials, in place of the TLS arguments.
            channel_options: gRPC channel arguments, which override the client's own.
            shared_memory: The path of the server's --shared-memory-listen. Large arrays and results then pass through
                shared memory, and `shared_array` works. The target must be that one server.
        """
        self._target = Target(target)
        if not isinstance(tls, bool):
            raise invalid_argument("tls must be True or False; an authority's certificate goes in tls_ca")
        if tls_server_name is not None and not (isinstance(tls_server_name, str) and tls_server_name):
            raise invalid_argument(f"tls_server_name must be a host name, but is {tls_server_name!r}")
        if not isinstance(credentials, (grpc.ChannelCredentials, type(None))):
            kind = type(credentials).__name__
            raise invalid_argument(f"credentials must be a grpc.ChannelCredentials, but is a {kind}")
        tls = tls or any(each is not None for each in (tls_ca, tls_cert, tls_key, tls_server_name))
        if tls and credentials is not None:
            raise invalid_argument("credentials cannot be given together with the tls arguments")
        self.target = self._target.text
        self._timeout = None if timeout is None else to_seconds(timeout)
        token = to_token(token)
        self._metadata = token_metadata(token)
        self._memory = None if shared_memory is None else SharedMemory(shared_memory, token)
        self._tls = Tls(tls_ca, tls_cert, tls_key) if tls else None
        self._credentials = credentials
        self._options = channel_arguments(tls_server_name or self._target.authority, channel_options or {})
        self._max_attempts = 1 if sets_own_retries(self._options) else MAX_ATTEMPTS
        self._retry_budget = RetryBudget()
        self._proxy: str | None = None  # Known once there is a channel.
        self._closed = False
        self._links: dict[int, Link[Channel]] = {}  # By the id of the process that made it.

    def __repr__(self) -> str:
        return f"winnow.{type(self).__name__}({self.target!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one sent to a worker process, makes a channel and regions of its own."""
        return {**self.__dict__, "_links": {}, "_memory": copy.copy(self._memory)}

    def shared_array(self, shape: int | Sequence[int], dtype: DTypeLike = "float32") -> NDArray[Any]:
        """A new array of zeros, in memory that the server reads in place. It needs `shared_memory`.

        The array and its C-contiguous views go to every call by reference, so leave them unchanged until the call is
        answered. Making one takes far longer than a call: reuse it. Its memory is freed with the last of them.
        """
        if self._closed:
            raise closed_error()
        if self._memory is None:
            advice = "make the client with shared_memory=PATH, and start the server with --shared-memory-listen PATH"
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, f"shared_array needs shared memory; {advice}")
        return self._memory.new_array(shape, dtype, self._timeout)

    def _pause_after(self, error: Error, call: Call[Any]) -> float:
        return pause_after(error, call, self._max_attempts, self._retry_budget)

    def _error(self, code: grpc.StatusCode, text: str | None, trailers: Trailers = None) -> Error:
        return from_rpc(code, text, trailers, self.target, self._proxy)

    def _check_before_retry(self, call: Call[Any]) -> None:
        if self._closed:
            raise Error(grpc.StatusCode.CANCELLED, "the client was closed before the answer came")
        if call.seconds_left() == 0:
            raise self._error(grpc.StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the answer came")

    def _link(self, insecure: Callable[..., Channel], secure: Callable[..., Channel]) -> Link[Channel]:
        if self._closed:
            raise closed_error()
        link = self._links.get(_fork.process)
        if link is not None:
            return link
        self._abandon_inherited_channels()
        target = self._target.resolve()
        credentials = self._credentials if self._tls is None else self._tls.credentials()
        self._proxy = describe_proxy(self._target.host, self._options)
        options = list({**self._options, "grpc.enable_http_proxy": int(self._proxy is not None)}.items())
        channel = insecure(target, options) if credentials is None else secure(target, credentials, options)
        # Threads that race all get the first link stored. A lock could be held at a fork, and then never be released.
        return self._links.setdefault(_fork.process, Link(channel))

    def _refuse_more(self) -> None:
        self._closed = True
        if self._memory is not None:
            self._memory.close()

    def _release_channel(self) -> Channel | None:
        """Hands this process's channel, if any, to the caller to close."""
        self._abandon_inherited_channels()
        link = self._links.pop(_fork.process, None)
        return None if link is None else link.channel

    def _abandon_inherited_channels(self) -> None:
        for process in set(self._links) - {_fork.process}:
            _fork.abandon(self._links.pop(process, None))
