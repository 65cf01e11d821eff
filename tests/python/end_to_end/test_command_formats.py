"""The lines that YOLO, MOT and DOTA tools write, and other files that are easily misread."""

import json

import numpy as np
import pytest

YOLO = "0 .5 .5 .2 .2 .9\n0 .51 .5 .2 .2 .8\n1 .51 .5 .2 .2 .7\n"
UNSCORED = "0 .5 .7 .1 .1\n0 .5 .9 .1 .1\n"
MOT = "1,-1,10,10,40,80,0.9,-1,-1,-1\n1,-1,12,10,40,80,0.8,-1,-1,-1\n2,-1,12,10,40,80,0.7,-1,-1,-1\n"
DOTA = (
    "S7 .9 100 100 200 110 198 130 98 120\nS7 .8 100 104 200 114 198 134 98 124\nS8 .7 100 104 200 114 198 134 98 124\n"
)
FILES = {"yolo": YOLO, "mot": MOT, "dota": DOTA}
SAVED = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "semicolons and decimal commas": lambda text: text.replace(" ", ";").replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_the_second_line_is_suppressed(command, name, saved):
    assert command.json("nms", SAVED[saved](FILES[name]), f"--format {name}")["indices"] == [0, 2]


@pytest.mark.parametrize("name", FILES)
def test_kept_lines_are_written_as_they_came(command, name):
    assert command.output("nms", FILES[name], f"--format {name} -o -").splitlines() == FILES[name].splitlines()[::2]


@pytest.mark.parametrize("content", ["", "\n", "\ufeff \r\n"])
@pytest.mark.parametrize("flags", ["yolo", "mot", "dota", "mot --column class=8"])
def test_an_empty_file_is_an_image_without_boxes(command, flags, content):
    assert command.json("nms", content, f"--format {flags}")["indices"] == []
    assert "it is empty" in command.refusal("nms", content)


def test_a_track_and_a_class_can_be_kept_apart(command):
    tracked = YOLO.replace("\n", " 17\n")
    assert command.output("nms", tracked, "--format yolo -o -").splitlines() == tracked.splitlines()[::2]
    classes = "1,4,10,10,40,80,0.9,0,1\n1,5,12,10,40,80,0.8,2,1\n"
    assert "--column class=8" in command.run("nms", classes, "--format mot").stderr
    assert command.json("nms", classes, "--format mot --column class=8")["indices"] == [0, 1]


def test_corners_in_whole_pixels_give_the_rectangle_from_any_corner_either_way_round(command):
    random, lines, areas = np.random.default_rng(0), [], []
    for image in range(200):
        size = random.uniform([20, 3], [900, 200])
        corners = (np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2) @ [1, 1j] * np.exp(7j * random.random())
        for score, scale in ((0.9, 1), (0.8, 0.5)):
            turned = np.roll(corners * scale, random.integers(4))[:: random.choice([1, -1])] + 1000 + 1000j
            numbers = np.column_stack([turned.real, turned.imag]).ravel()
            lines.append(" ".join(map(str, [image, score, *(numbers.round() if image % 2 else numbers)])))
        areas.append(size.min())
    overlaps = np.array(command.json("nms", "\n".join(lines), "--format dota --iou 0.01 --explain")["overlap"][1::2])
    np.testing.assert_allclose(overlaps[::2], 0.25, atol=1e-4)
    assert (np.abs(overlaps - 0.25) < 1 / np.array(areas)).all()


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (UNSCORED, "--format yolo", "line 1: there is no score"),
        (UNSCORED, "--box-format cxcywh", "YOLO labels without scores"),
        (UNSCORED.replace("\n", " 4\n"), "--format yolo", "line 1 (row 0): the score is 4"),
        (YOLO, "", "give --format yolo"),
        ("0 .1 .1 .2 .1 .2 .2 .1 .2 .9\n", "--format yolo", "but this has 10 columns"),
        ("x1,y1,x2,y2,score,class\n0,0,1,1,0.5,0\n", "--format yolo", "line 1: this is a header"),
        ("[]", "--format yolo", "this is JSON"),
        (YOLO, "--format mot", "frame,track,x,y,w,h,score"),
        (
            DOTA.replace("198 134", "150 170", 1),
            "--format dota",
            "line 2: the four corners are not those of a rectangle",
        ),
        ("S7 .9 0 0 90 0 0 30 90 30\n", "--format dota", "not those of a rectangle, in turn"),
        ("100 100 200 110 198 130 98 120 ship 0\n", "--format dota", "column 9: 'ship' is not a number"),
        (DOTA + "Total 2.4 300 308 600 338 594 398 294 368\n", "--format dota", "is the total of the rows above"),
        (DOTA, "--format dota --column cx=9", "only the image, the score and the class"),
    ],
)
def test_refusals(command, content, flags, words):
    assert words in command.refusal("nms", content, flags).replace('"', "'")


def test_a_fifth_column_that_is_a_score_can_be_named(command):
    assert command.json("nms", UNSCORED, "--box-format cxcywh --column score=5")["indices"] == [0]


def test_a_column_that_nobody_named_is_not_the_class(command):
    done = command.run("nms", DOTA, "--column image=1,score=2,x1=3,y1=4,x2=7,y2=8 --json")
    assert json.loads(done.stdout)["indices"] == [0, 2]
    assert "column 6 is not used" in done.stderr


def test_the_frames_of_supervisions_csv_are_images(command):
    header = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame_number\n"
    assert command.json("nms", header + "".join(f"0,0,9,9,0,0.9,1,{i}\n" for i in range(3)))["indices"] == [0, 1, 2]


def test_pythons_nan_and_infinity_are_numbers(command):
    scores = [np.nan, 0.5, np.inf, -np.inf]
    records = [{"bbox": [20 * i, 0, 9, 9], "score": score, "note": 'a \\" NaN'} for i, score in enumerate(scores)]
    assert "row 0): the score is NaN" in command.refusal("nms", json.dumps(records))
    kept = json.loads(command.output("nms", json.dumps(records), "--invalid drop -o -"))
    assert kept == [records[2], records[1], records[3]]
    assert "not valid JSON" in command.refusal("nms", json.dumps(records).replace(": NaN", ": 1NaN"))
