"""Exact NMS, detector decoding and reductions in this process, on arrays of NumPy, torch, CuPy and JAX.

Every function releases the GIL and may be called from several threads at once.
"""

from . import _tracing
from ._core import build_info
from ._detect import Detections, detect
from ._error import Error
from ._nms import NmsResult, batched_nms, nms, nms_details, nms_frames
from ._options import DetectKeywords, NmsKeywords
from ._padded import PaddedDetections, PaddedNmsResult, Status, detect_padded, nms_padded
from ._reduce import reduce

__all__ = [
    "DetectKeywords",
    "Detections",
    "Error",
    "NmsKeywords",
    "NmsResult",
    "PaddedDetections",
    "PaddedNmsResult",
    "Status",
    "batched_nms",
    "build_info",
    "detect",
    "detect_padded",
    "nms",
    "nms_details",
    "nms_frames",
    "nms_padded",
    "reduce",
]

_tracing.connect_to_torch()
