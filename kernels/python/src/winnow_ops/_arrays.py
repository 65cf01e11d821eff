"""Arrays in host memory as the kernels read them, and the names of devices."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

import numpy as np

from . import _core
from ._error import Error
from ._gpu import BOOL_HEAD, Library, library_on_gpu, torch_for

CPU = -1
_OUTPUTS_APART = " (a network's outputs are separate arguments, such as head and prototypes)"
_MOST_THREADS = 1024
_NATIVE = frozenset(np.dtype(name) for name in ("float16", "float32", "float64", "int32", "int64", "uint8"))
_INT8 = np.dtype(np.int8)


def on_host(array: Any, contiguous: bool = True, is_head: bool = False) -> object:
    """`Library.export` for host memory. The result is always contiguous and aligned, and a copy only if it must be."""
    if type(array) is np.ndarray and (array.dtype in _NATIVE or (is_head and array.dtype is _INT8)):
        flags = array.flags
        if flags.c_contiguous and flags.aligned:
            return array
    torch = torch_for(type(array))
    if torch is not None:
        if array.device.type != "cpu":
            raise Error(f"expected an array in host memory, but got a tensor on {array.device}")
        return torch.export(array, True, is_head)
    if library_on_gpu(array) is not None:
        raise Error(f"expected an array in host memory, but got a {type(array).__name__} on a GPU")
    if np.ma.is_masked(array):
        raise Error("masked arrays are not supported: fill or remove the masked elements")
    try:
        array = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        hint = _OUTPUTS_APART if is_head and isinstance(array, (list, tuple)) else ""
        raise Error(f"expected an array of numbers{hint}: {error}") from error
    if is_head and array.dtype.kind == "b":
        raise Error(BOOL_HEAD)
    return np.require(array, np.int8 if is_head and array.dtype == np.int8 else _native_dtype(array), ["C", "A"])


def _native_dtype(array: np.ndarray[Any, Any]) -> np.dtype[Any]:
    dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
    if dtype in _NATIVE:
        return dtype
    if dtype.kind not in "biu":
        raise Error(f"expected real numbers of at most 64 bits, but got {array.dtype}")
    if dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max:
        raise Error("a uint64 value is beyond int64")
    return np.dtype(np.int64)


def device_number(device: object, threads: int = 1) -> int:
    """The device as the kernels take it: a GPU's number, or -threads for the CPU. "cuda" is the current GPU."""
    number = CPU if device is None else _named_number(device)
    if threads != 1:
        if not (isinstance(threads, (int, np.integer)) and 1 <= threads <= _MOST_THREADS):
            raise Error(f"threads is {threads!r}, but must be an integer from 1 to {_MOST_THREADS}")
        if number == CPU:
            return CPU * int(threads)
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


def check_device_name(device: object) -> None:
    if device is not None:
        _named_number(device)


def gpu_number(library: Library, array: Any, device: object) -> int:
    """The number of the GPU that an array lies on. `device`, if it is given, must agree."""
    number = library.device_of(array)
    if device is not None:
        check_stays_on(number, device)
    return number


def check_stays_on(number: int, device: object) -> None:
    if _named_number(device) not in (None, number):
        raise Error(f"device is {device!r}, but the tensors are on cuda:{number} and are used where they are")
