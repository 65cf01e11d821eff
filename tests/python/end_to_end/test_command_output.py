"""What winnow nms writes: kept rows in the input's format, explanations, pictures and progress."""

import csv
import io
import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS, environment, program

SVG = "{http://www.w3.org/2000/svg}"
# The images' rows are mixed. Row 3 suppresses row 0 by 80/120, and row 1 suppresses row 2 by 90/100.
TWO_IMAGES = (
    "image,x1,y1,x2,y2,score\nb,0,0,10,10,0.8\n7,0,0,10,10,0.7\n7,0,0,10,9,0.6\nb,2,0,12,10,0.9\n7,0,0,1,1,0.1\n"
)
RECORDS = [
    '{"id": 123456789012345678901234567890, "image_id": 9007199254740993, "bbox": [0.10, 0, 9.9, 10], "score": 0.90}',
    '{"image_id": 9007199254740993, "bbox": [2, 0, 10, 10], "score": 0.8}',
    '{"score": 7e-1, "s": {"counts": "a\\\\b\\u00e9é", "k": [[1.10,null]]}, "bbox": [473.07,5,38.65,5], "image_id": 1}',
]


def coco(*records):
    return "[\n  " + ",\n  ".join(records) + "\n]\n"


def test_coco_comes_back_as_it_was(command):
    assert command.output("nms", coco(*RECORDS), "-o -") == coco(RECORDS[0], RECORDS[2])
    assert [image["image"] for image in command.json("nms", coco(*RECORDS))["images"]] == [2**53 + 1, 1]


def test_merging_changes_only_the_boxes_that_grew(command):
    merged = command.output("nms", coco(*RECORDS), "-o - --method merge_union")
    assert merged == coco(RECORDS[0].replace("0.10, 0, 9.9", "0.1, 0, 11.9"), RECORDS[2])


def test_a_soft_method_changes_only_the_scores_that_fell(command):
    softened = command.output("nms", coco(*RECORDS), "-o - --method soft_linear")
    score = json.loads(softened)[1]["score"]
    assert score == pytest.approx(0.8 * (1 - 80 / 119))
    assert softened == coco(RECORDS[0], RECORDS[1].replace("0.8", str(score)), RECORDS[2])


def test_a_spreadsheet_comes_back_in_its_dialect(command, tmp_path):
    sheet = 'Title\r\nid;X1;Y1;X2;Y2;Conf;note\r\n007;0;0;10;10;0,90;"a;\nb"\r\n008;0,5;0;10,5;10;0,8;\r\n'
    said = command.output("nms", sheet.encode("utf-16"), f"--method merge_union -o {tmp_path}/kept.csv")
    assert said.startswith("Kept 1 of 2")
    expected = '\ufeffid;X1;Y1;X2;Y2;Conf;note\r\n007;0;0;10,5;10;0,90;"a;\nb"\r\n'
    assert (tmp_path / "kept.csv").read_bytes() == expected.encode()


def test_tiles_come_back_in_the_scenes_coordinates(command):
    tiles = "x,y,w,h,score,tile_x,tile_y\n1,2,3,4,0.5,100,200\n"
    assert command.output("nms", tiles, "-o -").splitlines()[1] == "101,202,3,4,0.5,0,0"


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i8"])
def test_npy_comes_back_as_npy(command, tmp_path, dtype):
    rows = np.array([[1, 0, 11, 10, 8], [0, 0, 10, 10, 9], [50, 50, 60, 60, 7]], dtype)
    command.output("nms", rows, f"-o {tmp_path}/kept.npy")
    kept = np.load(tmp_path / "kept.npy")
    assert (kept.tolist(), kept.dtype.name) == (rows[1:].tolist(), rows.dtype.name)
    command.output("nms", rows, f"--method merge_weighted -o {tmp_path}/kept.npy")
    np.testing.assert_allclose(np.load(tmp_path / "kept.npy"), [[8 / 17, 0, 10 + 8 / 17, 10, 9], rows[2]], rtol=1e-6)


def test_a_failed_write_leaves_the_file_alone(command, tmp_path):
    rows = np.array([[0, 0, 10, 10, 9, 2**53 + 1], [1, 0, 11, 10, 8, 2**53 + 1]])
    (tmp_path / "kept.npy").write_text("before")
    assert "would round" in command.refusal("nms", rows, f"--method merge_union -o {tmp_path}/kept.npy")
    assert (tmp_path / "kept.npy").read_text() == "before"


def test_output_that_cannot_be_written(command, tmp_path):
    assert "cannot be written" in command.refusal("nms", TWO_IMAGES, f"-o {tmp_path}/absent/kept.csv")
    assert "is .csv" in command.refusal("nms", TWO_IMAGES, f"-o {tmp_path}/kept.json")


def test_text_stays_text(command, tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", "+x", '</text><script>&"', "a\x1b[2Jb\uffff", "-5"]
    sheet = io.StringIO()
    csv.writer(sheet).writerows([["x1", "y1", "x2", "y2", "score", "class"], *([-1, 0, 1, 1, 1, n] for n in names)])

    written = list(csv.DictReader(io.StringIO(command.output("nms", sheet.getvalue(), "-o -"))))
    assert [row["class"] for row in written] == ["'" + name for name in names[:4]] + names[4:]
    assert {row["x1"] for row in written} == {"-1"}

    assert "\x1b" not in command.output("nms", sheet.getvalue(), f"--svg {tmp_path}/boxes.svg")
    picture = ElementTree.parse(tmp_path / "boxes.svg")
    assert [text for text in picture.iter(SVG + "text") if names[4] in text.text]
    assert not list(picture.iter(SVG + "script"))


def test_json_counts_rows_through_the_file(command):
    reply = command.json("nms", TWO_IMAGES, "--explain --score-threshold 0.2")
    assert (reply["indices"], reply["keeper"]) == ([3, 1], [3, 1, 1, 3, -1])
    assert reply["overlap"] == pytest.approx([80 / 120, 0, 0.9, 0, 0])
    assert [(image["image"], image["indices"]) for image in reply["images"]] == [("b", [3]), (7, [1])]


def test_explain(command):
    lines = command.output("nms", TWO_IMAGES, "--explain --score-threshold 0.2").split("\n\n")[1].splitlines()
    assert [" ".join(line.split()) for line in lines[:-1]] == [
        "row score suppressed by iou image",
        "0 0.8 row 3 0.6666667 b",
        "2 0.6 row 1 0.9 7",
        "4 0.1 filtered or cut - 7",
    ]


def polygons(svg):
    groups = ElementTree.fromstring(svg).iter(SVG + "g")
    return {
        group.get("id"): [np.array([p.split(",") for p in box.get("points").split()], float) for box in group]
        for group in groups
    }


def test_svg_draws_the_image_asked_for(command):
    drawn = polygons(command.output("nms", TWO_IMAGES, "--svg - --svg-image 7 --score-threshold 0.2"))
    (kept,), (suppressed,), (filtered,) = drawn["kept"], drawn["suppressed"], drawn["filtered"]
    unit = (kept[2] - kept[0]) / 10
    np.testing.assert_allclose([(box[2] - kept[0]) / unit for box in (suppressed, filtered)], [[10, 9], [1, 1]])
    assert "'c'" in command.refusal("nms", TWO_IMAGES, "--svg - --svg-image c")


def test_svg_moves_tiles_and_turns_boxes(command):
    rows = (
        "cx,cy,w,h,angle_deg,score,tile_x,tile_y\n100,50,40,10,45,0.9,0,0\n0,0,40,10,45,0.8,100,50\ninf,0,1,1,0,1,0,0\n"
    )
    drawn = polygons(command.output("nms", rows, "--svg - --invalid drop"))
    (kept,), (suppressed,) = drawn["kept"], drawn["suppressed"]
    np.testing.assert_allclose(kept, suppressed, atol=0.02)
    along_width = kept[1] - kept[0]
    assert np.degrees(np.arctan2(along_width[1], along_width[0])) == pytest.approx(45, abs=0.01)


def test_progress_shows_only_on_a_terminal(server, tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("x1,y1,x2,y2,score,image\n" + "".join(f"0,0,9,9,1,{row // 10}\n" for row in range(70_000)))
    arguments = [program("winnow"), "nms", path, "-o", tmp_path / "kept.csv", "--server", server.target]
    options = {"stdout": subprocess.PIPE, "env": environment(), "timeout": PATIENCE_SECONDS, "check": True}
    assert subprocess.run(arguments, stderr=subprocess.PIPE, **options).stderr == b""

    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen:
        done = subprocess.run(arguments, stderr=terminal, **options)
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += screen.read(4096)
        os.close(terminal)
    assert b"long.csv: 9" in shown
    assert b"Working through 7000 images: 58%" in shown
    assert shown.endswith(b"\r\x1b[Kend")
    assert done.stdout.startswith(b"Kept 7000 of 70000 boxes in 7000 images")
