"""The client of Winnow: exact non-maximum suppression, detector decoding and reductions over gRPC."""

import os as _os
import sys as _sys
from importlib import machinery as _machinery

from ._async_client import AsyncClient
from ._async_stream import AsyncStream
from ._client import Client
from ._error import Error
from ._results import Detections, Device, Execution, FuseResult, Limits, NmsResult, ServerInfo
from ._stream import Stream
from ._warning import InputWarning

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Detections",
    "Device",
    "Error",
    "Execution",
    "FuseResult",
    "InputWarning",
    "Limits",
    "NmsResult",
    "ServerInfo",
    "Stream",
]


class _StubFinder:
    """Finds `winnow.v1`, the stubs that a user generates from winnow.proto, which this package would otherwise hide.

    Extending `__path__` would miss a folder that joins `sys.path` later, and expose all of any folder named winnow.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "_machinery.ModuleSpec | None":
        if name != "winnow.v1":
            return None
        folders = [_os.path.abspath(_os.path.join(each, "winnow")) for each in _sys.path if isinstance(each, str)]
        return _machinery.PathFinder.find_spec(name, [*filter(_os.path.isdir, folders)])


_sys.meta_path.append(_StubFinder)
