"""python_calls.py winnow TARGET, or python_calls.py winnow_ops: prints what a list of calls gives, as a surface.

The calls are written against the release, and between them use every option of its operations.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import importlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

BOXES = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]], np.float32)
SCORES = np.array([0.9, 0.8, 0.7], np.float32)
MATRIX = np.array([[1, 5, 3], [7, 2, 9]], np.float32)
# One image and three anchors, each with a box, two class scores and one extra column.
HEAD = np.array(
    [[[20, 20, 10, 10, 0.9, 0.3, 1], [21, 20, 10, 10, 0.8, 0.1, 2], [50, 40, 8, 8, 0.1, 0.7, 3]]], np.float32
)

OPTIONS = {
    "iou_threshold": 0.4,
    "score_threshold": 0.1,
    "max_candidates": 3,
    "max_per_class": 2,
    "max_output": 2,
    "invalid": "repair",
    "metric": "ios",
    "class_iou_thresholds": {1: 0.6},
    "class_score_thresholds": {1: 0.2},
}
REDUCTIONS = ("sum", "mean", "min", "max", "argmin", "argmax", "softmax", "logsumexp")

Calls = dict[str, Callable[[Any], Any]]


def nms(api: Any, *arguments: Any, **keywords: Any) -> Any:
    return getattr(api, "nms_details", api.nms)(*arguments, **keywords)


SHARED: Calls = {
    "nms": lambda api: nms(api, BOXES, SCORES),
    "nms_options": lambda api: nms(
        api, BOXES, SCORES, classes=[0, 0, 1], return_keeper=True, return_overlap=True, **OPTIONS
    ),
    "nms_tiles": lambda api: nms(
        api, BOXES, SCORES, method="merge_union", tile_offsets=[(0, 0), (2, 0)], tile_rows=[1, 2]
    ),
    "nms_rotated": lambda api: nms(
        api, HEAD[0, :, :5], SCORES, box_format="cxcywha", method="soft_gaussian", sigma=0.3
    ),
    "nms_refused": lambda api: nms(api, BOXES, [np.nan, 1, 1]),
    "nms_frames": lambda api: api.nms_frames([BOXES, BOXES[:0]], [SCORES, SCORES[:0]]),
    "detect": lambda api: api.detect(HEAD[..., :6].transpose(0, 2, 1), "yolov8"),
    "detect_options": lambda api: api.detect(
        HEAD,
        "yolov8",
        channels_last=True,
        class_count=2,
        multi_label=True,
        return_extras=True,
        network_wh=(64, 64),
        image_wh=(128, 96),
        resize="stretch",
        **OPTIONS,
    ),
    "detect_logits": lambda api: api.detect(
        HEAD[..., :4] / 64,
        "boxes_scores",
        scores=HEAD[..., 4:6],
        activation="softmax",
        background_class=-1,
        box_format="cxcywh",
        normalized=True,
        class_agnostic=True,
        suppress=True,
        image_wh=[(128, 96)],
    ),
    "sum_of_all": lambda api: api.reduce([1, 2], "sum"),
    "topk": lambda api: api.reduce(MATRIX, "topk", -1, k=2),
    **{op: lambda api, op=op: api.reduce(MATRIX, op, axis=1) for op in REDUCTIONS},
}
CLIENT_ONLY: Calls = {"info": lambda client: client.info(timeout=60), "health": lambda client: client.health()}
OPS_ONLY: Calls = {
    "nms_indices": lambda ops: ops.nms(BOXES, SCORES, 0.5),
    "batched_nms": lambda ops: ops.batched_nms(BOXES, SCORES, [0, 1, 1], 0.5, device="cpu"),
    "build_info": lambda ops: {key: ops.build_info()[key] for key in ("version", "cpu_target", "cuda")},
}


def describe(name: str, value: Any) -> Iterator[tuple[str, list[str]]]:
    """Of what depends on the machine or the server's settings, only the type."""
    kind = "scalar" if isinstance(value, np.generic) else type(value).__name__
    if isinstance(value, Exception):
        yield name, [f"raises {kind}", f"code {vars(value)['code']}", *(f"has {each}" for each in vars(value))]
    elif isinstance(value, (np.ndarray, np.generic)):
        numbers = " ".join(f"{number:.5g}" for number in value.ravel().tolist())
        yield name, [f"{kind} {value.dtype} {list(value.shape)}", f"is [{numbers}]"]
    elif isinstance(value, (list, tuple)):
        yield name, [f"{kind} of {len(value)}"]
        for place, item in zip(getattr(value, "_fields", range(len(value))), value):
            yield from describe(f"{name}.{place}", item)
    elif dataclasses.is_dataclass(value) or isinstance(value, dict):
        yield name, [kind]
        for field, item in (value if isinstance(value, dict) else vars(value)).items():
            if field == "execution":
                yield f"{name}.{field}", [type(item).__name__]
            elif field != "device":  # It is None without a GPU.
                yield from describe(f"{name}.{field}", item)
    else:
        yield name, [kind] if "info" in name else [f"is {value!r}"]


async def outcomes(package: Any, api: Any, calls: Calls) -> dict[str, list[str]]:
    surface: dict[str, list[str]] = {}
    for name, call in calls.items():
        try:
            value = call(api)
            if isinstance(value, concurrent.futures.Future):
                value = value.result()
            elif inspect.isawaitable(value):
                value = await value
        except package.Error as error:
            if not name.endswith("_refused"):
                raise
            value = error
        surface.update(describe(name, value))
    return surface


async def client_outcomes(winnow: Any, target: str) -> dict[str, list[str]]:
    """The traits on which both clients and both streams agree."""
    with winnow.Client(target, timeout=60) as client, client.stream() as stream:
        surface = await outcomes(winnow, client, SHARED | CLIENT_ONLY)
        others = [await outcomes(winnow, stream, SHARED) | await outcomes(winnow, client, CLIENT_ONLY)]
    async with winnow.AsyncClient(target, timeout=60) as client, client.stream() as stream:
        for api in (client, stream):
            others.append(await outcomes(winnow, api, SHARED) | await outcomes(winnow, client, CLIENT_ONLY))
    return {
        name: [trait for trait in traits if all(trait in other.get(name, []) for other in others)]
        for name, traits in surface.items()
    }


def main(name: str, *target: str) -> None:
    package = importlib.import_module(name)
    work = client_outcomes(package, *target) if target else outcomes(package, package, SHARED | OPS_ONLY)
    json.dump(asyncio.run(work), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
