"""The adapters cost nothing until they are called, and say when their library is missing or unknown."""

import os
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest

import winnow
import winnow_ops
from winnow_ops._peers import import_peer


def test_the_packages_import_no_peer():
    code = """
import sys, winnow, winnow_ops
from winnow_ops import *
assert callable(winnow_ops.ultralytics.accelerate) and callable(winnow_ops.sahi.register)
print(sorted({"sahi", "supervision", "torch", "ultralytics"} & {*sys.modules, *globals()}))
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True, timeout=120) == "[]\n"


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("sahi", winnow_ops.sahi.register),
        ("ultralytics", lambda: winnow_ops.ultralytics.accelerate(None)),
        ("supervision", lambda: winnow_ops.detect([[[0, 0, 9, 9, 0.9, 0]]], "end_to_end")[0].to_supervision()),
    ],
)
def test_a_missing_library_is_named(monkeypatch, name, call):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {name}"):
        call()


@pytest.mark.parametrize(("version", "count"), [("0.12", 0), ("0.12.9", 0), ("0.120.0", 1), ("0.1", 1), ("1.12.0", 1)])
def test_only_patch_releases_are_known(monkeypatch, version, count):
    monkeypatch.setitem(sys.modules, "peer", types.SimpleNamespace(__version__=version))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import_peer("peer", "0.12")
    assert len(caught) == count


@pytest.mark.parametrize("name", ["_peers.py", "_supervision.py"])
def test_both_packages_have_the_same_file(name):
    client, ops = (Path(package.__file__).with_name(name).read_text() for package in (winnow, winnow_ops))
    assert client == ops
