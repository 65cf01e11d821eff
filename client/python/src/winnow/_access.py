"""TLS and the bearer token. No message here repeats a value that might be a secret."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Union

import grpc

from ._error import invalid_argument

Pem = Union[str, "os.PathLike[str]", bytes]  # A file's name, or its content.


class Tls:
    """Holds bytes rather than gRPC's credentials, which cannot be pickled for a worker process."""

    def __init__(self, ca: Pem | None, cert: Pem | None, key: Pem | None) -> None:
        if (cert is None) != (key is None):
            raise invalid_argument("tls_cert and tls_key must be given together")
        self._ca = _read_pem(ca, "tls_ca", b"CERTIFICATE")
        self._cert = _read_pem(cert, "tls_cert", b"CERTIFICATE")
        self._key = _read_pem(key, "tls_key", b"PRIVATE KEY")

    def credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self._ca, self._key, self._cert)


def to_token(token: str | None) -> str:
    """The token without surrounding white space, or "" for None."""
    if token is None:
        return ""
    # A token read from a file usually ends with a newline.
    if not isinstance(token, str) or not re.fullmatch(r"[ -~]+", token.strip()):
        raise invalid_argument("token must be a str of printable ASCII, and not empty")
    return token.strip()


def token_metadata(token: str) -> tuple[tuple[str, str], ...] | None:
    """Plain metadata, because gRPC sends call credentials only over TLS."""
    return (("authorization", f"Bearer {token}"),) if token else None


def _read_pem(source: Pem | None, name: str, label: bytes) -> bytes | None:
    if source is None:
        return None
    if isinstance(source, str) and "-----BEGIN" in source:
        source = source.encode()
    try:
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as cause:
        raise invalid_argument(f"{name} names a file that cannot be read: {cause.strerror}") from None
    except (TypeError, ValueError):
        raise invalid_argument(f"{name} must be the path or the content of a PEM file") from None
    if label + b"-----" not in content:
        raise invalid_argument(f"{name} holds no {label.decode().lower()} in PEM form")
    return content
