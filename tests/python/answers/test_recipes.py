"""The recipes of docs/recipes.md, on models with random weights, against their own libraries' post-processing."""

import builtins
import re
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import naive_masks
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import winnow_ops

pytestmark = [
    pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning"),
    pytest.mark.usefixtures("folder_with_photo"),
]

PAGE = (Path(__file__).resolve().parents[3] / "docs/recipes.md").read_text(encoding="utf-8")
IMAGE_WH = (427, 333)  # Its letterbox rounds a side.


@pytest.fixture
def folder_with_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = pytest.importorskip("PIL.Image").fromarray(photo()[..., ::-1])
    image.save("street.jpg", "PNG")  # Lossless, whatever its name


def recipe(heading):
    """The first program under a heading."""
    return re.search(rf"^#+ {heading}\n.*?^```py\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


def run_program(code, **modules):
    """Runs code whose imports find `modules` first, and gives its variables."""

    def find(name, *arguments):
        return modules.get(name) or __import__(name, *arguments)

    names = {"__builtins__": {**vars(builtins), "__import__": find}}
    exec(code, names)
    return SimpleNamespace(**names)


def run_yolo_recipe(api, outputs, export):
    """Runs the recipe for an export, which is "Detect", "Segment" or a row of the table, on a network's outputs."""
    code = recipe("Masks from a YOLO segment head" if export == "Segment" else "Boxes from a YOLO head")
    if export not in ("Detect", "Segment"):
        arguments = re.search(rf"^\| {export} \|.*\| `(.*)` \|$", PAGE, re.MULTILINE)[1]
        code = re.sub(r"\.detect\(.*", f".detect({arguments})", code)
    runtime = mock.Mock(**{"InferenceSession.return_value.run.return_value": outputs})
    letterbox = run_program(recipe("By model").replace("side=640", "side=320"))
    return run_program(code, winnow_ops=api, onnxruntime=runtime, letterbox=letterbox)


def call_made_by(code):
    """Runs a recipe on torch tensors, and gives the arguments of its `detect`, with NumPy arrays for the tensors."""
    spy = mock.Mock(wraps=winnow_ops)
    run_program(code, winnow_ops=spy)
    (head, layout), options = spy.detect.call_args
    arrays = {name: value.detach().numpy() for name, value in options.items() if hasattr(value, "detach")}
    return {"head": head.detach().numpy(), "layout": layout, **options, **arrays}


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
    """The network's input, its outputs, the maps before its decoder, and what `predict` makes of those outputs."""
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
        outputs = [each.numpy().copy() for each in (output if isinstance(output, tuple) else [output])]
        predictor.model.end2end = bool(inside)
        (result,) = predictor.postprocess(output, pixels, [photo()])
    return SimpleNamespace(pixels=pixels.numpy(), outputs=outputs, maps=maps, result=result.cpu().numpy())


def whole_mask(mask):
    if isinstance(mask, dict):
        return naive_masks.from_rle(mask)
    x, y, pixels = mask
    whole = np.zeros(IMAGE_WH[::-1], np.uint8)
    whole[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    return whole


@pytest.mark.parametrize(
    ("name", "inside", "export"),
    [
        ("yolov8n", "", "Detect"),
        ("yolo26n", "", "Detect"),
        ("yolo11n-pose", "", "Pose"),
        ("yolo11n-seg", "", "Segment"),
        ("yolov8n", "nms", "Detect rows"),
        ("yolo26n", "rows", "Detect rows"),
        ("yolo11n-pose", "nms", "Pose rows"),
        ("yolo26n-pose", "rows", "Pose rows"),
        ("yolo11n-seg", "nms", "Segment rows"),
    ],
)
def test_ultralytics(api, torch, ultralytics_package, once, name, inside, export):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, name, inside))
    program = run_yolo_recipe(api, run.outputs, export)
    assert_allclose(program.pixels, run.pixels, atol=1e-6)
    found, theirs = program.found, run.result.boxes
    if "Segment" in export:  # It drops a detection whose mask is empty.
        has_mask = np.isin(found.scores, theirs.conf)
        masks = np.uint8([whole_mask(each) for each in found.masks])[has_mask]
        found = SimpleNamespace(**{key: getattr(found, key)[has_mask] for key in ("boxes", "scores", "classes")})
    order = assert_agrees(found, theirs.xyxy, theirs.conf, theirs.cls)
    if "Segment" in export:
        assert (masks[order] != run.result.masks.data).sum() < 0.05 * masks.sum()
    if "Pose" in export:
        assert_allclose(found.keypoints[order], run.result.keypoints.data, rtol=1e-5, atol=2e-3)
    if export == "Detect":
        assert_agrees(run_yolo_recipe(api, run.maps, "Stride maps").found, theirs.xyxy, theirs.conf, theirs.cls)


@pytest.mark.parametrize(("name", "inside"), [("yolo11n-obb", ""), ("yolo11n-obb", "nms"), ("yolo26n-obb", "rows")])
def test_ultralytics_rotated(api, torch, ultralytics_package, once, name, inside):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, name, inside))
    found = run_yolo_recipe(api, run.outputs, "OBB rows" if inside else "OBB").found
    theirs = run.result.obb
    if not inside:  # Its overlap is greater than the true one, so it keeps fewer.
        is_theirs = np.isin(found.scores, theirs.conf)
        found = SimpleNamespace(**{key: getattr(found, key)[is_theirs] for key in ("boxes", "scores", "classes")})
    assert_agrees(found, theirs.xywhr, theirs.conf, theirs.cls)


def test_ultralytics_rtdetr(api, torch, ultralytics_package, once):
    run = once(lambda: run_ultralytics(torch, ultralytics_package, "rtdetr-l", "rows"))
    theirs = run.result.boxes
    assert_agrees(run_yolo_recipe(api, run.outputs, "RT-DETR").found, theirs.xyxy, theirs.conf, theirs.cls)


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
    pixels = processor(photo()[..., ::-1].copy(), return_tensors="pt")
    calibrate(torch, model, lambda: model(**pixels))
    logits = model(**pixels).logits[0]
    classifier.bias -= logits.mean(0)  # So that no one class wins everywhere.
    for each in classifier.weight, classifier.bias:
        each *= 2 / logits.std(0).mean()
    outputs = model(**pixels)
    (theirs,) = processor.post_process_object_detection(outputs, 0.5, [IMAGE_WH[::-1]])
    for each in model, processor:
        each.save_pretrained("facebook/detr-resnet-50")  # A folder of that name comes before the hub.
    call = call_made_by(recipe("DETR and RT-DETR").replace('"detr"', repr(name)))
    return call, [theirs[key].numpy() for key in ("boxes", "scores", "labels")]


@pytest.mark.parametrize("name", ["detr", "rtdetr"])
def test_transformers(api, torch, once, name):
    call, theirs = once(lambda: run_transformers(torch, name))
    assert_agrees(api.detect(**call)[0], *theirs)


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
    image = torch.from_numpy(photo()).permute(2, 0, 1).flip(0) / 255
    seen = {}
    model.anchor_generator.register_forward_hook(
        lambda _, given, anchors: seen.update(images=given[0], anchors=anchors)
    )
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
    code = recipe("SSD and RetinaNet")
    if name == "retinanet":
        code = re.sub(r"(?m)^name = .*", 'name = "retinanet_resnet50_fpn"', code)
    with mock.patch("torchvision.models.get_model", return_value=model):
        return call_made_by(code), [theirs[key].numpy() for key in ("boxes", "scores", "labels")]


@pytest.mark.parametrize("name", ["ssd", "retinanet"])
def test_torchvision(api, torch, once, name):
    call, theirs = once(lambda: run_torchvision(torch, name))
    assert_agrees(api.detect(**call)[0], *theirs)
