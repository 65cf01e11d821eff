import json
import re
import shutil
import subprocess

import pytest
from bench.service.programs import PATIENCE_SECONDS

pytestmark = pytest.mark.skipif(shutil.which("grpcurl") is None, reason="needs grpcurl")

DEFAULT_ADDRESS = "127.0.0.1:50051"


def shell(script):
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def commands_in(block):
    """A command ends with the first line at which bash finds it whole, so quotes may span lines."""
    command = ""
    for line in block.splitlines(keepends=True):
        command += line
        syntax = subprocess.run(["bash", "-n", "-c", command], capture_output=True, check=False)
        if not line.endswith("\\\n") and syntax.returncode == 0 and not syntax.stderr:
            yield command
            command = ""
    assert not command, f"this command never ends: {command}"


def test_it_lists_the_service_and_calls_it_with_typed_json(server):
    assert "winnow.v1.Winnow" in shell(f"grpcurl -plaintext {server.target} list").split()
    frame = {"boxes": {"values": [0, 0, 10, 10, 1, 0, 11, 10]}, "scores": {"values": [0.8, 0.9]}}
    reply = shell(f"grpcurl -plaintext -d '{json.dumps({'frames': [frame]})}' {server.target} winnow.v1.Winnow/Nms")
    assert json.loads(reply)["results"][0]["indices"]["values"] == [1]


def test_a_typed_head_gets_typed_detections(server):
    request = {
        "head": {"shape": [1, 1, 6], "values": [10, 150, 700, 240, 0.5, 3]},
        "image_sizes": [{"width": 1280, "height": 720}],
        "options": {"layout": "LAYOUT_END_TO_END", "network_size": {"width": 640, "height": 640}},
    }
    reply = shell(f"grpcurl -plaintext -d '{json.dumps(request)}' {server.target} winnow.v1.Winnow/Detect")
    found = {name: tensor["values"] for name, tensor in json.loads(reply)["results"][0].items()}
    assert found == {"boxes": [20, 20, 1280, 200], "scores": [0.5], "classes": [3], "indices": [0]}


def test_every_command_in_the_manual_works(server, repo_root):
    blocks = re.findall(r"^```sh\n(.*?)^```", (repo_root / "docs/grpc.md").read_text(), re.MULTILINE | re.DOTALL)
    commands = [each for block in blocks for each in commands_in(block) if re.search(r"^[^#\n]*\bgrpcurl ", each, re.M)]
    assert commands
    for command in commands:
        assert DEFAULT_ADDRESS in command, "it would go to some other server"
        assert shell(command.replace(DEFAULT_ADDRESS, server.target))
