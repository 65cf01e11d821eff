"""The programs and commands of docs/recipes.md run as a user would run them: from files, as processes.

The networks are ONNX models with constant outputs. answers/test_recipes.py compares the recipes with other libraries.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import winnow
import winnow_ops

ROOT = Path(__file__).resolve().parents[3]
PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
BIN_DIR = ROOT / os.environ.get("WINNOW_BIN_DIR", "build/bin")


def blocks(heading, language):
    section = re.search(rf"^#+ {heading}\n(.*?)^##", PAGE, re.MULTILINE | re.DOTALL)[1]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def run(*command, **variables):
    packages = os.pathsep.join(str(Path(each.__file__).parents[1]) for each in (winnow, winnow_ops))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("WINNOW_")}
    variables = {**inherited, "PYTHONPATH": packages, "PATH": f"{BIN_DIR}{os.pathsep}{os.environ['PATH']}", **variables}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python(code):
    Path("letterbox.py").write_text(*blocks("By model", "py"))
    Path("program.py").write_text(code)
    return run(sys.executable, "program.py")


def save_network(name, *outputs):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    helper, kind = onnx.helper, onnx.TensorProto.FLOAT
    named = {f"output{number}": output for number, output in enumerate(outputs)}
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [key], value=onnx.numpy_helper.from_array(each))
            for key, each in named.items()
        ],
        "network",
        [helper.make_tensor_value_info("images", kind, [1, 3, 640, 640])],
        [helper.make_tensor_value_info(key, kind, each.shape) for key, each in named.items()],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), name)


def head_with(*boxes, coefficients=0):
    """A YOLOv8 head in which each box, as centre and size, has a score of 0.75 for class 0."""
    head = np.zeros((1, 84 + coefficients, 8400), np.float32)
    head[0, 84:] = 1
    head[0, :5, : len(boxes)] = np.transpose([[*box, 0.75] for box in boxes])
    return head


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")


def test_boxes(cv2):
    cv2.imwrite("street.jpg", np.zeros((720, 1280, 3), np.uint8))
    save_network("yolo11n.onnx", head_with([100, 200, 40, 40]))
    assert run_python(*blocks("Boxes from a YOLO head", "py")) == "[[160.  80. 240. 160.]] [0.75] [0]\n"


def test_masks(cv2):
    cv2.imwrite("street.jpg", np.zeros((720, 1280, 3), np.uint8))
    prototypes = np.ones((1, 32, 160, 160), np.float32)
    prototypes[..., 25:] = -1  # The right half of the box
    save_network("yolo11n-seg.onnx", head_with([100, 200, 40, 40], coefficients=32), prototypes)
    run_python("".join(blocks("Masks from a YOLO segment head", "py")))
    expected = np.zeros((720, 1280, 3), np.uint8)
    expected[80:160, 160:200, 1] = 255
    assert np.array_equal(cv2.imread("masks.png"), expected)

    (result,) = json.loads(Path("results.json").read_text())
    assert np.array_equal(pytest.importorskip("pycocotools.mask").decode(result["segmentation"]), expected[..., 1] > 0)
    assert (result["bbox"], result["score"], result["category_id"]) == ([160, 80, 80, 80], 0.75, 0)


def test_tiles(cv2):
    cv2.imwrite("aerial.png", np.zeros((640, 1152, 3), np.uint8))
    # In two tiles, 512 pixels apart. The first tile's first box is a piece of the second tile's second.
    save_network("yolo11n.onnx", head_with([620, 120, 40, 40], [138, 120, 100, 40]))
    (code,) = blocks("A large image in tiles", "py")
    boxes = [[88.0, 100.0, 188.0, 140.0], [600.0, 100.0, 700.0, 140.0], [1112.0, 100.0, 1152.0, 140.0]]
    assert run_python(code + "print(sorted(found.boxes.tolist()))") == f"{boxes}\n"


def test_eight_cameras(cv2, start_server, tmp_path_factory):
    for number in range(8):
        video = cv2.VideoWriter(f"camera{number}.avi", cv2.VideoWriter_fourcc(*"MJPG"), 30, (1280, 720))
        for _ in range(3):
            video.write(np.zeros((720, 1280, 3), np.uint8))
        video.release()
    save_network("yolo11n.onnx", head_with([100, 200, 40, 40]))
    socket = str(tmp_path_factory.mktemp("memory") / "socket")
    serve, load = (each.replace("/tmp/winnow.sock", socket) for each in blocks("Eight cameras through a server", "sh"))
    server = start_server(*serve.split()[1:])

    (code,) = blocks("Eight cameras through a server", "py")
    assert "127.0.0.1:50051" in code, "it would call a server that is not the test's"
    printed = run_python(code.replace("127.0.0.1:50051", server.target).replace("/tmp/winnow.sock", socket))
    for number in range(8):
        assert printed.count(f"camera{number}.avi: [[160.0, 80.0, 240.0, 160.0]]") == 3

    # A few calls, and no budget to speak of, since no test may depend on time.
    load = re.sub(r"--p99-budget-ms \S+", "--p99-budget-ms 60000 --calls 8 --warmup 0 --variants 2", load)
    run(*load.split(), WINNOW_SERVER=server.target)


def test_fusing_two_files():
    (script,), (expected,) = (blocks("Fusing two result files", language) for language in ("sh", "text"))
    summary, fused = run("bash", "-euc", script).split("\n", 1)
    expected_summary, expected_fused = expected.split("\n", 1)
    assert re.sub(r"\d+ us", "", summary) == re.sub(r"\d+ us", "", expected_summary)
    assert json.loads(fused) == json.loads(expected_fused)
