"""How every channel balances calls and keeps its connections alive."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ._error import invalid_argument

_DEFAULTS: dict[str, int | str] = {
    "grpc.service_config": json.dumps({"loadBalancingConfig": [{"round_robin": {}}]}),
    # The limits are the server's to set.
    "grpc.max_send_message_length": -1,
    "grpc.max_receive_message_length": -1,
    # gRPC repeats a request that never reached a server, but by default only up to 256 KiB.
    "grpc.per_rpc_retry_buffer_size": 2**31 - 1,
    # By default a server that comes back may go unnoticed for two minutes.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # By default channels share connections, so a new client would inherit another's back-off, or its parent's socket.
    "grpc.use_local_subchannel_pool": 1,
    # Pings find a server that vanished without closing its connections. winnow-server allows one every 5 s.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_pings_without_data": 0,
}


def channel_arguments(authority: str | None, overrides: Mapping[str, int | str]) -> dict[str, int | str]:
    if not isinstance(overrides, Mapping) or not all(
        isinstance(name, str) and isinstance(value, (int, str)) for name, value in overrides.items()
    ):
        raise invalid_argument(f"channel_options must map names to integers or strings, but is {overrides!r}")
    naming = {} if authority is None else {"grpc.default_authority": authority}
    return {**_DEFAULTS, **naming, **overrides}


def sets_own_retries(arguments: Mapping[str, int | str]) -> bool:
    """Whether the caller has turned retries off, or given gRPC a service config, which holds its retry policy."""
    has_own_config = arguments["grpc.service_config"] != _DEFAULTS["grpc.service_config"]
    return has_own_config or arguments.get("grpc.enable_retries") == 0
