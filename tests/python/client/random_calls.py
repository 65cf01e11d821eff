"""Seeded calls, right and wrong, and their outcomes in a form that compares bit for bit."""

import dataclasses
import warnings

import numpy as np

import winnow

EXPORTS = ["yolov8_strides", "yolox", "yolov5", "detr", "rtdetr", "priors"]
NETWORK = (100, 60)
LAYOUTS = ["yolov8", "yolov8_obb", "yolov5", "end_to_end", "boxes_scores"]
FLOATS = ["float32", "float16", "bfloat16", "float64"]
ODD_VALUES = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 6e4, -6e4, 1e-7]


def outcome(call, *arguments, **options):
    """All that a caller can see of a call, but for how it ran. `call` may give a future."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", winnow.InputWarning)
            result = call(*arguments, **options)
            seen = plain(result.result() if hasattr(result, "result") else result)
        return [seen, *(vars(each.message) for each in caught)] if caught else seen
    except winnow.Error as error:
        return {"code": error.code, "text": str(error), "fields": (error.frame, error.row, error.option, error.cause)}


def plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        assert np.isscalar(value) or value.flags.writeable
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    if dataclasses.is_dataclass(value):
        return {name: plain(each) for name, each in vars(value).items() if name != "execution"}
    return value


def is_error(seen):
    return isinstance(seen, dict) and "code" in seen


def as_dtype(array, dtype):
    """bfloat16 is the client's own stand-in, so that no other library is needed."""
    if dtype != "bfloat16":
        return array.astype(dtype)
    return (np.float32(array).view(np.uint32) >> 16).astype(np.uint16).view(winnow._arrays.BFLOAT16)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def sprinkle(random, array, values, count):
    array[np.unravel_index(random.integers(array.size, size=count), array.shape)] = random.choice(values, count)


def detect_call(random, layout, dtype, anchors=None):
    """The head, and the other arguments of a `detect` in which most anchors are below the threshold."""
    images, anchors = random.integers(1, 4), anchors or random.integers(30, 120)
    classes = 1 if layout == "end_to_end" else random.integers(1, 7)
    threshold = pick(random, 0.25, 0.25, 0.5, 0.3, 0.001, 0.0, -0.5, 1.0)
    options = {"layout": layout, "score_threshold": threshold, "invalid": pick(random, "reject", "drop", "repair")}

    # Scores a few steps of each type either side of the threshold, and ties among the high ones.
    near = [threshold * (1 + step * 2.0**-bits) for step in (-1, 0, 1) for bits in (7, 10, 23, 40)]
    scores = threshold - random.uniform(0.001, 0.2, (images, anchors, classes))
    sprinkle(random, scores, [*near, 0.6, 0.75, 0.9, 1.5], pick(random, 0, 10, 30))
    boxes = np.dstack([random.uniform(0, 60, (images, anchors, 2)), random.uniform(10, 40, (images, anchors, 2))])
    if random.random() < 0.3:
        sprinkle(random, boxes, ODD_VALUES, 20)
    if layout == "boxes_scores":
        scores = _as_logits(random, scores, options)
    if random.random() < 0.4:
        sprinkle(random, scores, ODD_VALUES, 3)
    options |= _nms_options(random, layout, classes)

    channels_last = layout not in ("yolov8", "yolov8_obb")
    if random.random() < 0.3:
        channels_last = options["channels_last"] = not channels_last
    rows = scores if layout == "boxes_scores" else _rows(random, boxes, scores, options)
    stored = as_dtype(rows, dtype) if channels_last else as_dtype(rows, dtype).transpose(0, 2, 1)
    stored = pick(random, np.ascontiguousarray, np.ascontiguousarray, np.asfortranarray)(stored)
    if layout != "boxes_scores":
        return stored, options
    return as_dtype(boxes, pick(random, dtype, "float32")), {**options, "scores": stored, "box_format": "cxcywh"}


def _as_logits(random, scores, options):
    options["activation"] = activation = pick(random, "none", "sigmoid", "softmax")
    if activation != "none":
        chances = np.clip(scores, 1e-6, 1 - 1e-6)
        scores = np.log(chances / (1 - chances))
    if random.random() < 0.7:
        column = random.integers(scores.shape[2] + 1)
        scores = np.insert(scores, column, 0.0 if activation == "softmax" else 5.0, axis=2)
        options["background_class"] = int(pick(random, column, column - scores.shape[2]))
    return scores + random.uniform(-9, 9, (*scores.shape[:2], 1)) if activation == "softmax" else scores


@np.errstate(invalid="ignore")
def _rows(random, boxes, scores, options):
    layout, column = options["layout"], (*scores.shape[:2], 1)
    extras = random.uniform(0, 9, (*scores.shape[:2], pick(random, 0, 0, 3)))
    if extras.size:
        options["return_extras"] = layout == "end_to_end" or bool(random.integers(2))
    if layout == "end_to_end":
        labels = np.float64(random.integers(3, size=column))
        sprinkle(random, labels, [0.5, -1, np.nan], pick(random, 0, 0, 5))
        return np.dstack([boxes[..., :2], boxes[..., :2] + boxes[..., 2:], scores, labels, extras])
    if extras.size:
        options["class_count"] = scores.shape[2]
    if layout == "yolov5":
        objectness = np.ones(column)
        sprinkle(random, objectness, [0.5, 0.99, 1.01, 2.0], 20)
        sprinkle(random, objectness, [*ODD_VALUES, -30.0, 0.0, 0.0], pick(random, 0, 3, 30))
        return np.dstack([boxes, objectness, scores, extras])
    return np.dstack([boxes, scores, extras, *[random.uniform(0, 3, column)] * (layout == "yolov8_obb")])


def _nms_options(random, layout, classes):
    choices = [
        {"multi_label": layout != "end_to_end"},
        {"class_agnostic": True},
        {"max_output": 3},
        {"max_candidates": 5},
        {"max_per_class": 2},
        {"iou_threshold": 0.2},
        {"method": pick(random, "soft_linear", "merge_weighted")},
        {"class_score_thresholds": {int(random.integers(classes)): pick(random, 0.2, 0.24, 0.7)}},
        {"network_wh": (64, 64), "image_wh": (128, 96)},
    ]
    return {name: value for choice in choices if random.random() < 0.2 for name, value in choice.items()}


def export_call(random, layout):
    """The head, and the other arguments of a `detect`; or with `tile_offsets`, of a `detect_scene`."""
    images, classes, channels_last = random.integers(1, 4), 5, bool(random.integers(2))
    strides = [(8, 16, 32), (4, 64)][random.integers(2)]
    grids = [(-(-NETWORK[1] // stride), -(-NETWORK[0] // stride)) for stride in strides]
    anchors, pairs = [sum(rows * columns for rows, columns in grids)], []
    options = {"channels_last": channels_last, "network_wh": NETWORK, "invalid": random.choice(["reject", "drop"])}

    def stored(numbers, is_ordered=True):
        numbers = numbers if channels_last or not is_ordered else np.ascontiguousarray(np.moveaxis(numbers, -1, 1))
        dtype = random.choice(["float32", "float16", "int8", "uint8"])
        if "float" in dtype:
            return np.where(random.random(numbers.shape) < random.choice([0, 0.002]), np.nan, numbers).astype(dtype)
        pairs.append((random.uniform(0.06, 0.07), 0 if dtype == "int8" else 128))
        return (np.round(numbers / pairs[-1][0]) + pairs[-1][1]).astype(dtype)

    def scores(axes, are_logits):
        chances = random.random((images, *axes, classes)) ** 300
        return chances * 10 - [5, 5, 5, 5, 0] if are_logits else chances

    if layout == "yolov8_strides":
        head = [stored(random.uniform(0, 5, (images, *grid, 8))) for grid in grids]
        options.update(
            scores=[stored(scores(grid, False)) for grid in grids], strides=(random.choice([1, 0]) and strides) or None
        )
    elif layout in ("yolox", "yolov5"):
        head = stored(
            np.dstack([random.random((images, *anchors, 5)), scores(anchors, False), np.ones((images, *anchors, 2))])
        )
        options.update(
            {"strides": strides, "class_count": classes} if layout == "yolox" else {"keypoint_shape": (1, 2)}
        )
        options["objectness_only"] = random.random() < 0.3
        options["score_threshold"] = 0.95 if options["objectness_only"] else 0.25
    else:
        head = stored(random.random((images, *anchors, 4)), is_ordered=False)
        options["scores"] = stored(scores(anchors, layout != "priors") - (layout == "rtdetr") * 2)
    if layout == "priors":
        options["priors"] = np.float32(random.uniform(9, 60, (*[(), (1,), (images,)][random.integers(3)], *anchors, 4)))
    if random.random() < 0.3:
        options["tile_offsets"] = random.uniform(0, 50, (images, 2))
    if random.random() < 0.3:
        options["only_classes"] = [1, 3]
    if pairs and random.random() < 0.1:
        pairs[-1] = (1, 300)
    return head, {**options, "layout": layout, "quantization": pairs or None}


def nms_call(random, rows):
    """The arrays and options of an `nms_frames`."""
    frames = pick(random, 1, 1, 3)
    corners = random.uniform(0, 10 * rows**0.5, (frames, rows, 2))
    boxes, scores = np.dstack([corners, corners + random.uniform(5, 20, corners.shape)]), random.random((frames, rows))
    if random.random() < 0.3:
        sprinkle(random, pick(random, boxes, scores), ODD_VALUES, 2)
    arrays = {"boxes": boxes.astype(pick(random, "f4", "f8")), "scores": as_dtype(scores, pick(random, *FLOATS))}
    if random.random() < 0.5:
        arrays["classes"] = random.integers(4, size=scores.shape).astype(pick(random, "u1", "i4", "i8"))
    options = pick(random, {}, {"method": "merge_union"}, {"return_keeper": True, "return_overlap": True})
    return arrays, {**options, "invalid": pick(random, "reject", "drop")}


def reduce_call(random, op, elements):
    dtype = pick(random, *FLOATS, "int32", "int64", "uint8")
    x = random.uniform(0, 100, pick(random, (elements,), (elements // 2, 2), (2, 4, elements // 8)))
    if dtype in FLOATS and random.random() < 0.3:
        sprinkle(random, x, ODD_VALUES, 2)
    options = {"op": op, "axis": pick(random, None, 0, -1, -1, 2)}
    return {"x": as_dtype(x, dtype)}, {**options, "k": pick(random, 1, 2, elements // 8)} if op == "topk" else options
