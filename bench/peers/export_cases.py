"""Detect on undecoded and quantized heads: beside decoders in NumPy, and beside Winnow on the decoded head."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from . import export_workloads, nms_reference
from .case import Case, Contender, Table
from .compare import detections_difference
from .export_workloads import BINS, BOX_PAIR, SCORE_PAIR, Head
from .gpu_timing import device_us, synchronized
from .libraries import require, torch_on_one_thread, torch_with_gpu, winnow_on
from .workloads import IOU_THRESHOLD, SCORE_THRESHOLD, Array, Frame, yolov8_anchors

_OPTIONS = {"score_threshold": SCORE_THRESHOLD, "iou_threshold": IOU_THRESHOLD}


@cache
def _expected(images: int, seed: int) -> Sequence[Frame]:
    expected = []
    for corners, scores in zip(*export_workloads.decoded(images, seed), strict=True):
        passed = scores.max(axis=1) > SCORE_THRESHOLD
        candidates = Frame(corners[passed], scores[passed].max(axis=1), scores[passed].argmax(axis=1))
        kept = nms_reference.class_by_class(candidates)
        expected.append(Frame(*(column[kept] for column in candidates)))
    return expected


def _check(images: int, seed: int) -> Callable[[Sequence[Any]], str | None]:
    """Decoders round differently, so a corner may be off by a thousandth of a pixel."""
    return partial(detections_difference, expected=_expected(images, seed), pixels=1e-3)


def _on_cpu(make: Callable[[int, int], Head], seed: int) -> Contender:
    head, layout, keywords = make(1, seed)
    return Contender(partial(winnow_on(None).detect, head, layout, **keywords, **_OPTIONS), _check(1, seed))


def _numpy(filters_first: bool, seed: int) -> Contender:
    """Vendors' samples decode every cell. A careful decoder first compares the integers with the threshold."""
    tensor, batched_nms = torch_on_one_thread().from_numpy, require("torchvision.ops").batched_nms
    box_maps, class_maps = export_workloads.int8_maps(1, seed)
    centres, strides = (each.astype(np.float32) for each in yolov8_anchors())
    firsts, bins = np.cumsum([0, *(each[0, 0].size for each in box_maps)]), np.arange(BINS, dtype=np.float32)

    def numbers(integers: Array, pair: tuple[float, int]) -> Array:
        return (integers.astype(np.float32) - np.float32(pair[1])) * np.float32(pair[0])

    def decode(box_map: Array, class_map: Array, first: int) -> tuple[Array, Array, Array]:
        logits, scores = box_map.reshape(4, BINS, -1), class_map.reshape(class_map.shape[1], -1)
        cells = np.arange(scores.shape[1])
        if filters_first:
            cells = np.flatnonzero(numbers(scores.max(axis=0), SCORE_PAIR) > SCORE_THRESHOLD)
            logits, scores = logits[..., cells], scores[:, cells]
        logits, scores = numbers(logits, BOX_PAIR), numbers(scores, SCORE_PAIR)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        sides = (bins @ weights / weights.sum(axis=1) * strides[first]).T
        corners = np.hstack([centres[first + cells] - sides[:, :2], centres[first + cells] + sides[:, 2:]])
        best = scores.max(axis=0)
        passed = best > SCORE_THRESHOLD
        return corners[passed], best[passed], scores[:, passed].argmax(axis=0)

    def detect() -> list[Frame]:
        candidates = [np.concatenate(each) for each in zip(*map(decode, box_maps, class_maps, firsts), strict=True)]
        kept = batched_nms(*map(tensor, candidates), IOU_THRESHOLD).numpy()
        return [Frame(*(column[kept] for column in candidates))]

    return Contender(detect, _check(1, seed))


def _on_gpu(make: Callable[[int, int], Head], images: int, seed: int) -> Contender:
    torch, check = torch_with_gpu(), _check(images, seed)

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(moved, value))
        return torch.from_numpy(value).cuda() if isinstance(value, np.ndarray) else value

    head, layout, keywords = make(images, seed)
    keywords = {name: moved(value) for name, value in keywords.items()}
    call = partial(winnow_on("cuda").detect_padded, moved(head), layout, max_output=300, **keywords, **_OPTIONS)
    graph = torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        result = call()

    def replay(_owner_of_the_heads: object = call) -> None:
        graph.replay()

    def difference(_: None) -> str | None:
        arrays = result.boxes, result.scores, result.classes
        return check([Frame(*(each[i, :count] for each in arrays)) for i, count in enumerate(result.counts.tolist())])

    return Contender(synchronized(replay), difference, partial(device_us, replay))


def tables() -> list[Table]:
    maps = partial(_on_cpu, export_workloads.strides)
    numpy = [
        Case("int8 maps; NumPy decodes every cell", 20, maps, {"NumPy": partial(_numpy, False)}),
        Case("int8 maps; NumPy filters first", None, maps, {"NumPy": partial(_numpy, True)}),
    ]
    itself = [
        Case("int8 maps on the CPU", 1, maps, {"Decoded": partial(_on_cpu, export_workloads.yolov8)}, growth=True)
    ]
    itself += [
        Case(
            f"{name} x {images}, a graph's replay",
            1.5,
            partial(_on_gpu, undecoded, images),
            {"Decoded": partial(_on_gpu, decoded, images)},
            growth=True,
        )
        for name, undecoded, decoded in (
            ("int8 maps", export_workloads.strides, export_workloads.yolov8),
            ("yolox", export_workloads.yolox, export_workloads.yolov5),
            ("priors", export_workloads.priors, export_workloads.boxes_scores),
        )
        for images in (1, 32)
    ]
    return [
        Table("exports", "Maps for each stride at 640 x 640, on one thread, beside NumPy and batched_nms", numpy),
        Table("exports", "Undecoded heads, as a multiple of the time for the decoded float32 head", itself),
    ]
