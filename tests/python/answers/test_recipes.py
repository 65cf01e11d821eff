"""The recipes of docs/exports.md, on models with random weights, against their own libraries' post-processing."""

import re
from pathlib import Path
from types import SimpleNamespace

import naive_masks
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning")

PAGE = Path(__file__).resolve().parents[3] / "docs/exports.md"
IMAGE_WH = (427, 333)  # Its letterbox rounds a side.


@pytest.fixture
def recipes(api):
    names = {"detect": api.detect, "detect_scene": api.detect_scene}
    for block in re.findall(r"^```py\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
        exec(block, names)
    return SimpleNamespace(**names)


def photo():
    """Blocks of colour, so that features differ from place to place."""
    blocks = np.random.default_rng(0).integers(0, 256, (42, 54, 3), np.uint8)
    return np.ascontiguousarray(blocks.repeat(8, 0).repeat(8, 1)[: IMAGE_WH[1], : IMAGE_WH[0]])


def calibrate(torch, model, run):
    """Gives batch norms the statistics of one run. Without that, random weights give every anchor the same output."""
    norms = [each for each in model.eval().modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    with torch.no_grad():
        run()
    model.eval().requires_grad_(False)


def assert_agrees(found, boxes, scores, classes):
    """Returns our rows in the order of theirs, which is not always by score."""
    assert len(found.scores) == len(scores) > 5
    distances = np.abs(boxes[:, None] - found.boxes).sum(2) + np.abs(scores[:, None] - found.scores)
    order = (distances + (classes[:, None] != found.classes)).argmin(1)
    assert len(set(order)) == len(order)
    assert_array_equal(found.classes[order], classes)
    assert_allclose(found.scores[order], scores, rtol=1e-5)
    assert_allclose(found.boxes[order], boxes, rtol=1e-5, atol=2e-3)
    return order


def run_ultralytics(torch, package, name, inside):
    """The raw output, the maps before the decoder, the network's size, and what `predict` makes of that output."""
    from ultralytics.data.augment import LetterBox
    from ultralytics.engine.exporter import NMSModel

    torch.manual_seed(0)
    wrapper = (package.RTDETR if "rtdetr" in name else package.YOLO)(f"{name}.yaml")
    model, head = wrapper.model, wrapper.model.model[-1]
    pixels = torch.from_numpy(LetterBox(320)(image=photo())[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
    calibrate(torch, model, lambda: model(pixels))

    def rescale(layer, _, output):
        """So that boxes are a few cells wide, and some dozens of scores pass but none rounds to 1."""
        if layer in box_layers:
            layer.weight *= 1 / output.sub(layer.bias[:, None, None]).abs().max()
            layer.bias.fill_(3)
        else:
            logits = output.sub(layer.bias[:, None, None]).flatten()
            top = logits.topk(30).values
            layer.weight *= 3 / (top[0] - top[-1])
            layer.bias.fill_(-1 - 3 * top[-1] / (top[0] - top[-1]))

    layers = {name: layer for name, layer in head.named_modules() if re.fullmatch(r"(one2one_)?cv[23]\.\d\.2", name)}
    box_layers = [layer for name, layer in layers.items() if "cv2" in name]
    hooks = [layer.register_forward_hook(rescale) for layer in layers.values()]
    for layer in getattr(head, "dec_score_head", []):
        layer.bias.fill_(-2.2)
    model(pixels)
    for hook in hooks:
        hook.remove()

    wrapper.predict(
        photo(),
        imgsz=320,
        rect=False,
        retina_masks=True,
        verbose=False,
        device="cpu",
        nms=False if inside == "rows" else None,
    )
    predictor = wrapper.predictor
    model, pixels = predictor.model.model, predictor.preprocess([photo()])
    head, maps = model.model[-1], []
    head.export, head.format = True, "onnx"
    for branch in [*(getattr(head, "cv2", None) or []), *(getattr(head, "cv3", None) or [])]:
        branch.register_forward_hook(lambda _, __, output: maps.append(output.numpy().copy()))
    if inside == "nms":
        head.xyxy = model.task != "obb"
        settings = SimpleNamespace(format="torchscript", dynamic=False, batch=1, opset=None, agnostic_nms=False)
        settings.conf, settings.iou, settings.max_det = 0.25, 0.7, 300
        model = NMSModel(model, settings)
    with torch.inference_mode():
        output = model(pixels)
        raw, *prototypes = (each.numpy().copy() for each in (output if isinstance(output, tuple) else [output]))
        predictor.model.end2end = bool(inside)
        (result,) = predictor.postprocess(output, pixels, [photo()])
    return SimpleNamespace(
        raw=raw, prototypes=prototypes, maps=maps, network_wh=tuple(pixels.shape[:1:-1]), result=result.cpu().numpy()
    )


@pytest.mark.parametrize(
    ("name", "inside", "recipe"),
    [
        ("yolov8n", "", "yolo"),
        ("yolo26n", "", "yolo"),
        ("yolo11n-pose", "", "yolo_pose"),
        ("yolo11n-seg", "", "yolo_segment"),
        ("yolov8n", "nms", "yolo_rows"),
        ("yolo26n", "rows", "yolo_rows"),
        ("yolo11n-pose", "nms", "yolo_pose_rows"),
        ("yolo26n-pose", "rows", "yolo_pose_rows"),
        ("yolo11n-seg", "nms", "yolo_segment_rows"),
    ],
)
def test_ultralytics(recipes, torch, ultralytics_package, once, name, inside, recipe):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, name, inside))
    (found,) = getattr(recipes, recipe)(run.raw, *run.prototypes, run.network_wh, IMAGE_WH)
    theirs = run.result.boxes
    if "segment" in recipe:  # It drops a detection whose mask is empty.
        has_mask = np.isin(found.scores, theirs.conf)
        masks = np.uint8([naive_masks.from_rle(each) for each in found.masks])[has_mask]
        found = SimpleNamespace(**{key: getattr(found, key)[has_mask] for key in ("boxes", "scores", "classes")})
    order = assert_agrees(found, theirs.xyxy, theirs.conf, theirs.cls)
    if "segment" in recipe:
        assert (masks[order] != run.result.masks.data).sum() < 0.05 * masks.sum()
    if "pose" in recipe:
        assert_allclose(found.keypoints[order], run.result.keypoints.data, rtol=1e-5, atol=2e-3)
    if recipe == "yolo":
        (found,) = recipes.yolo_maps(run.maps[:3], run.maps[3:], run.network_wh, IMAGE_WH)
        assert_agrees(found, theirs.xyxy, theirs.conf, theirs.cls)


@pytest.mark.parametrize(("name", "inside"), [("yolo11n-obb", ""), ("yolo11n-obb", "nms"), ("yolo26n-obb", "rows")])
def test_ultralytics_rotated(recipes, torch, ultralytics_package, once, name, inside):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, name, inside))
    (found,) = (recipes.yolo_obb_rows if inside else recipes.yolo_obb)(run.raw, run.network_wh, IMAGE_WH)
    theirs = run.result.obb
    if not inside:  # Its overlap is greater than the true one, so it keeps fewer.
        is_theirs = np.isin(found.scores, theirs.conf)
        found = SimpleNamespace(**{key: getattr(found, key)[is_theirs] for key in ("boxes", "scores", "classes")})
    assert_agrees(found, theirs.xywhr, theirs.conf, theirs.cls)


def test_ultralytics_rtdetr(recipes, torch, ultralytics_package, once):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, "rtdetr-l", "rows"))
    theirs = run.result.boxes
    assert_agrees(recipes.ultralytics_rtdetr(run.raw, IMAGE_WH)[0], theirs.xyxy, theirs.conf, theirs.cls)


def run_transformers(torch, name):
    library = pytest.importorskip("transformers")
    torch.manual_seed(0)
    small = {"num_labels": 7, "encoder_layers": 1, "decoder_layers": 1}
    if name == "detr":
        backbone = library.ResNetConfig(depths=[1] * 4, out_features=["stage4"])
        model = library.DetrForObjectDetection(library.DetrConfig(backbone_config=backbone, init_std=0.2, **small))
        processor, classifier = (
            library.DetrImageProcessor(size={"height": 160, "width": 192}),
            model.class_labels_classifier,
        )
        torch.nn.init.normal_(model.model.query_position_embeddings.weight)
    else:
        backbone = library.RTDetrResNetConfig(depths=[1] * 4, out_indices=[2, 3, 4])
        model = library.RTDetrForObjectDetection(library.RTDetrConfig(backbone_config=backbone, **small))
        processor, classifier = (
            library.RTDetrImageProcessor(size={"height": 160, "width": 192}),
            model.model.decoder.class_embed[-1],
        )
    pixels = processor(photo(), return_tensors="pt")
    calibrate(torch, model, lambda: model(**pixels))
    logits = model(**pixels).logits[0]
    classifier.bias -= logits.mean(0)  # So that no one class wins everywhere.
    for each in classifier.weight, classifier.bias:
        each *= 2 / logits.std(0).mean()
    outputs = model(**pixels)
    (theirs,) = processor.post_process_object_detection(outputs, 0.5, [IMAGE_WH[::-1]])
    raw = SimpleNamespace(pred_boxes=outputs.pred_boxes.numpy(), logits=outputs.logits.numpy())
    return raw, [theirs[key].numpy() for key in ("boxes", "scores", "labels")]


@pytest.mark.parametrize("name", ["detr", "rtdetr"])
def test_transformers(recipes, torch, once, name):
    raw, theirs = once(lambda: run_transformers(torch, name))
    assert_agrees(getattr(recipes, name)(raw, IMAGE_WH)[0], *theirs)


def run_torchvision(torch, name):
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    options = {"weights": None, "weights_backbone": None, "num_classes": 4, "topk_candidates": 10**6}
    if name == "ssd":
        model = detection.ssdlite320_mobilenet_v3_large(
            score_thresh=0.01, nms_thresh=0.45, detections_per_img=200, **options
        )
    else:
        model = detection.retinanet_resnet50_fpn(min_size=160, max_size=256, **options)
    image = torch.from_numpy(photo()).permute(2, 0, 1) / 255
    seen = {}
    model.anchor_generator.register_forward_hook(
        lambda _, given, anchors: seen.update(images=given[0], anchors=anchors)
    )
    model.head.register_forward_hook(lambda _, __, outputs: seen.update(outputs=outputs))
    calibrate(torch, model, lambda: model([image, image.flip(2)]))
    (height, width), (anchors, _) = seen["images"].image_sizes[0], seen["anchors"]

    def spread(_, __, outputs):
        """A few hundred candidates, all well within the image, where clipping before NMS changes nothing."""
        logits, deltas = (outputs[key] / outputs[key].std() for key in ("cls_logits", "bbox_regression"))
        margins = (anchors[:, 2:] - anchors[:, :2]) / 2
        is_inner = (anchors[:, :2] > margins).all(1) & (anchors[:, 2:] + margins < torch.tensor([width, height])).all(1)
        logits = logits - logits.mean() - 4 - 50 * ~is_inner[:, None]
        if name == "ssd":
            logits[..., 0] = 1
        outputs.update(cls_logits=logits, bbox_regression=deltas.clamp(-2, 2) * (0.8 if name == "ssd" else 0.1))

    model.head.register_forward_hook(spread)
    (theirs,) = model([image])
    raw = {key: value.numpy() for key, value in seen["outputs"].items()}
    return (raw, anchors.numpy(), (width, height)), [theirs[key].numpy() for key in ("boxes", "scores", "labels")]


@pytest.mark.parametrize("name", ["ssd", "retinanet"])
def test_torchvision(recipes, torch, once, name):
    given, theirs = once(lambda: run_torchvision(torch, name))
    assert_agrees(getattr(recipes, name)(*given, IMAGE_WH)[0], *theirs)


def test_tiles(recipes):
    heads = np.float32([[[620, 120, 40, 40, 0.9]], [[138, 120, 100, 40, 0.8]]]).transpose(0, 2, 1)
    assert recipes.tiled_yolo(heads, [(0, 0), (512, 0)]).boxes.tolist() == [[600, 100, 700, 140]]
