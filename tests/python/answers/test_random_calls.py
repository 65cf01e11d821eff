"""Random mixes of options, on boxes from a coarse grid: copies, ties, empty boxes and overlaps at the threshold."""

import naive_detect
import naive_nms
import numpy as np
import pytest
import scenes

SEEDS = range(4)
CALLS = 40


def some_of(random, **choices):
    return {name: each[random.integers(len(each))] for name, each in choices.items() if random.random() < 0.4}


def shared_options(random):
    """Without soft_gaussian, whose last bits would decide among the many ties."""
    return some_of(
        random,
        method=["merge_union", "merge_weighted", "merge_connected", "soft_linear"],
        metric=["ios"],
        iou_threshold=[0, 0.25, 1 / 3, 0.5, 1],
        score_threshold=[0, 0.25, 0.5],
        class_iou_thresholds=[{0: 0}, {1: 0.25, 2: 1}],
        class_score_thresholds=[{0: 0.75}, {1: 0, 2: 0.5}],
        max_candidates=[0, 1, 20, 100],
        max_per_class=[0, 1, 7],
        max_output=[1, 12],
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_nms(api, seed):
    random = np.random.default_rng(seed)
    for _ in range(CALLS):
        n = random.integers(1, 130)
        options = shared_options(random) | some_of(random, box_format=["xywh", "cxcywh", "yxyx"])
        low = random.integers(-4, 9, (n, 2))
        corners = np.float32(np.hstack([low, low + random.integers(-1, 7, (n, 2))]))
        boxes = naive_nms.from_corners(corners, options.get("box_format", "xyxy"))
        scores, classes = np.float32(random.integers(1, 9, n) / 8), random.integers(3, size=n)
        options["invalid"] = random.choice(["drop", "repair"]).item()
        options["return_keeper"] = options["return_overlap"] = options.get("method") != "soft_linear"
        if random.random() < 0.4:
            options |= {"tile_rows": random.multinomial(n, [0.2] * 5), "tile_offsets": random.integers(-5, 5, (5, 2))}
        ours = api.nms(boxes, scores, classes=classes, **options)
        naive_nms.assert_same(ours, naive_nms.nms(boxes, scores, classes, **options), options)


@pytest.mark.parametrize("seed", SEEDS)
def test_detect(api, seed):
    random = np.random.default_rng(seed)
    for call in range(CALLS // 2):
        layout = random.choice(["yolov8", "yolov5", "end_to_end", "boxes_scores"]).item()
        options = shared_options(random) | some_of(
            random,
            channels_last=[True, False],
            dtype=["float16", "float64"],
            classes=[3, 9, 17, 40],
            normalized=[True],
            return_extras=[True],
            resize=["top_left", "stretch"],
            network_wh=[(640, 640), (512, 672)],
        )
        options["suppress"] = "method" in options or random.random() < 0.7
        if "network_wh" in options or "normalized" in options:
            options["image_wh"] = random.integers(1, 900, (3, 2))
        if layout != "end_to_end":
            options |= some_of(random, multi_label=[True])
        if layout == "boxes_scores":
            options |= some_of(random, background_class=[0, 1, -1], box_format=["xywh", "cxcywh", "yxyx"])
        if not options.keys() & {"max_per_class", "class_iou_thresholds"} and options.get("method") != "soft_linear":
            options |= some_of(random, class_agnostic=[True])
        head, options = scenes.head(layout, [seed, call], anchors=random.integers(1, 100), **options)
        expected = naive_detect.detect(head, layout, **options)
        naive_detect.assert_same(api.detect(head, layout, **options), expected, options)
