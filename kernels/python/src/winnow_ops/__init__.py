"""Exact NMS, detector decoding and reductions in this process, on arrays of NumPy, torch, CuPy and JAX.

Every function releases the GIL and may be called from several threads at once.
"""

from . import _tracing
from . import sahi as sahi
from . import ultralytics as ultralytics
from ._core import build_info
from ._detect import Detections, detect, detect_scene
from ._error import Error, InputWarning
from ._fuse import FuseResult, fuse
from ._keywords import DetectKeywords, NmsKeywords
from ._nms import NmsResult, batched_nms, nms, nms_details, nms_frames
from ._padded import PaddedDetections, PaddedNmsResult, Status, detect_padded, nms_padded
from ._reduce import reduce

# The adapters are left out, since `import *` would hide the libraries that they are named after.
__all__ = [
    "DetectKeywords",
    "Detections",
    "Error",
    "FuseResult",
    "InputWarning",
    "NmsKeywords",
    "NmsResult",
    "PaddedDetections",
    "PaddedNmsResult",
    "Status",
    "batched_nms",
    "build_info",
    "detect",
    "detect_padded",
    "detect_scene",
    "fuse",
    "nms",
    "nms_details",
    "nms_frames",
    "nms_padded",
    "reduce",
]

_tracing.connect_to_torch()
