"""An accelerated model answers as the same model does without Winnow, but for what docs/migrating.md lists."""

import copy
import functools
import json
import pickle
import re
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import winnow_ops
from winnow_ops.ultralytics import accelerate

pytestmark = pytest.mark.filterwarnings(
    "error:Winnow leaves", "error::winnow_ops.InputWarning", "ignore:Winnow suppresses rotated"
)

HEADS = {
    "detect": ["Detect", ["nc"]],
    "end_to_end": ["Detect", ["nc"]],
    "segment": ["Segment", ["nc", 32, 16]],
    "pose": ["Pose", ["nc", "kpt_shape"]],
    "obb": ["OBB", ["nc", 1]],
}
UPRIGHT = ["detect", "segment", "pose"]
SIDE = 128


def photo(seed=0, width=256, height=192):
    """Blocks of colour, so that features differ from place to place."""
    blocks = np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)
    return np.ascontiguousarray(blocks.repeat(8, 0).repeat(8, 1)[:height, :width])


def architecture(name):
    """A few convolutions and a real head. A deep network with random weights is slow, and rounds its scores to 1."""
    backbone = [[-1, 1, "Conv", [16, 3, 2]] for _ in range(5)]
    head = [[2, 3, 4], 1, *HEADS[name]]
    return {"nc": 4, "kpt_shape": [17, 3], "end2end": name == "end_to_end", "backbone": backbone, "head": [head]}


@pytest.fixture(scope="module")
def weights(torch, ultralytics, tmp_path_factory):
    """`weights(name)` is the file of a model with random weights, scaled so that some dozens of boxes overlap."""

    def rescale(layer, _, output, is_box):
        logits = output - layer.bias[:, None, None]
        wanted = torch.arange(len(layer.bias)) % 16 * -0.4 if is_box else -2.5
        layer.weight /= logits.std()
        layer.bias.copy_(wanted - logits.mean((0, 2, 3)) / logits.std())

    @functools.cache
    def build(name):
        folder = tmp_path_factory.mktemp("weights")
        (folder / "tiny.yaml").write_text(json.dumps(architecture(name)))
        torch.manual_seed(0)
        wrapper = ultralytics.YOLO(folder / "tiny.yaml")
        network = wrapper.model.eval().requires_grad_(False)
        pixels = torch.from_numpy(np.stack([photo(seed, 256, 256)[::2, ::2] for seed in range(8)]))
        pixels = pixels.permute(0, 3, 1, 2) / 255
        for layer in network.modules():  # Without real statistics, every anchor has the same output.
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train().momentum = 1
        hooks = [
            layer.register_forward_hook(functools.partial(rescale, is_box="cv2" in path))
            for path, layer in network.model[-1].named_modules()
            if re.fullmatch(r"(one2one_)?cv[23]\.\d\.2", path)
        ]
        network(pixels)
        for hook in hooks:
            hook.remove()
        wrapper.save(folder / "yolo11n.pt")  # The name in the manual's recipe
        return folder / "yolo11n.pt"

    return build


@pytest.fixture
def load(ultralytics, weights):
    return lambda name: ultralytics.YOLO(weights(name))


@pytest.fixture
def winnow_calls(ultralytics):
    with mock.patch("winnow_ops._ultralytics_tasks.detect", wraps=winnow_ops.detect) as detect:
        yield detect


def predict(model, source=None, method="predict", **options):
    source = [photo(0), photo(1, 150, 333)] if source is None else source
    results = getattr(model, method)(source, **{"imgsz": SIDE, "device": "cpu", "verbose": False, **options})
    return [each.cpu().numpy() for each in results]


def assert_same(ours, theirs):
    """Returns how many detections there are."""
    assert len(ours) == len(theirs)
    for our, their in zip(ours, theirs):
        assert (our.path, our.names) == (their.path, their.names)
        assert_array_equal(our.orig_img, their.orig_img)
        for field in "boxes", "keypoints", "obb", "masks":
            a, b = getattr(our, field), getattr(their, field)
            assert (a is None) == (b is None), field
            if a is None:
                continue
            assert (a.data.shape, a.data.dtype) == (b.data.shape, b.data.dtype), field
            if field == "masks":
                assert (a.data != b.data).sum() <= 1e-4 * b.data.sum()
            else:
                assert_allclose(a.data, b.data, rtol=1e-6, atol=1e-4)
    return sum(map(len, ours))


@pytest.mark.parametrize("task", UPRIGHT)
def test_predict(load, winnow_calls, torch, device, task):
    ours, theirs = load(task), load(task)
    assert accelerate(ours) is ours
    everything = predict(theirs, device=device, iou=1.0)
    common = int(np.bincount(everything[0].boxes.cls.astype(int)).argmax())
    counts = {
        name: assert_same(predict(ours, device=device, **options), predict(theirs, device=device, **options))
        for name, options in {
            "plain": {},
            "strict": {"iou": 0.3, "conf": 0.3},
            "agnostic": {"iou": 0.3, "conf": 0.3, "agnostic_nms": True},
            "capped": {"max_det": 3},
            "one class": {"classes": common},
            "unknown class": {"classes": [common, 999]},
            "no class": {"classes": []},
            "nothing": {"conf": 1.0},
            "tensor": {"source": torch.from_numpy(photo(0, SIDE, SIDE)).permute(2, 0, 1)[None] / 255},
        }.items()
    }
    assert winnow_calls.call_count == len(counts)
    assert sum(map(len, everything)) >= counts["plain"] > counts["strict"] >= counts["agnostic"] > 0, counts
    assert counts["one class"] > counts["no class"] == counts["nothing"] == 0, counts


@pytest.mark.parametrize(
    ("size", "by_winnow"), [((256, 192), True), ((320, 180), True), ((203, 381), False), ((427, 333), False)]
)
def test_retina_masks(load, winnow_calls, device, size, by_winnow):
    options = {"source": photo(0, *size), "retina_masks": True, "device": device}
    ours, theirs = predict(accelerate(load("segment")), **options), predict(load("segment"), **options)
    assert assert_same(ours, theirs) > 5
    assert ("masks" in winnow_calls.call_args.kwargs) == by_winnow


def test_a_detection_whose_mask_is_empty_is_dropped(load, torch):
    counts = []
    for model in accelerate(load("segment")), load("segment"):
        predict(model)
        head, prototypes = torch.zeros(1, 40, 9), torch.ones(1, 32, 32, 32)
        head[0, :5, :2] = torch.tensor([[20, 80], [20, 80], [9, 9], [9, 9], [0.9, 0.8]])
        head[0, 8, :2] = torch.tensor([-1, 1])
        (result,) = model.predictor.postprocess([head, prototypes], torch.zeros(1, 3, SIDE, SIDE), [photo()])
        counts.append((result.boxes.conf.tolist(), result.masks.data.sum((1, 2)).tolist()))
    assert counts[0] == counts[1] == ([pytest.approx(0.8)], [81])


def test_rotated_boxes_differ_only_in_suppression(load, device):
    with pytest.warns(UserWarning, match="ProbIoU"):
        ours = accelerate(load("obb"))
    options = {"source": photo(), "device": device, "max_det": 9999}
    candidates = predict(load("obb"), iou=1.0, **options)
    assert assert_same(predict(ours, iou=1.0, **options), candidates) > 20
    rows = candidates[0].obb.data
    kept = winnow_ops.nms(rows[:, :5], rows[:, 5], 0.3, rows[:, 6], box_format="cxcywha")
    assert len(kept) < len(rows)
    assert_array_equal(predict(ours, iou=0.3, **options)[0].obb.data, rows[kept])


def write_dataset(folder, model):
    """Four images, labelled with the model's own best detections so that its mAP is above 0."""
    import cv2

    for name in "images", "labels":
        (folder / name).mkdir()
    for seed in range(4):
        cv2.imwrite(str(folder / f"images/{seed}.png"), photo(seed))
        (result,) = model.predict(photo(seed), imgsz=SIDE, device="cpu", verbose=False, max_det=20, conf=0.01)
        lines = []
        for each in result.cpu().numpy():
            found = each.obb or each.boxes
            numbers = (found.xyxyxyxyn if each.obb else found.xywhn).ravel()
            if each.masks:
                numbers = found.xyxyn[0, [0, 1, 2, 1, 2, 3, 0, 3]]
            if each.keypoints:
                numbers = [*numbers, *np.column_stack([each.keypoints.xyn[0], np.ones(17)]).ravel()]
            lines.append(" ".join(map(str, [int(found.cls[0]), *np.clip(numbers, 0, 1)])))
        (folder / f"labels/{seed}.txt").write_text("\n".join(lines))
    data = {"path": str(folder), "train": "images", "val": "images", "nc": len(model.names), "kpt_shape": [17, 3]}
    (folder / "data.yaml").write_text(json.dumps(data))
    return folder / "data.yaml"


def validate(model, data, **options):
    """The metrics, and every detection that they were computed from."""
    seen = []

    def watch(validator):
        update = validator.update_metrics
        validator.update_metrics = lambda found, batch: (seen.extend(copy.deepcopy(found)), update(found, batch))

    model.add_callback("on_val_start", watch)
    quiet = {"plots": False, "verbose": False, "workers": 0, "project": data.parent}
    return model.val(data=data, imgsz=SIDE, batch=2, **quiet, **options).results_dict, seen


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *((task, {}) for task in UPRIGHT),
        ("detect", {"single_cls": True}),
        ("obb", {"iou": 1.0, "conf": 0.25}),  # Without suppression, which differs.
    ],
)
def test_val(load, winnow_calls, tmp_path, device, task, options):
    data = write_dataset(tmp_path, load(task))
    their_metrics, theirs = validate(load(task), data, device=device, **options)
    our_metrics, ours = validate(accelerate(load(task)), data, device=device, **options)
    assert (winnow_calls.call_count, len(ours)) == (2, 4)
    assert our_metrics == pytest.approx(their_metrics)
    assert our_metrics["metrics/mAP50(B)"] > 0
    for our, their in zip(ours, theirs):
        assert our.keys() == their.keys()
        # Equal scores may come in either order.
        orders = [np.lexsort((*each["bboxes"].cpu().T, each["cls"].cpu(), each["conf"].cpu())) for each in (our, their)]
        for name in our:
            assert_array_equal(our[name].cpu()[orders[0]], their[name].cpu()[orders[1]], strict=True)


def test_only_that_model_changes(load, winnow_calls):
    earlier = load("detect")
    model = accelerate(load("detect"))
    for other in earlier, load("detect"):
        predict(other)
    assert winnow_calls.call_count == 0
    predict(model)
    assert winnow_calls.call_count == 1


def test_it_lasts_through_earlier_calls_new_predictors_and_copies(load, winnow_calls):
    model = load("detect")
    theirs, predictor = predict(model), model.predictor
    assert_same(predict(accelerate(accelerate(model))), theirs)
    assert model.predictor is predictor
    model.predictor = None
    for each in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model:
        assert_same(predict(each), theirs)
    assert winnow_calls.call_count == 4


def test_saved_weights_do_not_need_winnow(load, tmp_path):
    accelerate(load("detect")).save(tmp_path / "saved.pt")
    assert b"winnow_ops" not in (tmp_path / "saved.pt").read_bytes()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")
def test_an_export(load, ultralytics, winnow_calls):
    for name in "onnx", "onnxruntime":
        pytest.importorskip(name)
    file = load("segment").export(format="onnx", simplify=False, imgsz=SIDE, device="cpu")
    ours, theirs = accelerate(ultralytics.YOLO(file, task="segment")), ultralytics.YOLO(file, task="segment")
    assert assert_same(predict(ours, photo()), predict(theirs, photo())) > 5
    assert winnow_calls.call_count == 1


@pytest.mark.parametrize("tracker", ["bytetrack.yaml", "tracktrack.yaml"])
def test_track(load, winnow_calls, tracker):
    pytest.importorskip("lap")
    options = {"source": [photo()] * 2, "method": "track", "tracker": tracker, "iou": 0.3}
    ours, theirs = predict(accelerate(load("detect")), **options), predict(load("detect"), **options)
    assert assert_same(ours, theirs) > 0
    assert ours[-1].boxes.is_track
    assert winnow_calls.called


def test_tracking_by_the_detectors_features_is_left_to_ultralytics(load, ultralytics, tmp_path):
    pytest.importorskip("lap")
    settings = ultralytics.utils.YAML.load(ultralytics.utils.ROOT / "cfg/trackers/botsort.yaml")
    (tmp_path / "reid.yaml").write_text(json.dumps({**settings, "with_reid": True, "model": "auto"}))
    options = {"source": [photo()] * 2, "method": "track", "tracker": str(tmp_path / "reid.yaml")}
    with pytest.warns(UserWarning, match="leaves post-processing to Ultralytics: .* ReID"):
        ours = predict(accelerate(load("detect")), **options)
    assert assert_same(ours, predict(load("detect"), **options)) > 0


def test_a_model_without_nms_is_left_to_ultralytics(load):
    with pytest.warns(UserWarning, match="leaves post-processing to Ultralytics: .* need no NMS"):
        ours = predict(accelerate(load("end_to_end")), nms=False)
    assert assert_same(ours, predict(load("end_to_end"), nms=False)) > 5


@pytest.mark.parametrize(("channel", "value", "cause"), [(4, np.nan, "NaN"), (2, -9, "negative")])
def test_a_batch_that_winnow_refuses_is_left_to_ultralytics(load, torch, channel, value, cause):
    ours, theirs = accelerate(load("detect")), load("detect")
    head = torch.zeros(1, 8, 9)
    head[0, :5, :2] = torch.tensor([[20, 80], [20, 80], [9, 9], [9, 9], [0.9, 0.8]])
    head[0, channel, 0] = value

    def postprocess(model):
        predict(model)
        return [each.numpy() for each in model.predictor.postprocess(head, torch.zeros(1, 3, SIDE, SIDE), [photo()])]

    with pytest.warns(UserWarning, match=f"leaves post-processing to Ultralytics: .*{cause}"):
        assert assert_same(postprocess(ours), postprocess(theirs)) > 0


def test_refusals(load, ultralytics):
    with pytest.raises(TypeError, match=r"takes an ultralytics\.YOLO, but got a DetectionModel"):
        accelerate(load("detect").model)
    with pytest.raises(winnow_ops.Error, match="task is 'classify'"):
        accelerate(ultralytics.YOLO("yolo11n-cls.yaml"))
    model = load("detect")
    predict(model, predictor=type("Custom", (model.task_map["detect"]["predictor"],), {}))
    with pytest.raises(winnow_ops.Error, match="uses Custom"):
        accelerate(model)


def test_an_unknown_version_is_named(load, ultralytics, monkeypatch):
    monkeypatch.setattr(ultralytics, "__version__", "8.4.1900")
    with pytest.warns(UserWarning, match=r"ultralytics .* but this is 8\.4\.1900") as caught:
        accelerate(load("detect"))
    assert caught[-1].filename == __file__


def test_the_recipe(run_recipe, load, weights, winnow_calls, monkeypatch):
    import cv2

    monkeypatch.chdir(weights("detect").parent)
    cv2.imwrite("street.jpg", photo())
    ours = [each.cpu().numpy() for each in run_recipe("accelerate")["results"]]
    assert winnow_calls.call_count == 1
    assert assert_same(ours, [each.cpu().numpy() for each in load("detect").predict("street.jpg")]) > 0
