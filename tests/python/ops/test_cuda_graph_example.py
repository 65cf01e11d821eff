"""examples/cuda_graph.py, run as a user runs it."""

import re
import runpy

import pytest

import winnow_ops


@pytest.fixture
def program(repo_root, torch):
    return str(repo_root / "examples/cuda_graph.py")


def test_the_replays_agree_with_detect(program, cuda_torch, run_python):
    replays = re.findall(r"\[(\d+), (\d+)\] detections, the same as those of detect", run_python(program))
    assert len(replays) == 3
    assert all(int(count) > 0 for counts in replays for count in counts)


def test_it_says_that_there_is_no_gpu(program, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="needs a GPU"):
        runpy.run_path(program, run_name="__main__")


def test_its_network_gives_some_detections_but_not_too_many(program, torch):
    example = runpy.run_path(program)
    torch.manual_seed(0)
    head = example["make_network"]("cpu")(torch.randn(2, 3, 640, 640))
    found = winnow_ops.detect_padded(head, "yolov8", **example["OPTIONS"])
    found.check()
    assert head.shape == (2, 84, 6400)
    assert all(0 < count < 300 for count in found.counts.tolist()), found.counts
