"""From the addresses that a caller names to the one target that gRPC takes."""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Sequence

import grpc

from ._error import Error, invalid_argument

# Targets whose commas gRPC reads by itself.
_GRPC_LISTS = ("ipv4:", "ipv6:")
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<host>[^:/\s]+)):(?P<port>\d{1,5})")
_SOCKETS = ("unix:", "unix-abstract:", "vsock:")


class Target:
    """One gRPC target, or a list of HOST:PORT addresses."""

    def __init__(self, given: str | Sequence[str]) -> None:
        parts = [given] if isinstance(given, str) else given
        if not isinstance(parts, (list, tuple)) or not all(isinstance(part, str) for part in parts) or not any(parts):
            raise invalid_argument(f"target must be like '127.0.0.1:50051' or a list of such, but is {given!r}")
        self.text = ",".join(parts)
        if self.text.startswith(("http://", "https://", "grpc://")):
            raise invalid_argument(f"target must be HOST:PORT, not the URL {self.text!r}")
        several = "," in self.text and not self.text.startswith(_GRPC_LISTS)
        self._addresses = [address.strip() for address in self.text.split(",")] if several else []
        self._hosts_and_ports = [_split(address) for address in self._addresses]

    @property
    def authority(self) -> str | None:
        """For a list, its first address, which names all its servers in requests and certificates. Else None."""
        if "," in self.text and self.text.startswith(_GRPC_LISTS):
            return self.text.partition(":")[2].partition(",")[0]
        return self._addresses[0] if self._addresses else None

    @property
    def host(self) -> str | None:
        """The target's one host in lower case, or None for a list or a local socket."""
        if "," in self.text or self.text.startswith(_SOCKETS):
            return None
        address = re.sub(r"^(dns|ipv4|ipv6):", "", self.text).rpartition("/")[2].lower()
        if address.startswith("["):
            return address[1:].partition("]")[0]
        return address.partition(":")[0] if address.count(":") == 1 else address

    def resolve(self) -> str:
        """The target for gRPC. Its lists take only IP addresses, so names in a list are looked up here."""
        if not self._addresses:
            return self.text
        found: dict[tuple[str, int], None] = {}
        for host, port in self._hosts_and_ports:
            with contextlib.suppress(OSError, UnicodeError):  # An unknown name is skipped, like a dead replica.
                for *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    found[str(address[0]), port] = None
        if not found:
            raise Error(grpc.StatusCode.UNAVAILABLE, f"no name in {self.text} has an address")
        if not any(":" in ip for ip, _ in found):
            return "ipv4:" + ",".join(f"{ip}:{port}" for ip, port in found)
        return "ipv6:" + ",".join(f"[{ip if ':' in ip else '::ffff:' + ip}]:{port}" for ip, port in found)


def _split(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match["port"]) > 65535:
        raise invalid_argument(f"target lists several addresses, so each must be HOST:PORT, but one is {address!r}")
    return match["ipv6"] or match["host"], int(match["port"])
