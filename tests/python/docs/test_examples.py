"""Every block marked `python` in the manual runs as printed, with no names left by another.

Blocks marked `py` need files or a special server, so other tests run them.
"""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
MANUAL = ["README.md", "kernels/python/README.md", "docs/python.md", "docs/recipes.md"]
ADDRESS = "127.0.0.1:50051"


def examples(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        lines_before = text.count("\n", 0, block.start(1))
        # The padding makes a traceback name the line of the page.
        yield pytest.param(page, "\n" * lines_before + block[1], id=f"{page}:{lines_before + 1}")


@pytest.mark.parametrize("page", MANUAL)
def test_examples_are_found(page):
    assert list(examples(page))


@pytest.mark.parametrize(("page", "code"), [example for page in MANUAL for example in examples(page)])
def test_example(page, code, server):
    for peer in "torch", "supervision":
        if re.search(rf"^(import .*|from )\b{peer}", code, re.MULTILINE) and importlib.util.find_spec(peer) is None:
            pytest.skip(f"needs {peer}")
    for call in re.findall(r"Client\(.*", code):
        assert ADDRESS in call, "an example must name the address, or it would call a server that is not the test's"
    exec(compile(code.replace(ADDRESS, server.target), ROOT / page, "exec"), {"__name__": "__main__"})
