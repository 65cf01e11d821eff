"""The package stays in step with winnow.proto, and out of other packages' way."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

import winnow
from winnow import _wire

PACKAGE = Path(winnow.__file__).parent


def run_python(code, *arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), **environment}
    return subprocess.check_output([sys.executable, "-c", code, *arguments], env=environment, text=True).strip()


@pytest.mark.skipif(shutil.which("protoc") is None, reason="needs protoc")
def test_the_descriptor_matches_the_proto(repo_root, tmp_path):
    tool = "client/python/tools/update_descriptor.py"
    subprocess.run([sys.executable, repo_root / tool, "--output", tmp_path / "fresh"], check=True)
    shipped, fresh = (
        descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())
        for path in (PACKAGE / "winnow.binpb", tmp_path / "fresh")
    )
    assert shipped == fresh, f"winnow.proto has changed; run {tool}"


@pytest.mark.parametrize("record", [winnow.Device, winnow.Execution, winnow.Limits, winnow.ServerInfo])
def test_records_have_the_fields_of_their_messages(record):
    name = "GetServerInfoResponse" if record is winnow.ServerInfo else record.__name__
    message = _wire.NmsRequest.DESCRIPTOR.file.message_types_by_name[name]
    assert [field.name for field in dataclasses.fields(record)] == [field.name for field in message.fields]


@pytest.mark.parametrize(("record", "name"), [(winnow.NmsResult, "FrameResult"), (winnow.Detections, "Detections")])
def test_results_have_the_fields_of_their_messages(record, name):
    message = _wire.NmsRequest.DESCRIPTOR.file.message_types_by_name[name]
    assert {"warnings", *(field.name for field in dataclasses.fields(record))} == {"execution", *message.fields_by_name}


def test_the_default_pool_is_left_to_generated_code():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("winnow.v1.NmsRequest")


def test_works_on_pure_python_protobuf_and_imports_no_torch(server):
    code = """
import sys, winnow
from google.protobuf.internal import api_implementation
with winnow.Client(sys.argv[1]) as client:
    kept = client.nms([[0, 0, 1, 1]] * 2, [1, 2], class_iou_thresholds={0: 1}).indices
    print(api_implementation.Type(), kept, client.reduce([1, 2], "sum"), client.health(), "torch" in sys.modules)
"""
    printed = run_python(code, server.target, PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
    assert printed == "python [1 0] 3 True False"


def test_the_example_in_the_readme(repo_root, server):
    example = (repo_root / "client/python/README.md").read_text().split("```python")[1].split("```")[0]
    assert "127.0.0.1:50051" in example
    assert run_python(example.replace("127.0.0.1:50051", server.target)) == "[0 2]"
