"""Stubs that a user generates from winnow.proto work in one process with the client."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import winnow

CLIENT = str(Path(winnow.__file__).parents[1])
IMPORT_CLIENT = "import winnow"
IMPORT_STUBS = "from winnow.v1 import winnow_pb2, winnow_pb2_grpc"
CALL_BOTH = """
import grpc
boxes, scores = [[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]], [9, 8, 7]
request = winnow_pb2.NmsRequest(frames=[{"boxes": {"values": sum(boxes, [])}, "scores": {"values": scores}}])
with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel, winnow.Client(target) as client:
    (frame,) = winnow_pb2_grpc.WinnowStub(channel).Nms(request, timeout=120).results
    print([*map(int, frame.indices.values)], client.nms(boxes, scores).indices.tolist())
"""


@pytest.fixture(scope="module", params=["grpcio-tools", "protoc"])
def stubs(request, repo_root, tmp_path_factory):
    if request.param == "grpcio-tools":
        pytest.importorskip("grpc_tools")
        command = [sys.executable, "-m", "grpc_tools.protoc"]
    else:
        plugin = shutil.which("grpc_python_plugin") or pytest.skip("needs protoc and grpc_python_plugin")
        command = ["protoc", f"--plugin=protoc-gen-grpc_python={plugin}"]
    folder = tmp_path_factory.mktemp("stubs")
    flags = ["-Iproto", f"--python_out={folder}", f"--grpc_python_out={folder}"]
    subprocess.run([*command, *flags, "winnow/v1/winnow.proto"], cwd=repo_root, check=True)
    return str(folder)


def run(path, *lines, cwd=None, **variables):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path), **variables}
    command = [sys.executable, "-c", "\n".join(lines)]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, check=False)


def check_both_answer(server, path, *imports, **keywords):
    done = run(path, *imports, f"target = {server.target!r}", CALL_BOTH, **keywords)
    assert done.stdout == "[0, 2] [0, 2]\n", done.stderr


@pytest.mark.parametrize("imports", [1, -1], ids=["client_imported_first", "stubs_imported_first"])
@pytest.mark.parametrize("path", [1, -1], ids=["client_first_on_path", "stubs_first_on_path"])
def test_in_any_order(server, stubs, path, imports):
    check_both_answer(server, [CLIENT, stubs][::path], *[IMPORT_CLIENT, IMPORT_STUBS][::imports])


def test_a_folder_that_joins_the_path_after_the_client_is_imported(server, stubs):
    check_both_answer(server, [CLIENT], IMPORT_CLIENT, f"import sys; sys.path.append({stubs!r})", IMPORT_STUBS)


def test_in_the_working_directory_on_pure_python_protobuf(server, stubs):
    pure = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    check_both_answer(server, [CLIENT], IMPORT_STUBS, IMPORT_CLIENT, cwd=stubs, **pure)


def test_without_stubs_the_import_fails_as_usual(tmp_path):
    assert "ModuleNotFoundError: No module named 'winnow.v1'" in run([CLIENT], IMPORT_STUBS, cwd=tmp_path).stderr
