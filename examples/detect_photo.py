"""Runs a photo through a pretrained detector, DETR, and turns its raw output into detections with Winnow.

    pip install ./kernels/python -r requirements/examples.txt
    python examples/detect_photo.py [PHOTO] [--out detections.jpg]

The first run downloads facebook/detr-resnet-50 (about 170 MB) from Hugging Face. The default photo comes with
scikit-image: it is by Rachel Michetti, courtesy of Pikolo Espresso Bar, under CC0.
"""

import argparse

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import winnow_ops
from before_after import COLOURS, outline, panels

MODEL = "facebook/detr-resnet-50"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photo", nargs="?", help="an image file (default: a cup of coffee)")
parser.add_argument("--out", default="detections.jpg", help="the picture to write (default: %(default)s)")
arguments = parser.parse_args()
if arguments.photo is None:
    photo = skimage.data.coffee()
else:
    try:
        photo = np.array(ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB"))
    except OSError as error:
        parser.error(f"cannot read the photo: {error}")
height, width = photo.shape[:2]

model = AutoModelForObjectDetection.from_pretrained(MODEL)
with torch.inference_mode():
    raw = model(**AutoImageProcessor.from_pretrained(MODEL)(Image.fromarray(photo), return_tensors="pt"))

(found,) = winnow_ops.detect(
    raw.pred_boxes,  # [1, 100, 4]: centres and sizes, as fractions of the photo
    "detr",
    scores=raw.logits,  # [1, 100, 92]: the last class means "no object"
    image_wh=(width, height),
    score_threshold=0.5,
    suppress=True,
    iou_threshold=0.5,
)

proposed = raw.pred_boxes[0].numpy() * [width, height, width, height]
titles = [f"DETR's raw output: {len(proposed)} boxes", f"After Winnow's detect: {len(found.scores)} kept"]
figure, (before, after) = panels(photo, titles)
for x, y, w, h in proposed:
    outline(before, [x - w / 2, y - h / 2, x + w / 2, y + h / 2], "white", linewidth=0.8, alpha=0.6)
for index, (box, score, class_id) in enumerate(zip(found.boxes.tolist(), found.scores, found.classes)):
    label = f"{model.config.id2label[int(class_id)]} {score:.2f}"
    print(label, "at", [round(number) for number in box])
    outline(after, box, COLOURS[index % len(COLOURS)], label, linewidth=2.5, clip_on=False)
figure.savefig(arguments.out, bbox_inches="tight")
print("Wrote", arguments.out)
