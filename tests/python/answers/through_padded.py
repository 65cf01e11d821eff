"""The blocking calls of winnow_ops, answered by the padded ones.

The blocking call runs too. It alone says which fields a result has, and refuses arguments that the padded calls take in
another shape. A refused row must get the same words from both.
"""

import re
import warnings

import numpy as np
import pytest

import winnow_ops
from winnow_ops._tiles import join_tiles

ROW_ERROR = re.compile(r"(row|anchor) \d+: ")


def on_host(array):
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def unpadded(padded, image, like, rows=None):
    count = int(padded.counts[image])
    for name, padding in (
        ("indices", -1),
        ("classes", -1),
        ("boxes", 0),
        ("scores", 0),
        ("extras", 0),
        ("keypoints", 0),
        ("masks", 0),
    ):
        array = getattr(padded, name, None)
        assert array is None or (on_host(array[image, count:]) == padding).all(), name
    fields = {"truncated": bool(padded.truncated[image]), "dropped": int(padded.dropped[image])}
    for name in set(like._fields) - fields.keys():
        length = rows if name in ("keeper", "overlap") else count
        fields[name] = None if getattr(like, name) is None else getattr(padded, name)[image, :length]
    result = type(like)(**fields)
    if getattr(like, "keypoints", None) is not None:
        result.keypoints = padded.keypoints[image, :count]
    if getattr(like, "masks", None) is not None:
        result.masks = padded.masks[image, :count]
    return result


def both(blocking, padded):
    """Gives both results. `padded` takes a number of rows that no answer is longer than."""
    try:
        with warnings.catch_warnings():  # The padded call must give them.
            warnings.simplefilter("ignore", winnow_ops.InputWarning)
            expected = blocking()
    except winnow_ops.Error as error:
        if ROW_ERROR.search(str(error)):
            with pytest.raises(winnow_ops.Error, match=re.escape(str(error)) + "$"):
                padded(1).check()
        raise
    answers = expected if isinstance(expected, (list, winnow_ops._nms._OnDevice)) else [expected]
    result = padded(max((len(each.indices) for each in answers), default=0) + 3)
    result.check()
    return answers, result


def capped(options, room):
    cap = options.get("max_output")
    return {**options, "max_output": room if cap is None else min(cap, room)}


def detect(head, layout, **options):
    if options.get("prototypes") is not None and (
        options.get("masks") != "dense" or np.ndim(options.get("image_wh")) > 1
    ):
        return winnow_ops.detect(head, layout, **options)  # No padded call gives these.
    options = {"max_output": 300, **options} if layout == "rtdetr" else options
    expected, padded = both(
        lambda: winnow_ops.detect(head, layout, **options),
        lambda room: winnow_ops.detect_padded(head, layout, capacity=2**40, **capped(options, room)),
    )
    return [unpadded(padded, image, like) for image, like in enumerate(expected)]


def nms(boxes, scores, classes=None, tile_offsets=None, tile_rows=None, **options):
    numbers = 5 if options.get("box_format") == "cxcywha" else 4

    def padded(room):
        frame, tiles = (boxes, scores, classes), {}
        if tile_offsets is not None:
            frame, joined = join_tiles(frame, tile_offsets, tile_rows, numbers)
            tiles = {"tile_offsets": [tile[1:] for tile in joined], "tile_rows": [tile[0] for tile in joined]}
        stacked = [None if each is None else each[None] for each in (frame[0].reshape(-1, numbers), *frame[1:])]
        return winnow_ops.nms_padded(*stacked[:2], classes=stacked[2], **tiles, **capped(options, room))

    (expected,), result = both(
        lambda: winnow_ops.nms_details(
            boxes, scores, classes=classes, tile_offsets=tile_offsets, tile_rows=tile_rows, **options
        ),
        padded,
    )
    return unpadded(result, 0, expected)


def nms_frames(boxes, scores, classes=None, **options):
    expected = winnow_ops.nms_frames(boxes, scores, classes=classes, **options)
    if isinstance(boxes, list):  # Each may have its own length and dtype.
        labels = [None] * len(boxes) if classes is None else classes
        return [nms(*frame, **options) for frame in zip(boxes, scores, labels)]
    padded = winnow_ops.nms_padded(boxes, scores, classes=classes, **capped(options, boxes.shape[1]))
    return [unpadded(padded, frame, like) for frame, like in enumerate(expected)]
