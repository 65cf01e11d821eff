"""winnow detect on undecoded, quantized and tiled heads, with the Python client as the judge; and warnings."""

import csv
import io
import json

import numpy as np
import pytest

import winnow

RANDOM = np.random.default_rng(0)
BOXES, SCORES = (np.float32(RANDOM.random((3, 20, channels))) for channels in (4, 3))
BOX_MAPS, CLASS_MAPS = ([np.int8(RANDOM.integers(0, 99, (3, n, side, side))) for side in (4, 2)] for n in (8, 3))
ROWS = np.float32([[1, 0, 0, 9, 9, 2, 0.9], [0, 5, 5, 9, 9, 1, 0.8]])


@pytest.fixture
def detect(command, run, tmp_path):
    """Runs the command. An array among its arguments is saved, and stands for its file."""

    def run_detect(*arguments):
        words = []
        for index, each in enumerate(arguments):
            if isinstance(each, np.ndarray):
                np.save(tmp_path / f"{index}.npy", each)
            words += each.split() if isinstance(each, str) else [tmp_path / f"{index}.npy"]
        return run("winnow", "detect", *words, "--server", command.target)

    return run_detect


@pytest.mark.parametrize(
    ("arguments", "head", "options"),
    [
        (
            [BOXES, "--scores", SCORES, "--image-size 99x50 --no-multi-label --box-format xywh --no-clip"],
            BOXES,
            {
                "layout": "rtdetr",
                "scores": SCORES,
                "image_wh": (99, 50),
                "multi_label": False,
                "box_format": "xywh",
                "clip": False,
            },
        ),
        (
            [BOXES, "--scores", SCORES, "--priors", BOXES[0], "--delta-weights 9,9,5,5 --only-classes 0,2"],
            BOXES,
            {
                "layout": "priors",
                "scores": SCORES,
                "priors": BOXES[0],
                "delta_weights": (9, 9, 5, 5),
                "only_classes": [0, 2],
            },
        ),
        (
            [*BOX_MAPS, "--scores", CLASS_MAPS[0], "--scores", CLASS_MAPS[1], "--quantization 0.01,-1 --strides 4,8"],
            BOX_MAPS,
            {"layout": "yolov8_strides", "scores": CLASS_MAPS, "quantization": (0.01, -1), "strides": (4, 8)},
        ),
        (
            [ROWS, "--transform 2,2,0,1 --transform 0.5,1,-3,0"],
            ROWS,
            {"layout": "yolov7_end_to_end", "transforms": [(2, 2, 0, 1), (0.5, 1, -3, 0)]},
        ),
        (
            [
                np.dstack([BOXES, SCORES]),
                "--channels-last --keypoint-shape 1,2 --tile-offset 0,0 --tile-offset 0.5,0",
                "--tile-offset 9,9 --merge-metric ios --merge-iou 0.3",
            ],
            np.dstack([BOXES, SCORES]),
            {
                "layout": "yolov8",
                "channels_last": True,
                "keypoint_shape": (1, 2),
                "tile_offsets": [(0, 0), (0.5, 0), (9, 9)],
                "merge": {"metric": "ios", "iou_threshold": 0.3},
            },
        ),
    ],
    ids=["rtdetr", "priors", "maps", "one list", "scene"],
)
def test_the_flags_give_what_the_keywords_do(detect, command, arguments, head, options):
    done = detect(*arguments, f"--layout {options['layout']} --json")
    assert (done.returncode, done.stderr) == (0, "")
    with winnow.Client(command.target) as client:
        expected = [client.detect_scene(head, **options)] if "merge" in options else client.detect(head, **options)
    images = json.loads(done.stdout)["images"]
    assert len(images) == len(expected)
    for image, found in zip(images, expected):
        assert len(found.scores) > 0
        for name in "boxes", "scores", "classes", "indices", "keypoints", "tiles":
            wanted = getattr(found, name)
            np.testing.assert_array_equal(None if name not in image else np.array(image[name], wanted.dtype), wanted)


def test_a_table_has_tiles_and_keypoints(detect):
    rows = np.float32([[[0] * 9], [[0, 0, 9, 9, 0.9, 2, 3, 4, 0.5]]])
    done = detect(rows, "--layout end_to_end --keypoint-shape 1,3 --tile-offset 0,0 --tile-offset 100,0 -o -")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert [row[name] for name in ("tile", "x1", "keypoint0_x", "keypoint0_y", "keypoint0_v")] == [
        "1",
        "100",
        "103",
        "4",
        "0.5",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([CLASS_MAPS[0][0], "--layout yolov8"], 1, "the dtype is int8, but --quantization is not set"),
        ([BOXES, "--layout yolov8 --quantization 0.1"], 2, "is not SCALE,ZERO_POINT"),
        ([BOXES, BOXES, "--layout yolov8"], 2, "only yolov8_strides takes several files"),
        ([*BOX_MAPS, "--layout yolov8_strides"], 2, "once for each map"),
        ([BOXES, "--layout yolov8 --merge-iou 0.3"], 2, "requires --tile-offset"),
        ([ROWS, "--layout yolov7_end_to_end"], 1, "anchor 0: the row's first number is not that of an image"),
    ],
)
def test_refusals(detect, arguments, status, words):
    done = detect(*arguments)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_a_warning_is_printed_once_in_terms_of_flags_and_is_counted(run, serve, tmp_path):
    server = serve()
    idle = server.scrape()
    np.save(tmp_path / "head.npy", np.float32([[[9], [9], [4], [4], [0.9], [1.7]]] * 2))
    done = run("winnow", "detect", tmp_path / "head.npy", "--layout", "yolov8", "--json", "--server", server.target)
    assert (done.returncode, len(json.loads(done.stdout)["images"])) == (0, 2)
    (line,) = done.stderr.splitlines()
    assert line.startswith("warning: ")
    assert "set --class-count" in line
    assert server.scrape().gain(idle, "input_warnings_total", kind="extra_columns") == 2


def test_nms_warns_too(command):
    done = command.run("nms", "cx,cy,w,h,angle,score\n100,100,100,20,30,0.9\n", "--angle-unit radians")
    assert (done.returncode, "probably degrees" in done.stderr) == (0, True), done.stderr


def test_a_list_with_no_rows_is_an_image_with_no_objects(detect):
    done = detect(ROWS[:0], "--layout yolov7_end_to_end")
    assert (done.returncode, "Found 0 objects" in done.stdout) == (0, True), done.stderr


def test_masks_as_coco_results(detect, command, tmp_path):
    head = np.float32(np.concatenate([BOXES * 30 + 10, SCORES, SCORES - 0.5], 2).transpose(0, 2, 1))
    prototypes = np.float32(RANDOM.normal(size=(3, 3, 16, 16)))
    given = head, "--layout yolov8 --network-size 64 --image-size 100x80 --prototypes", prototypes
    done = detect(*given, f"--image-id 7 --image-id 8 --image-id door --json -o {tmp_path / 'results.json'}")
    assert (done.returncode, done.stderr) == (0, "")
    with winnow.Client(command.target) as client:
        expected = client.detect(head, "yolov8", prototypes=prototypes, network_wh=(64, 64), image_wh=(100, 80))
    assert [image["masks"] for image in json.loads(done.stdout)["images"]] == [found.masks for found in expected]
    results = json.loads((tmp_path / "results.json").read_text())
    assert [(each["image_id"], each["category_id"], each["segmentation"]) for each in results] == [
        (name, label, mask)
        for name, found in zip([7, 8, "door"], expected)
        for label, mask in zip(found.classes, found.masks)
    ]
    x1, y1, x2, y2 = expected[0].boxes[0]
    assert np.float32(results[0]["bbox"]).tolist() == [x1, y1, x2 - x1, y2 - y1]
    assert "a table has no room for masks" in detect(*given).stderr
    assert "the proportions of the network" in detect(*given[:2], prototypes[:, :, :5], "--json").stderr
    assert "check --prototypes-channels-last" in detect(*given[:2], np.moveaxis(prototypes, 1, -1), "--json").stderr
