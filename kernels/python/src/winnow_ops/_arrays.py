"""From what callers hold to what the kernels read."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._error import Error

CPU = -1
_NATIVE = frozenset(np.dtype(name) for name in ("float16", "float32", "float64", "int32", "int64", "uint8"))


class Torch:
    """What is needed of torch, looked up once. This package never imports it: a caller with a tensor already has."""

    def __init__(self) -> None:
        torch: Any = sys.modules["torch"]
        self.module = torch
        self.int64 = torch.int64
        self._tensor = torch.Tensor
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        names = ("float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8")
        self.native_dtypes = frozenset(getattr(torch, name) for name in names)
        # The public way costs a tenth of a small NMS.
        self.current_stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )

    def maker(self, shape: Sequence[int], dtype: object, device: int) -> Callable[[], Any]:
        """Makes new contiguous tensors on a GPU."""
        torch = self.module
        # What torch's own compiler calls, in half the time. It knows only the current device.
        direct = getattr(getattr(getattr(torch._C, "_dynamo", None), "guards", None), "_empty_strided_cuda", None)
        if direct is None or torch.cuda.device_count() > 1:
            return functools.partial(torch.empty, shape, dtype=dtype, device=torch.device("cuda", device))
        return functools.partial(direct, tuple(shape), torch.empty(shape, device="meta").stride(), dtype)

    def native(self, tensor: Any) -> Any:
        """The same numbers in a type that the kernels have."""
        if tensor.dtype in self.native_dtypes:
            return tensor.resolve_neg() if tensor.is_neg() else tensor
        if tensor.is_complex():
            raise Error(f"expected real numbers, but got {tensor.dtype}")
        if tensor.is_floating_point():
            return tensor.float()
        converted = tensor.long()
        if str(tensor.dtype) == "torch.uint64" and bool((converted < 0).any()):
            raise Error("a uint64 value is beyond int64")
        return converted

    def export(self, tensor: Any) -> object:
        """A DLPack capsule of the tensor as it lies. It is used on torch's current stream, so needs no ordering."""
        if not isinstance(tensor, self._tensor):
            raise Error(f"a {type(tensor).__name__} cannot be used together with CUDA tensors")
        return self.to_dlpack(
            tensor if tensor.dtype in self.native_dtypes and not tensor.is_neg() else self.native(tensor)
        )


_torch = functools.cache(Torch)


def _torch_for(kind: type) -> Torch | None:
    """None unless `kind` is a type of tensor."""
    torch = sys.modules.get("torch")
    return _torch() if torch is not None and issubclass(kind, torch.Tensor) else None


torch_for: Callable[[type], Torch | None] = functools.lru_cache(maxsize=64)(_torch_for)


def on_host(array: Any) -> object:
    """Contiguous, aligned and of a type that the kernels have. Copies only if it must."""
    if type(array) is np.ndarray and array.dtype in _NATIVE:
        flags = array.flags
        if flags.c_contiguous and flags.aligned:
            return array
    torch = torch_for(type(array))
    if torch is not None:
        if array.device.type != "cpu":
            raise Error(f"expected an array in host memory, but got a tensor on {array.device}")
        return torch.export(array.contiguous())
    if np.ma.is_masked(array):
        raise Error("masked arrays are not supported: fill or remove the masked elements")
    try:
        array = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"expected an array of numbers: {error}") from error
    return np.require(array, _native_dtype(array), ["C", "A"])


def _native_dtype(array: np.ndarray[Any, Any]) -> np.dtype[Any]:
    dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
    if dtype in _NATIVE:
        return dtype
    if dtype.kind not in "biu":
        raise Error(f"expected real numbers of at most 64 bits, but got {array.dtype}")
    if dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max:
        raise Error("a uint64 value is beyond int64")
    return np.dtype(np.int64)


def device_number(device: object) -> int:
    """A GPU's number, or CPU. As in torch, "cuda" is the current one."""
    number = CPU if device is None else _named_number(device)
    if number is not None:
        return number
    torch = sys.modules.get("torch")
    # torch puts off telling the driver of its choice until it uses that GPU.
    return torch.cuda.current_device() if torch is not None and torch.cuda.is_initialized() else _core.current_device()


@functools.lru_cache(maxsize=64)
def _named_number(device: object) -> int | None:
    match = re.fullmatch(r"cpu|cuda(?::(\d{1,4}))?", str(device))
    if match is None:
        raise Error(f"unknown device {device!r}; choose from cpu, cuda, cuda:N")
    return CPU if match[0] == "cpu" else None if match[1] is None else int(match[1])


def check_stays_on(number: int, device: object) -> None:
    if _named_number(device) not in (None, number):
        raise Error(f"device is {device!r}, but the tensors are on cuda:{number} and are used where they are")
