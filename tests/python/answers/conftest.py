"""Each test here runs through a real server, and through winnow_ops wherever a caller's arrays may lie."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import winnow
import winnow_ops

pytest.register_assert_rewrite("naive_detect", "naive_nms", "through_padded")
sys.path.insert(0, str(Path(__file__).parent))  # For the references and the scenes.

INTEGER_FIELDS = ("indices", "keeper", "classes", "tiles")
FLOAT_FIELDS = ("boxes", "scores", "overlap", "extras", "keypoints")
ARRAY_ARGUMENTS = ("classes", "scores", "priors", "prototypes")


class Api:
    """The calls of NMS and Detect, from NumPy arrays to NumPy arrays. A failure raises `Error`."""

    def __init__(self, functions, package, put=np.asarray, get=None, **fixed):
        self.is_remote = package is winnow
        self._functions = functions
        self.Error, self.InputWarning = package.Error, package.InputWarning
        self._put = put
        self._get = get or self._from_numpy
        self._fixed = fixed

    def nms(self, boxes, scores, **options):
        return self._result(self._call("nms", boxes, scores, **options))

    def nms_frames(self, boxes, scores, **options):
        return [self._result(each) for each in self._call("nms_frames", boxes, scores, **options)]

    def detect(self, head, layout, **options):
        return [self._result(each) for each in self._call("detect", head, layout=layout, **options)]

    def detect_scene(self, head, layout, **options):
        return self._result(self._call("detect_scene", head, layout=layout, **options))

    def fuse(self, boxes, scores, classes=None, **options):
        """It takes only arrays in host memory."""
        result = self._functions["fuse"](boxes, scores, classes, **options)
        assert [each.dtype for each in (result.boxes, result.scores, result.classes)] == ["float32", "float32", "int64"]
        return result

    def refusal(self, name, *arguments, **options):
        """The message of a call that must fail with INVALID_ARGUMENT."""
        with pytest.raises(self.Error) as raised:
            getattr(self, name)(*arguments, **options)
        assert getattr(raised.value.code, "name", raised.value.code) == "INVALID_ARGUMENT", raised.value
        return str(raised.value)

    def _call(self, name, *arrays, **options):
        placed = {key: self._place(options[key]) for key in ARRAY_ARGUMENTS if options.get(key) is not None}
        return self._functions[name](*map(self._place, arrays), **{**options, **placed}, **self._fixed)

    def _place(self, value):
        """A list of arrays, for frames or tiles, stays a list."""
        is_list = isinstance(value, list) and all(isinstance(each, np.ndarray) for each in value)
        return list(map(self._put, value)) if is_list else self._put(np.asarray(value))

    def _result(self, result):
        fields = {"truncated": result.truncated, "dropped": result.dropped}
        for name in INTEGER_FIELDS + FLOAT_FIELDS:
            value = getattr(result, name, None)
            fields[name] = None if value is None else self._get(value)
            assert value is None or fields[name].dtype == (np.int64 if name in INTEGER_FIELDS else np.float32), name
        return SimpleNamespace(**fields, masks=self._masks(getattr(result, "masks", None)))

    def _masks(self, masks):
        if masks is None or not isinstance(masks, list):
            return masks if masks is None else self._get(masks)
        return [each if isinstance(each, dict) else (*each[:2], self._get(each[2])) for each in masks]

    @staticmethod
    def _from_numpy(array):
        assert isinstance(array, np.ndarray)
        return array


def torch_place(torch, device, strided):
    def put(array):
        tensor = torch.from_numpy(np.array(array)).to(device)
        if not strided:
            return tensor
        # The axes in reverse order, with a gap after each element. Reading a gap would spoil the answer.
        axes = range(tensor.ndim)
        spread = tensor.new_full([2 * size + 1 for size in reversed(tensor.shape)], 77)
        return spread[(slice(1, None, 2),) * tensor.ndim].permute(*reversed(axes)).copy_(tensor)

    def get(tensor):
        assert tensor.device.type == device
        return tensor.cpu().numpy()

    return {"put": put, "get": get}


def forms():
    """Those that need a GPU are left out without one, since thousands of skips would bury the rest."""
    with_gpu = os.environ.get("WINNOW_REQUIRE_GPU") == "1" or "device" in winnow_ops.build_info()
    on_gpu = ["numpy_via_cuda", "torch_cuda", "torch_cuda_strided", "padded_torch_cuda_strided"]
    return ["server", "numpy", "torch_cpu_strided", "padded_numpy"] + on_gpu * with_gpu


@pytest.fixture(scope="session", params=forms())
def api(request):
    name = request.param
    if name == "server":
        with winnow.Client(request.getfixturevalue("server").target, timeout=120) as client:
            yield Api(
                {name: getattr(client, name) for name in ("nms", "nms_frames", "detect", "detect_scene", "fuse")},
                winnow,
            )
        return

    functions = {"nms": winnow_ops.nms_details, "nms_frames": winnow_ops.nms_frames, "detect": winnow_ops.detect}
    if name.startswith("padded_"):
        import through_padded

        name, functions = name.removeprefix("padded_"), {each: getattr(through_padded, each) for each in functions}
    functions.update(detect_scene=winnow_ops.detect_scene, fuse=winnow_ops.fuse)
    if name == "numpy":
        place = {}
    elif name == "numpy_via_cuda":
        request.getfixturevalue("gpu")
        place = {"device": "cuda"}
    else:
        device = name.split("_")[1]
        torch = request.getfixturevalue("cuda_torch" if device == "cuda" else "torch")
        place = torch_place(torch, device, strided=name.endswith("strided"))
    yield Api(functions, winnow_ops, **place)


@pytest.fixture(scope="session")
def ultralytics_package(torch, tmp_path_factory):
    """It is AGPL, so no requirements file has it."""
    # Importing it would otherwise probe the network and write to the home folder.
    quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path_factory.mktemp("settings"))}
    with mock.patch.dict(os.environ, quiet):
        return pytest.importorskip("ultralytics")


_answers = {}


@pytest.fixture
def once(request):
    """`once(function)` gives its value, computed once for all the forms of `api`. For one slow reference a test."""
    parameters = {name: value for name, value in request.node.callspec.params.items() if name != "api"}
    key = request.function, repr(parameters)

    def cached(function):
        if key not in _answers:
            _answers[key] = function()
        return _answers[key]

    return cached
