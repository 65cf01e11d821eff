from collections.abc import Sequence
from typing import Any

_Frames = Sequence[tuple[object, object, object]]
_Tiles = Sequence[tuple[int, float, float]]

class DetectOptions: ...
class NmsOptions: ...
class ReduceOptions: ...

def build_info() -> dict[str, str]:
    """The version, the CPU's instruction set, and the GPU or why there is none."""

def current_device() -> int: ...
def nms_options(
    iou_threshold: float,
    score_threshold: float | None,
    max_candidates: int | None,
    max_per_class: int | None,
    max_output: int | None,
    box_format: str,
    invalid: str,
    per_class: Sequence[tuple[int, float | None, float | None]],
    return_keeper: bool,
    metric: str,
    method: str,
    sigma: float,
    return_overlap: bool,
    /,
) -> NmsOptions: ...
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
    indices: int,
    keeper: int,
    boxes: int,
    scores: int,
    room: int,
    device: int,
    stream: int,
    /,
) -> list[tuple[int, int, int, bool, int]]: ...
def detect_options(
    layout: str,
    nms: NmsOptions,
    suppress: bool | None,
    class_agnostic: bool,
    multi_label: bool,
    channels_last: bool | None,
    class_count: int | None,
    activation: str,
    background_class: int | None,
    normalized: bool,
    network_size: tuple[int, int] | None,
    resize: str,
    return_extras: bool,
    /,
) -> DetectOptions: ...
def detect(
    head: object,
    scores: object,
    image_sizes: Sequence[tuple[int, int]],
    options: DetectOptions,
    device: int,
    stream: int | None,
    /,
) -> tuple[tuple[Any, ...], list[tuple[int, bool, int]]]: ...
def reduce_options(op: str, axis: int | None, k: int | None, /) -> ReduceOptions: ...
def reduce_host(array: object, options: ReduceOptions, device: int, /) -> tuple[Any, Any]: ...

class ReducePlan:
    def __init__(self, shape: Sequence[int], dtype: str, options: ReduceOptions, /) -> None: ...
    def layout(self) -> tuple[list[int], str | None, bool]: ...
    def run(self, x: int, values: int, indices: int, device: int, stream: int, /) -> None: ...
