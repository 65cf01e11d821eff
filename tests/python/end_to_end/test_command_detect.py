"""winnow detect: each flag reaches the server, and the Python client is the judge of what comes back."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest

# Anchors 0 and 1 see one object, of class 1.
HEAD = np.float32([[50, 50, 20, 20, 0.1, 0.9], [51, 50, 20, 20, 0.1, 0.8], [200, 100, 40, 20, 0.5, 0.2]]).T


def random_head(images, channels, anchors=60):
    """[images, anchors, channels]: boxes that overlap, then numbers in [0, 1)."""
    random = np.random.default_rng(0)
    head = random.random((images, anchors, channels), np.float32)
    head[..., :4] = head[..., :4] * 10 + [30, 30, 40, 40]
    return head


def assert_same(reply, expected):
    assert len(reply["images"]) == len(expected)
    for image, found in zip(reply["images"], expected):
        assert len(found.scores) > 0
        for name in ("boxes", "scores", "classes", "indices") + (() if found.extras is None else ("extras",)):
            wanted = getattr(found, name)
            np.testing.assert_array_equal(np.array(image[name], wanted.dtype), wanted)
        assert (image["truncated"], image["dropped"]) == (found.truncated, found.dropped)


def test_a_head_without_its_batch_axis_is_one_image(command):
    *lines, summary = command.output("detect", HEAD, "--layout yolov8").splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "image anchor x1 y1 x2 y2 score class",
        "0 0 40 40 60 60 0.9 1",
        "0 2 180 90 220 110 0.5 0",
    ]
    assert summary.startswith("Found 2 objects")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (HEAD.tobytes(), "--shape 1,6,-1"),
        (np.float16(HEAD).tobytes(), "--shape 6,3 --dtype float16"),
        (HEAD.astype(">f4"), ""),
        ("\n".join(",".join(map(str, row)) for row in HEAD.T), "--channels-last"),
    ],
    ids=["raw", "raw float16", "big-endian", "CSV"],
)
def test_it_reads(command, content, flags):
    assert command.json("detect", content, f"--layout yolov8 {flags}")["images"][0]["indices"] == [0, 2]


@pytest.mark.parametrize(
    ("layout", "flags", "keywords"),
    [
        ("yolov8", "--channels-last", {"channels_last": True}),
        ("yolov8_obb", "--channels-last --iou 0.6", {"channels_last": True, "iou_threshold": 0.6}),
        ("yolov5", "--multi-label --score-threshold 0.4", {"multi_label": True, "score_threshold": 0.4}),
        ("yolov5", "--class-agnostic --max-output 2", {"class_agnostic": True, "max_output": 2}),
        ("yolov5", "--class-count 2 --extras", {"class_count": 2, "return_extras": True}),
        ("yolov5", "--no-suppress --max-per-class 4", {"suppress": False, "max_per_class": 4}),
        ("yolov5", "--method soft_gaussian --sigma 0.3", {"method": "soft_gaussian", "sigma": 0.3}),
        ("yolov5", "--method merge_weighted --metric ios", {"method": "merge_weighted", "metric": "ios"}),
        ("yolov5", "--normalized --network-size 4x2", {"normalized": True, "network_wh": (4, 2)}),
        ("yolov5", "--network-size 96 --image-size 200x100", {"network_wh": (96, 96), "image_wh": (200, 100)}),
        (
            "yolov5",
            "--network-size 96x64 --image-size 200x100 --image-size 50x70 --resize stretch",
            {"network_wh": (96, 64), "image_wh": [(200, 100), (50, 70)], "resize": "stretch"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::winnow.InputWarning")
def test_flags(command, client, layout, flags, keywords):
    head = random_head(2, 8)
    assert_same(command.json("detect", head, f"--layout {layout} {flags}"), client.detect(head, layout, **keywords))


def test_thresholds_of_one_class(command):
    found = command.json("detect", HEAD, "--layout yolov8 --class-iou 1=0.95 --class-score-threshold 0=0.6")
    assert found["images"][0]["indices"] == [0, 1]


def test_end_to_end_suppresses_only_when_told(command):
    head = np.float32([[0, 0, 10, 10, 0.9, 3], [0, 0, 10, 9, 0.8, 3]]).T
    flags = "--layout end_to_end --channels-first"
    assert command.json("detect", head, flags)["images"][0]["indices"] == [0, 1]
    assert command.json("detect", head, flags + " --suppress")["images"][0]["indices"] == [0]


@pytest.mark.parametrize("limit", [("--max-frames-per-call", "2"), ("--max-message-bytes", "6000")])
def test_many_images_are_split_over_calls(command, client, start_server, tmp_path, limit):
    boxes, logits = np.split(random_head(5, 7), [4], axis=2)
    (tmp_path / "logits").write_bytes(logits.tobytes())
    sizes = [(100 + 10 * image, 80) for image in range(5)]
    flags = (
        f"--layout boxes_scores --scores {tmp_path}/logits --scores-shape 5,60,3 --box-format cxcywh --network-size 96 "
        "--activation softmax --background-class -1 " + " ".join(f"--image-size {w}x{h}" for w, h in sizes)
    )
    keywords = {"box_format": "cxcywh", "activation": "softmax", "background_class": -1, "network_wh": (96, 96)}
    command.target = start_server(*limit).target
    expected = client.detect(boxes, "boxes_scores", scores=logits, image_wh=sizes, **keywords)
    assert_same(command.json("detect", boxes, flags), expected)

    boxes[3, :, 0] = np.nan
    assert "image 3: anchor" in command.refusal("detect", boxes, flags)


def test_a_reply_that_would_be_too_large_is_split_too(command, client, start_server):
    head = random_head(8, 20, anchors=10)
    expected = client.detect(head, "yolov5", multi_label=True, suppress=False, score_threshold=0)
    command.target = start_server("--max-message-bytes", "16000").target
    flags = "--layout yolov5 --multi-label --no-suppress --score-threshold 0"
    assert_same(command.json("detect", head, flags), expected)


def test_its_csv_is_what_nms_reads(command):
    written = command.output("detect", HEAD, "--layout yolov8 --no-suppress -o -")
    assert [row["anchor"] for row in csv.DictReader(io.StringIO(written))] == ["0", "1", "2"]
    assert command.json("nms", written)["indices"] == [0, 2]


def test_svg(command):
    picture = ElementTree.fromstring(command.output("detect", HEAD, "--layout yolov8 --svg -"))
    titles = [title.text for title in picture.iter("{http://www.w3.org/2000/svg}title")]
    assert titles == ["anchor 0: class 1, 0.9", "anchor 2: class 0, 0.5"]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (HEAD.ravel(), "--layout yolov8", "three axes"),
        (np.zeros((0, 6, 3), np.float32), "--layout yolov8", "holds nothing"),
        (HEAD, "--layout yolov5", "[B, N, 5+C]"),
        (np.zeros((2000, 84), np.float32), "--layout yolov8", "give --channels-last"),
        (HEAD, "--layout yolov8 --image-size 9x9", "--network-size"),
        (HEAD, "--layout yolov8 --network-size 9 --image-size 9x9 --image-size 8x8", "given 2 times"),
        (HEAD, "--layout yolov8 --class-iou cat=0.5", "'cat'"),
        (HEAD, "--layout yolov8 --svg - --svg-image 1", "--svg-image"),
        (HEAD, "--layout yolov8 --shape 6,3", "its own shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(command, content, flags, cause):
    assert cause in command.refusal("detect", content, flags)


def test_the_load_generator_reads_the_same_files(run, server, repo_root, tmp_path):
    (tmp_path / "head").write_bytes(HEAD.tobytes())
    load = ["--calls", 8, "--warmup", 0, "--duration", 60, "--json", "--server", server.target]
    for files, kept_per_call in [
        (["--file", tmp_path / "head", "--layout", "yolov8", "--shape", "6,3"], 2),
        (["--file", repo_root / "examples/results.json", "--frames-per-call", 2], 3),
    ]:
        done = run("winnow-loadgen", *files, *load)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert (report["ok"], report["kept_boxes"]) == (8, 8 * kept_per_call)
