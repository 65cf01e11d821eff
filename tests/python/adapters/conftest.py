"""Each adapter runs against the real library, beside that library's own result."""

import os
import re
from unittest import mock

import pytest


@pytest.fixture(scope="session")
def ultralytics(torch, tmp_path_factory):
    """It is AGPL, so no requirements file has it."""
    # It would otherwise probe the network, write to the home folder, and download a font for `val`.
    quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path_factory.mktemp("settings"))}
    with mock.patch.dict(os.environ, quiet):
        package = pytest.importorskip("ultralytics")
    with mock.patch("ultralytics.data.utils.check_font"):
        yield package


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    request.getfixturevalue("cuda_torch" if request.param == "cuda" else "torch")
    return request.param


@pytest.fixture
def run_recipe(repo_root):
    """Runs the block of docs/recipes.md that holds `text`, with the names given, and gives those that it leaves."""

    def run(text, **names):
        page = (repo_root / "docs/recipes.md").read_text(encoding="utf-8")
        (block,) = [each for each in re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL) if text in each]
        assert len(block.splitlines()) <= 5
        exec(block, names)
        return names

    return run
