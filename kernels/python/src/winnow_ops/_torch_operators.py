"""Registers the operators of torch's namespace `winnow`. Each calls a public function, on real tensors.

Saved programs hold these names, schemas and the outputs' dtypes: add keywords, but change nothing that is there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.utils._pytree

from . import _torch_shapes as shapes
from ._nms import nms
from ._outputs import with_outputs_apart
from ._padded import PaddedDetections, PaddedNmsResult, detect_padded, nms_padded
from ._reduce import reduce
from ._torch_options import DETECT_PADDED, NMS, NMS_PADDED, REDUCE, from_operator, schema_of

_library = torch.library.Library("winnow", "DEF")  # The operators live as long as it does.


def _nms(boxes: Any, scores: Any, classes: Any, offsets: Any, rows: Any, /, **keywords: Any) -> Any:
    return nms(boxes, scores, classes=classes, **_given(tile_offsets=offsets, tile_rows=rows), **keywords)


def _nms_tiles(boxes: Any, scores: Any, classes: Any, offsets: Any, /, **keywords: Any) -> Any:
    return _nms(boxes, scores, classes or None, offsets, None, **keywords)


def _nms_padded(
    boxes: Any, scores: Any, classes: Any, counts: Any, offsets: Any = None, rows: Any = None, /, **keywords: Any
) -> list[Any]:
    tiles = _given(tile_offsets=offsets, tile_rows=rows)
    return _present(with_outputs_apart(nms_padded, boxes, scores, classes=classes, counts=counts, **tiles, **keywords))


def _detect_padded(
    head: Any, layout: str, scores: Any, sizes: Any, priors: Any = None, prototypes: Any = None, /, **keywords: Any
) -> list[Any]:
    arrays = _given(scores=scores, image_wh=sizes, priors=priors, prototypes=prototypes)
    return _present(with_outputs_apart(detect_padded, head, layout, **arrays, **keywords))


def _reduce(x: Any, op: str, /, **keywords: Any) -> list[Any]:
    answer = reduce(x, op, **keywords)
    return list(answer) if isinstance(answer, tuple) else [answer]


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _present(result: tuple[Any, ...]) -> list[Any]:
    """The fields that were asked for."""
    return [field for field in result if field is not None]


def _define(
    name: str,
    inputs: str,
    kinds: Mapping[str, str],
    outputs: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    waits: bool,
) -> None:
    def with_public_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments, **options: function(*arguments, **from_operator(kinds, options))

    tags = [torch.Tag.pt2_compliant_tag, *([torch.Tag.cudagraph_unsafe] if waits else [])]
    _library.define(f"{name}({inputs}, {schema_of(kinds)}) -> {outputs}", tags=tags)
    # After a graph break an operator runs eagerly, and Dynamo would otherwise try to trace its implementation.
    _library.impl(name, torch._disable_dynamo(with_public_keywords(run)), "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")  # No gradient is recorded.
    torch.library.register_fake(f"winnow::{name}", with_public_keywords(fake), lib=_library)


_FRAME = "Tensor boxes, Tensor scores, Tensor? classes"
_TILES = "Tensor? offsets, Tensor? rows"  # tile_offsets and tile_rows, where those are arrays. The host reads them.
_FRAME_BY_TILE = "Tensor[] boxes, Tensor[] scores, Tensor[] classes, Tensor? offsets"
_FRAMES = f"{_FRAME}, Tensor? counts"
# `sizes` is image_wh, where that is an array.
_OF_IMAGES = "Tensor? sizes, Tensor? priors=None, Tensor? prototypes=None"
_HEAD = f"Tensor head, str layout, Tensor? scores, {_OF_IMAGES}"
_MAPS = f"Tensor[] head, str layout, Tensor[] scores, {_OF_IMAGES}"

_define("nms", f"{_FRAME}, {_TILES}", NMS, "Tensor", _nms, shapes.nms, waits=True)
_define("nms_tiles", _FRAME_BY_TILE, NMS, "Tensor", _nms_tiles, shapes.nms, waits=True)
_define("nms_padded", _FRAMES, NMS_PADDED, "Tensor[]", _nms_padded, shapes.nms_padded, waits=False)
_define(
    "nms_padded_blocking", f"{_FRAMES}, {_TILES}", NMS_PADDED, "Tensor[]", _nms_padded, shapes.nms_padded, waits=True
)
_define("detect_padded", _HEAD, DETECT_PADDED, "Tensor[]", _detect_padded, shapes.detect_padded, waits=False)
_define("detect_maps_padded", _MAPS, DETECT_PADDED, "Tensor[]", _detect_padded, shapes.detect_padded, waits=False)
_define("reduce", "Tensor x, str op", REDUCE, "Tensor[]", _reduce, shapes.reduce, waits=False)
_define("reduce_blocking", "Tensor x, str op", REDUCE, "Tensor[]", _reduce, shapes.reduce, waits=True)

for _result in PaddedDetections, PaddedNmsResult:  # So that a program which returns one can be saved.
    torch.utils._pytree._register_namedtuple(_result, serialized_type_name=f"winnow_ops.{_result.__name__}")
