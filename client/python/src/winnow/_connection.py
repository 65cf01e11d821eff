"""What Client and AsyncClient share: their settings, and a channel that is made on first use."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import grpc

from . import _fork, _wire
from ._access import Pem, Tls, token_metadata
from ._call import Call
from ._channel_options import channel_arguments, sets_own_retries
from ._error import Error, from_status, invalid_argument
from ._proxy import describe_proxy
from ._retries import Attempts, RetryBudget
from ._scalars import to_float
from ._target import Target

Channel = TypeVar("Channel")

# gRPC overflows on a far deadline and fails the call at once.
_FOREVER_SECONDS = 1e8
_MAX_ATTEMPTS = 4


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
        self._timeout = _to_seconds(timeout)
        self._metadata = token_metadata(token)
        self._tls = Tls(tls_ca, tls_cert, tls_key) if tls else None
        self._credentials = credentials
        self._options = channel_arguments(tls_server_name or self._target.authority, channel_options or {})
        self._max_attempts = 1 if sets_own_retries(self._options) else _MAX_ATTEMPTS
        self._retry_budget = RetryBudget()
        self._proxy: str | None = None  # Known once there is a channel.
        self._closed = False
        self._channels: dict[int, Channel] = {}  # By the id of the process that made it.

    def __repr__(self) -> str:
        return f"winnow.{type(self).__name__}({self.target!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one sent to a worker process, makes a channel of its own."""
        return {**self.__dict__, "_channels": {}}

    def _seconds(self, timeout: float | None) -> float | None:
        return self._timeout if timeout is None else _to_seconds(timeout)

    def _attempts(self, call: Call[Any]) -> Attempts:
        """A health check has one, since its failure is its answer."""
        most = self._max_attempts if call.path.startswith(f"/{_wire.SERVICE}/") else 1
        return Attempts(most, self._seconds(call.timeout), self._retry_budget)

    def _error(self, code: grpc.StatusCode, details: str | None) -> Error:
        return from_status(code, details, self.target, self._proxy)

    def _check_before_retry(self, attempts: Attempts) -> None:
        if self._closed:
            raise Error(grpc.StatusCode.CANCELLED, "the client was closed before the answer came")
        if attempts.seconds_left() == 0:
            raise self._error(grpc.StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the answer came")

    def _channel(self, insecure: Callable[..., Channel], secure: Callable[..., Channel]) -> Channel:
        if self._closed:
            raise closed_error()
        channel = self._channels.get(os.getpid())
        if channel is not None:
            return channel
        self._abandon_inherited_channels()
        target = self._target.resolve()
        credentials = self._credentials if self._tls is None else self._tls.credentials()
        self._proxy = describe_proxy(self._target.host, self._options)
        options = list({**self._options, "grpc.enable_http_proxy": int(self._proxy is not None)}.items())
        channel = insecure(target, options) if credentials is None else secure(target, credentials, options)
        # Racing threads all get the first one in. A lock could be held at a fork, and then never be released.
        return self._channels.setdefault(os.getpid(), channel)

    def _release_channel(self) -> Channel | None:
        """Hands this process's channel, if any, to the caller to close."""
        self._abandon_inherited_channels()
        return self._channels.pop(os.getpid(), None)

    def _abandon_inherited_channels(self) -> None:
        for process in set(self._channels) - {os.getpid()}:
            _fork.abandon(self._channels.pop(process, None))


def closed_error() -> Error:
    return Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")


def _to_seconds(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    seconds = to_float(timeout, "timeout")
    if math.isnan(seconds):
        raise invalid_argument("timeout is NaN")
    return None if seconds > _FOREVER_SECONDS else max(seconds, 0.0)
