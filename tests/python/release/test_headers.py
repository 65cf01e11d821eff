"""A program that was written against the release's C++ headers still compiles."""

import os
import shlex
import subprocess

from surfaces import HERE

# Without -pedantic-errors, GCC lets a narrowing conversion pass.
FLAGS = ["-std=c++20", "-fsyntax-only", "-pedantic-errors", "-Wno-invalid-offsetof"]


def compiler_errors(tree):
    includes = [f"-I{folder}" for folder in tree.glob("*/include")]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    done = subprocess.run([*compiler, *FLAGS, *includes, HERE / "program.cc"], capture_output=True, text=True)
    return done.stderr if done.returncode != 0 else None


def test_the_program_uses_only_what_the_release_had(release):
    errors = compiler_errors(release)
    assert errors is None, errors


def test_the_program_compiles_today(repo_root):
    errors = compiler_errors(repo_root)
    assert errors is None, errors


def test_the_guard_sees_an_inserted_member_and_allows_an_appended_one(changed_release):
    changed_release("types/include/winnow/nms.h", "  double y = 0;\n", "  double y = 0;\n  double appended = 0;\n")
    last = "  int64_t max_soft_boxes_per_frame"
    errors = compiler_errors(changed_release("types/include/winnow/service.h", last, f"  int64_t inserted;\n{last}"))
    assert errors.count("error:") == 1
    assert "Limits has changed" in errors
