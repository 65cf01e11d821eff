"""Reductions."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Callable
from typing import Any, Optional

from . import _core, _tracing
from ._arrays import check_stays_on, device_number, on_host
from ._gpu import Library, Torch, library_on_gpu, torch_for


def reduce(x: Any, op: str, axis: int | None = None, *, k: int | None = None, device: object = None) -> Any:
    """Reduces `x`, whole or along one axis. The answer is of its kind and on its device; topk gives (values, indices).

    `op` is sum, mean, min, max, argmin, argmax, topk, softmax or logsumexp. An array on a GPU is reduced on its
    library's current stream, and only a sum of int64 waits for it. An array in host memory is reduced on the CPU, or
    with `device="cuda"` on the GPU. No gradient is recorded.
    """
    if _tracing.active():
        return _tracing.calls.reduce(x, op, device, {"axis": axis, "k": k})
    library = library_on_gpu(x)
    if library is None:
        answers = _core.reduce_host(on_host(x), _core.reduce_options(op, axis, k), device_number(device))
        values, indices = (None if each is None else _like(torch_for(type(x)), each) for each in answers)
    else:
        # Written out in place, since a kernel takes only some ten microseconds.
        x = library.contiguous_native(x)
        number, address = library.device_of(x), library.address
        if device is not None:
            check_stays_on(number, device)
        run, make_values, make_indices, make_workspace = _plan(library, x.shape, x.dtype, number, op, axis, k)
        values = None if make_values is None else make_values()
        indices = None if make_indices is None else make_indices()
        workspace = None if make_workspace is None else make_workspace()
        run(
            address(x),
            0 if values is None else address(values),
            0 if indices is None else address(indices),
            0 if workspace is None else address(workspace),
            number,
            library.stream(number),
        )
        values, indices = library.finished(number, (values, indices))
    return indices if values is None else values if indices is None else (values, indices)


def _like(torch: Torch | None, array: Any) -> Any:
    if torch is None:
        return array[()] if array.ndim == 0 else array
    tensor = torch.module.from_numpy(array)
    return tensor.view(torch.module.bfloat16) if array.dtype == "int16" else tensor


_Maker = Optional[Callable[[], Any]]


@functools.lru_cache(maxsize=256)
def _plan(
    library: Library, shape: tuple[int, ...], dtype: object, device: int, op: str, axis: int | None, k: int | None
) -> tuple[Callable[[int, int, int, int, int, int], None], _Maker, _Maker, _Maker]:
    """What launches the reduction, and what makes its values, its indices and its workspace."""
    plan = _core.ReducePlan(shape, str(dtype).removeprefix("torch."), _core.reduce_options(op, axis, k))
    answer_shape, name, has_indices, workspace_bytes = plan.layout()
    return (
        plan.run,
        None if name is None else library.maker(answer_shape, name, device),
        library.maker(answer_shape, "int64", device) if has_indices else None,
        library.maker((workspace_bytes,), "uint8", device) if workspace_bytes else None,
    )


atexit.register(_plan.cache_clear)  # Or else nanobind reports the cached plans as leaks.
