"""From a segment head and its prototypes to masks, beside Ultralytics' own NMS and masks.

Ultralytics is AGPL, so no requirements file has it. Without it the rows have no peer.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from . import nms_reference
from .case import Case, Contender, Table
from .compare import on_host
from .gpu_timing import synchronized
from .libraries import require, torch_on_one_thread, torch_with_gpu, winnow_on
from .workloads import IOU_THRESHOLD, SCORE_THRESHOLD, Array, Frame

_SIDE, _CELLS, _CLASSES, _PROTOTYPES = 640, 160, 80, 32


class Scene(NamedTuple):
    objects: int
    width: int
    height: int

    @property
    def gain(self) -> float:
        return _SIDE / self.width

    @property
    def pad(self) -> float:
        return (_SIDE - self.height * self.gain) / 2


@cache
def _outputs(scene: Scene, seed: int) -> tuple[Array, Array]:
    """A head [1, 116, 8400] in which 8 anchors see each object of 20 to 140 pixels, and prototypes that are waves."""
    rng = np.random.default_rng([seed, scene.objects])
    head = rng.normal(size=(4 + _CLASSES + _PROTOTYPES, 8400)).astype(np.float32)
    head[: 4 + _CLASSES] = np.abs(head[: 4 + _CLASSES]) * 0.001
    for number, anchors in enumerate(rng.permutation(8400)[: 8 * scene.objects].reshape(-1, 8)):
        box = rng.uniform([70, scene.pad + 70, 20, 20], [570, 570 - scene.pad, 140, 140])
        head[:4, anchors] = box[:, None] + rng.normal(0, 0.3, (4, 8))
        head[4 + number % _CLASSES, anchors] = rng.uniform(0.3, 0.98, 8)
    waves = np.tensordot(rng.normal(0, 0.15, (_PROTOTYPES, 2)), np.indices((_CELLS, _CELLS)), 1)
    return head[None], np.sin(waves + rng.uniform(0, 7, (_PROTOTYPES, 1, 1)))[None].astype(np.float32)


@cache
def _expected(scene: Scene, seed: int) -> list[tuple[tuple[slice, ...], Array]]:
    """For each detection, the rows and columns of its box, and their logits in float64."""
    (head,), (prototypes,) = _outputs(scene, seed)
    rows = head[:, head[4 : 4 + _CLASSES].max(axis=0) > SCORE_THRESHOLD].T
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    scores = rows[:, 4 : 4 + _CLASSES]

    def along(low: float, high: float, length: int, pad: float) -> tuple[slice, Array]:
        first, end = np.ceil(
            np.clip((np.array([low, high], np.float64) - pad) / scene.gain, 0, length).astype(np.float32)
        ).astype(int)
        places = np.clip(((np.arange(first, end) + 0.5) * scene.gain + pad) / 4 - 0.5, pad / 4, _CELLS - 1 - pad / 4)
        return slice(first, end), np.maximum(1 - np.abs(places[:, None] - np.arange(_CELLS)), 0)

    expected: list[tuple[tuple[slice, ...], Array]] = []
    for row in nms_reference.class_by_class(Frame(corners, scores.max(axis=1), scores.argmax(axis=1))):
        x1, y1, x2, y2 = corners[row]
        (columns, along_x), (lines, along_y) = along(x1, x2, scene.width, 0), along(y1, y2, scene.height, scene.pad)
        logits = np.tensordot(rows[row, 4 + _CLASSES :].astype(np.float64), prototypes, 1)
        expected.append(((lines, columns), along_y @ logits @ along_x.T))
    return expected


def _difference(scene: Scene, seed: int, masks: Any) -> str | None:
    expected = _expected(scene, seed)
    if len(masks) != len(expected):
        return f"{len(masks)} masks for {len(expected)}"
    wrong: Any = 0
    for mask, (window, logits) in zip(masks, expected, strict=True):
        if isinstance(mask, tuple):
            x, y, crop = mask
            pixels = np.pad(on_host(crop), [(y, scene.height - y - len(crop)), (x, scene.width - x - crop.shape[1])])
        else:
            pixels = require("pycocotools.mask").decode(mask) if isinstance(mask, dict) else on_host(mask)
        inside = pixels[window]
        wrong += np.count_nonzero(pixels) - np.count_nonzero(inside)
        wrong += np.count_nonzero(np.abs(logits[inside != (logits > 0)]) > 1e-3)
    return f"{wrong:,} pixels are wrong" if wrong else None


def _tensors(scene: Scene, on_gpu: bool, seed: int) -> list[Any]:
    torch = torch_with_gpu() if on_gpu else torch_on_one_thread()
    return [torch.from_numpy(each).to("cuda" if on_gpu else "cpu") for each in _outputs(scene, seed)]


def _contender(call: Callable[[], Any], scene: Scene, on_gpu: bool, seed: int) -> Contender:
    return Contender(synchronized(call) if on_gpu else call, partial(_difference, scene, seed))


def _winnow(scene: Scene, form: str, on_gpu: bool, seed: int) -> Contender:
    head, prototypes = _tensors(scene, True, seed) if on_gpu else _outputs(scene, seed)
    detect = partial(winnow_on("cuda" if on_gpu else None).detect, head, "yolov8", prototypes=prototypes, masks=form)
    options = {
        "iou_threshold": IOU_THRESHOLD,
        "network_wh": (_SIDE, _SIDE),
        "image_wh": scene[1:],
        "resize": "ultralytics",
    }
    return _contender(lambda: detect(**options)[0].masks, scene, on_gpu, seed)


def _ultralytics(scene: Scene, encodes: bool, on_gpu: bool, seed: int) -> Contender:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")
    nms, ops = require("ultralytics.utils.nms"), require("ultralytics.utils.ops")
    encode = require("pycocotools.mask").encode if encodes else None
    head, (prototypes,) = _tensors(scene, on_gpu, seed)
    shape = scene.height, scene.width

    def masks() -> Any:
        # It turns the head's boxes into corners in place, so it needs a copy.
        (rows,) = nms.non_max_suppression(head.clone(), SCORE_THRESHOLD, IOU_THRESHOLD, nc=_CLASSES)
        if shape == (_SIDE, _SIDE):
            dense = ops.process_mask(prototypes, rows[:, 6:], rows[:, :4], shape, upsample=True)
        else:
            dense = ops.process_mask_native(
                prototypes, rows[:, 6:], ops.scale_boxes((_SIDE, _SIDE), rows[:, :4], shape), shape
            )
        # Transposed on the GPU, the download is already in the order that pycocotools wants.
        return encode(dense.transpose(1, 2).contiguous().cpu().numpy().T) if encode else dense

    return _contender(masks, scene, on_gpu, seed)


def tables() -> list[Table]:
    def table(title: str, on_gpu: bool, **targets: float) -> Table:
        cases = [
            Case(
                f"{scene.objects} masks, {scene.width} x {scene.height}, {form}",
                target,
                partial(_winnow, scene, form, on_gpu),
                {"Ultralytics": partial(_ultralytics, scene, on_gpu and form == "rle", on_gpu)},
            )
            for scene in (Scene(20, 640, 640), Scene(100, 1920, 1080))
            for form, target in targets.items()
        ]
        return Table("masks", title, cases)

    return [
        table("Masks on one CPU thread, beside Ultralytics' dense ones", False, rle=30, crops=30, dense=8),
        table("Masks from a head on the GPU: dense there, or RLE on the host", True, dense=5, rle=50),
    ]
