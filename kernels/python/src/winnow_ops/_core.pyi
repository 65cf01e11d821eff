from collections.abc import Callable, Sequence
from typing import Any

from ._heads import DetectInput

_Frames = Sequence[tuple[object, object, object]]
_Tiles = Sequence[tuple[int, float, float]]

OUTPUT_DTYPES: tuple[str, ...]

class Allocator:
    def __init__(
        self,
        empty: Callable[[tuple[int, ...], tuple[int, ...], Any], Any],
        address: Callable[[Any], int],
        view: Callable[[Any, tuple[int, ...], tuple[int, ...], int], Any] | None,
        dtypes: Sequence[object],
        needs_wait: bool,
        /,
    ) -> None: ...

class FrameCounts:
    def __len__(self) -> int: ...
    def __getitem__(self, frame: int, /) -> tuple[int, int, int, bool, int]: ...

class DetectOptions: ...
class FuseOptions: ...
class NmsOptions: ...
class ReduceOptions: ...

def build_info() -> dict[str, str]:
    """The version, the CPU's instruction set, and the GPU or why there is none."""

def current_device() -> int: ...
def option_types() -> dict[str, str]:
    """For each field of the options of NMS and Detect: bool, int, float, str, or "" for any other type."""

def nms_options(fields: dict[str, Any], /) -> NmsOptions: ...
def nms_host(
    frames: _Frames, stacked: bool, numbered: bool, tiles: _Tiles, options: float | NmsOptions, device: int, /
) -> list[tuple[Any, bool, int, Any, Any, Any, Any]]: ...
def nms_host_indices(boxes: object, scores: object, classes: object, iou_threshold: float, device: int, /) -> Any: ...
def nms_on_device(
    frames: _Frames,
    stacked: bool,
    numbered: bool,
    tiles: _Tiles,
    options: float | NmsOptions,
    outputs: Sequence[int],
    room: int,
    device: int,
    stream: int,
    /,
) -> FrameCounts: ...
def detect_options(fields: dict[str, Any], /) -> DetectOptions: ...
def detect_to_host(
    given: DetectInput, options: DetectOptions, device: int, stream: int | None, /
) -> tuple[Sequence[Any], list[tuple[int, bool, int, Any]]]: ...
def detect_device(
    given: DetectInput, options: DetectOptions, allocator: Allocator, device: int, stream: int, /
) -> tuple[Sequence[Any], list[tuple[int, bool, int, Any]]]: ...
def fuse_options(fields: dict[str, Any], /) -> FuseOptions: ...
def fuse_host(models: _Frames, options: FuseOptions, /) -> tuple[Any, Any, Any, Any, int]: ...
def check_detect_status(status: Sequence[int], details: Sequence[int], warnings: Sequence[int], /) -> None: ...
def check_nms_status(status: Sequence[int], details: Sequence[int], warnings: Sequence[int], /) -> None: ...
def synchronize(device: int, stream: int, /) -> None: ...
def reduce_options(op: str, axis: int | None, k: int | None, /) -> ReduceOptions: ...
def reduce_host(array: object, options: ReduceOptions, device: int, /) -> tuple[Any, Any]: ...
def detect_padded(
    given: DetectInput,
    late_sizes: object,
    options: DetectOptions,
    capacity: int | None,
    allocator: Allocator,
    device: int | None,
    stream: int,
    /,
) -> Sequence[Any]: ...
def nms_padded(
    arrays: tuple[object, object, object],
    counts: object,
    tiles: _Tiles,
    options: NmsOptions,
    capacity: int | None,
    allocator: Allocator,
    device: int | None,
    stream: int,
    /,
) -> Sequence[Any]: ...

class ReducePlan:
    def __init__(self, shape: Sequence[int], dtype: str, options: ReduceOptions, /) -> None: ...
    def layout(self) -> tuple[list[int], str | None, bool, int]: ...
    def run(self, x: int, values: int, indices: int, workspace: int, device: int, stream: int, /) -> None: ...
