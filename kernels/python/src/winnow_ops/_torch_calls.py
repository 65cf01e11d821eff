"""What the public functions do while torch traces them: call an operator, step out of the graph, or refuse.

Dynamo traces this file, so it sticks to plain Python. It is imported only once torch has been.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch._C import _is_tracing as _is_jit_tracing
from torch._C import _len_torch_dispatch_stack as _mode_count
from torch.compiler import is_dynamo_compiling

from . import _nms, _padded, _reduce
from ._error import Error
from ._heads import has_maps
from ._torch_options import DETECT_PADDED, NMS, NMS_PADDED, REDUCE, to_operator

_Result = TypeVar("_Result")

#: An older torch lacks this tag, and would capture in a CUDA graph the operators that wait for the GPU.
HAS_OPERATORS = hasattr(torch.Tag, "cudagraph_unsafe")

_FIRST_OPTIONAL = _padded.PaddedDetections._fields.index("extras")
_NEVER_WIDENED = (torch.int32, torch.uint8)  # The kernels read every other integer type as int64.


def is_tracing() -> object:
    # Not torch.compiler.is_compiling, which misses make_fx, and in some versions is true in every thread.
    return is_dynamo_compiling() or _is_jit_tracing() or (_mode_count() and _has_tracing_mode())


def _has_tracing_mode() -> bool:
    """Other modes, such as one that counts operations, see real tensors and record no program."""
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


def outside_graph(why: str, function: Callable[..., _Result], /, *arguments: Any, **keywords: Any) -> _Result:
    """Runs a public function between two graphs of torch.compile. Where a graph must be whole, `why` is the error."""
    if not is_dynamo_compiling():
        raise Error(why)
    torch._dynamo.graph_break(msg=why)
    result: _Result = _run_eagerly(function, arguments, keywords)
    return result


def _run(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


_run_eagerly = torch._disable_dynamo(_run)  # torch.compiler.disable would import Dynamo now, which takes seconds.


def nms(boxes: Any, scores: Any, classes: Any, device: object, keywords: dict[str, Any]) -> Any:
    by_tile = keywords["tile_offsets"] is not None and keywords["tile_rows"] is None
    lists = _tile_lists(boxes, scores, classes) if by_tile else None
    why = _obstacle("nms", *((boxes, scores, classes) if lists is None else (lists[0][0],)))
    if why:
        return outside_graph(why, _nms.nms, boxes, scores, classes=classes, device=device, **keywords)
    offsets, rows = _take_array(keywords, "tile_offsets"), _take_array(keywords, "tile_rows")
    options = to_operator(NMS, device, keywords)
    if lists is not None:
        return torch.ops.winnow.nms_tiles.default(*lists, offsets, **options)
    return torch.ops.winnow.nms.default(boxes, scores, classes, offsets, rows, **options)


def nms_padded(
    boxes: Any, scores: Any, classes: Any, counts: Any, device: object, keywords: dict[str, Any]
) -> _padded.PaddedNmsResult:
    if isinstance(boxes, torch.Tensor) and boxes.is_cpu and isinstance(counts, (list, tuple)):
        counts = torch.tensor(counts)
    why = _obstacle("nms_padded", boxes, scores, classes, counts)
    if why:
        return outside_graph(
            why, _padded.nms_padded, boxes, scores, classes=classes, counts=counts, device=device, **keywords
        )
    offsets, rows = _take_array(keywords, "tile_offsets"), _take_array(keywords, "tile_rows")
    options = to_operator(NMS_PADDED, device, keywords)
    if offsets is None and rows is None:
        outputs = torch.ops.winnow.nms_padded.default(boxes, scores, classes, counts, **options)
    else:
        outputs = torch.ops.winnow.nms_padded_blocking.default(boxes, scores, classes, counts, offsets, rows, **options)
    return _padded.PaddedNmsResult(*outputs)


def detect_padded(
    head: Any, layout: str, scores: Any, priors: Any, prototypes: Any, device: object, keywords: dict[str, Any]
) -> _padded.PaddedDetections:
    are_maps = has_maps(head, layout) and len(head) > 0 and isinstance(scores, (list, tuple))
    arrays = [*head, *scores] if are_maps else [head, scores]
    why = _obstacle("detect_padded", *arrays, priors, prototypes)
    if not why and isinstance(keywords["transforms"], (torch.Tensor, np.ndarray)):
        why = "a graph would fix the values of transforms; give them as plain numbers, or give image_wh as a tensor"
    if not why and prototypes is not None and isinstance(keywords["image_wh"], (torch.Tensor, np.ndarray)):
        why = "the shape of masks cannot follow the values of an array; give image_wh as plain numbers"
    if why:
        keywords.update(scores=scores, priors=priors, prototypes=prototypes, device=device)
        return outside_graph(why, _padded.detect_padded, head, layout, **keywords)
    sizes = _take_array(keywords, "image_wh")
    if sizes is not None:
        sizes = sizes.to(arrays[0].device)  # A CUDA graph would fix the values of a tensor in host memory.
    operator = torch.ops.winnow.detect_maps_padded if are_maps else torch.ops.winnow.detect_padded
    outputs = operator.default(
        head, layout, scores, sizes, priors, prototypes, **to_operator(DETECT_PADDED, device, keywords)
    )
    optional = list(outputs[_FIRST_OPTIONAL:])  # An operator leaves out those that were not asked for.
    asked = keywords.get("return_extras"), keywords.get("keypoint_shape") is not None, prototypes is not None
    return _padded.PaddedDetections(*outputs[:_FIRST_OPTIONAL], *[optional.pop(0) if each else None for each in asked])


def reduce(x: Any, op: str, device: object, keywords: Mapping[str, Any]) -> Any:
    why = _obstacle("reduce", x)
    if why:
        return outside_graph(why, _reduce.reduce, x, op, device=device, **keywords)
    # A sum in int64, and any call on uint64, must wait for the GPU to learn whether int64 has overflowed.
    sums_int64 = op == "sum" and not x.is_floating_point() and x.dtype not in _NEVER_WIDENED
    operator = torch.ops.winnow.reduce_blocking if sums_int64 or x.dtype == torch.uint64 else torch.ops.winnow.reduce
    outputs = operator.default(x, op, **to_operator(REDUCE, device, keywords))
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _obstacle(name: str, first: Any, *others: Any) -> str:
    """Why no operator can stand for a call on these arrays, or "" if one can."""
    if not is_dynamo_compiling() and _is_jit_tracing():
        return (
            f"winnow_ops.{name} cannot be recorded by torch.jit.trace or exported to ONNX; "
            "use torch.export, or end the model before this call"
        )
    if not HAS_OPERATORS:
        return f"winnow_ops.{name} cannot be part of a graph in this version of torch; upgrade torch"
    if not all(isinstance(each, torch.Tensor) for each in (first, *[each for each in others if each is not None])):
        return f"winnow_ops.{name} can be part of a graph only if its arrays are torch tensors"
    return ""


def _take_array(keywords: dict[str, Any], name: str) -> Any:
    """Removes a keyword that is an array, whose values a graph must read each time that it runs."""
    if not isinstance(keywords[name], (torch.Tensor, np.ndarray)):
        return None
    return torch.as_tensor(keywords.pop(name))


def _tile_lists(boxes: Any, scores: Any, classes: Any) -> list[list[Any]] | None:
    """A list of tensors for each array, if the frame is given so. An empty tile may be a bare list."""
    lists: list[Any] = [boxes, scores, [] if classes is None else classes]
    if not all(isinstance(parts, (list, tuple)) for parts in lists):
        return None
    tensors = [part for part in boxes if isinstance(part, torch.Tensor)]
    if not tensors or any(not isinstance(part, torch.Tensor) and len(part) > 0 for parts in lists for part in parts):
        return None
    return [[part if isinstance(part, torch.Tensor) else tensors[0].new_empty(0) for part in parts] for parts in lists]
