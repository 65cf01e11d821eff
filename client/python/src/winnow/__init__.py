"""The client of Winnow: exact non-maximum suppression, detector decoding and reductions over gRPC."""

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
