"""A frame that is given as tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._error import Error
from ._gpu import library_on_gpu, torch_for

Frame = tuple[Any, Any, Any]
Tile = tuple[int, float, float]


def join_tiles(frame: Frame, offsets: Any, rows: Any, numbers_per_box: int) -> tuple[Frame, list[Tile]]:
    """Whole arrays, and the rows and offset of each tile. Without `rows`, the frame holds a list for each array."""
    if rows is None and offsets is not None:
        frame, rows = _concatenated(frame, len(_points(offsets)), numbers_per_box)
    return frame, tiles_of(offsets, rows)


def tiles_of(offsets: Any, rows: Any) -> list[Tile]:
    """The rows and offset of each tile."""
    if offsets is None or rows is None:
        raise Error("tile_rows needs tile_offsets" if offsets is None else "tile_offsets needs tile_rows")
    points, given = _points(offsets), _numbers(rows, "tile_rows")
    if given.shape != (len(points),):
        raise Error(f"tile_rows has shape {list(given.shape)}, but tile_offsets has {len(points)} tiles")
    for tile in np.flatnonzero(~((given >= 0) & (given < 2**31) & (given == np.floor(given)))):
        raise Error(f"tile {tile} has {given[tile]:g} rows")
    # No tiles are one empty tile, so that the result still has boxes.
    return [(int(count), x, y) for count, (x, y) in zip(given.tolist(), points.tolist())] or [(0, 0.0, 0.0)]


def _points(offsets: Any) -> np.ndarray[Any, Any]:
    points = _numbers(offsets, "tile_offsets")
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise Error(f"tile_offsets has shape {list(points.shape)}, but must be [tiles, 2]")
    return points


def _numbers(array: Any, name: str) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(
            array.tolist() if torch_for(type(array)) or library_on_gpu(array) else array, dtype=np.float64
        )
    except (TypeError, ValueError) as error:
        raise Error(f"{name} must be an array of numbers: {error}") from error


def _concatenated(frame: Frame, tiles: int, numbers_per_box: int) -> tuple[Frame, list[int]]:
    boxes, scores, classes = frame
    for name, parts in zip(("boxes", "scores", "classes"), frame):
        if parts is not None and len(parts) != tiles:
            raise Error(
                f"tile_offsets has {tiles} tiles, but {name} has {len(parts)}; "
                "give a list with an array for each tile, or whole arrays and tile_rows"
            )
    try:
        counts = [len(part) for part in boxes]
        for name, parts in (("scores", scores), ("classes", classes)):
            for tile, part in enumerate(() if parts is None else parts):
                if len(part) != counts[tile]:
                    raise Error(f"tile {tile}: there are {counts[tile]} boxes but {len(part)} {name}")
        labels = None if classes is None else _joined(classes, (0,))
        return (_joined(boxes, (0, numbers_per_box)), _joined(scores, (0,)), labels), counts
    except Error:
        raise
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise Error(f"the tiles' arrays cannot be joined: {error}") from error


def _joined(parts: Any, empty_shape: tuple[int, ...]) -> Any:
    # An empty tile may be a bare list, whose shape and type must not count.
    filled = [part for part in parts if len(part)]
    first = filled[0] if filled else next(iter(parts), None)
    torch = torch_for(type(first))
    if torch is not None:
        if len({part.dtype for part in filled}) > 1:  # torch would join int64 and float16 as float16.
            any_float = any(part.is_floating_point() for part in filled)
            filled = [part.double() if any_float else part.long() for part in filled]
        return torch.module.cat(filled) if filled else parts[0].new_empty(empty_shape)
    library = library_on_gpu(first)
    if library is not None and not filled:
        return library.empty(empty_shape, "float32", library.device_of(first))
    if library is not None:
        return library.concatenate(filled)
    return np.concatenate(filled) if filled else np.empty(empty_shape, np.float32)
