"""An enum that gains a value, or drifts from its twin in the .proto file, does not compile until its users agree."""

import shutil
import subprocess

import pytest


@pytest.fixture
def compiles(repo_root, tmp_path):
    """`compiles(file, header, old, new)` checks one file against an edited copy of a header in types/."""
    generated = repo_root / "build/proto"
    if shutil.which("c++") is None or not generated.exists():
        pytest.skip("needs a compiler and a build")

    def check(source, header, old, new):
        shutil.copytree(repo_root / "types/include", tmp_path, dirs_exist_ok=True)
        text = (tmp_path / header).read_text()
        assert old in text
        (tmp_path / header).write_text(text.replace(old, new))
        folders = [tmp_path, generated, *(repo_root / each for each in ("kernels", "kernels/include", "proto"))]
        command = ["c++", "-std=c++20", "-fsyntax-only", "-Werror=switch", *(f"-I{each}" for each in folders)]
        return subprocess.run([*command, "-xc++", repo_root / source], capture_output=True, text=True, check=False)

    return check


@pytest.mark.parametrize(
    ("source", "header", "old", "new", "complaint"),
    [
        ("types/include/winnow/element.h", "winnow/array.h", "kInt8 }", "kInt8, kInt16 }", "kInt16"),
        ("kernels/nms/rules.h", "winnow/nms.h", "kIos }", "kIos, kGiou }", "kGiou"),
        ("proto/wire/enums.cc", "winnow/nms.h", "kXywh, kCxcywh", "kCxcywh, kXywh", "BoxFormat"),
    ],
)
def test_the_compiler_objects(compiles, source, header, old, new, complaint):
    done = compiles(source, header, old, new)
    assert done.returncode != 0
    assert complaint in done.stderr
