"""The winnow command's flags and exit statuses."""

import json
import socket

import numpy as np
import pytest

# Row 1 overlaps row 0 by 9/11.
CSV = "0,0,10,10,9\n1,0,11,10,8\n50,50,60,60,7\n"


@pytest.mark.parametrize(
    ("flags", "kept", "truncated"),
    [
        ("--iou 0.9", [0, 1, 2], False),
        ("--score-threshold 7", [0], False),
        ("--max-output 1", [0], True),
        ("--max-candidates 2", [0], True),
        ("--max-per-class 1", [0], True),
        ("--box-format xywh --iou 0.8", [0, 1, 2], False),
    ],
)
def test_nms_options(command, flags, kept, truncated):
    reply = command.json("nms", CSV, flags)
    assert (reply["indices"], reply["truncated"]) == (kept, truncated)


@pytest.mark.parametrize(("invalid", "kept", "dropped"), [("drop", [0, 2], 1), ("repair", [0, 2, 3], 0)])
def test_nms_of_invalid_rows(command, invalid, kept, dropped):
    reply = command.json("nms", CSV + "99,99,90,90,1\n", f"--invalid {invalid}")
    assert (reply["indices"], reply["dropped"]) == (kept, dropped)


def test_thresholds_of_one_class(command):
    rows = "".join(f"{row},{label}\n" for label in ("cat", "7.0", "dog") for row in CSV.split())
    reply = command.json("nms", rows, "--class-iou cat=0.9 --class-score-threshold 7=8,cat=7")
    assert sorted(reply["indices"]) == [0, 1, 3, 6, 8]


def test_tiles_merge_at_their_seam(command):
    rows = "x1,y1,x2,y2,score,tile_x,tile_y\n90,10,100,30,0.6,0,0\n12,10,50,30,0.9,80,0\n"
    assert command.json("nms", rows)["indices"] == [1, 0]
    reply = command.json("nms", rows, "--metric ios --method merge_union")
    assert (reply["indices"], reply["boxes"], reply["scores"]) == ([1], [[90, 10, 130, 30]], [0.9])


def test_soft_nms_gives_the_lowered_scores(command):
    reply = command.json("nms", CSV, "--method soft_gaussian --sigma 0.3")
    assert reply["indices"] == [0, 2, 1]
    assert reply["scores"] == pytest.approx([9, 7, 8 * np.exp(-((9 / 11) ** 2) / 0.3)], rel=1e-5)


@pytest.mark.parametrize(
    ("header", "quarter_turn", "flags"),
    [
        ("cx,cy,w,h,angle,score", "1.5707964", ""),
        ("cx,cy,w,h,Angle (deg),score", "90", ""),
        ("x,y,w,h,theta,score", "90", "--box-format cxcywha --angle-unit degrees"),
        ("", "1.5707964", "--box-format cxcywha"),
    ],
)
def test_rotated_boxes(command, header, quarter_turn, flags):
    """Row 1 crosses row 0, and row 2 is row 0 respelled."""
    rows = f"{header}\n0,0,40,4,0,9\n0,0,40,4,{quarter_turn},8\n0,0,4,40,{quarter_turn},7\n"
    lines = command.output("nms", rows, flags).splitlines()
    assert [line.split() for line in lines[1:-1]] == [
        ["0", "0", "0", "40", "4", "0", "9"],
        ["1", "0", "0", "40", "4", quarter_turn, "8"],
    ]


@pytest.mark.parametrize("limit", [("--max-frames-per-call", "3"), ("--max-message-bytes", "4000")])
def test_many_images_are_split_over_calls(command, client, start_server, scene, limit):
    boxes, scores, classes = scene(0, 200)
    images = np.arange(200) % 10
    rows = np.column_stack([boxes, scores, classes, images])
    command.target = start_server(*limit).target
    flags = "--column image=7 --iou 0.1"
    for image, reply in zip(range(10), command.json("nms", rows, flags)["images"]):
        own = np.flatnonzero(images == image)
        expected = client.nms(boxes[own], scores[own], classes=classes[own], iou_threshold=0.1).indices
        assert (reply["image"], reply["indices"]) == (image, own[expected].tolist())
    rows[158, 4] = np.nan
    assert "row 158: the score is NaN" in command.refusal("nms", rows, flags)


def test_an_image_past_a_limit_is_named(command, start_server):
    command.target = start_server("--max-boxes-per-frame", "1").target
    message = command.refusal("nms", "x1,y1,x2,y2,score,image\n0,0,1,1,1,a\n0,0,1,1,1,b\n0,0,1,1,1,b\n")
    assert "image 'b'" in message
    assert "--max-boxes-per-frame" in message


def test_nms_of_standard_input_prints_a_table(run, server):
    header, *rows, summary = run("winnow", "nms", "-", "--server", server.target, stdin=CSV).stdout.splitlines()
    assert header.split() == ["row", "x1", "y1", "x2", "y2", "score"]
    assert [",".join(row.split()) for row in rows] == ["0,0,0,10,10,9", "2,50,50,60,60,7"]
    assert summary.startswith("Kept 2 of 3")


@pytest.mark.parametrize("op", ["sum", "max", "argmin"])
def test_reduce_of_npy_equals_numpy(command, op):
    tensor = np.random.default_rng(0).permutation(24).reshape(2, 3, 4).astype(np.float32)
    reply = command.json("reduce", tensor, f"--op {op} --axis 1")
    assert reply["shape"] == [2, 4]
    assert reply["indices" if op == "argmin" else "values"] == getattr(tensor, op)(axis=1).ravel().tolist()


def test_reduce_of_csv(command):
    assert command.output("reduce", "1,2\n3,4\n", "--op sum") == "10\n"
    reply = command.json("reduce", "1,5,3\n9,2,4\n", "--op topk --k 2 --axis -1")
    assert (reply["values"], reply["indices"]) == ([5, 3, 9, 4], [1, 2, 0, 2])


@pytest.mark.parametrize(
    ("subcommand", "flags", "status", "cause"),
    [
        ("nms", "--iou 1.5", 1, "iou"),
        ("nms", "--iou half", 2, "--iou"),
        ("nms", "--box-format ltrb", 2, "--box-format"),
        ("nms", "--sigma 0.3", 1, "soft_gaussian"),
        ("nms", "--class-iou cat", 2, "CLASS=VALUE"),
        ("nms", "--class-iou cat=2", 2, "[0, 1]"),
        ("nms", "--class-iou cat=0.1,cat=0.2", 2, "twice"),
        ("nms", "--column colour=3", 2, "role"),
        ("nms", "--column class=9", 1, "'9'"),
        ("nms", "--encoding klingon", 1, "klingon"),
        ("nms", "--shape 3,five", 2, "--shape"),
        ("nms", "--explain --method soft_linear", 2, "--explain"),
        ("nms", "--json -o -", 2, "standard output"),
        ("detect", "", 2, "--layout"),
        ("detect", "--layout yolov8 --image-size 0x9", 2, "WIDTHxHEIGHT"),
        ("reduce", "", 2, "--op"),
        ("reduce", "--op median", 2, "--op"),
        ("reduce", "--op sum --axis 2", 1, "axis"),
        ("reduce", "--op topk", 1, "needs k"),
    ],
)
def test_bad_flags(command, subcommand, flags, status, cause):
    done = command.run(subcommand, CSV, flags)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "fuse - - --format yolo",
        "detect - --layout boxes_scores --scores -",
        "detect - --layout yolov8 --prototypes - --json",
    ],
)
def test_standard_input_holds_one_file(run, line):
    done = run("winnow", *line.split(), "--local", stdin="0 .5 .5 .2 .2 .9\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert "only one file can be -" in done.stderr


def test_json_spells_numbers_as_the_tables_do(command):
    tensor = np.float32([[0.9], [10], [1e20], [np.nan], [-np.inf]])
    assert '"values":[0.9,10,1e+20,"NaN","-Infinity"]' in command.output("reduce", tensor, "--op max --axis 1 --json")


def test_a_missing_file(run, server, tmp_path):
    done = run("winnow", "nms", tmp_path / "absent.csv", "--server", server.target)
    assert done.returncode == 1
    assert "absent.csv" in done.stderr


def test_info(run, server, backend):
    info = json.loads(run("winnow", "info", "--json", "--server", server.target).stdout)
    assert backend in ("auto", info["backend"])
    text = run("winnow", "info", "--server", server.target).stdout
    assert info["backend_note"] in text
    assert info["limits"]["max_soft_boxes_per_frame"] == 100_000
    assert "--max-soft-boxes-per-frame" in text
    assert ("Compute capability" in text) == (info["device"] is not None) == (info["backend"] == "cuda")


@pytest.mark.parametrize("subcommand", ["", "nms", "detect", "fuse", "reduce", "info", "health"])
def test_help_has_examples(run, subcommand):
    done = run("winnow", *subcommand.split(), "--help")
    assert done.returncode == 0
    assert f"winnow {subcommand}" in done.stdout.split("Examples:")[1]


@pytest.mark.parametrize("arguments", ["info", "health", "nms -"])
def test_without_a_server_it_says_how_to_start_one(run, arguments):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = run("winnow", *arguments.split(), "--server", f"127.0.0.1:{reserved.getsockname()[1]}", stdin=CSV)
    assert done.returncode == 1
    assert "no Winnow server answers" in done.stderr
    assert "start one with winnow-server" in done.stderr
