"""Predictors and validators of Ultralytics whose NMS is Winnow's. Importing this imports Ultralytics."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from ultralytics.engine.results import Results
from ultralytics.models import yolo
from ultralytics.utils import ops

from ._detect import Detections, detect
from ._error import Error

TASKS = ("detect", "segment", "pose", "obb")

_MAX_CANDIDATES = 30000  # Ultralytics cuts there, and has no setting for it.
_PROTOTYPE_STRIDE = 4


def _leave_to_ultralytics(why: str) -> None:
    warnings.warn(f"Winnow leaves post-processing to Ultralytics: {why}", stacklevel=2)


def _detect(output: Any, args: Any, names: Any, end_to_end: bool, **options: Any) -> list[Detections] | None:
    """Each image's detections, or None after a warning if Winnow cannot give them."""
    head = output[0] if isinstance(output, (list, tuple)) else output
    if end_to_end or head.shape[-1] == 6:
        _leave_to_ultralytics("the model gives finished detections, which need no NMS")
        return None
    settings = {
        "score_threshold": args.conf,
        "iou_threshold": args.iou,
        "class_agnostic": bool(args.agnostic_nms),
        "max_candidates": _MAX_CANDIDATES,
        "max_output": args.max_det,
        "channels_last": False,
        "class_count": head.shape[1] - 4 if args.task == "detect" else len(names),
        "return_extras": args.task in ("segment", "pose") and "prototypes" not in options,
        **options,
    }
    try:
        return detect(head, "yolov8_obb" if args.task == "obb" else "yolov8", **settings)
    except Error as error:  # Such as for a NaN score, or a device that is neither the CPU nor CUDA.
        _leave_to_ultralytics(error.cause)
        return None


def _rows(found: Detections) -> Any:
    """Rows as Ultralytics' NMS gives them: a box's four numbers, the score, the class, and the angle or extras."""
    columns = [found.boxes[:, :4], found.scores[:, None], found.classes[:, None].float(), found.boxes[:, 4:]]
    return torch.cat(columns if found.extras is None else [*columns, found.extras], dim=1)


def _source_images(images: Any) -> Any:
    """The source images as BGR arrays. A source that is an RGB tensor is converted."""
    return images if isinstance(images, list) else ops.convert_torch2numpy_batch(images)[..., ::-1]


def _pads_whole_cells(network_hw: Any, image_shape: Any) -> bool:
    sides = list(zip(network_hw, image_shape))
    gain = min(network / image for network, image in sides)
    return all((network - max(1, round(image * gain))) % (2 * _PROTOTYPE_STRIDE) == 0 for network, image in sides)


class DetectionPredictor(yolo.detect.DetectionPredictor):
    """Winnow filters and suppresses. Ultralytics still maps boxes and keypoints to the source image."""

    def postprocess(self, preds: Any, img: Any, orig_imgs: Any, **kwargs: Any) -> Any:
        images, others = _source_images(orig_imgs), dict(kwargs)
        iou_threshold = others.pop("iou", self.args.iou)  # A tracker may ask for a second, looser pass.
        if "protos" in others and self._has_equal_masks(img, images):
            results = self._with_masks(preds, img, images, others["protos"])
        else:
            batch = self._detect(preds, iou_threshold=iou_threshold)
            results = batch and self.construct_results(list(map(_rows, batch)), img, images, **others)
        return super().postprocess(preds, img, orig_imgs, **kwargs) if results is None else results

    def _detect(self, output: Any, **options: Any) -> list[Detections] | None:
        if getattr(self, "_feats", None) is not None:
            _leave_to_ultralytics("the tracker takes ReID features from the detector")
            return None
        if self.args.classes is not None:
            wanted = torch.as_tensor(self.args.classes).flatten().tolist()  # It may be one number, or name no class.
            known = [int(each) for each in wanted if each in self.model.names]
            options.update({"only_classes": known} if known else {"max_candidates": 0})
        return _detect(output, self.args, self.model.names, getattr(self.model, "end2end", False), **options)

    def _has_equal_masks(self, pixels: Any, images: Any) -> bool:
        """Whether Winnow's masks are Ultralytics'. If padding splits a cell, `retina_masks` resizes twice."""
        return not self.args.retina_masks or all(_pads_whole_cells(pixels.shape[2:], each.shape) for each in images)

    def _with_masks(self, output: Any, pixels: Any, images: Any, prototypes: Any) -> list[Any] | None:
        network_hw = tuple(pixels.shape[2:])
        sizes: dict[str, Any] = {"network_wh": network_hw[::-1]}
        if self.args.retina_masks:
            sizes.update(image_wh=[image.shape[1::-1] for image in images], resize="ultralytics")
        batch = self._detect(output, prototypes=prototypes, masks="dense", **sizes)
        if batch is None:
            return None
        results = []
        for found, image, path in zip(batch, images, self.batch[0]):
            rows, masks = _rows(found), None
            if not self.args.retina_masks:
                rows[:, :4] = ops.scale_boxes(network_hw, rows[:, :4], image.shape)
            if len(rows):
                masks = found.masks
                has_pixels = masks.flatten(1).amax(1).bool()
                if not has_pixels.all():  # Ultralytics reports no detection whose mask is empty.
                    rows, masks = rows[has_pixels], masks[has_pixels]
            results.append(Results(image, path=path, names=self.model.names, boxes=rows, masks=masks))
        return results


class DetectionValidator(yolo.detect.DetectionValidator):
    """Winnow filters and suppresses. Ultralytics still makes the masks, which it compares at the prototypes' size."""

    def postprocess(self, preds: Any) -> Any:
        agnostic = bool(self.args.single_cls or self.args.agnostic_nms)
        batch = _detect(preds, self.args, self.names, self.end2end, multi_label=True, class_agnostic=agnostic)
        if batch is None:
            return super().postprocess(preds)
        return [
            {
                "bboxes": found.boxes[:, :4],
                "conf": found.scores,
                "cls": found.classes.float(),
                "extra": found.boxes[:, 4:] if found.extras is None else found.extras,
            }
            for found in batch
        ]


# Each task's class comes first among the bases, so that its own steps run, and its `super()` reaches Winnow's NMS.


class SegmentationPredictor(yolo.segment.SegmentationPredictor, DetectionPredictor):
    pass


class PosePredictor(yolo.pose.PosePredictor, DetectionPredictor):
    pass


class OBBPredictor(yolo.obb.OBBPredictor, DetectionPredictor):
    pass


class SegmentationValidator(yolo.segment.SegmentationValidator, DetectionValidator):
    pass


class PoseValidator(yolo.pose.PoseValidator, DetectionValidator):
    pass


class OBBValidator(yolo.obb.OBBValidator, DetectionValidator):
    pass


#: From each class of Ultralytics to the one that takes its place.
REPLACEMENTS: dict[type, type] = {
    each.__bases__[0]: each
    for each in (
        *(DetectionPredictor, SegmentationPredictor, PosePredictor, OBBPredictor),
        *(DetectionValidator, SegmentationValidator, PoseValidator, OBBValidator),
    )
}
