"""How sifting reads a head [images, anchors, channels]: `greatest`, `least` and `take`, with NumPy or on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from ._arrays import BFLOAT16, to_array, widen_bfloat16

Floats = NDArray[np.float32]  # A number for each image and anchor, rounded as the server would.

_SIGN = np.uint16(0x8000)


class NumpyRows:
    def __init__(self, array: NDArray[Any], channels_last: bool) -> None:
        self._rows = array if channels_last else array.transpose(0, 2, 1)

    def greatest(self, spans: Sequence[slice]) -> Sequence[Floats]:
        """Each anchor's greatest number in each span of columns, or NaN if the span holds one."""
        return [_extreme(self._rows[:, :, span], greatest=True) for span in spans]

    def least(self, span: slice) -> Floats:
        """Each anchor's least number in a span of columns. It is arbitrary if the span holds a NaN."""
        return _extreme(self._rows[:, :, span], greatest=False)

    def take(self, anchors: NDArray[np.int64]) -> NDArray[Any]:
        rows = self._rows  # NumPy is quicker with one array of indices than with two.
        taken: NDArray[Any] = rows[0][anchors] if len(rows) == 1 else rows[np.arange(len(rows))[:, None], anchors]
        return taken


class TorchRows:
    """Each method makes one download, and so waits once."""

    def __init__(self, tensor: Any, channels_last: bool) -> None:
        self._rows = tensor.detach() if channels_last else tensor.detach().transpose(1, 2)

    def greatest(self, spans: Sequence[slice]) -> Sequence[Floats]:
        each = [self._rows[:, :, span].amax(2) for span in spans]
        if len(each) == 1:
            return [each[0].float().cpu().numpy()]
        return list(sys.modules["torch"].stack(each).float().cpu().numpy())

    def least(self, span: slice) -> Floats:
        least: Floats = self._rows[:, :, span].amin(2).float().cpu().numpy()
        return least

    def take(self, anchors: NDArray[np.int64]) -> NDArray[Any]:
        index = sys.modules["torch"].from_numpy(anchors[:, :, None]).to(self._rows.device, non_blocking=True)
        return to_array(self._rows.gather(1, index.expand(-1, -1, self._rows.shape[2])), "head")


class QuantizedRows:
    """Dequantizes only what it gives. The scale is positive, so the greatest integer is the greatest number."""

    def __init__(self, rows: NumpyRows | TorchRows, scale: np.float32, zero_point: int) -> None:
        self._rows, self._scale, self._zero_point = rows, scale, np.float32(zero_point)

    def greatest(self, spans: Sequence[slice]) -> Sequence[Floats]:
        return [self._values(each) for each in self._rows.greatest(spans)]

    def least(self, span: slice) -> Floats:
        return self._values(self._rows.least(span))

    def take(self, anchors: NDArray[np.int64]) -> NDArray[Any]:
        return self._values(self._rows.take(anchors))

    def _values(self, integers: NDArray[Any]) -> Floats:
        with np.errstate(over="ignore"):
            return (integers.astype(np.float32, copy=False) - self._zero_point) * self._scale


Rows = Union[NumpyRows, TorchRows, QuantizedRows]


def _extreme(columns: NDArray[Any], greatest: bool) -> Floats:
    if columns.shape[2] == 1:
        extreme = columns[:, :, 0]
    elif columns.itemsize == 2:
        extreme = _extreme_bits(columns, greatest).view(columns.dtype)
    else:
        extreme = (np.maximum if greatest else np.minimum).reduce(columns, 2)
    return widen_bfloat16(extreme).astype(np.float32, copy=False)


def _extreme_bits(columns: NDArray[Any], greatest: bool) -> Any:
    """The bits of the greatest or least 16-bit float. NumPy compares bits far faster; they rise with magnitude."""
    bits = columns.view("<u2")
    highest = bits.max(2)  # The most negative if there is a negative, or else the greatest.
    has_negative = highest >= _SIGN
    if not greatest:
        return np.where(has_negative, highest, bits.min(2))
    if not has_negative.any():
        return highest
    positive = bits.view("<i2").max(2).view(np.uint16)  # The greatest, unless all are negative.
    result = np.where(positive < _SIGN, positive, bits.min(2)) if (positive >= _SIGN).any() else positive
    negative_infinity = np.uint16(0xFF80 if columns.dtype == BFLOAT16 else 0xFC00)
    return np.where(highest > negative_infinity, highest, result)  # Only a NaN with its sign set is higher.
