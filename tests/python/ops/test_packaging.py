"""winnow-ops installs as a user would install it, and then works away from the checkout."""

import zipfile

import pytest

pytestmark = pytest.mark.packaging

USE = """
import importlib.metadata, pathlib, sys, winnow_ops
assert pathlib.Path(winnow_ops.__file__).is_relative_to(sys.prefix)
assert importlib.metadata.version("winnow-ops") == winnow_ops.build_info()["version"]
print(winnow_ops.nms([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]], [0.9, 0.8, 0.7], 0.5).tolist())
"""


@pytest.fixture(autouse=True)
def built_quickly(monkeypatch):
    """CUDA, optimisation and other instruction sets would take most of the time, and are packaged no differently."""
    monkeypatch.setenv("WINNOW_CUDA", "OFF")
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")
    monkeypatch.setenv("CXXFLAGS", "-DHWY_COMPILE_ONLY_STATIC")


def test_from_a_wheel_that_is_built_from_the_source_distribution(fresh_venv, source_repo):
    fresh_venv.pip("install", "--no-compile", "build")
    build = "import sys, build.__main__ as build; build.main(sys.argv[1:])"
    fresh_venv.run(build, "--sdist", "--outdir", "sources", str(source_repo / "kernels/python"))
    (sources,) = (fresh_venv.folder / "sources").iterdir()
    wheel = fresh_venv.build_wheel(sources)
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"winnow_ops/py.typed", "winnow_ops/_core.pyi"} <= names
    assert any(name.endswith("/LICENSE") for name in names)
    assert all(name.startswith("winnow_ops") for name in names)
    fresh_venv.pip("install", "--no-compile", wheel)
    assert fresh_venv.run(USE) == "[0, 2]\n"


def test_from_a_git_url(fresh_venv, source_repo):
    fresh_venv.pip("install", "--no-compile", f"git+{source_repo.as_uri()}#subdirectory=kernels/python")
    assert fresh_venv.run(USE) == "[0, 2]\n"
