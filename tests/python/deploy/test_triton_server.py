"""A real tritonserver loads the models of deploy/triton, and tritonclient gets the answers of `winnow_ops.detect`.

bench/service/triton/install DIR .venv/bin/python
WINNOW_TRITON=DIR .venv/bin/python -m pytest tests/python/deploy/test_triton_server.py

That release of Triton predates NumPy 2, so the interpreter that .venv was made from must not have it.
"""

import importlib
import os
import queue
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS
from bench.service.triton.server import serving
from google.protobuf import json_format
from triton_cases import CASES, MODELS, PLAIN, SIZES, TYPES, YOLO, check, head

import winnow_ops

INSTALLATION = os.environ.get("WINNOW_TRITON")
pytestmark = pytest.mark.skipif(not INSTALLATION, reason="needs WINNOW_TRITON; see the top of this file")

SHIPPED = {**YOLO, "max_output": 300}
HEAD = head(80, anchors=8400)
CHANNEL = [("grpc.enable_http_proxy", 0), ("grpc.max_send_message_length", -1)]

# Stands in for a network: its output is the first numbers of each image.
DETECTOR_CONFIG = """
backend: "python"
max_batch_size: 8
instance_group [{kind: KIND_CPU}]
input [{name: "images", data_type: TYPE_FP32, dims: [3, 640, 640]}]
output [{name: "output0", data_type: TYPE_FP32, dims: [84, 8400]}]
"""
DETECTOR = """
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        batches = [request.inputs()[0].as_numpy() for request in requests]
        heads = [each.reshape(len(each), -1)[:, : 84 * 8400].reshape(-1, 84, 8400) for each in batches]
        return [triton.InferenceResponse([triton.Tensor("output0", each.copy())]) for each in heads]
"""


class Triton:
    def __init__(self, repository, server, address, api):
        self.repository, self.server, self.api = repository, server, api
        self.client = api.InferenceServerClient(address, channel_args=CHANNEL)

    def load(self, config):
        """Loads the shipped model with this configuration, as "custom"."""
        message = json_format.ParseDict(config, self.api.model_config_pb2.ModelConfig())
        (self.repository / "custom/config.pbtxt").write_text(str(message))
        self.client.load_model("custom")

    def tensors(self, inputs):
        return [
            self.api.InferInput(name, array.shape, TYPES[array.dtype.name]).set_data_from_numpy(array)
            for name, array in inputs.items()
        ]

    def infer(self, model, inputs, **keywords):
        return arrays_of(self.client.infer(model, self.tensors(inputs), client_timeout=PATIENCE_SECONDS, **keywords))


def arrays_of(result):
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def images_that_give(heads):
    images = np.zeros((len(heads), 3 * 640 * 640), np.float32)
    images[:, : 84 * 8400] = heads.reshape(len(heads), -1)
    return images.reshape(-1, 3, 640, 640)


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    installation, repository = Path(INSTALLATION).resolve(), tmp_path_factory.mktemp("models")
    sys.path.append(str(installation / "client"))
    api = importlib.import_module("tritonclient.grpc")
    shutil.copytree(MODELS, repository, dirs_exist_ok=True)
    # The backend ignores PYTHONPATH, but looks in a model's folder. The copy also finds this process's torch.
    (repository / "winnow_detect/1/winnow_ops").symlink_to(Path(winnow_ops.__file__).parent)
    shutil.copytree(repository / "winnow_detect", repository / "custom", symlinks=True)
    with (repository / "custom/1/model.py").open("a") as model:
        model.write(f"import sys\nsys.path += {sys.path!r}\n")
    (repository / "detector/1").mkdir(parents=True)
    (repository / "detector/config.pbtxt").write_text(DETECTOR_CONFIG)
    (repository / "detector/1/model.py").write_text(DETECTOR)
    with serving(installation, repository, "--model-control-mode=explicit", "--load-model=detect_ensemble") as (
        server,
        address,
    ):
        running = Triton(repository, server, address, api)
        with running.client:
            yield running


@pytest.mark.parametrize("sizes", [{}, {"image_wh": SIZES}], ids=["network_pixels", "source_pixels"])
def test_the_shipped_model(triton, sizes):
    outputs = triton.infer("winnow_detect", {"head": HEAD, **sizes})
    assert outputs["num_detections"][0] > 10
    check(outputs, winnow_ops.detect(HEAD, **SHIPPED, **sizes), 300)


def test_the_shipped_ensemble(triton):
    outputs = triton.infer("detect_ensemble", {"images": images_that_give(HEAD), "image_wh": SIZES})
    check(outputs, winnow_ops.detect(HEAD, **SHIPPED, image_wh=SIZES), 300)


def test_an_error_reaches_the_caller_of_the_ensemble(triton):
    inputs = {"images": images_that_give(HEAD[:1]), "image_wh": np.int32([[0, 5]])}
    with pytest.raises(triton.api.InferenceServerException, match="the size of image 0 is 0 x 5"):
        triton.infer("detect_ensemble", inputs)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_other_configurations(triton, case):
    triton.load(case.config())
    check(triton.infer("custom", case.inputs), case.expected(), case.keywords.get("max_output"))


def test_no_detections_and_no_cap(triton):
    case = CASES["segment"]
    triton.load(case.config(max_output=None))
    outputs = triton.infer("custom", {name: array[2:] for name, array in case.inputs.items()})
    assert outputs["num_detections"].tolist() == [[0]]
    assert (outputs["detection_boxes"].shape, outputs["detection_masks"].shape) == ((1, 0, 4), (1, 0))


def test_bfloat16_comes_through_dlpack(triton, torch):
    config = PLAIN.config()
    config["input"][0]["data_type"] = "TYPE_BF16"
    triton.load(config)
    rounded = torch.from_numpy(head()).bfloat16().float().numpy()
    tensor = triton.api.InferInput("head", rounded.shape, "BF16")
    tensor.set_data_from_numpy(rounded.astype(importlib.import_module("ml_dtypes").bfloat16))
    outputs = arrays_of(triton.client.infer("custom", [tensor, *triton.tensors({"image_wh": SIZES})]))
    check(outputs, winnow_ops.detect(rounded, **PLAIN.keywords, image_wh=SIZES), 10)


def test_a_bad_request_fails_alone_in_its_batch(triton):
    wait_for_six = {"preferred_batch_size": [6], "max_queue_delay_microseconds": PATIENCE_SECONDS * 10**6}
    triton.load({**PLAIN.config(), "dynamic_batching": wait_for_six})
    bad = head()
    bad[1, 4, 5] = np.nan
    with pytest.raises(winnow_ops.Error) as direct:
        winnow_ops.detect(bad, "yolov8")
    answers = queue.Queue(), queue.Queue()
    for inputs, answer in zip([{**PLAIN.inputs, "head": bad}, PLAIN.inputs], answers):
        triton.client.async_infer(
            "custom", triton.tensors(inputs), lambda result, error, answer=answer: answer.put(error or result)
        )
    error, result = (answer.get(timeout=PATIENCE_SECONDS / 2) for answer in answers)
    assert (error.status(), error.message()) == ("StatusCode.INVALID_ARGUMENT", str(direct.value))
    check(arrays_of(result), PLAIN.expected(), 10)


def test_an_option_in_a_request_is_refused(triton):
    with pytest.raises(triton.api.InferenceServerException, match="max_output cannot be a request's parameter"):
        triton.infer("winnow_detect", {"head": HEAD}, parameters={"max_output": 5})


def test_a_warning_is_in_the_log(triton):
    fractions = HEAD.copy()
    fractions[:, :4] /= 640
    assert triton.infer("winnow_detect", {"head": fractions}, request_id="camera-7")["num_detections"][0] > 0
    assert triton.server.await_log(r"(?m)^W.*winnow_detect, request camera-7: .*normalized")


def test_a_bad_option_fails_the_load(triton):
    with pytest.raises(triton.api.InferenceServerException, match="'conf'; did you mean 'score_threshold'"):
        triton.load(PLAIN.config(conf="0.5"))
