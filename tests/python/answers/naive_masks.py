"""Instance masks as docs/api.md defines them, in float64, over the whole image."""

import math
from fractions import Fraction

import numpy as np


def placement(network_wh, image_wh, resize):
    """(gain_x, gain_y, pad_x, pad_y), exactly."""
    gains = [Fraction(network, image) for network, image in zip(network_wh, image_wh)]
    if resize == "stretch":
        return *gains, 0, 0
    sides = [round(image * float(min(gains))) for image in image_wh]
    if resize == "ultralytics":
        sides = [max(side, 1) for side in sides]
        gains = [Fraction(side, image) for side, image in zip(sides, image_wh)]
    else:
        gains = [min(gains)] * 2
    return *gains, *((network - side) // 2 * (resize != "top_left") for network, side in zip(network_wh, sides))


def weights(pixels, length, gain, pad, network, cells):
    """[pixels, cells]: what each cell adds to each of these pixels of one axis."""
    scale = Fraction(cells, network)
    first = min(max(math.floor(Fraction(pad) * scale), 0), cells - 1)
    last = min(max(math.ceil((length * Fraction(gain) + Fraction(pad)) * scale) - 1, first), cells - 1)
    places = np.clip(((pixels + 0.5) * float(gain) + pad) * float(scale) - 0.5, first, last)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)), 0)


def logits_in_box(prototypes, coefficients, box, network_wh, image_wh, transform):
    """The columns and the rows of the pixels in the box, and their logits."""
    columns, rows = (
        np.arange(max(math.ceil(low), 0), min(math.ceil(high), length))
        for low, high, length in zip(box[:2], box[2:], image_wh)
    )
    along_x, along_y = (
        weights(
            pixels, image_wh[axis], transform[axis], transform[2 + axis], network_wh[axis], prototypes.shape[2 - axis]
        )
        for axis, pixels in enumerate([columns, rows])
    )
    return columns, rows, along_y @ np.tensordot(np.float64(coefficients), np.float64(prototypes), 1) @ along_x.T


def runs_of(rle):
    """The lengths in COCO's compressed string."""
    runs, groups = [], []
    for code in (ord(each) - 48 for each in rle["counts"]):
        groups.append(code % 32)
        if code < 32:
            number = sum(group << 5 * i for i, group in enumerate(groups)) - (code >= 16) * 32 ** len(groups)
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            groups = []
    return runs


def from_rle(rle):
    runs = runs_of(rle)
    return np.repeat(np.uint8(np.arange(len(runs)) % 2), runs).reshape(rle["size"], order="F")


def from_crop(crop, image_wh):
    x, y, pixels = crop
    mask = np.zeros(image_wh[::-1], np.uint8)
    mask[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    return mask
