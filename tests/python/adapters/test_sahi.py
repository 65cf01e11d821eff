"""The WINNOW_ types agree with SAHI's own, but for what docs/migrating.md lists."""

from unittest import mock

import numpy as np
import pytest

import winnow_ops

sahi = pytest.importorskip("sahi")
predict = pytest.importorskip("sahi.predict")
ObjectPrediction = pytest.importorskip("sahi.prediction").ObjectPrediction

TYPES = ["NMS", "GREEDYNMM", "NMM"]


@pytest.fixture(autouse=True)
def numpy_back_end():
    """Beside a GPU, SAHI would choose torchvision's NMS, which has other rules for ties and for the threshold."""
    from sahi.postprocess import backends

    chosen = backends.get_postprocess_backend()
    backends.set_postprocess_backend("numpy")
    yield
    backends.set_postprocess_backend(chosen)


@pytest.fixture(autouse=True)
def registered():
    with mock.patch.dict(predict.POSTPROCESS_NAME_TO_CLASS):
        winnow_ops.sahi.register()
        yield


class Detector(pytest.importorskip("sahi.models.base").DetectionModel):
    """Finds each shade of grey as one object. The more of it a tile shows, the higher its score."""

    with_masks = False

    def set_device(self, device):
        self.device = "cpu"  # SAHI's own would hide the GPU from later tests, through CUDA_VISIBLE_DEVICES.

    def load_model(self):
        self.model = "shades"

    def perform_inference(self, image):
        self._original_predictions = image[..., 0]

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
        place = {"shift_amount": np.ravel(shift_amount_list).tolist(), "full_shape": np.ravel(full_shape_list).tolist()}
        found = []
        for shade in np.unique(self._original_predictions)[1:].tolist():
            y, x = np.nonzero(self._original_predictions == shade)
            x1, y1, x2, y2 = map(int, (x.min(), y.min(), x.max() + 1, y.max() + 1))
            outline = [[x1, y1, x2, y1, x2, y2, x1, y2]] if self.with_masks else None
            score = 0.3 + len(x) / 30000 + shade / 1000
            found.append(ObjectPrediction([x1, y1, x2, y2], shade % 2, None, outline, score, **place))
        self._object_prediction_list_per_image = [found]


def picture():
    """Twelve objects, some of which the seams of 512-pixel tiles cut."""
    image = np.zeros((800, 1000, 3), np.uint8)
    for shade, (row, column) in enumerate(np.ndindex(3, 4), start=1):
        image[60 + 290 * row :][:100, 30 + 215 * column :][:, :120] = shade
    return image


def sliced(model, name, **options):
    result = predict.get_sliced_prediction(picture(), model, 512, 512, postprocess_type=name, verbose=0, **options)
    return result.object_prediction_list


def summary(predictions):
    return sorted(
        (*each.bbox.to_xyxy(), each.score.value, each.category.id, each.category.name) for each in predictions
    )


def run(name, rows, threshold=0.5, metric="IOS", agnostic=False):
    """`rows` are x1, y1, x2, y2, score and class."""
    postprocess = predict.POSTPROCESS_NAME_TO_CLASS[name](threshold, metric, agnostic)
    return postprocess([ObjectPrediction(list(row[:4]), int(row[5]), score=row[4]) for row in rows])


def boxes(predictions):
    return [each.bbox.to_xyxy() for each in predictions]


@pytest.mark.parametrize("with_masks", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_sliced_prediction(name, with_masks):
    model = Detector()
    model.with_masks = with_masks
    ours, theirs = (sliced(model, each, perform_standard_pred=False) for each in (f"WINNOW_{name}", name))
    assert len(ours) == 12
    assert summary(ours) == summary(theirs)
    if with_masks:
        masks = [{each.score.value: each.mask.bool_mask.tobytes() for each in found} for found in (ours, theirs)]
        assert masks[0] == masks[1]


@pytest.mark.parametrize("agnostic", [False, True])
@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_a_crowd_with_ties(scene, metric, agnostic):
    corners, scores, classes = scene(0, 600)
    rows = np.column_stack([corners.round(-1), scores.round(1), classes]).tolist()
    ours, theirs = (run(name, rows, 0.5, metric, agnostic) for name in ("WINNOW_NMS", "NMS"))
    assert 50 < len(ours) < 500
    assert summary(ours) == summary(theirs)


@pytest.mark.parametrize("agnostic", [False, True])
def test_a_crowd_merges_into_the_same_groups(scene, agnostic):
    from sahi.postprocess.combine import batched_greedy_nmm, greedy_nmm

    rows = np.column_stack(scene(1, 600)).astype(np.float32)
    groups = (greedy_nmm if agnostic else batched_greedy_nmm)(rows, "IOS", 0.5)
    members = [rows[[keeper, *others]] for keeper, others in groups.items()]
    expected = sorted((*each[:, :2].min(0), *each[:, 2:4].max(0), *each[0, 4:]) for each in members)
    ours = run("WINNOW_GREEDYNMM", rows.tolist(), agnostic=agnostic)
    assert [each[:6] for each in summary(ours)] == expected
    assert [each.score.value for each in ours] == sorted((each[4] for each in expected), reverse=True)


@pytest.mark.parametrize("name", TYPES)
def test_an_overlap_equal_to_the_threshold_matches(name):
    rows = [[0, 0, 10, 10, 0.9, 0], [5, 0, 15, 10, 0.8, 0]]
    assert len(run(name, rows)) == 1
    assert summary(run(f"WINNOW_{name}", rows)) == summary(run(name, rows))
    assert len(run(f"WINNOW_{name}", rows, 0.5000001)) == 2


def test_it_loses_a_member_that_no_longer_matches():
    rows = [[10, 0, 20, 10, 0.9, 0], [10, 0, 29, 10, 0.8, 0], [1, 0, 20, 10, 0.7, 0]]
    assert boxes(run("GREEDYNMM", rows, metric="IOU")) == [[10, 0, 29, 10]]
    assert boxes(run("WINNOW_GREEDYNMM", rows, metric="IOU")) == [[1, 0, 29, 10]]


def test_its_chain_breaks_at_a_weak_piece():
    rows = [[0, 0, 10, 10, 0.9, 0], [4, 0, 14, 10, 0.3, 0], [8, 0, 18, 10, 0.8, 0]]
    assert len(run("NMM", rows)) == 2
    assert boxes(run("WINNOW_NMM", rows)) == [[0, 0, 18, 10]]


def test_it_takes_the_last_class_of_equal_scores():
    rows = [[0, 0, 10, 10, 0.9, 3], [1, 0, 11, 10, 0.9, 4]]
    assert [run(name, rows, agnostic=True)[0].category.id for name in ("GREEDYNMM", "WINNOW_GREEDYNMM")] == [4, 3]


@pytest.mark.parametrize("name", TYPES)
def test_none_or_one(name):
    assert run(f"WINNOW_{name}", []) == []
    assert boxes(run(f"WINNOW_{name}", [[0.1, 0, 10, 10, 0.9, 0]])) == [[0.1, 0, 10, 10]]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ([0, 0, 9, 9, 0.9, 0], {"metric": "GIOU"}, "match_metric is 'GIOU'"),
        ([0, 0, 9, 9, 0.9, 0], {"threshold": 0}, "match_threshold is 0"),
        ([0, 0, 9, 9, np.nan, 0], {}, "prediction 1, .*NaN"),
        ([9, 0, 0, 9, 0.9, 0], {}, r"prediction 1, .*\(9, 0, 0, 9\)"),
    ],
)
def test_refusals(row, options, message):
    with pytest.raises(winnow_ops.Error, match=message):
        run("WINNOW_GREEDYNMM", [[0, 0, 9, 9, 0.5, 0], row], **options)


def test_an_unknown_version_is_named(monkeypatch):
    monkeypatch.setattr(sahi, "__version__", "9.0.0")
    with pytest.warns(UserWarning, match=r"sahi .* but this is 9\.0\.0"):
        winnow_ops.sahi.register()


def test_the_recipe(run_recipe, tmp_path, monkeypatch):
    del predict.POSTPROCESS_NAME_TO_CLASS["WINNOW_GREEDYNMM"]
    model = Detector()
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("cv2").imwrite("aerial.png", picture())
    monkeypatch.setattr(sahi.AutoDetectionModel, "from_pretrained", lambda *_, **__: model)
    result = run_recipe("sahi.register")["result"]
    assert summary(result.object_prediction_list) == summary(sliced(model, "GREEDYNMM"))
