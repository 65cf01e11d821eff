"""`--local`, and winnow nms on several files and folders."""

import json
import os
import re

import numpy as np
import pytest
from bench.service.programs import ROOT

BEST, WORSE = "0 0.5 0.5 0.2 0.2 0.9\n", "0 0.51 0.5 0.2 0.2 0.8\n"


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["local", "remote"])
def nms(request, run, server):
    where = ["--local"] if request.param == "local" else ["--server", server.target]
    return lambda *arguments: run("winnow", "nms", *arguments, *where)


@pytest.mark.parametrize(
    "line",
    [
        "nms {examples}/results.json --explain",
        "nms {examples}/tiles.csv --metric ios --method merge_connected --json",
        "nms {examples}/frame.csv --max-output -1",
        "nms {tmp}/bad.csv",
        "fuse {examples}/results.json {examples}/results.json --weights 2,1",
        "reduce {tmp}/head.npy --op topk --k 2 --axis -1",
        "detect {tmp}/head.npy --layout yolov8 --network-size 32 --prototypes {tmp}/prototypes.npy --json",
        "detect {tmp}/head.npy --layout yolov8 --class-count 99",
    ],
)
def test_local_says_what_a_server_does(run, server, dead_target, tmp_path, line):
    random = np.random.default_rng(0)
    np.save(tmp_path / "head.npy", np.float32(random.random((3, 8, 40)) * np.repeat([30, 1], 4)[:, None]))
    np.save(tmp_path / "prototypes.npy", np.float32(random.normal(size=(3, 2, 8, 8))))
    make(tmp_path, {"bad.csv": "image,x1,y1,x2,y2,score\na,0,0,1,1,1\nb,0,0,1,1,1\nb,5,0,1,1,1\n"})
    words = line.format(examples=ROOT / "examples", tmp=tmp_path).split()
    local, remote = (
        (done.returncode, re.sub(r'\d+ us on \w+|"execution":{.*?}', "", done.stdout), done.stderr)
        for done in (
            run("winnow", *words, "--local", WINNOW_SERVER=dead_target),
            run("winnow", *words, WINNOW_SERVER=server.target),
        )
    )
    assert local == remote
    assert local[1] or local[2]


def test_without_a_server_local_is_offered_once(run, dead_target, tmp_path):
    done = run(
        "winnow", "nms", make(tmp_path, {"a.txt": BEST, "b.txt": BEST}), "--format", "yolo", "--server", dead_target
    )
    assert (done.returncode, done.stderr.count("--local"), done.stderr.count("no Winnow server")) == (1, 1, 1)
    assert run("winnow", "info", "--local").returncode == 2


def test_a_folder_is_written_back_as_it_came_and_a_bad_file_costs_no_other(nms, tmp_path):
    good = {f"val/{i}.txt": WORSE + BEST for i in range(300)} | {"empty.txt": ""}
    others = {
        "val/150x.txt": BEST + "0 0.5\n",
        "a.jpg": "",
        ".cache/b.txt": "?",
        "val/nan.txt": BEST.replace("0.9", "nan"),
    }
    done = nms(make(tmp_path / "labels", good | others), "--format", "yolo", "-o", tmp_path / "out/kept")
    assert contents(tmp_path / "out/kept") == {name: text and BEST for name, text in good.items()}
    assert done.returncode == 1
    assert "Kept 300 of 600 boxes from 301 files" in done.stdout
    for words in (
        "150x.txt: line 2 has 2 columns",
        "nan.txt: line 1 (row 0): the score is NaN",
        "a.jpg",
        "2 of 303 files",
    ):
        assert words in done.stderr


def test_files_of_several_kinds_and_folders_keep_their_names(nms, tmp_path):
    csv, coco = "x,y,w,h,score\n0,0,9,9,1\n", '[{"bbox": [0, 0, 9, 9], "score": 1}]'
    files = {"a/1.csv": csv, "b/1.csv": csv, "c.json": coco}
    make(tmp_path, files)
    done = nms(tmp_path / "a", f"{tmp_path}/b/", tmp_path / "c.json", "-o", tmp_path / "out", "--class-iou", "cat=0.1")
    assert (done.returncode, contents(tmp_path / "out")) == (0, files)
    assert (
        done.stderr.count("1.csv: x and y are taken")
        == done.stderr.count("2 files in all")
        == done.stderr.count("cat")
        == 1
    )


def test_json_has_a_line_for_each_file(nms, tmp_path):
    done = nms(make(tmp_path, {"a.txt": WORSE + BEST, "b.txt": "?"}), "--format", "yolo", "--json")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["file"], first["indices"]) == (str(tmp_path / "a.txt"), [1])
    assert "no row of numbers" in second["error"]


def test_the_table_counts_each_file(nms, tmp_path):
    done = nms(make(tmp_path, {"a.txt": WORSE + BEST, "b.txt": ""}), "--format", "yolo")
    assert [line.split()[1:] for line in done.stdout.splitlines()[:3]] == [["boxes", "kept"], ["2", "1"], ["0", "0"]]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("{0}/a -o {0}/a", 1, "which is an input"),
        ("{0}/a -o {0}/link", 1, "which is an input"),
        ("{0}/a -o {0}/hard-links", 1, "a/1.txt, which is an input"),
        ("{0}/a/1.txt {0}/b/1.txt -o {0}/out", 1, "would both be written to"),
        ("{0}/c", 1, "no file in it ends in .txt"),
        ("{0}/a --iou 7", 1, "--iou"),
        ("{0}/a -o -", 2, "for one file"),
        ("{0}/a --svg {0}/out.svg", 2, "for one file"),
    ],
)
def test_refusals_touch_nothing(run, tmp_path, line, status, words):
    files = {"a/1.txt": WORSE + BEST, "b/1.txt": BEST, "c/1.jpg": ""}
    (make(tmp_path, files) / "link").symlink_to(tmp_path / "a")
    (tmp_path / "hard-links").mkdir()
    os.link(tmp_path / "a/1.txt", tmp_path / "hard-links/1.txt")
    done = run("winnow", "nms", *line.format(tmp_path).split(), "--format", "yolo", "--local")
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert {name: text for name, text in contents(tmp_path).items() if "link" not in name} == files
