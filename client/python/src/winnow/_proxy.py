"""Whether calls go through the HTTP proxy that the environment names."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Mapping

# The proxy URLs that gRPC parses rightly. It would take a password with a slash for an address, and print it in errors.
_URL = re.compile(r"http://(?:[^/?#@]*@)?(?P<address>[^/?#@]+)(?:[/?#][^@]*)?")
_THIS_MACHINE = ("127.0.0.0/8", "0.0.0.0/32", "::/127")


def describe_proxy(host: str | None, options: Mapping[str, int | str]) -> str | None:
    """The proxy for a target's one host, by gRPC's rules and without its user and password, or None to go direct.

    A proxy cannot reach this machine's loopback or sockets, and a tunnel leads to one address. So such targets, and
    lists of addresses, go direct. Loopback uses the proxy only if the channel's options ask for it.
    """
    if host is None or options.get("grpc.enable_http_proxy") == 0:
        return None
    if "grpc.http_proxy" in options:
        source, url = "grpc.http_proxy", str(options["grpc.http_proxy"])
    else:
        source, url = _first_variable("grpc_proxy", "https_proxy", "http_proxy")
    is_asked_for = "grpc.http_proxy" in options or "grpc.enable_http_proxy" in options
    usable = _URL.fullmatch(url)
    if usable is None or _is_exempt(host) or (_is_this_machine(host) and not is_asked_for):
        return None
    return f"the proxy at {usable['address']}, which {source} names"


def _first_variable(*names: str) -> tuple[str, str]:
    """The name and the value of the first that is set, even to nothing."""
    return next(((name, os.environ[name]) for name in names if name in os.environ), ("", ""))


def _is_this_machine(host: str) -> bool:
    return f".{host}".rstrip(".").endswith(".localhost") or any(_is_in(host, each) for each in _THIS_MACHINE)


def _is_exempt(host: str) -> bool:
    exemptions = _first_variable("no_grpc_proxy", "no_proxy")[1].lower().replace(",", " ").split()
    return any(host.endswith(each) or _is_in(host, each) for each in exemptions)


def _is_in(host: str, network: str) -> bool:
    """Whether `host` is an IP address within a network like 10.0.0.0/8."""
    try:
        address = ipaddress.ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
