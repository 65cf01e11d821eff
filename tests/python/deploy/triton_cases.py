"""Models and requests for the tests of deploy/triton, and the comparison of an answer with `winnow_ops.detect`."""

import json
from typing import NamedTuple

import numpy as np
from bench.service.programs import ROOT

import winnow_ops

MODELS = ROOT / "deploy/triton"
SIZES = np.int32([[1280, 720], [333, 500], [640, 640]])
TYPES = {"float32": "FP32", "float16": "FP16", "int32": "INT32", "int8": "INT8"}
OUTPUTS = {
    "num_detections": ("INT32", [1]),
    "detection_boxes": ("FP32", [-1, 4]),
    "detection_scores": ("FP32", [-1]),
    "detection_classes": ("INT32", [-1]),
    "detection_indices": ("INT32", [-1]),
    "truncated": ("BOOL", [1]),
    "dropped": ("INT32", [1]),
}


def uniform(low, high, *shape):
    return np.float32(np.random.default_rng(shape).uniform(low, high, shape))


def head(classes=3, extra=0, anchors=200):
    """A YOLOv8 head of three images, of which the last is empty."""
    scores = uniform(0, 1, 3, classes, anchors) * (uniform(0, 1, 3, 1, anchors) < 60 / anchors)
    scores[-1] = 0
    columns = [uniform(200, 400, 3, 2, anchors), uniform(90, 120, 3, 2, anchors), scores]
    return np.concatenate([*columns, uniform(-1, 1, 3, extra, anchors)], axis=1)


class Case(NamedTuple):
    keywords: dict
    inputs: dict
    outputs: dict = {}  # noqa: RUF012 (Never changed.)
    max_batch_size: int = 8

    def config(self, *, open_shapes=False, **parameters):
        """The configuration as Triton hands it to the model. `parameters` are text, or None to leave one out."""
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in self.keywords.items()}
        first = 1 if self.max_batch_size else 0
        return {
            "backend": "python",
            "max_batch_size": self.max_batch_size,
            "instance_group": [{"kind": "KIND_CPU"}],
            "parameters": {key: {"string_value": text} for key, text in {**texts, **parameters}.items() if text},
            "input": [
                {
                    "name": name,
                    "data_type": f"TYPE_{TYPES[array.dtype.name]}",
                    "dims": [-1 if open_shapes else extent for extent in array.shape[first:]],
                }
                for name, array in self.inputs.items()
            ],
            "output": [
                {"name": name, "data_type": f"TYPE_{kind}", "dims": [-1, *dims][first:]}
                for name, (kind, dims) in {**OUTPUTS, **self.outputs}.items()
            ],
        }

    def expected(self):
        arrays = dict(self.inputs)
        if "head_0" in arrays:
            arrays = {kind: [arrays[f"{kind}_{level}"] for level in range(2)] for kind in ("head", "scores")}
        return winnow_ops.detect(**{**self.keywords, **arrays})


YOLO = {"layout": "yolov8", "network_wh": [640, 640]}
PLAIN = Case({**YOLO, "max_output": 10}, {"head": head(), "image_wh": SIZES})
CASES = {
    "plain": PLAIN,
    "uncapped": Case({**YOLO, "image_wh": [320, 200], "clip": False, "threads": 2}, {"head": np.float16(head())}),
    "by_class": Case(
        {**YOLO, "class_score_thresholds": {1: 0.9}, "only_classes": [0, 1], "method": "merge_weighted"},
        {"head": head(), "transforms": np.float32([[2, 2, 0, 10], [1, 1, 5, 0], [1, 1, 0, 0]])},
    ),
    "pose": Case(
        {**YOLO, "keypoint_shape": [5, 3], "return_extras": True},
        {"head": head(1, 15), "image_wh": SIZES},
        {"detection_keypoints": ("FP32", [-1, 5, 3]), "detection_extras": ("FP32", [-1, 15])},
    ),
    "segment": Case(
        {**YOLO, "max_output": 50},
        {"head": head(3, 8), "prototypes": uniform(-1, 1, 3, 8, 40, 40), "image_wh": SIZES},
        {"detection_masks": ("STRING", [-1])},
    ),
    "rotated": Case(
        {**YOLO, "layout": "yolov8_obb"},
        {"head": head(3, 1), "image_wh": SIZES},
        {"detection_boxes": ("FP32", [-1, 5])},
    ),
    "rtdetr": Case(
        {"layout": "rtdetr"},
        {"head": uniform(0.2, 0.6, 3, 30, 4), "scores": uniform(-6, 1, 3, 30, 5), "image_wh": SIZES},
    ),
    "int8_maps": Case(
        {"layout": "yolov8_strides", "strides": [8, 16], "activation": "sigmoid", "quantization": [0.05, 3]},
        {
            f"{kind}_{level}": np.int8(uniform(-100, 20, 3, channels, side, side))
            for level, side in enumerate([8, 4])
            for kind, channels in [("head", 64), ("scores", 3)]
        },
    ),
    "unbatched": Case(
        {**YOLO, "layout": "yolov7_end_to_end"},
        {"head": np.float32([[1, 200, 200, 300, 300, 4, 0.8], [0, 10, 200, 90, 300, 2, 0.9]]), "image_wh": SIZES},
        max_batch_size=0,
    ),
}


def check(outputs, expected, rows=None):
    """`outputs` hold the same bits as the `expected` detections, and then padding."""
    counts = [len(image.scores) for image in expected]
    assert outputs["num_detections"].tolist() == [[count] for count in counts]
    assert outputs["truncated"].tolist() == [[image.truncated] for image in expected]
    assert outputs["dropped"].tolist() == [[image.dropped] for image in expected]
    for field in "boxes", "scores", "classes", "indices", "extras", "keypoints", "masks":
        if getattr(expected[0], field) is None:
            continue
        output = outputs[f"detection_{field}"]
        assert output.shape[:2] == (len(expected), rows or max(counts))
        for padded, count, image in zip(output, counts, expected):
            if field == "masks":
                assert [json.loads(mask) for mask in padded[:count]] == image.masks
            else:
                np.testing.assert_array_equal(padded[:count], getattr(image, field))
            assert (padded[count:] == {"classes": -1, "indices": -1, "masks": b""}.get(field, 0)).all()
