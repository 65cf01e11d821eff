"""The Python programs in examples/, run as a user runs them."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def needs(*modules):
    missing = [name for name in ("winnow_ops", "matplotlib", *modules) if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}; see requirements/examples.txt")


def run(program, folder):
    """What it printed."""
    winnow_ops = Path(importlib.util.find_spec("winnow_ops").origin).absolute().parents[1]
    search_path = os.pathsep.join([str(winnow_ops), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = {**os.environ, "PYTHONPATH": search_path, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, EXAMPLES / program]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_jpeg(path):
    return path.read_bytes().startswith(b"\xff\xd8")


@needs("skimage", "supervision")
def test_the_tiles_merge_into_the_24_coins(tmp_path):
    counts = re.search(r"(\d+) boxes from 4 tiles became (\d+) detections", run("merge_tiles.py", tmp_path))
    assert int(counts[1]) > int(counts[2]) == 24
    assert is_jpeg(tmp_path / "merged.jpg")


@needs("skimage")
def test_each_of_the_24_coins_gets_a_mask(tmp_path):
    counts = re.search(r"Drew (\d+) masks of (\d+) pixels", run("draw_masks.py", tmp_path))
    assert int(counts[1]) == 24
    assert 35_000 < int(counts[2]) < 45_000
    assert is_jpeg(tmp_path / "masks.jpg")


@needs("skimage", "timm", "torch", "transformers")
@pytest.mark.packaging
def test_detr_finds_the_cup_the_table_and_the_spoon(tmp_path):
    lines = re.findall(r"(.+) [\d.]+ at \[(.+)\]", run("detect_photo.py", tmp_path))
    assert [name for name, _ in lines] == ["cup", "dining table", "spoon"]
    assert [int(number) for number in lines[0][1].split(",")] == pytest.approx([172, 18, 411, 287], abs=10)
    assert is_jpeg(tmp_path / "detections.jpg")
