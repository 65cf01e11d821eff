"""Arrays on a GPU: what is needed of torch, CuPy and JAX to read theirs in place and to answer in kind.

This package imports none of them. A caller with such an array already has.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._error import Error

_DLPACK_CUDA = (2, 13)  # Device memory, and managed memory.
_DLPACK_LEGACY_STREAM = 1  # DLPack's number for stream 0.
NATIVE_DTYPES = ("float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8")
_Empty = Callable[[tuple[int, ...], tuple[int, ...], Any], Any]
BOOL_HEAD = "a head holds bool, but must hold floats, or int8 or uint8 with quantization"


def split_rows(array: Any, rows: Sequence[int]) -> Sequence[Any]:
    """An array's first axis, cut into pieces of these lengths."""
    return [array[end - count : end] for count, end in zip(rows, itertools.accumulate(rows))]


class Library:
    """One array library. These defaults suit one that follows NumPy and DLPack."""

    name: str
    module: Any
    #: `view(buffer, shape, strides, start)` is a piece of a flat array. None unless that is cheaper than allocating.
    view: Callable[[Any, tuple[int, ...], tuple[int, ...], int], Any] | None = None
    #: Whether the memory of a dropped array is safe from reuse until the work on `stream` has passed.
    frees_in_order = True

    def owns(self, array: object) -> bool:
        raise NotImplementedError

    def stream(self, device: int) -> int:
        """The stream on which to run kernels."""
        raise NotImplementedError

    def empty_on(self, device: int) -> _Empty:
        """A function of a shape, its contiguous strides and a `dtype`, which allocates an array for use on `stream`."""
        raise NotImplementedError

    def address(self, array: Any) -> int:
        """The address of a contiguous array's first element."""
        raise NotImplementedError

    def contiguous(self, array: Any) -> Any:
        raise NotImplementedError

    def from_host(self, array: Any, device: int) -> Any:
        """A copy of a NumPy array."""
        raise NotImplementedError

    def device_of(self, array: Any) -> int:
        return int(array.__dlpack_device__()[1])

    def dtype(self, name: str) -> object:
        return name

    def maker(self, shape: Sequence[int], dtype: str, device: int) -> Callable[[], Any]:
        """A function that allocates an array of this shape."""
        strides = tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))
        return functools.partial(self.empty_on(device), tuple(shape), strides, self.dtype(dtype))

    def empty(self, shape: tuple[int, ...], dtype: str, device: int) -> Any:
        return _maker(self, shape, dtype, device)()

    def native(self, array: Any) -> Any:
        """The same numbers in a type that the kernels have."""
        if str(array.dtype) in NATIVE_DTYPES:
            return array
        if array.dtype.kind not in "biu":
            raise Error(f"expected real numbers of at most 64 bits, but got {array.dtype}")
        converted = array.astype("int64")
        if array.dtype == np.uint64 and bool((converted < 0).any()):
            raise Error("a uint64 value is beyond int64")
        return converted

    def contiguous_native(self, array: Any) -> Any:
        return self.contiguous(self.native(array))

    def export(self, array: Any, contiguous: bool = False, is_head: bool = False) -> object:
        """A DLPack capsule of the array, which is ready on `stream`.

        `is_head` marks the tensors of a network's output, in which int8 is a quantized number and is not widened.
        """
        if not self.owns(array):
            raise Error(f"a {type(array).__name__} cannot be used together with {self.name}")
        if array.__dlpack_device__()[0] not in _DLPACK_CUDA:
            raise Error("the arrays are on different devices")
        if is_head and array.dtype.kind == "b":
            raise Error(BOOL_HEAD)
        array = array if is_head and array.dtype == np.int8 else self.native(array)
        stream = self.stream(self.device_of(array)) or _DLPACK_LEGACY_STREAM
        return (self.contiguous(array) if contiguous else array).__dlpack__(stream=stream)

    def split(self, array: Any, rows: Sequence[int]) -> Sequence[Any]:
        return split_rows(array, rows)

    def concatenate(self, arrays: list[Any]) -> Any:
        return self.module.concatenate(arrays)

    def finished(self, device: int, arrays: Sequence[Any]) -> Sequence[Any]:
        """Makes outputs that kernels may still be writing safe to hand to the caller. An entry may be None."""
        return arrays


_maker = functools.lru_cache(maxsize=4096)(lambda library, shape, dtype, device: library.maker(shape, dtype, device))


class Torch(Library):
    name = "CUDA tensors"

    def __init__(self) -> None:
        torch = self.module = sys.modules["torch"]
        self.int64 = torch.int64
        self._tensor = torch.Tensor
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.native_dtypes = frozenset(getattr(torch, name) for name in NATIVE_DTYPES)
        # torch.cuda.current_stream takes a tenth as long as a small NMS.
        if hasattr(torch._C, "_cuda_getCurrentRawStream"):
            self.stream = torch._C._cuda_getCurrentRawStream  # type: ignore[method-assign]
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
        self.device_of = torch.Tensor.get_device  # type: ignore[method-assign]
        self.contiguous = torch.Tensor.contiguous  # type: ignore[method-assign]
        # These pieces are not tracked as views, which halves their cost and matters only to gradients.
        self.split = torch.Tensor.unsafe_split_with_sizes  # type: ignore[method-assign]
        # torch's compiler allocates with this, in half the time of torch.empty. It knows only the current device.
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        self._empty_strided: _Empty | None = getattr(guards, "_empty_strided_cuda", None)
        self.view = getattr(guards, "_reinterpret_tensor", None)

    def owns(self, array: object) -> bool:
        return isinstance(array, self._tensor)

    def stream(self, device: int) -> int:
        return int(self.module.cuda.current_stream(device).cuda_stream)

    def dtype(self, name: str) -> object:
        return getattr(self.module, name)

    def empty_on(self, device: int) -> _Empty:
        torch = self.module
        if self._empty_strided is not None and _device_count(torch) == 1:
            return self._empty_strided
        place = torch.device("cuda", device)
        return lambda shape, _, dtype: torch.empty(shape, dtype=dtype, device=place)

    def from_host(self, array: Any, device: int) -> Any:
        return self.module.from_numpy(array).cuda(device, non_blocking=True)  # CUDA stages it before returning.

    def native(self, array: Any) -> Any:
        if array.dtype in self.native_dtypes:
            return array.resolve_neg() if array.is_neg() else array
        if array.is_complex():
            raise Error(f"expected real numbers, but got {array.dtype}")
        if array.is_floating_point():
            return array.float()
        converted = array.long()
        if str(array.dtype) == "torch.uint64" and bool((converted < 0).any()):
            raise Error("a uint64 value is beyond int64")
        return converted

    def contiguous_native(self, array: Any) -> Any:
        if array.dtype in self.native_dtypes and not array.is_neg() and array.is_contiguous():
            return array
        return self.native(array).contiguous()

    def export(self, array: Any, contiguous: bool = False, is_head: bool = False) -> object:
        """The kernels run on torch's current stream, so nothing need wait. It also takes tensors in host memory."""
        if not isinstance(array, self._tensor):
            raise Error(f"a {type(array).__name__} cannot be used together with {self.name}")
        if array.dtype not in self.native_dtypes or array.is_neg():
            if is_head and array.dtype == self.module.bool:
                raise Error(BOOL_HEAD)
            array = array if is_head and array.dtype == self.module.int8 else self.native(array)
        return self.to_dlpack(array.contiguous() if contiguous else array)


@functools.cache
def _device_count(torch: Any) -> int:
    return int(torch.cuda.device_count())


class CuPy(Library):
    name = "CuPy arrays"

    def __init__(self) -> None:
        self.module = sys.modules["cupy"]

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.ndarray)

    def stream(self, device: int) -> int:
        return int(self.module.cuda.get_current_stream(device).ptr)

    def empty_on(self, device: int) -> _Empty:
        def make(shape: tuple[int, ...], _: object, dtype: str) -> Any:
            with self.module.cuda.Device(device):
                return self.module.empty(shape, dtype)

        return make

    def from_host(self, array: Any, device: int) -> Any:
        with self.module.cuda.Device(device):
            return self.module.asarray(array)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy()


class Jax(Library):
    """JAX shows nobody its stream. So the work goes on the default one, and ends before JAX sees its results."""

    name = "JAX arrays on a GPU"
    frees_in_order = False

    def __init__(self) -> None:
        jax = self.module = sys.modules["jax"]
        self._with_64_bits = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.Array)

    def stream(self, device: int) -> int:
        return 0

    def _place(self, device: int) -> Any:
        (place,) = (each for each in self.module.local_devices(backend="gpu") if each.local_hardware_id == device)
        return place

    def from_host(self, array: Any, device: int) -> Any:
        return self.module.device_put(array, self._place(device))

    def empty_on(self, device: int) -> _Empty:
        jax, place = self.module, self._place(device)

        def make(shape: tuple[int, ...], _: object, dtype: str) -> Any:
            with self._with_64_bits():
                return jax.numpy.zeros(shape, dtype, device=place)

        return make

    def native(self, array: Any) -> Any:
        with self._with_64_bits():
            return super().native(array)

    def address(self, array: Any) -> int:
        return int(array.block_until_ready().unsafe_buffer_pointer()) if array.size else 0

    def contiguous(self, array: Any) -> Any:
        return array

    def concatenate(self, arrays: list[Any]) -> Any:
        return self.module.numpy.concatenate(arrays)

    def finished(self, device: int, arrays: Sequence[Any]) -> Sequence[Any]:
        _core.synchronize(device, 0)
        # Unless the caller has turned 64 bits on, JAX has no such types.
        narrow = self.module.dtypes.canonicalize_dtype
        return [None if each is None else each.astype(narrow(each.dtype)) for each in arrays]


_torch, _cupy, _jax = functools.cache(Torch), functools.cache(CuPy), functools.cache(Jax)


def _torch_for(kind: type) -> Torch | None:
    """None unless `kind` is a type of tensor."""
    torch = sys.modules.get("torch")
    return _torch() if torch is not None and issubclass(kind, torch.Tensor) else None


torch_for: Callable[[type], Torch | None] = functools.lru_cache(maxsize=64)(_torch_for)


def library_on_gpu(array: Any) -> Library | None:
    """The library of an array that lies on a GPU. None for any other value."""
    kind = type(array)
    if kind is np.ndarray:
        return None
    torch = torch_for(kind)
    if torch is not None:
        return torch if array.is_cuda else None
    if "cupy" in sys.modules and _cupy().owns(array):
        return _cupy()
    if "jax" in sys.modules and _jax().owns(array):
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise Error("JAX cannot trace this call; make it outside jit, grad and vmap")
        return _jax() if any(device.platform == "gpu" for device in array.devices()) else None
    return None
