"""Instance masks, against a naive reference, pycocotools and Ultralytics."""

import naive_masks
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import winnow
import winnow_ops

pytestmark = pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning")

NETWORK = (96, 64)
# Within the image, across and beyond each edge, empty, of about a pixel, and over all of it.
BOXES = [
    [20, 20, 60, 50],
    [-9, -9, 30, 30],
    [70, 40, 120, 90],
    [200, 0, 220, 9],
    [40, 30, 40, 50],
    [50, 32, 50.9, 32.9],
    [-5, -5, 101, 69],
]


def segment_rows(images, boxes=BOXES, count=5, cells=(16, 24), seed=0):
    """Rows of finished detections with their coefficients, and prototypes."""
    random = np.random.default_rng(seed)
    rows = np.column_stack([boxes, np.linspace(0.9, 0.5, len(boxes)), np.zeros(len(boxes))])
    rows = np.dstack([np.tile(rows, (images, 1, 1)), random.normal(size=(images, len(boxes), count))])
    return np.float32(rows), np.float32(random.normal(size=(images, count, *cells)))


def dense_masks(api, *arguments, **options):
    """Of each image: its detections, and their masks, which all formats must agree on."""
    found = api.detect(*arguments, **options)
    dense = [np.uint8([naive_masks.from_rle(mask) for mask in each.masks]) for each in found]
    for masks, each in zip(dense, api.detect(*arguments, masks="crops", **options)):
        assert_array_equal([naive_masks.from_crop(crop, masks.shape[:0:-1]) for crop in each.masks], masks)
    for masks, each in zip(dense, [] if api.is_remote else api.detect(*arguments, masks="dense", **options)):
        assert_array_equal(each.masks, masks, strict=True)
    return list(zip(found, dense))


def assert_right(found, masks, rows, prototypes, image_wh, transform):
    assert masks.shape == (len(rows), *image_wh[::-1])
    for mask, box, anchor in zip(masks, found.boxes.tolist(), found.indices):
        columns, lines, logits = naive_masks.logits_in_box(
            prototypes, rows[anchor, 6:], box, NETWORK, image_wh, transform
        )
        inside = mask[np.ix_(lines, columns)]
        assert inside.sum() == mask.sum()
        assert (np.abs(logits[inside != (logits > 0)]) < 1e-4).all()


@pytest.mark.parametrize("clip", [True, False])
@pytest.mark.parametrize("resize", ["letterbox", "ultralytics", "top_left", "stretch"])
@pytest.mark.parametrize("image_wh", [(96, 64), (288, 162), (101, 333), (7, 5), (1, 1), (1000, 3), (64, 64)], ids=str)
def test_against_the_reference(api, image_wh, resize, clip):
    rows, prototypes = segment_rows(2)
    options = {"network_wh": NETWORK, "image_wh": image_wh, "resize": resize, "clip": clip}
    for image, (found, masks) in enumerate(dense_masks(api, rows, "end_to_end", prototypes=prototypes, **options)):
        assert_right(
            found, masks, rows[image], prototypes[image], image_wh, naive_masks.placement(NETWORK, image_wh, resize)
        )


def test_each_image_has_its_own_size_and_transform(api):
    rows, prototypes = segment_rows(3, cells=(11, 16))
    sizes, transforms = [(50, 90), (200, 100), (30, 30)], [(1, 0.5, 20, 7.5), (0.75, 1, -20, -9), (1, 1, 500, 0)]
    options = {"network_wh": NETWORK, "image_wh": sizes, "transforms": transforms}
    for image, (found, masks) in enumerate(dense_masks(api, rows, "end_to_end", prototypes=prototypes, **options)):
        assert_right(found, masks, rows[image], prototypes[image], sizes[image], transforms[image])


def test_without_an_image_size_the_image_is_the_networks_input(api):
    rows, prototypes = segment_rows(1)
    ((found, masks),) = dense_masks(api, rows, "end_to_end", prototypes=prototypes, network_wh=NETWORK)
    assert_right(found, masks, rows[0], prototypes[0], NETWORK, (1, 1, 0, 0))
    assert 0.3 < masks[-1].mean() < 0.7


def test_full_and_empty_masks_and_the_string_of_a_known_one(api):
    rows = np.float32(
        [[[4, 2, 6, 5, 0.9, 0, 1], [0, 0, 10, 10, 0.8, 0, 1], [0, 0, 10, 10, 0.7, 0, -1], [0, 0, 9, 9, 0.6, 0, np.nan]]]
    )
    (found,) = api.detect(rows, "end_to_end", prototypes=np.ones((1, 1, 2, 2), "f"), network_wh=(10, 10))
    assert found.masks[0] == {"size": [10, 10], "counts": "Z1370V1"}
    assert [naive_masks.runs_of(mask) for mask in found.masks[1:]] == [[0, 100], [100], [100]]


def test_a_very_large_image_costs_only_its_boxes(api):
    side = 1_000_000
    rows = np.float32([[[32, 32, 32 + 2**-8, 32 + 2**-9, 0.9, 0, 1]]])
    options = {"prototypes": np.ones((1, 1, 16, 16), "f"), "network_wh": (64, 64), "image_wh": (side, side)}
    ((x, y, pixels),) = api.detect(rows, "end_to_end", masks="crops", **options)[0].masks
    assert (x, y, pixels.shape, pixels.all()) == (side // 2, side // 2, (31, 62), True)
    runs = naive_masks.runs_of(api.detect(rows, "end_to_end", **options)[0].masks[0])
    assert (runs[0], set(runs[1::2]), len(runs), sum(runs)) == (x * side + y, {31}, 125, side**2)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8"])
def test_other_types_and_orders_give_the_masks_of_their_numbers(api, dtype, channels_last):
    rows, prototypes = segment_rows(2)
    steps, zero = np.round(prototypes * 16), 100 * (dtype == "uint8")
    options = {"network_wh": NETWORK, "image_wh": (150, 100)}
    expected = api.detect(rows, "end_to_end", prototypes=steps / 16, **options)
    given = (steps + zero if "int" in dtype else steps / 16).astype(dtype)
    options.update(prototypes_channels_last=channels_last, quantization=(1 / 16, zero) if "int" in dtype else None)
    found = api.detect(rows, "end_to_end", prototypes=np.moveaxis(given, 1, -1) if channels_last else given, **options)
    assert [each.masks for each in found] == [each.masks for each in expected]


def test_prototypes_imply_the_class_count_of_a_head_that_is_sifted(api):
    rows, prototypes = segment_rows(2, count=32)
    head = np.zeros((2, 4 + 3 + 32 + 2, 2100), np.float32)
    head[:, :4, 1000], head[:, 6, 1000], head[:, 7:39, 1000] = [40, 35, 40, 30], 0.9, rows[:, 0, 6:]
    options = {"prototypes": np.int8(prototypes * 20), "quantization": (0.05, 0), "network_wh": NETWORK}
    found = api.detect(head, "yolov8", keypoint_shape=(1, 2), **options)
    assert [(each.classes.tolist(), each.indices.tolist()) for each in found] == [([2], [1000])] * 2
    assert [each.masks for each in found] == [each.masks for each in api.detect(rows[:, :1], "end_to_end", **options)]
    assert [each.masks for each in api.detect(head, "yolov8", score_threshold=9, **options)] == [[], []]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Its own, about NumPy.
def test_pycocotools_reads_and_writes_the_same_strings(api):
    coco = pytest.importorskip("pycocotools.mask")
    rows, prototypes = segment_rows(1)
    for image_wh in (1920, 1080), (97, 64), (3, 200):
        options = {"prototypes": prototypes, "network_wh": NETWORK, "image_wh": image_wh, "resize": "stretch"}
        ((found, masks),) = dense_masks(api, rows, "end_to_end", **options)
        assert_array_equal(coco.decode(found.masks).transpose(2, 0, 1), masks)
        encoded = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0)))
        assert [each["counts"].decode() for each in encoded] == [each["counts"] for each in found.masks]


@pytest.mark.parametrize(
    "image_wh", [None, (1280, 720), (1920, 1080), (640, 480), (810, 1080), (333, 1000), (640, 427)], ids=str
)
def test_against_ultralytics(api, torch, ultralytics_package, image_wh):
    from ultralytics.utils import ops

    rows, _ = segment_rows(1, [[250, 200, 390, 330], [215, 150, 420, 490], [0, 0, 640, 640]], count=32)
    coarse = torch.from_numpy(np.random.default_rng(0).normal(size=(1, 32, 12, 12))).float()
    prototypes = torch.nn.functional.interpolate(coarse, (160, 160), mode="bicubic")[0]
    options = {"network_wh": (640, 640), "image_wh": image_wh, "resize": "ultralytics"}
    ((found, masks),) = dense_masks(api, rows, "end_to_end", prototypes=prototypes[None].numpy(), **options)
    given = prototypes, torch.from_numpy(rows[0, :, 6:]), torch.from_numpy(found.boxes)
    theirs = (
        ops.process_mask_native(*given, image_wh[::-1]) if image_wh else ops.process_mask(*given, (640, 640), True)
    ).numpy()
    if image_wh in [(333, 1000), (640, 427)]:  # It resizes these twice.
        assert ((masks & theirs).sum((1, 2)) / (masks | theirs).sum((1, 2))).min() > 0.995
        return
    size = image_wh or (640, 640)
    for mask, other, box, row in zip(masks, theirs, found.boxes.tolist(), rows[0]):
        transform = naive_masks.placement((640, 640), size, "ultralytics")
        columns, lines, logits = naive_masks.logits_in_box(
            prototypes.numpy(), row[6:], box, (640, 640), size, transform
        )
        differs = (mask != other)[np.ix_(lines, columns)]
        assert differs.sum() == (mask != other).sum()
        assert (np.abs(logits[differs]) < 1e-3).all()


ROWS, PROTOTYPES = segment_rows(1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prototypes": PROTOTYPES[0]}, "prototypes has shape [5, 16, 24], but must be [1, M, rows, columns]"),
        ({"prototypes": PROTOTYPES[[0, 0]]}, "but must be [1, M, rows, columns]"),
        ({"prototypes": PROTOTYPES[:, :4]}, "needs [B, N, 6+4]"),
        ({"prototypes": PROTOTYPES[:, [0] * 6]}, "needs [B, N, 6+6]"),
        ({"prototypes": np.moveaxis(PROTOTYPES, 1, -1)}, "check prototypes_channels_last"),
        ({"network_wh": (640, 64)}, "whose maps of 24 x 16 must have the proportions of the network, 640 x 64"),
        ({"prototypes": None}, "for masks give prototypes"),
        ({"prototypes": np.int8(PROTOTYPES)}, "prototypes: the dtype is int8, but quantization is not set"),
        ({"prototypes": None, "masks": "rle"}, "masks needs prototypes"),
        ({"masks": "polygons"}, "choose from rle, crops, dense"),
        ({"network_wh": None}, "masks need the network's size"),
        ({"transforms": (1, 1, 0, 0)}, "need the image sizes"),
        ({"box_format": "cxcywha"}, "rotated"),
    ],
)
def test_refusals(api, options, words):
    assert words in api.refusal(
        "detect", ROWS, "end_to_end", **{"prototypes": PROTOTYPES, "network_wh": NETWORK, **options}
    )


def test_outputs_in_one_list_are_told_to_go_apart(client):
    outputs = [np.zeros((1, 7, 9), np.float32), np.zeros((1, 2, 4, 4), np.float32)]
    for functions, package in (client, winnow), (winnow_ops, winnow_ops):
        with pytest.raises(package.Error, match="separate arguments, such as head and prototypes"):
            functions.detect(outputs, "yolov8")


def test_dense_masks_that_nothing_could_hold_are_refused(api):
    with pytest.raises(api.Error, match="rle or crops"):
        api.detect(
            ROWS[:, [4, 4]],
            "end_to_end",
            prototypes=PROTOTYPES,
            network_wh=NETWORK,
            image_wh=(2**20, 2**20),
            suppress=False,
            masks="dense",
        )


def test_a_head_that_could_be_sifted_is_refused_by_its_own_shape(api):
    options = {"prototypes": PROTOTYPES, "network_wh": NETWORK, "return_extras": True}
    assert "[1, 3000, 13]" in api.refusal("detect", np.zeros((1, 3000, 13), np.float32), "end_to_end", **options)


def test_a_scene_has_no_masks(api):
    options = {"prototypes": PROTOTYPES, "network_wh": NETWORK, "tile_offsets": [(0, 0)]}
    assert "a scene has no masks" in api.refusal("detect_scene", ROWS, "end_to_end", **options)
