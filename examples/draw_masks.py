"""Draws instance masks on a photo of coins.

    pip install ./kernels/python scikit-image matplotlib
    python examples/draw_masks.py [--out masks.jpg]

No trained model runs here: the prototypes and the detections are made from the photo itself, in the shapes that a
segmentation network gives. The photo comes with scikit-image: 24 Greek coins from Pompeii, from the Brooklyn Museum's
collection, with no known copyright restrictions.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from scipy import ndimage
from skimage import data, filters, measure, segmentation, transform

import winnow_ops
from before_after import COLOURS, outline, panels

NETWORK = 384  # The photo is 384 x 303, so its letterbox has 40 rows above it and 41 below.


def imitate_a_network(photo: Any) -> tuple[Any, Any]:
    """Rows [1, N, 6 + 2] of box, score, class and coefficients; and prototypes [1, 2, 96, 96]."""
    bright = segmentation.watershed(filters.sobel(photo), markers=np.select([photo < 30, photo > 150], [1, 2])) == 2
    coins = np.pad(ndimage.binary_fill_holes(bright), [(40, 41), (0, 0)])
    blobs = [blob.bbox for blob in measure.regionprops(measure.label(coins)) if blob.area > 300]
    # A mask is where the first prototype, how much of a cell is coin, is above half of the second, which is 1.
    rows = [[x1 - 4, y1 - 4, x2 + 4, y2 + 4, 0.9, 0, 1, -0.5] for y1, x1, y2, x2 in blobs]
    share = transform.downscale_local_mean(coins, 4)
    return np.array([rows]), np.array([[share, np.ones_like(share)]])


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--out", default="masks.jpg", help="the picture to write (default: %(default)s)")
arguments = parser.parse_args()

photo = data.coins()
height, width = photo.shape
rows, prototypes = imitate_a_network(photo)
(found,) = winnow_ops.detect(
    rows, "end_to_end", prototypes=prototypes, masks="crops", network_wh=(NETWORK, NETWORK), image_wh=(width, height)
)

figure, (before, after) = panels(photo, ["A prototype of 96 x 96 cells, and the boxes", f"{len(found.masks)} masks"])
before.imshow(prototypes[0, 0], cmap="gray", extent=(0, NETWORK, NETWORK - 40, -40), interpolation="nearest")
before.set_ylim(height, 0)
overlay = np.zeros((height, width, 4))
for index, (box, (x, y, crop)) in enumerate(zip(found.boxes.tolist(), found.masks)):
    colour = COLOURS[index % len(COLOURS)]
    outline(before, box, colour)
    overlay[y : y + crop.shape[0], x : x + crop.shape[1]][crop == 1] = to_rgba(colour, 0.5)
after.imshow(overlay, extent=(0, width, height, 0))
figure.savefig(arguments.out, bbox_inches="tight")
print(f"Drew {len(found.masks)} masks of {sum(crop.sum() for *_, crop in found.masks)} pixels in {arguments.out}")
