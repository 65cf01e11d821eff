"""The commands in docs/command-line.md run, and print what the page says. Its flags and column names are all real."""

import os
import re
import subprocess

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS, ROOT, environment, program

PAGE = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
EXAMPLES = list(re.finditer(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", PAGE, re.MULTILINE | re.DOTALL))


def brief(script):
    """A load is cut to a few calls, and its budget is lifted, since no test may depend on time."""
    script = re.sub(r"--p99-budget-ms \S+", "--p99-budget-ms 60000", script)
    return re.sub(r"^winnow-loadgen ", "winnow-loadgen --calls 4 --warmup 0 --variants 2 ", script, flags=re.MULTILINE)


def untimed(output):
    return re.sub(r"\d+ us on \w+", "", output)


def test_examples_are_found():
    assert len(EXAMPLES) == PAGE.count("```sh") > 0
    assert sum(example[2] is not None for example in EXAMPLES) == PAGE.count("```text") > 0


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: str(PAGE.count("\n", 0, example.start(1)) + 1))
def test_example(example, server, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    np.save(tmp_path / "head.npy", np.random.default_rng(0).random((1, 84, 100), np.float32))
    path = f"{program('winnow').parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", brief(example[1])],
        cwd=tmp_path,
        env={**environment(), "PATH": path, "WINNOW_SERVER": server.target},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    if example[2] is not None:
        assert untimed(done.stdout) == untimed(example[2])


def test_the_page_and_the_help_have_the_same_flags(run):
    helps = [
        run("winnow", *words.split(), "--help").stdout for words in ("", "nms", "detect", "fuse", "reduce", "health")
    ]
    helps.append(run("winnow-loadgen", "--help").stdout)
    flag = r"--[a-z][a-z0-9-]*"
    assert set(re.findall(flag, PAGE)) | {"--help", "--version"} == set(re.findall(flag, "".join(helps)))


def test_every_other_name_of_a_column_works(command):
    headers = ["x1,y1,x2,y2,score,class,image,tile_x,tile_y", "cx,cy,w,h,angle,score"]
    tried = 0
    for row in re.finditer(r"^\| (`.*`) \| (`.*) \|$", PAGE[PAGE.index("| Role |") :].split("\n\n")[0], re.MULTILINE):
        for role, names in zip(re.findall(r"`(\w+)`", row[1]), row[2].split(". ")[0].split(";")):
            header = next(header.split(",") for header in headers if role in header.split(","))
            for name in re.findall(r"`(\w+)`", names):
                text = ",".join(name if each == role else each for each in header) + "\n" + ",".join("1" * len(header))
                done = command.run("nms", text)
                assert (done.returncode, done.stderr) == (0, ""), name
                tried += 1
    assert tried > 40
