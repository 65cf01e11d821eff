"""Non-maximum suppression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from . import _core, _tracing
from ._arrays import check_stays_on, device_number, on_host
from ._error import Error
from ._gpu import Library, Torch, library_on_gpu, torch_for
from ._keywords import NmsKeywords
from ._options import nms_options
from ._tiles import Frame, Tile, join_tiles
from ._values import to_bool

if TYPE_CHECKING:
    from typing_extensions import Unpack


class NmsResult(NamedTuple):
    """The answer for one frame. Its arrays are of the input's kind and on its device."""

    indices: Any  #: The kept rows, best first.
    truncated: bool  #: A cap removed something.
    dropped: int  #: How many invalid rows were left out.
    keeper: Any  #: With `return_keeper`, for each row: itself, the best kept row that suppressed it, or -1.
    boxes: Any = None  #: With tiles or a method other than greedy: those kept, moved or merged, in the call's format.
    scores: Any = None  #: With `boxes`: theirs, decayed by a soft method.
    overlap: Any = None  #: With `return_overlap`, for each row: by how much its keeper overlaps it, or 0.


def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float = 0.5,
    classes: Any = None,
    *,
    tile_offsets: Any = None,
    tile_rows: Any = None,
    device: object = None,
    **options: Unpack[NmsKeywords],
) -> Any:
    """The kept rows, best first, as `torchvision.ops.nms` gives them.

    Arrays on a GPU are read in place, after the work on their current stream. Arrays in host memory are computed
    on the CPU, or with `device="cuda"` on the GPU. `nms_details` also tells what a cap or `invalid` removed.
    """
    if _tracing.active():
        keywords = {"iou_threshold": iou_threshold, "tile_offsets": tile_offsets, "tile_rows": tile_rows, **options}
        return _tracing.calls.nms(boxes, scores, classes, device, keywords)
    if not options and tile_offsets is None and tile_rows is None and iou_threshold is not None:
        # The usual call, by the shortest way: a small frame takes only some tens of microseconds.
        if type(boxes) is np.ndarray:
            labels = None if classes is None else on_host(classes)
            return _core.nms_host_indices(on_host(boxes), on_host(scores), labels, iou_threshold, device_number(device))
        torch = torch_for(type(boxes))
        if torch is not None and boxes.is_cuda and device is None:
            return _indices_on_device(torch, boxes, scores, classes, iou_threshold)
    return kept_rows((boxes, scores, classes), iou_threshold, tile_offsets, tile_rows, device, options)


def batched_nms(
    boxes: Any,
    scores: Any,
    idxs: Any,
    iou_threshold: float = 0.5,
    *,
    device: object = None,
    **options: Unpack[NmsKeywords],
) -> Any:
    """NMS within each class of one frame, as `torchvision.ops.batched_nms`. For many frames see `nms_frames`."""
    return nms(boxes, scores, iou_threshold, idxs, device=device, **options)


def nms_details(
    boxes: Any,
    scores: Any,
    iou_threshold: float = 0.5,
    classes: Any = None,
    *,
    tile_offsets: Any = None,
    tile_rows: Any = None,
    device: object = None,
    **options: Unpack[NmsKeywords],
) -> NmsResult:
    """As `nms`, with all that the service would reply.

    With `tile_offsets`, an (x, y) for each tile, the arrays are lists with one for each tile; or they are whole, and
    `tile_rows` says how many rows each tile has.
    """
    if _tracing.active():
        why = "winnow_ops.nms_details returns Python numbers, which a graph cannot hold; call nms_padded"
        keywords = {"tile_offsets": tile_offsets, "tile_rows": tile_rows, "device": device, **options}
        return _tracing.calls.outside_graph(why, nms_details, boxes, scores, iou_threshold, classes, **keywords)
    return _run_frame((boxes, scores, classes), iou_threshold, tile_offsets, tile_rows, device, options)


def nms_frames(
    boxes: Any,
    scores: Any,
    iou_threshold: float = 0.5,
    classes: Any = None,
    *,
    device: object = None,
    threads: int = 1,
    **options: Unpack[NmsKeywords],
) -> Sequence[NmsResult]:
    """Many frames in one call: on a GPU in one launch, and on the CPU shared among `threads`.

    Each argument is a list with an array for each frame, or one array whose first axis is the frame, which is faster.
    """
    if _tracing.active():
        why = "winnow_ops.nms_frames returns a Python list, which a graph cannot hold; call nms_padded"
        return _tracing.calls.outside_graph(
            why, nms_frames, boxes, scores, iou_threshold, classes, device=device, threads=threads, **options
        )
    if all(hasattr(each, "shape") for each in (boxes, scores, boxes if classes is None else classes)):
        return _run([(boxes, scores, classes)], True, True, (), iou_threshold, device, options, threads)
    for name, each in (("scores", scores), ("classes", classes)):
        if each is not None and len(each) != len(boxes):
            raise Error(f"boxes has {len(boxes)} frames, but {name} has {len(each)}")
    frames = list(zip(boxes, scores, [None] * len(boxes) if classes is None else classes))
    return _run(frames, False, True, (), iou_threshold, device, options, threads)


def kept_rows(
    frame: Frame, iou_threshold: float, tile_offsets: Any, tile_rows: Any, device: object, keywords: NmsKeywords
) -> Any:
    """The indices that `nms` gives. It refuses the options whose answer is more than indices."""
    if "return_keeper" in keywords and to_bool(keywords["return_keeper"], "return_keeper"):
        raise Error("nms returns only indices; call nms_details for the keeper")
    result = _run_frame(frame, iou_threshold, tile_offsets, tile_rows, device, keywords)
    if keywords.get("method", "greedy") != "greedy":  # Checked last, so that an unknown method gets its own error.
        raise Error(f"nms returns only indices; call nms_details for the boxes and scores of {keywords['method']}")
    return result.indices


def _run_frame(
    frame: Frame, iou_threshold: float, tile_offsets: Any, tile_rows: Any, device: object, keywords: NmsKeywords
) -> NmsResult:
    tiles: list[Tile] = []
    if tile_offsets is not None or tile_rows is not None:
        frame, tiles = join_tiles(frame, tile_offsets, tile_rows, _numbers_per_box(keywords))
    return _run([frame], False, False, tiles, iou_threshold, device, keywords)[0]


def _run(
    frames: Sequence[Frame],
    stacked: bool,
    numbered: bool,
    tiles: Sequence[Tile],
    iou_threshold: float,
    device: object,
    keywords: NmsKeywords,
    threads: int = 1,
) -> Sequence[NmsResult]:
    """With `stacked`, `frames` is one entry whose arrays hold all frames. With `numbered`, errors name the frame."""
    options = nms_options(iou_threshold, keywords)
    first: Any = frames[0][0] if frames else None
    library = library_on_gpu(first)
    if library is not None:
        if device is not None:
            check_stays_on(library.device_of(first), device)
        return _OnDevice(library, frames, stacked, numbered, tiles, options, keywords)

    torch = torch_for(type(first))
    on_hosts = [(on_host(b), on_host(s), None if c is None else on_host(c)) for b, s, c in frames]
    results = _core.nms_host(on_hosts, stacked, numbered, tiles, options, device_number(device, threads))
    if torch is None:
        return list(map(NmsResult._make, results))
    tensor = torch.module.from_numpy
    return [
        NmsResult._make(tensor(field) if isinstance(field, np.ndarray) else field for field in result)
        for result in results
    ]


def _numbers_per_box(keywords: NmsKeywords) -> int:
    return 5 if keywords.get("box_format") == "cxcywha" else 4


def _indices_on_device(torch: Torch, boxes: Any, scores: Any, classes: Any, iou_threshold: float) -> Any:
    frame = (torch.export(boxes), torch.export(scores), None if classes is None else torch.export(classes))
    rows, device = scores.numel(), boxes.get_device()
    indices = boxes.new_empty(rows, dtype=torch.int64)
    stream = torch.stream(device)
    counts = _core.nms_on_device(
        (frame,), False, False, (), iou_threshold, (indices.data_ptr(), 0, 0, 0, 0), rows, device, stream
    )
    return indices.resize_(counts[0][2])


class _OnDevice(Sequence[NmsResult]):
    """Runs frames that are on a GPU. Their answers lie in one tensor, and each is a view of it, made when asked for."""

    __slots__ = ("boxes", "counts", "indices", "keeper", "overlap", "scores")

    def __init__(
        self,
        library: Library,
        frames: Sequence[Frame],
        stacked: bool,
        numbered: bool,
        tiles: Sequence[Tile],
        options: _core.NmsOptions,
        keywords: NmsKeywords,
    ) -> None:
        export = library.export
        exported = []
        rows = 0
        for boxes, scores, classes in frames:
            exported.append((export(boxes), export(scores), None if classes is None else export(classes)))
            rows += math.prod(scores.shape)
        device = library.device_of(frames[0][0])
        with_boxes = bool(tiles) or keywords.get("method", "greedy") != "greedy"
        outputs = (
            library.empty((rows,), "int64", device),
            library.empty((rows,), "int64", device) if keywords.get("return_keeper") else None,
            library.empty((rows, _numbers_per_box(keywords)), "float32", device) if with_boxes else None,
            library.empty((rows,), "float32", device) if with_boxes else None,
            library.empty((rows,), "float32", device) if keywords.get("return_overlap") else None,
        )
        addresses = [0 if each is None else library.address(each) for each in outputs]
        stream = library.stream(device)
        self.counts = _core.nms_on_device(exported, stacked, numbered, tiles, options, addresses, rows, device, stream)
        self.indices, self.keeper, self.boxes, self.scores, self.overlap = library.finished(device, outputs)

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, frame: int) -> NmsResult: ...
    @overload
    def __getitem__(self, frame: slice) -> list[NmsResult]: ...
    def __getitem__(self, frame: int | slice) -> NmsResult | list[NmsResult]:
        if isinstance(frame, slice):
            return [self[each] for each in range(len(self))[frame]]
        first, rows, kept, truncated, dropped = self.counts[frame]
        given, answer = slice(first, first + rows), slice(first, first + kept)
        return NmsResult(
            self.indices[answer],
            truncated,
            dropped,
            None if self.keeper is None else self.keeper[given],
            None if self.boxes is None else self.boxes[answer],
            None if self.scores is None else self.scores[answer],
            None if self.overlap is None else self.overlap[given],
        )
