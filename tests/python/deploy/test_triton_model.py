"""The model of deploy/triton, with a stand-in for the Python backend. test_triton_server.py uses the real one."""

import json
import runpy
import sys
import typing
from types import SimpleNamespace

import numpy as np
import pytest
from triton_cases import CASES, MODELS, PLAIN, check, head

import winnow_ops

FOLDER = MODELS / "winnow_detect/1"


class LoadError(Exception):
    pass


class TritonError(typing.NamedTuple):
    message: str
    code: str
    INVALID_ARG, INTERNAL = "INVALID_ARG", "INTERNAL"


def tensor(name, array):
    """A torch tensor stands for one on a GPU, which only DLPack can read."""
    if isinstance(array, np.ndarray):
        return SimpleNamespace(name=lambda: name, is_cpu=lambda: True, as_numpy=lambda: array)
    return SimpleNamespace(name=lambda: name, is_cpu=lambda: False, to_dlpack=array.__dlpack__)


def request(inputs, **parameters):
    tensors = [tensor(*each) for each in inputs.items()]
    return SimpleNamespace(inputs=lambda: tensors, parameters=lambda: json.dumps(parameters), request_id=lambda: "7")


@pytest.fixture
def log():
    return []


@pytest.fixture
def load(monkeypatch, log):
    backend = SimpleNamespace(
        Tensor=lambda name, array: (name, array),
        InferenceResponse=lambda tensors, error=None: error or dict(tensors),
        TritonError=TritonError,
        TritonModelException=LoadError,
        Logger=SimpleNamespace(log_warn=log.append),
    )
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", backend)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(FOLDER)

    def loaded(config):
        model = runpy.run_path(str(FOLDER / "model.py"))["TritonPythonModel"]()
        model.initialize({"model_name": "post", "model_config": json.dumps(config)})
        return model

    return loaded


@pytest.mark.parametrize("open_shapes", [False, True])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_answers_as_detect_does(load, log, case, open_shapes):
    (outputs,) = load(case.config(open_shapes=open_shapes)).execute([request(case.inputs)])
    assert outputs["num_detections"][0] > 0
    check(outputs, case.expected(), case.keywords.get("max_output"))
    assert log == []


def test_the_sizes_of_a_request_replace_those_of_the_configuration(load):
    (outputs,) = load(PLAIN.config(image_wh="[10, 10]")).execute([request(PLAIN.inputs)])
    check(outputs, PLAIN.expected(), 10)


@pytest.mark.parametrize("names", [["head"], ["prototypes"], ["head", "prototypes", "image_wh"]], ids=str)
def test_tensors_that_come_through_dlpack(load, torch, names):
    case = CASES["segment"]
    inputs = {**case.inputs, **{name: torch.from_numpy(case.inputs[name]) for name in names}}
    (outputs,) = load(case.config(FORCE_CPU_ONLY_INPUT_TENSORS="no")).execute([request(inputs)])
    check(outputs, case.expected(), 50)


def test_gpu_inputs_need_torch(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(LoadError, match=r"FORCE_CPU_ONLY_INPUT_TENSORS .* need torch"):
        load(PLAIN.config(FORCE_CPU_ONLY_INPUT_TENSORS="no"))


def test_bad_requests_fail_alone(load):
    bad = head()
    bad[1, 4, 5] = np.nan
    with pytest.raises(winnow_ops.Error) as direct:
        winnow_ops.detect(bad, "yolov8")
    requests = [request({"head": bad}), request(PLAIN.inputs, max_output=1), request(PLAIN.inputs, camera=3)]
    nan, option, good = load(PLAIN.config()).execute(requests)
    assert nan == (str(direct.value), "INVALID_ARG")
    assert option.message.startswith("max_output cannot be a request's parameter")
    check(good, PLAIN.expected(), 10)


def test_an_unforeseen_failure_stays_with_its_request(load):
    def no_memory():
        raise MemoryError("none left")

    failing = request(PLAIN.inputs)
    failing.inputs = no_memory
    failed, good = load(PLAIN.config()).execute([failing, request(PLAIN.inputs)])
    assert failed == ("MemoryError: none left", "INTERNAL")
    check(good, PLAIN.expected(), 10)


def test_dropped_rows_are_counted(load):
    bad = head()
    bad[1, 4, 5] = np.nan
    (outputs,) = load(PLAIN.config(invalid="drop")).execute([request({"head": bad})])
    assert outputs["dropped"].tolist() == [[0], [1], [0]]


def test_every_warning_is_logged(load, log):
    fractions = head()
    fractions[:, :4] /= 640
    with pytest.warns(winnow_ops.InputWarning) as direct:
        expected = winnow_ops.detect(fractions, **PLAIN.keywords)
    for outputs in load(PLAIN.config()).execute([request({"head": fractions})] * 2):
        check(outputs, expected, 10)
    assert log == [f"post, request 7: {direct[0].message}"] * 2


@pytest.mark.parametrize("open_shapes", [False, True])
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"layout": None}, "layout is missing"),
        ({"layout": "yolo"}, "unknown layout 'yolo'"),
        ({"conf": "0.5"}, "'conf'; did you mean 'score_threshold'"),
        ({"MAX_OUTPUT": "5"}, "'MAX_OUTPUT'"),
        ({"iou_threshold": "2"}, "iou_threshold is 2"),
        ({"max_output": "1.5"}, "max_output is 1.5"),
        ({"clip": "False"}, "clip is 'False', but must be JSON"),
        ({"clip": '"false"'}, "clip is .* must be JSON"),
        ({"network_wh": "640"}, "network_wh is 640"),
        ({"class_iou_thresholds": "[0.5]"}, "class_iou_thresholds is"),
        ({"class_iou_thresholds": '{"car": 0.5}'}, "class_iou_thresholds is"),
        ({"masks": "dense"}, "masks is 'dense'"),
        ({"threads": "0"}, "threads is 0"),
        ({"device": "gpu"}, "unknown device 'gpu'"),
    ],
    ids=str,
)
def test_a_bad_parameter_fails_the_load(load, parameters, message, open_shapes):
    with pytest.raises(LoadError, match=f"in the configuration of post: .*{message}"):
        load(PLAIN.config(open_shapes=open_shapes, **parameters))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"class_count": "80"}, r"needs \[B, 4\+80"), ({"network_wh": None}, "need the network's size")],
)
def test_parameters_that_do_not_fit_the_inputs_fail_the_load(load, parameters, message):
    with pytest.raises(LoadError, match=message):
        load(PLAIN.config(**parameters))


def test_the_values_of_the_blank_image_do_not_fail_the_load(load):
    model = load(PLAIN.config(score_threshold="-1", method="merge_weighted"))  # It refuses a score of 0.
    (outputs,) = model.execute([request({"head": head() + 0.01})])
    assert outputs["num_detections"][0] == 10


@pytest.mark.parametrize(
    ("part", "index", "change", "message"),
    [
        ("input", 0, {"name": "output0"}, "unknown input 'output0'; choose from head, "),
        ("input", 0, {"name": "scores"}, "head must be declared"),
        ("input", 0, {"optional": True}, "head must be declared, and not as optional"),
        ("input", 0, {"data_type": "TYPE_STRING"}, "head is TYPE_STRING"),
        ("input", 0, {"data_type": "TYPE_INT8"}, "quantization"),
        ("output", 1, {"name": "boxes"}, "unknown output 'boxes'"),
        ("output", 1, {"data_type": "TYPE_FP16"}, "detection_boxes is TYPE_FP16, but must be TYPE_FP32"),
        ("output", 1, {"dims": [100, 4]}, r"detection_boxes has shape \[1, 10, 4\], but is declared as \[-1, 100, 4\]"),
        ("output", 1, {"name": "detection_keypoints"}, "needs the parameter keypoint_shape"),
        ("output", 1, {"name": "detection_masks", "data_type": "TYPE_STRING"}, "needs the input prototypes"),
    ],
    ids=str,
)
def test_a_bad_tensor_fails_the_load(load, part, index, change, message):
    config = PLAIN.config()
    config[part][index].update(change)
    with pytest.raises(LoadError, match=message):
        load(config)


def test_every_option_that_takes_a_name_is_known_as_one():
    named = runpy.run_path(str(FOLDER / "winnow_parameters.py"))["NAMED"]
    hints = winnow_ops.DetectKeywords.__annotations__
    assert named - {"layout", "device"} == {name for name, hint in hints.items() if "'str" in repr(hint)}
