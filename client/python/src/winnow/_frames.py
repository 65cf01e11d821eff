"""The arrays of Frame messages, from one frame, many frames, or the tiles of one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import concatenate, to_array, to_entries
from ._error import invalid_argument

Frame = dict[str, NDArray[Any]]  # By field of the message.

_HINTS = {
    "frame": "nms takes one frame and nms_frames takes many",
    "model": "fuse takes an array for each model",
    "tile": "with tile_offsets, give an array for each tile, or whole arrays and tile_rows",
}


def one(
    boxes: object, scores: object, classes: object, box_format: str, place: str = "", hint: str = _HINTS["frame"]
) -> Frame:
    """One frame, with its ranks checked. An error message begins with `place` and ends with `hint`."""
    frame = {"boxes": to_array(boxes, place + "boxes"), "scores": to_array(scores, place + "scores")}
    if classes is not None:
        frame["classes"] = to_array(classes, place + "classes")
    # The wire also takes flat lists. One frame given to nms_frames would then pass as many frames of one box each.
    for name, array in frame.items():
        if array.ndim != (2 if name == "boxes" else 1):
            columns = 5 if box_format == "cxcywha" else 4
            if array.shape != (0,):
                expected = f"[n, {columns}]" if name == "boxes" else "[n]"
                raise invalid_argument(f"{place}{name} has shape {list(array.shape)}, but must be {expected}; {hint}")
            frame[name] = array.reshape(0, columns)
    return frame


def many(boxes: object, scores: object, classes: object, box_format: str, part: str = "frame") -> list[Frame]:
    all_boxes = to_entries(boxes, "boxes", part)
    all_scores = to_entries(scores, "scores", part)
    all_classes = [None] * len(all_boxes) if classes is None else to_entries(classes, "classes", part)
    for name, entries in ("scores", all_scores), ("classes", all_classes):
        if len(entries) != len(all_boxes):
            raise invalid_argument(f"there are {len(all_boxes)} {part}s of boxes but {len(entries)} of {name}")
    return [
        one(*arrays, box_format, f"{part} {i}: ", _HINTS[part])
        for i, arrays in enumerate(zip(all_boxes, all_scores, all_classes))
    ]


def tiled(boxes: object, scores: object, classes: object, box_format: str, offsets: object, rows: object) -> Frame:
    """One frame made of tiles. Without `rows`, `boxes`, `scores` and `classes` have an entry for each tile."""
    if offsets is None:
        raise invalid_argument("tile_rows needs tile_offsets")
    if rows is None:
        tiles = many(boxes, scores, classes, box_format, "tile")
        frame = _joined(tiles) if tiles else one([], [], None, box_format)
        rows = [len(tile["scores"]) for tile in tiles]
    else:
        frame = one(boxes, scores, classes, box_format, "", "with tile_rows, give whole arrays")

    counts, points = to_array(rows, "tile_rows"), to_array(offsets, "tile_offsets")
    if counts.ndim != 1:
        raise invalid_argument(f"tile_rows has shape {list(counts.shape)}, but must be [tiles]")
    if counts.size == points.size == 0:
        # The wire cannot tell no tiles from a frame without tiles, whose result has no boxes.
        counts, points = np.zeros(1, "<i4"), np.zeros((1, 2), "<i4")
    if points.shape != (len(counts), 2):
        shapes = f"has shape {list(points.shape)}, but must be [{len(counts)}, 2]"
        raise invalid_argument(f"tile_offsets {shapes}: an x and a y for each tile")
    return {**frame, "tile_rows": counts, "tile_offsets": points}


def _joined(tiles: list[Frame]) -> Frame:
    """Joins the tiles' arrays. It checks each tile, since wrong lengths could cancel out in the server's totals."""
    columns = next((tile["boxes"].shape[1] for tile in tiles if len(tile["boxes"])), None)
    with_classes = any("classes" in tile for tile in tiles)
    for i, tile in enumerate(tiles):
        rows = len(tile["boxes"])
        if rows and tile["boxes"].shape[1] != columns:
            raise invalid_argument(f"tile {i}: boxes has {tile['boxes'].shape[1]} columns, but earlier tiles {columns}")
        if rows and with_classes and "classes" not in tile:
            raise invalid_argument(f"tile {i} has no classes, but other tiles have")
        for name, array in tile.items():
            if len(array) != rows:
                raise invalid_argument(f"tile {i}: {name} has shape {list(array.shape)}, but there are {rows} boxes")
    names = ["boxes", "scores", "classes"] if with_classes else ["boxes", "scores"]
    return {name: concatenate([tile[name] for tile in tiles if name in tile], name) for name in names}
