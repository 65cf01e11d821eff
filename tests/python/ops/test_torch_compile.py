"""Under torch.compile, torch.export and the tracers, a call gives its eager answer or a clear error."""

import io
import re

import numpy as np
import pytest

import winnow_ops
from winnow_ops import batched_nms, detect, detect_padded, nms, nms_details, nms_frames, nms_padded, reduce

torch = pytest.importorskip("torch")

SHARED = {
    "score_threshold": 0.1,
    "max_candidates": 30,
    "max_per_class": 3,
    "max_output": 9,
    "invalid": "drop",
    "metric": "ios",
    "class_iou_thresholds": {1: 0.2},
    "class_score_thresholds": {2: 0.7, 3: 0.0},
}
OFFSETS = [(0, 0), (40.5, 0)]


def head_of(boxes, scores):
    """As YOLOv8 gives it, with three classes."""
    return torch.cat([boxes, torch.stack([scores, 1 - scores, scores * scores], -1)], -1).transpose(1, 2)


def first_twelve(*arrays):
    return [array[:, :12] for array in arrays]


# Each takes boxes [B, N, 4], scores [B, N] and classes [B, N], and makes one call.
CALLS = {
    "nms": lambda b, s, c: b[0][nms(b[0], s[0], 0.4)],
    "batched_nms": lambda b, s, c: batched_nms(b[0], s[0], c[0], 0.4, box_format="xywh", device=b.device, **SHARED),
    "nms_of_joined_tiles": lambda b, s, c: nms(b[0], s[0], tile_offsets=OFFSETS, tile_rows=[5, s.shape[1] - 5]),
    "nms_of_listed_tiles": lambda b, s, c: nms(
        [b[0], [], b[1]], [s[0], [], s[1]], 0.4, [c[0], [], c[1]], tile_offsets=b[0, :3, :2] / 50
    ),
    "nms_padded": lambda b, s, c: nms_padded(b, s, max_output=s.shape[1] - 4),
    "a_row_of_the_report": lambda b, s, c: nms_padded(b, s, max_output=3, capacity=5).details,
    "nms_padded_with_options": lambda b, s, c: nms_padded(
        b, s, 0.4, c, c[:, 0] + 9, capacity=30, return_keeper=True, return_overlap=True, **SHARED
    ),
    "nms_padded_of_tiles": lambda b, s, c: nms_padded(
        *first_twelve(b, s), max_output=7, tile_offsets=OFFSETS, tile_rows=[5, 7], method="soft_gaussian", sigma=0.3
    ),
    "nms_padded_of_tiles_in_a_tensor": lambda b, s, c: nms_padded(
        *first_twelve(b, s), max_output=7, tile_offsets=b[0, :2, :2], tile_rows=[5, 7], method="merge_union"
    ),
    "detect_padded": lambda b, s, c: detect_padded(
        head_of(b, s), "yolov8", max_output=9, network_wh=(20 * s.shape[1], 640), image_wh=(1280, 720)
    ),
    "detect_padded_with_extras": lambda b, s, c: detect_padded(
        head_of(b, s),
        "yolov8",
        class_count=2,
        return_extras=True,
        multi_label=True,
        class_agnostic=True,
        capacity=2 * s.shape[1],
        max_output=9,
        network_wh=(640, 640),
        image_wh=c[:, :2] * 100 + 300,
        resize="top_left",
    ),
    "detect_padded_of_quantized_poses": lambda b, s, c: detect_padded(
        (head_of(b / 1024, s) * 100).to(torch.int8),
        "yolov8",
        quantization=(0.01, 0),
        keypoint_shape=(1, 2),
        only_classes=[0],
        transforms=(0.01, 0.02, 0, 0.1),
        normalized=True,
        network_wh=(8, 8),
        max_output=9,
    ),
    "detect_padded_with_masks": lambda b, s, c: detect_padded(
        head_of(b, s),
        "yolov8",
        prototypes=b[:, :4].reshape(-1, 1, 4, 4) - 500,
        masks="dense",
        network_wh=(1024, 1024),
        image_wh=(s.shape[1], 30),
        max_output=9,
    ),
    "detect_padded_of_maps": lambda b, s, c: detect_padded(
        [b[:, :8].reshape(-1, 2, 4, 4) / 99, b[:, 8:10].reshape(-1, 1, 2, 4) / 99],
        "yolov8_strides",
        scores=[s[:, :8].reshape(-1, 2, 4, 1), s[:, 8:10].reshape(-1, 1, 2, 1)],
        strides=(8, 16),
        channels_last=True,
        max_output=9,
    ),
    "detect_padded_of_priors": lambda b, s, c: detect_padded(
        b / 99, "priors", scores=s[..., None], priors=b[0], box_format="xyxy", delta_weights=(9, 9, 5, 5), max_output=9
    ),
    "detect_padded_of_rtdetr": lambda b, s, c: detect_padded(
        b / 1024, "rtdetr", scores=s[..., None], resize="top_left"
    ),
    "detect_padded_of_one_list": lambda b, s, c: detect_padded(
        torch.cat(
            [torch.arange(s.shape[1], device=s.device)[:, None] % s.shape[0], b[0], c[0, :, None], s[0, :, None]], 1
        ),
        "yolov7_end_to_end",
        network_wh=(640, 640),
        image_wh=c[:, :2] * 100 + 300,
        max_output=9,
    ),
    "detect_padded_rotated": lambda b, s, c: detect_padded(
        head_of(b, s).transpose(1, 2), "yolov8_obb", channels_last=True, iou_threshold=0.3, **SHARED
    ),
    "detect_padded_of_logits": lambda b, s, c: detect_padded(
        b / 1024,
        "boxes_scores",
        scores=head_of(b, s)[:, 4:].transpose(1, 2),
        activation="softmax",
        background_class=-1,
        normalized=True,
        suppress=False,
        max_output=9,
        image_wh=[(640, 480)],
    ),
    "sum": lambda b, s, c: reduce(b.half(), "sum"),
    "sum_of_int64": lambda b, s, c: reduce(c, "sum", 1),
    "sum_of_bool": lambda b, s, c: reduce(s > 0.5, "sum"),
    "sum_of_int32": lambda b, s, c: reduce(c.int(), "sum", 0),
    "argmax": lambda b, s, c: reduce(b, "argmax", -1),
    "softmax": lambda b, s, c: reduce(s.T, "softmax", 0),
    "topk": lambda b, s, c: reduce(b.bfloat16(), "topk", -2, k=s.shape[1] - 3),
}
WAITING = {"nms", "batched_nms", "nms_of_joined_tiles", "nms_of_listed_tiles", "nms_padded_of_tiles_in_a_tensor"}
WAITING |= {"sum_of_int64", "sum_of_bool"}

# With the padded call that their errors name.
LISTING_CALLS = {
    "detect": (lambda b, s, c: detect(head_of(b, s), "yolov8", max_output=9)[1].boxes + 1, "detect_padded"),
    "nms_details": (lambda b, s, c: nms_details(b[0], s[0], 0.4, c[0], return_keeper=True).keeper + 1, "nms_padded"),
    "nms_frames": (lambda b, s, c: nms_frames(b, s, 0.4, c, max_output=9)[1].indices + 1, "nms_padded"),
}

every_call = pytest.mark.parametrize("name", CALLS)


class Model(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, b, s, c):
        return self.call(b, s, c)


def several(*names):
    calls = [CALLS[name] for name in names]
    return lambda b, s, c: [call(b, s, c) for call in calls]


def assert_same(ours, expected):
    assert type(ours) is type(expected)
    if isinstance(expected, (list, tuple)):
        assert len(ours) == len(expected)
        for mine, wanted in zip(ours, expected):
            assert_same(mine, wanted)
    elif expected is not None:
        torch.testing.assert_close(ours, expected, rtol=0, atol=0)


def operator_calls(call, inputs):
    """The operators of ours that tracing `call` records, each with the arguments that it then gets."""
    calls = []

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "winnow":
                lists = {name: list(value) for name, value in kwargs.items() if isinstance(value, list)}
                calls.append((target, tuple(args), {**kwargs, **lists}))
            return super().call_function(target, args, kwargs)

    Recorder(torch.export.export(Model(call), inputs).graph_module).run(*inputs)
    return calls


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda_torch")
    return request.param


@pytest.fixture
def batch(scene):
    def make(seed, device="cpu", frames=3, rows=40):
        arrays = zip(*(scene(100 * seed + frame, rows) for frame in range(frames)))
        return tuple(torch.from_numpy(np.stack(each)).to(device) for each in arrays)

    return make


@pytest.mark.parametrize("name", [name for name in CALLS if "padded" in name])
def test_the_padded_calls_here_find_something(batch, name):
    assert CALLS[name](*batch(1, frames=5, rows=56)).counts.min() > 0


@every_call
def test_one_whole_graph_serves_every_size(batch, device, name):
    compiled = torch.compile(CALLS[name], fullgraph=True, dynamic=True, backend="aot_eager")
    first, second = batch(0, device), batch(1, device, frames=5, rows=56)
    assert_same(compiled(*first), CALLS[name](*first))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled(*second), CALLS[name](*second))


@every_call
@pytest.mark.parametrize("strict", [False, True], ids=["not_strict", "strict"])
def test_an_exported_program_serves_every_size(batch, device, name, strict):
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(Model(CALLS[name]), batch(0, device), dynamic_shapes=[sizes] * 3, strict=strict)
    inputs = batch(1, device, frames=5, rows=56)
    assert_same(program.module()(*inputs), CALLS[name](*inputs))


@every_call
def test_opcheck_and_the_tag_of_operators_that_wait(batch, device, name):
    ((operator, arguments, options),) = operator_calls(CALLS[name], batch(0, device))
    assert (torch.Tag.cudagraph_unsafe in operator.tags) == (name in WAITING)
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda each: each.detach().requires_grad_(each.is_floating_point()), arguments
    )
    assert set(torch.library.opcheck(operator, arguments, options).values()) == {"SUCCESS"}


def test_every_keyword_has_a_place_in_the_operators():
    def arguments(operator):
        return {argument.name for argument in operator.default._schema.arguments}

    assert set(winnow_ops.NmsKeywords.__annotations__) <= arguments(torch.ops.winnow.nms)
    assert set(winnow_ops.NmsKeywords.__annotations__) <= arguments(torch.ops.winnow.nms_padded)
    assert set(winnow_ops.DetectKeywords.__annotations__) <= arguments(torch.ops.winnow.detect_padded)


@pytest.fixture(autouse=True, scope="module")
def _no_graphs_of_earlier_runs(tmp_path_factory):
    """Inductor's cache does not notice when an operator's outputs change."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield


def test_inductor(batch, device):
    call = several("batched_nms", "nms_padded_with_options", "topk")
    compiled = torch.compile(call, fullgraph=True, dynamic=True)
    for inputs in batch(0, device), batch(1, device, frames=5, rows=56):
        assert_same(compiled(*inputs), call(*inputs))


@pytest.mark.parametrize("waits", [False, True], ids=["captured_whole", "with_calls_that_wait"])
def test_reduce_overhead(batch, cuda_torch, waits):
    names = ["nms_padded_with_options", "detect_padded_with_extras", "topk", "sum_of_int32"]
    call = several(*names, *(["nms", "sum_of_int64"] if waits else []))
    compiled = torch.compile(call, fullgraph=True, mode="reduce-overhead")
    counters = torch._dynamo.utils.counters
    counters.clear()
    for seed in range(5):  # A warm-up, a capture, and replays.
        inputs = batch(seed, "cuda")
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(compiled(*inputs), call(*inputs))
    assert waits or counters["inductor"]["cudagraph_skips"] == 0


def test_sizes_that_depend_on_data(batch, device):
    def call(b, s, c):
        kept = nms(b[0], s[0])
        boxes, scores = b[:, kept], s[:, kept]
        return nms(boxes[1], scores[1]), nms_padded(boxes, scores, max_output=4), reduce(scores, "topk", 1, k=2)

    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    for inputs in batch(0, device), batch(1, device):
        assert_same(compiled(*inputs), call(*inputs))


def test_a_threshold_may_change_between_calls(batch, device):
    compiled = torch.compile(lambda b, s, threshold: nms(b, s, threshold), fullgraph=True, backend="aot_eager")
    boxes, scores, _ = (each[0] for each in batch(0, device))
    for threshold in 0.1, 0.7, 0.9:
        assert_same(compiled(boxes, scores, threshold), nms(boxes, scores, threshold))


def test_options_may_be_other_kinds_of_number(batch):
    def call(b, s, c):
        sizes = {"network_wh": (640.0, 640.0), "image_wh": np.array([1280, 720])}
        return detect_padded(
            head_of(b, s), "yolov8", max_output=9, class_iou_thresholds={1.0: 1}, only_classes=1, **sizes
        )

    assert_same(torch.compile(call, fullgraph=True, backend="aot_eager")(*batch(0)), call(*batch(0)))
    assert_same(torch.export.export(Model(call), batch(0), strict=False).module()(*batch(1)), call(*batch(1)))


def test_no_gradient_is_recorded_but_one_flows_through_indexing(batch, device):
    call = several("nms", "nms_padded", "detect_padded", "softmax")
    boxes, scores, classes = batch(0, device)
    inputs = boxes.requires_grad_(), scores.requires_grad_(), classes
    kept, padded, found, softmax = torch.compile(call, fullgraph=True, backend="aot_eager")(*inputs)
    assert not any(each.requires_grad for each in (padded.boxes, padded.scores, found.boxes, found.scores, softmax))
    kept.sum().backward()
    assert_same(boxes.grad[0, :, 0].nonzero()[:, 0], nms(boxes[0], scores[0], 0.4).sort().values)


@pytest.mark.parametrize("imports", ["torch, winnow_ops", "winnow_ops, torch"])
def test_a_saved_program_runs_in_a_new_process(batch, device, run_python, tmp_path, imports):
    call = several(*CALLS)
    torch.export.save(torch.export.export(Model(call), batch(0, device)), tmp_path / "model.pt2")
    inputs = batch(1, device)
    torch.save(inputs, tmp_path / "inputs.pt")
    code = f"""
import sys, {imports}
assert "torch._dynamo" not in sys.modules and not any("winnow" in repr(each) for each in sys.meta_path)
assert type(torch.__loader__) is type(torch.__spec__.loader) is type(winnow_ops.__loader__)
folder = sys.argv[1]
outputs = torch.export.load(folder + "/model.pt2").module()(*torch.load(folder + "/inputs.pt"))
torch.save(outputs, folder + "/outputs.pt")
"""
    run_python("-c", code, tmp_path)
    assert_same(torch.load(tmp_path / "outputs.pt", weights_only=False), call(*inputs))


def test_a_search_for_torch_does_not_end_the_watch_for_its_import(run_python):
    code = """
import importlib.util, sys, winnow_ops
print(importlib.util.find_spec("torch").name, "torch" in sys.modules)
import torch
print(torch.ops.winnow.nms.default)
"""
    assert run_python("-c", code).splitlines() == ["torch False", "winnow.nms.default"]


@pytest.mark.parametrize(
    "call",
    [
        lambda b, s, c: nms(b[0], s[0], 1.5),
        lambda b, s, c: nms(b[0], s[0], box_format="corners"),
        lambda b, s, c: nms(b[0], s[0], method="soft_linear"),
        lambda b, s, c: nms(b[0], s[0], max_output=1.5),
        lambda b, s, c: nms(b[0], s[0], class_iou_thresholds={0.5: 0.5}),
        lambda b, s, c: nms(b[0], s[0], device="gpu"),
        lambda b, s, c: nms_padded(b, s),
        lambda b, s, c: nms_padded(b[0], s[0], max_output=3),
        lambda b, s, c: detect_padded(head_of(b, s), "yolov99", max_output=3),
        lambda b, s, c: detect_padded(head_of(b, s), "yolov8", max_output=3, class_count=80),
        lambda b, s, c: detect_padded(head_of(b, s), "yolov8", max_output=3, network_wh=640),
        lambda b, s, c: detect_padded(head_of(b, s), "yolov8", max_output=3, clip="False"),
        lambda b, s, c: reduce(s, "median"),
        lambda b, s, c: reduce(s, "sum", 2),
    ],
)
def test_a_bad_call_fails_in_the_usual_words(batch, call):
    inputs = batch(0)
    with pytest.raises(winnow_ops.Error) as eager:
        call(*inputs)
    words = re.escape(str(eager.value))
    with pytest.raises(winnow_ops.Error, match=words):
        torch.export.export(Model(call), inputs, strict=False)
    for fullgraph in True, False:
        torch.compiler.reset()
        with pytest.raises(RuntimeError, match=words):
            torch.compile(call, fullgraph=fullgraph, backend="aot_eager")(*inputs)


def test_a_bad_row_is_refused_when_the_graph_runs(batch, device):
    compiled = torch.compile(CALLS["nms"], fullgraph=True, backend="aot_eager")
    boxes, scores, classes = batch(0, device)
    scores[0, 7] = float("nan")
    with pytest.raises(winnow_ops.Error, match="row 7: the score is NaN"):
        compiled(boxes, scores, classes)


@pytest.mark.parametrize("name", ["nms", *LISTING_CALLS])
def test_plain_compile_may_break_the_graph(batch, device, name):
    call = CALLS[name] if name in CALLS else LISTING_CALLS[name][0]
    compiled = torch.compile(call, backend="aot_eager")
    for inputs in batch(0, device), batch(1, device):
        assert_same(compiled(*inputs), call(*inputs))


def test_numpy_arrays_break_the_graph(pair):
    assert torch.compile(lambda b, s: nms(b, s), backend="aot_eager")(*pair).tolist() == [0, 2]


@pytest.mark.parametrize("name", LISTING_CALLS)
def test_a_call_that_returns_lists_names_the_padded_one(batch, name):
    call, padded = LISTING_CALLS[name]
    words = f"winnow_ops.{name} returns .*; call {padded}"
    with pytest.raises(RuntimeError, match=words):
        torch.compile(call, fullgraph=True, backend="aot_eager")(*batch(0))
    for strict in False, True:
        with pytest.raises(RuntimeError, match=words):
            torch.export.export(Model(call), batch(0), strict=strict)


def test_check_runs_outside_the_graph(batch, device):
    def call(b, s, c):
        result = nms_padded(b, s, max_output=3, capacity=5)
        result.check()
        return result.indices

    with pytest.raises(winnow_ops.Error, match="40 candidates are more than the capacity"):
        torch.compile(call, backend="aot_eager")(*batch(0, device))
    with pytest.raises(winnow_ops.Error, match="check it outside"):
        torch.export.export(Model(call), batch(0, device), strict=False)


def test_make_fx_records_the_operator(batch):
    from torch.fx.experimental.proxy_tensor import make_fx

    assert_same(make_fx(CALLS["batched_nms"])(*batch(0))(*batch(1)), CALLS["batched_nms"](*batch(1)))


def test_a_mode_that_only_watches_is_not_a_tracer(batch):
    from torch.utils.flop_counter import FlopCounterMode

    call, _ = LISTING_CALLS["detect"]
    with FlopCounterMode(display=False):
        watched = call(*batch(0))
    assert_same(watched, call(*batch(0)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", ["jit", "onnx"])
@pytest.mark.parametrize("name", ["nms", "batched_nms", "nms_padded", "detect_padded", "sum", *LISTING_CALLS])
def test_torchscripts_tracer_is_refused(batch, name, tracer):
    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no torch.jit.trace")
    model = Model(CALLS[name] if name in CALLS else LISTING_CALLS[name][0])
    trace = {
        "jit": lambda: torch.jit.trace(model, batch(0)),
        "onnx": lambda: torch.onnx.export(model, batch(0), io.BytesIO(), dynamo=False),
    }[tracer]
    with pytest.raises(winnow_ops.Error, match=r"winnow_ops\.\w+ (cannot be recorded by torch.jit.trace|returns)"):
        trace()


@pytest.mark.parametrize(("name", "words"), [("nms", r"winnow\.nms"), ("detect", "call detect_padded")])
def test_onnx_export_through_dynamo_is_refused(batch, name, words):
    pytest.importorskip("onnxscript")
    model = Model(CALLS[name] if name in CALLS else LISTING_CALLS[name][0]).eval()
    with pytest.raises(torch.onnx.OnnxExporterError, match=words):
        torch.onnx.export(model, batch(0), dynamo=True, verbose=False)
