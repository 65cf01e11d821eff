"""The grids of the layouts that have one for each stride. It mirrors types/levels.cc.

Where the shapes do not plainly fit, these functions give None: the head then goes whole, and the server judges it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_USUAL_STRIDES = (8, 16, 32)
_MOST_GRIDS = 8


class Grid(NamedTuple):
    rows: int
    columns: int
    stride: int


def grids_of_list(options: Any, anchors: int) -> tuple[Grid, ...] | None:
    """The grids of a head that lists the cells of all its grids in turn."""
    strides, network = options.strides or _USUAL_STRIDES, options.network_size
    if min(strides) < 1 or len(strides) > _MOST_GRIDS:
        return None
    grids = tuple(_grid(network.width, network.height, stride) for stride in strides)
    return grids if sum(grid.rows * grid.columns for grid in grids) == anchors else None


def grids_of_maps(options: Any, sizes: Sequence[tuple[int, ...]]) -> tuple[Grid, ...] | None:
    """The grids of a head that has a map for each. `sizes` are the rows and columns of each map."""
    strides = options.strides or _USUAL_STRIDES
    width, height = sizes[0][1] * strides[0], sizes[0][0] * strides[0]
    if options.HasField("network_size"):
        width, height = options.network_size.width, options.network_size.height
        powers = {_grid(width, height, 1 << bit)[:2]: 1 << bit for bit in reversed(range(31))}
        strides = options.strides or [powers.get((rows, columns), 0) for rows, columns in sizes]
    if min(strides) < 1 or len(strides) > _MOST_GRIDS:
        return None
    grids = tuple(_grid(width, height, stride) for stride in strides)
    return grids if [grid[:2] for grid in grids] == list(sizes) else None


def cells_of(grids: Sequence[Grid], anchors: NDArray[np.int64]) -> NDArray[np.float32]:
    """The column, row and stride of each anchor, along a last axis."""
    rows, columns, strides = np.array(grids).T
    ends = np.cumsum(rows * columns)
    level = ends.searchsorted(anchors, "right")
    row, column = np.divmod(anchors - (ends - rows * columns)[level], columns[level])
    cells: NDArray[np.float32] = np.stack([column, row, strides[level]], -1).astype(np.float32)
    return cells


def _grid(width: int, height: int, stride: int) -> Grid:
    return Grid(-(-height // stride), -(-width // stride), stride)
