"""The release guard: today's Winnow still offers all that the release did. See docs/compatibility.md."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # For surfaces.py.

import surfaces

SOURCES = ("proto", "types", "kernels", "client")


@pytest.fixture(scope="session")
def release(repo_root, tmp_path_factory):
    """A folder with the release's sources, from git's history."""
    commit = (surfaces.RECORDED / "commit").read_text().strip()
    folder = tmp_path_factory.mktemp("release")
    try:
        archive = subprocess.run(["git", "archive", commit, *SOURCES], cwd=repo_root, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs git and a checkout with the released commit {commit[:7]}; try `git fetch --unshallow`")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="session")
def programs(repo_root):
    """The folder of today's programs."""
    return repo_root / os.environ.get("WINNOW_BIN_DIR", "build/bin")


@pytest.fixture
def changed_release(release, tmp_path):
    """`changed_release(path, old, new)` replaces text in the test's own copy of the release, and gives that copy."""
    copy = shutil.copytree(release, tmp_path / "changed")

    def change(path, old, new):
        text = (copy / path).read_text()
        assert old in text
        (copy / path).write_text(text.replace(old, new))
        return copy

    return change
