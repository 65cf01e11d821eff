"""What calls return. winnow.proto documents each field."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _supervision
from ._error import invalid_argument
from ._peers import import_peer

Record = TypeVar("Record")


def make_record(kind: type[Record], fields: dict[str, Any]) -> Record:
    """`kind(**fields)`, without the call for each field by which a frozen dataclass would slow a small reply."""
    record = object.__new__(kind)
    object.__setattr__(record, "__dict__", fields)
    return record


@dataclass(frozen=True)
class Execution:
    """How a call ran."""

    backend: str  # "cpu" or "cuda".
    batch_size: int  # How many calls ran together, this one included.
    queue_seconds: float
    compute_seconds: float


@dataclass(frozen=True, eq=False)  # Arrays have no single answer to ==.
class NmsResult:
    """The answer for one frame."""

    indices: NDArray[np.int64]  # The kept rows, best first.
    truncated: bool  # One of the three caps removed something.
    dropped: int  # How many invalid rows were left out.
    keeper: NDArray[np.int64] | None  # With return_keeper, for each row: itself, the row that suppressed it, or -1.
    # With tiles, and for every method but greedy: the kept rows, moved or merged, and with their scores decayed.
    boxes: NDArray[np.float32] | None
    scores: NDArray[np.float32] | None
    overlap: NDArray[np.float32] | None  # With return_overlap, for each row: by how much its keeper overlaps it.
    execution: Execution


@dataclass(frozen=True, eq=False)
class Detections:
    """The k detections of one image or scene, best first."""

    boxes: NDArray[np.float32]  # [k, 4] xyxy, or [k, 5] cxcywha for rotated boxes.
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    indices: NDArray[np.int64]  # The anchor of each.
    extras: NDArray[np.float32] | None  # With return_extras, [k, extra], as the network gave them.
    truncated: bool  # One of the three caps removed something.
    dropped: int  # How many invalid candidates were left out.
    execution: Execution
    # With keypoint_shape, [k, *keypoint_shape], in the pixels of the boxes.
    keypoints: NDArray[np.float32] | None = None
    tiles: NDArray[np.int64] | None = None  # From detect_scene: the tile of each.
    # With prototypes. For "rle", a COCO dict for each; for "crops", (x, y, uint8 [height, width]) for each.
    masks: list[Any] | None = None

    def to_supervision(self, *, class_names: Any = None, image_wh: Any = None) -> Any:
        """A copy as `supervision.Detections`, with masks, rotated boxes, keypoints and tiles.

        `class_names` is a list or dict by class. Only masks="crops" need `image_wh`, the image's (width, height).
        """
        supervision = import_peer("supervision", _supervision.TESTED_VERSION)
        return _supervision.convert(supervision, self, class_names, image_wh, invalid_argument)


@dataclass(frozen=True, eq=False)
class FuseResult:
    """The k clusters of a fusion, best first."""

    boxes: NDArray[np.float32]  # [k, 4], in the call's format.
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    clusters: list[NDArray[np.int64]]  # For each model: the cluster that each row joined, or -1 if it took no part.
    dropped: int  # How many invalid rows were left out.
    execution: Execution


@dataclass(frozen=True)
class Limits:
    """A server's limits. Each is set by the flag of winnow-server that has its name."""

    max_message_bytes: int
    max_boxes_per_frame: int
    max_frames_per_call: int
    max_rank: int
    max_queued_bytes: int
    max_work_seconds: float
    max_stream_in_flight: int
    max_soft_boxes_per_frame: int
    max_shared_bytes: int = 0  # 0 if the server takes no shared memory.
    max_mask_pixels: int = 0  # 0 if the server predates masks.


@dataclass(frozen=True)
class Device:
    """A GPU's properties."""

    index: int
    name: str
    driver_version: str
    runtime_version: str
    compute_capability: str
    pci_bus_id: str
    memory_bytes: int
    multiprocessors: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int
    l2_cache_bytes: int
    constant_memory_bytes: int
    shared_memory_per_block_bytes: int
    shared_memory_per_multiprocessor_bytes: int
    registers_per_block: int
    warp_size: int
    max_threads_per_multiprocessor: int
    max_threads_per_block: int
    max_block_size: tuple[int, ...]
    max_grid_size: tuple[int, ...]
    copy_engines: int
    concurrent_kernels: bool
    integrated: bool
    ecc: bool
    unified_addressing: bool


@dataclass(frozen=True)
class ServerInfo:
    """What a server is, and what it allows."""

    version: str
    backend: str  # "cuda" if a GPU is in use, otherwise "cpu".
    backend_note: str  # How work is routed, or why no GPU is in use.
    cpu_target: str  # The instruction set of the CPU kernels.
    device: Device | None
    limits: Limits
