"""A region of shared memory: a sealed memfd, and the connection that keeps it registered with a server."""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
import weakref
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from grpc import StatusCode

from . import _wire
from ._error import Error
from ._status import from_status

_NAME_BYTES = 16
_MOST_REPLY_BYTES = 1 << 16
_MOST_WAIT_SECONDS = 30.0

_regions: weakref.WeakValueDictionary[bytes, Region] = weakref.WeakValueDictionary()


class Place(NamedTuple):
    """The fields of a SharedBytes message."""

    region: bytes
    offset: int
    length: int


class Region(mmap.mmap):
    """A region is its own mmap, so that every array in it keeps it alive and registered."""

    name: bytes
    address: int
    _file: int | None = None
    _connection: socket.socket | None = None

    @classmethod
    def allocate(cls, size: int) -> Region:
        try:
            file = _sealed_file(size)
            try:
                region = cls(file, size)
            except OSError:
                os.close(file)
                raise
        except OSError as cause:
            raise Error(StatusCode.RESOURCE_EXHAUSTED, f"cannot make {size} bytes of shared memory: {cause}") from None
        region._file = file
        region.name = os.urandom(_NAME_BYTES)
        region.address = np.frombuffer(region, np.uint8).ctypes.data
        _regions[region.name] = region
        return region

    def register(self, path: str, token: str, seconds: float | None) -> None:
        """Hands the memfd to the server on a new connection, which on success replaces any earlier connection."""
        assert self._file is not None
        request = _wire.RegisterRegionRequest(region=self.name, token=token).SerializeToString()
        with contextlib.ExitStack() as unless_registered:
            try:
                connection = unless_registered.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                connection.settimeout(_MOST_WAIT_SECONDS if seconds is None else _clamp_wait(seconds))
                connection.connect(path)
                socket.send_fds(connection, [request], [self._file])
                response = _wire.RegisterRegionResponse.FromString(connection.recv(_MOST_REPLY_BYTES))
            except (OSError, DecodeError) as cause:
                raise _not_registered(path, cause) from None
            if not response.HasField("status"):
                raise _not_registered(path, ConnectionError("the connection was closed without an answer"))
            if response.status.code != 0:
                raise from_status(response.status)
            connection.setblocking(False)
            unless_registered.pop_all()
        self.unregister()
        self._connection = connection

    def is_registered(self) -> bool:
        """A server sends nothing after its answer, so anything to read is the end of the connection."""
        connection = self._connection
        if connection is not None:
            try:
                connection.recv(1, socket.MSG_PEEK)
            except OSError as cause:
                return isinstance(cause, BlockingIOError)
        return False

    def unregister(self) -> None:
        """The memory stays valid, here and for any call that the server is still running."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def __del__(self) -> None:
        self.unregister()
        if self._file is not None:
            os.close(self._file)


def _clamp_wait(seconds: float) -> float:
    return min(max(seconds, 1e-3), _MOST_WAIT_SECONDS)  # A socket takes 0 to mean that it must never wait.


def _sealed_file(size: int) -> int:
    if not hasattr(os, "memfd_create"):
        raise Error(StatusCode.UNIMPLEMENTED, "shared memory needs Linux, and a Python that has os.memfd_create")
    import fcntl  # Windows has none.

    # A memfd has no limit of its own: filling one that is too large would end with a process being killed.
    if size > os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE:
        raise OSError("the machine has less memory than that")
    file = os.memfd_create("winnow", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.posix_fallocate(file, 0, size)  # So that a lack of memory shows now, and not as SIGBUS later.
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    except BaseException:
        os.close(file)
        raise
    return file


def _not_registered(path: str, cause: Exception) -> Error:
    failed = f"cannot register shared memory at {path}"
    if isinstance(cause, socket.timeout):
        return Error(StatusCode.DEADLINE_EXCEEDED, f"{failed}: the server did not answer in time")
    if isinstance(cause, PermissionError):
        return Error(StatusCode.PERMISSION_DENIED, f"{failed}: this user may not write to the socket")
    advice = "is that the --shared-memory-listen of a running winnow-server?"
    return Error(StatusCode.UNAVAILABLE, f"{failed}: {cause}; {advice}")


def _close_inherited_connections() -> None:
    """A child's copy of a connection would keep the region registered after its parent has let go of it, or died."""
    for region in list(_regions.values()):
        region.unregister()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_close_inherited_connections)
