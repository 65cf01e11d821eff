"""winnow fuse: images and classes are matched across files by their names."""

import json

import pytest


def coco(*rows):
    return json.dumps([dict(zip(("image_id", "category_id", "bbox", "score"), row)) for row in rows])


FIRST = coco((7, 1, [100, 0, 100, 50], 0.75), (7, 2, [0, 0, 9, 9], 0.75))
SECOND = coco((9, 2, [5, 5, 9, 9], 0.75), (7, 1, [120, 0, 100, 50], 0.5))


@pytest.fixture
def fuse(command, run, tmp_path):
    def run_fuse(*texts, flags=""):
        paths = [tmp_path / f"model{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_text(text)
        return run("winnow", "fuse", *paths, *flags.split(), "--server", command.target)

    return run_fuse


def test_coco_files(fuse, tmp_path):
    done = fuse(FIRST, SECOND, "[]", flags=f"--weights 2,1,1 -o {tmp_path / 'fused.json'}")
    assert (done.returncode, done.stdout.startswith("Fused 4 boxes into 3 in 2 images")) == (0, True), done.stderr
    assert [list(each.values()) for each in json.loads((tmp_path / "fused.json").read_text())] == [
        [7, 1, [105, 0, 100, 50], 0.5, 2],
        [7, 2, [0, 0, 9, 9], 0.375, 1],
        [9, 2, [5, 5, 9, 9], 0.1875, 1],
    ]


def test_an_input_is_not_replaced(fuse, tmp_path):
    (tmp_path / "link.json").symlink_to("model1")
    done = fuse(FIRST, SECOND, flags=f"-o {tmp_path / 'link.json'}")
    assert (done.returncode, "model1, which is an input" in done.stderr) == (1, True), done.stderr
    assert (tmp_path / "model1").read_text() == SECOND


def test_keys_that_the_output_lacks_get_a_note(fuse):
    done = fuse(FIRST, SECOND.replace('"score"', '"segmentation": {"size": [1, 1], "counts": "1"}, "score"'))
    assert done.returncode == 0
    assert "model1: not used: 'segmentation'" in done.stderr
    assert "model0" not in done.stderr


def test_tables_with_named_classes(fuse):
    header = "x1,y1,x2,y2,score,class\n"
    files = header + "0,0,8,8,0.5,cat\n10,0,18,8,0.25,dog\n", header + "12,0,18,8,0.25,dog\n"
    assert fuse(*files, flags="--scoring max -o -").stdout.splitlines() == [
        "x1,y1,x2,y2,score,class,members",
        "0,0,8,8,0.5,cat,1",
        "11,0,18,8,0.25,dog,2",
    ]
    assert json.loads(fuse(*files, flags="--json").stdout)[1]["bbox"] == [11, 0, 7, 8]


@pytest.mark.parametrize(
    ("second", "flags", "words"),
    [
        (SECOND, "--weights 1", "--weights has 1 numbers, but there are 2 models"),
        (SECOND.replace("[120, 0, 100", "[120, 0, -100"), "", "model1: "),
        ("x1,y1,x2,y2,score\n0,0,8,8,0.5\n", "", "xywh and xyxy, but all files must have one box format"),
        ("x,y,w,h,score,class\n0,0,8,8,0.5,1\n", "", "only one names its images"),
    ],
)
def test_refusals(fuse, second, flags, words):
    done = fuse(FIRST, second, flags=flags)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("Cat,1", "'Cat' in the files are taken to differ"),
        ("cat,001", "'001' in the files are taken to differ"),
        ("3,1", "model1: no other file has any class that it names"),
        ("cat,a.jpg", "model1: no other file has any image that it names"),
        ("cat,1", None),
    ],
)
def test_names_that_keep_boxes_apart_get_a_note(fuse, names, words):
    start = "x1,y1,x2,y2,score,class,image\n0,0,8,8,0.5,"
    done = fuse(start + "cat,1\n", start + names + "\n")
    assert done.returncode == 0
    assert words in done.stderr.replace('"', "'") if words else not done.stderr


def test_a_warning_names_each_file_that_earns_it_once(fuse, tmp_path):
    far = [90000.003, 0, 0.1, 50]  # float32 moves x by 3% of the width.
    done = fuse(FIRST, coco((7, 1, far, 0.5), (8, 1, far, 0.5)), coco((8, 1, far, 0.5)), flags="--weights 1,2,3")
    assert done.returncode == 0
    assert [line.split(": float32 moves")[0] for line in done.stderr.splitlines()] == [
        f"warning: {tmp_path / name}" for name in ("model1", "model2")
    ]


def test_an_image_past_a_limit_is_named(fuse, command, start_server):
    command.target = start_server("--max-boxes-per-frame", "2").target
    assert "image '7': 3 boxes of all models" in fuse(SECOND, FIRST).stderr


def test_ids_of_any_size_stay_numbers(fuse):
    ids = [(2**64 + 1, -(2**70)), (2**63, 2**63 - 1), ('{"big integer":"1"}', "007")]
    records = coco(*((image, label, [0, 0, 9, 9], 0.5) for image, label in ids))
    fused = json.loads(fuse(records, records, flags="--json").stdout)
    assert [(each["image_id"], each["category_id"]) for each in fused] == ids
