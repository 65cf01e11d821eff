"""From whatever the caller holds to an array of a type that the wire has, without changing a value."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _wire
from ._error import invalid_argument

# NumPy has no bfloat16, so its bits travel under a type that nothing can mistake for an integer.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])

DTYPES: dict[int, np.dtype[Any]] = {
    number: BFLOAT16 if name == "bfloat16" else np.dtype(name).newbyteorder("<")
    for name, number in _wire.Enum("DType").numbers.items()
}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_OUTPUTS_APART = " (a network's outputs are separate arguments, such as head and prototypes)"
# Outside a head, int8 is widened, since a 0.1.0 server does not know the type.
_SENT_AS_THEY_ARE = frozenset(DTYPE_NUMBERS) - {np.dtype(np.int8)}

# The narrowest wire type for each kind and size. Only uint64 can fail to fit.
_WIRE_TYPES = {
    ("b", 1): "u1",
    ("u", 1): "u1",
    ("u", 2): "<i4",
    ("u", 4): "<i8",
    ("u", 8): "<i8",
    ("i", 1): "<i4",
    ("i", 2): "<i4",
    ("i", 4): "<i4",
    ("i", 8): "<i8",
    ("f", 2): "<f2",
    ("f", 4): "<f4",
    ("f", 8): "<f8",
}


def to_array(value: object, name: str, *, is_head: bool = False) -> NDArray[Any]:
    """`value` as a little-endian array of a wire type. `name` is for error messages.

    `is_head` marks the tensors of a network's output, in which int8 and uint8 are quantized numbers.
    """
    if type(value) is np.ndarray and value.dtype in _SENT_AS_THEY_ARE:
        return value
    try:
        array = _to_numpy(value)
        if is_head and array.dtype.kind == "b":  # Widened to uint8, it would pass for quantized.
            raise invalid_argument(f"{name} holds bool, but must hold floats, or int8 or uint8 with quantization")
        return array if is_head and array.dtype == np.int8 else _to_wire_type(array)
    except (TypeError, ValueError, RuntimeError) as cause:
        hint = _OUTPUTS_APART if is_head and isinstance(value, (list, tuple)) else ""
        raise invalid_argument(f"{name} must be a rectangular array of real numbers{hint}: {cause}") from None


def to_entries(value: object, name: str, part: str) -> Sequence[object]:
    """The entries of a sequence with one for each `part`, a frame or a tile, or the slices of a stacked array."""
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return value
    # An array of objects is how NumPy holds frames of different lengths.
    stacked = value if isinstance(value, np.ndarray) and value.dtype == object else to_array(value, name)
    if stacked.ndim == 0:
        raise invalid_argument(f"{name} must have one entry a {part}, but is a single number")
    return list(stacked)


def concatenate(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    """At least one array of a wire type, joined in a wire type that holds all their values."""
    filled = [array for array in arrays if array.size] or arrays[:1]  # An empty list's float64 must not spread.
    if len({array.dtype for array in filled}) == 1:
        return np.concatenate(filled)
    joined = np.concatenate([widen_bfloat16(array) for array in filled])
    integers = [array for array in filled if array.dtype.kind == "i"]
    if joined.dtype.kind == "f" and any(max(-int(each.min()), int(each.max())) > 2**53 for each in integers):
        raise invalid_argument(f"{name} mixes floats with integers beyond 2^53, which no one type holds")
    return joined


def widen_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """bfloat16 as float32, whose upper half it is. Other arrays as they are."""
    if array.dtype != BFLOAT16:
        return array
    bits = array.view("<u2").astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def _to_numpy(value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("its mask would be ignored; pass .filled(...) or the rows that you want")
    torch = sys.modules.get("torch")  # Whoever holds a tensor has imported it.
    if torch is not None and isinstance(value, torch.Tensor):
        return _from_torch(value, torch)
    if isinstance(value, (list, tuple)) and not _is_plain(value):
        return np.asarray([widen_bfloat16(_to_numpy(item)) for item in value])
    return np.asarray(value)


def _is_plain(items: Sequence[object]) -> bool:
    """Whether NumPy may convert a list by itself. It would drop a row's mask, and fail on many torch tensors."""
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        rows: Any = items
        return not items or _is_plain([item for row in rows for item in row])
    return all(kind is np.ndarray or issubclass(kind, (int, float, np.generic)) for kind in kinds)


def _from_torch(tensor: Any, torch: Any) -> NDArray[Any]:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        bits: NDArray[Any] = tensor.view(torch.int16).numpy()
        return bits.view(BFLOAT16)
    if tensor.is_floating_point() and tensor.element_size() == 1:
        tensor = tensor.float()  # NumPy has no float8.
    return np.asarray(tensor.numpy())


def _to_wire_type(array: NDArray[Any]) -> NDArray[Any]:
    dtype = array.dtype
    if dtype == BFLOAT16:
        return array
    if dtype.kind == "u" and dtype.itemsize == 8 and array.size and int(array.max()) >= 2**63:
        raise ValueError(f"{array.max()} does not fit in int64")
    wire_type = _WIRE_TYPES.get((dtype.kind, dtype.itemsize))
    if wire_type is not None:
        return array.astype(wire_type, copy=False)
    if dtype.name == "bfloat16":  # From ml_dtypes, which JAX and TensorFlow use.
        return array.view(BFLOAT16)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrowed = array.astype("<f8")
        if not np.array_equal(narrowed, array, equal_nan=True):
            raise ValueError(f"float64 would round its {dtype} values; convert it first if that is acceptable")
        return narrowed
    if dtype.kind == "O":
        raise TypeError("it holds Python objects, rows of different lengths or integers beyond int64")
    raise TypeError("it holds text" if dtype.kind in "SU" else f"it holds {dtype}")
