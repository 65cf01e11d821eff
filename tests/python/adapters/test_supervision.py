"""`to_supervision` of both packages gives what supervision itself makes of the same detections."""

import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import winnow
import winnow_ops

sv = pytest.importorskip("supervision")

SIZES = {"network_wh": (640, 640), "image_wh": (1280, 720)}
NAMES = {0: "person", 1: "bicycle"}


@pytest.fixture(params=["client", "numpy", "torch", "cuda_torch"])
def source(request):
    """`detect` and `detect_scene` from NumPy arrays, and the package's error."""
    package = request.getfixturevalue("client") if request.param == "client" else winnow_ops
    put = np.asarray
    if "torch" in request.param:
        device = "cuda" if "cuda" in request.param else "cpu"
        put = functools.partial(request.getfixturevalue(request.param).tensor, device=device)

    def detect(head, layout="yolov8", prototypes=None, **options):
        prototypes = None if prototypes is None else put(prototypes)
        return package.detect(put(head), layout, prototypes=prototypes, **options)[0]

    return SimpleNamespace(
        detect=detect,
        detect_scene=lambda head, **options: package.detect_scene(put(head), "yolov8", **options),
        Error=winnow_ops.Error if package is winnow_ops else winnow.Error,
    )


def head_with(*extras):
    """Two detections, of classes 1 and 0, each followed by its own extra columns."""
    first, second = extras or ([], [])
    return np.float32([[[100, 200, 80, 40, 0, 0.875, *first], [400, 300, 60, 120, 0.75, 0, *second]]]).transpose(
        0, 2, 1
    )


def segments():
    prototypes = np.random.default_rng(0).normal(size=(1, 2, 160, 160)).astype(np.float32)
    return {"head": head_with([1, 0], [0.5, -1]), "prototypes": prototypes}


def test_boxes(source):
    found = source.detect(head_with(), **SIZES)
    converted = found.to_supervision(class_names=NAMES)
    assert converted == sv.Detections(
        np.float32([[120, 80, 280, 160], [740, 200, 860, 440]]),
        confidence=np.float32([0.875, 0.75]),
        class_id=np.array([1, 0]),
        data={"class_name": np.array(["bicycle", "person"])},
    )
    converted.xyxy[:] = 0
    assert found.boxes[0].tolist() == [120, 80, 280, 160]


@pytest.mark.parametrize("form", ["rle", "crops", "dense"])
def test_masks(source, form):
    if form == "dense" and source.Error is winnow.Error:
        pytest.skip("the client has no dense masks")
    (dense,) = winnow_ops.detect(layout="yolov8", masks="dense", **segments(), **SIZES)
    found = source.detect(masks=form, **segments(), **SIZES)
    converted = found.to_supervision(image_wh=(1280, 720) if form == "crops" else None)
    assert converted.mask.dtype == bool
    assert_array_equal(converted.mask, dense.masks)
    assert_allclose(sv.mask_to_xyxy(converted.mask), converted.xyxy, atol=1)
    assert sv.MaskAnnotator().annotate(np.zeros((720, 1280, 3), np.uint8), converted).any()


def test_rotated_boxes(source):
    converted = source.detect(head_with([0], [math.pi / 2]), "yolov8_obb").to_supervision()
    assert converted["xyxyxyxy"][0].tolist() == [[140, 220], [140, 180], [60, 180], [60, 220]]
    assert_allclose(converted.xyxy, [[60, 180, 140, 220], [340, 270, 460, 330]], atol=1e-4)
    assert sv.OrientedBoxAnnotator().annotate(np.zeros((640, 640, 3), np.uint8), converted).any()


def test_keypoints_follow_their_detections(source):
    found = source.detect(head_with([90, 190, 0.5], [410, 310, 1]), keypoint_shape=(1, 3))
    converted = found.to_supervision()
    people = converted[converted.class_id == 0]
    assert people["keypoints"].tolist() == [[[410, 310, 1]]]
    assert sv.KeyPoints(people["keypoints"][..., :2]).xy.tolist() == [[[410, 310]]]


def test_tiles(source):
    scene = source.detect_scene(np.concatenate([head_with()] * 2), tile_offsets=[(0, 0), (640, 0)])
    converted = scene.to_supervision()
    assert converted["tiles"].tolist() == (converted.xyxy[:, 0] > 640).tolist() == [0, 1, 0, 1]


def test_no_detections(source):
    for found in (
        source.detect(masks="crops", score_threshold=0.9, **segments(), **SIZES),
        source.detect(head_with([0], [1]), "yolov8_obb", score_threshold=0.9),
    ):
        converted = found.to_supervision(class_names=NAMES)
        assert (converted.xyxy.shape, converted.mask, len(converted["class_name"])) == ((0, 4), None, 0)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("crops", {}, "give image_wh"),
        ("crops", {"image_wh": (720, 1280)}, r"a mask reaches \(860, 440\)"),
        ("crops", {"image_wh": (720, 1280, 3)}, "two positive integers"),
        ("rle", {"image_wh": (720, 1280)}, r"the masks have .* \(1280, 720\)"),
        ("rle", {"class_names": ["person"]}, "no name for class 1"),
    ],
)
def test_refusals(source, form, options, message):
    with pytest.raises(source.Error, match=message):
        source.detect(masks=form, **segments(), **SIZES).to_supervision(**options)


def test_an_unknown_version_is_named(source, monkeypatch):
    monkeypatch.setattr(sv, "__version__", "9.0.0")
    with pytest.warns(UserWarning, match=r"supervision .* but this is 9\.0\.0") as caught:
        source.detect(head_with()).to_supervision()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("task", ["segment", "obb"])
def test_beside_its_own_conversion_from_ultralytics(torch, ultralytics, task):
    from ultralytics.engine.results import Results

    if task == "obb":
        (found,) = winnow_ops.detect(torch.tensor(head_with([0.3], [-1.1])), "yolov8_obb", **SIZES)
    else:
        arrays = {name: torch.tensor(each) for name, each in segments().items()}
        (found,) = winnow_ops.detect(layout="yolov8", masks="dense", **arrays, **SIZES)
    rows = torch.column_stack([found.boxes, found.scores, found.classes])
    fields = {"obb": rows} if task == "obb" else {"boxes": rows, "masks": found.masks}
    theirs = sv.Detections.from_ultralytics(Results(np.zeros((720, 1280, 3), np.uint8), "", NAMES, **fields))
    ours = found.to_supervision(class_names=NAMES)
    if task == "obb":
        assert_allclose(ours["xyxyxyxy"], theirs["xyxyxyxy"], atol=1e-3)
        assert_allclose(ours.xyxy, theirs.xyxy, atol=1e-3)
    else:
        assert ours == theirs


def test_the_recipe(run_recipe):
    detections = run_recipe("to_supervision", **segments())["detections"]
    assert (detections.mask.shape, detections["class_name"].tolist()) == ((2, 720, 1280), ["bicycle", "person"])
