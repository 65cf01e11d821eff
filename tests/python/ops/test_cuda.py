"""CUDA tensors are read where they lie, in order with torch's current stream."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import winnow_ops

SLOW_CYCLES = 200_000_000  # About a tenth of a second.
ROWS = 4096


@pytest.fixture
def torch(cuda_torch):
    return cuda_torch


def on_host(result):
    return [each.cpu().numpy() for each in (result if isinstance(result, tuple) else [result])]


def assert_same(ours, expected):
    assert len(on_host(ours)) == len(on_host(expected))
    for mine, wanted in zip(on_host(ours), on_host(expected)):
        assert_array_equal(mine, wanted)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("layout", ["rows", "channels_first", "every_other_row"])
def test_views_are_read_in_place(torch, scene, dtype, layout):
    host = torch.from_numpy(np.column_stack(scene(1, ROWS))).to(getattr(torch, dtype))
    pred = {
        "rows": lambda: host.cuda(),
        "channels_first": lambda: host.T.contiguous().cuda().T,
        "every_other_row": lambda: host.repeat_interleave(2, dim=0).cuda()[1::2],
    }[layout]()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    kept = winnow_ops.batched_nms(pred[:, :4], pred[:, 4], pred[:, 5], 0.5)
    assert torch.cuda.max_memory_allocated() - before <= 8 * ROWS + 512, "torch allocated more than the answer"
    assert (kept.dtype, kept.device) == (torch.int64, pred.device)
    wide = host.float()
    assert_same(kept, winnow_ops.batched_nms(wide[:, :4], wide[:, 4], wide[:, 5], 0.5))


def test_a_stack_of_views_with_one_class_expanded(torch, scene):
    host = torch.from_numpy(np.stack([np.column_stack(scene(seed, 300)[:2]) for seed in range(3)]))
    pred = host.transpose(1, 2).contiguous().cuda().transpose(1, 2)
    classes = torch.full((1, 1), 7, device="cuda").expand(3, 300)
    results = winnow_ops.nms_frames(pred[..., :4], pred[..., 4], 0.5, classes)
    assert len(results) == 3
    for result, frame in zip(results, host):
        assert_same(result.indices, winnow_ops.nms(frame[:, :4], frame[:, 4], 0.5))
    assert_same(pickle.loads(pickle.dumps(results))[-1].indices, results[-1].indices)
    assert results[-1].truncated is False


@pytest.mark.parametrize("own_stream", [False, True], ids=["default_stream", "own_stream"])
@pytest.mark.parametrize(
    "call",
    [
        lambda pred: winnow_ops.nms(pred[:, :4], pred[:, 4], 0.5),
        lambda pred: winnow_ops.nms_frames([pred[:9, :4], pred[:, :4]], [pred[:9, 4], pred[:, 4]])[1].indices,
        lambda pred: winnow_ops.nms_details(pred[:, :4], pred[:, 4], method="merge_weighted", score_threshold=0).boxes,
        lambda pred: winnow_ops.nms_details(pred[:, :4], pred[:, 4], method="soft_gaussian").scores,
        lambda pred: winnow_ops.detect(pred[None], "yolov8", channels_last=True)[0].boxes,
        lambda pred: winnow_ops.detect(pred.T[None], "yolov8")[0].indices,
        lambda pred: winnow_ops.reduce(pred, "sum"),
        lambda pred: winnow_ops.reduce(pred.T, "argmax", 1),
        lambda pred: winnow_ops.reduce(pred, "topk", 0, k=10),
        lambda pred: winnow_ops.reduce(pred.int(), "sum"),
    ],
    ids=[
        "nms",
        "nms_frames",
        "merge",
        "soft",
        "detect",
        "detect_of_a_view",
        "sum",
        "argmax_of_a_view",
        "topk",
        "integer_sum",
    ],
)
def test_waits_for_input_that_is_still_being_made(torch, scene, call, own_stream):
    host = torch.from_numpy(np.column_stack(scene(2, ROWS)[:2]))
    real = host.cuda()
    pred = torch.zeros_like(real)
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # A first call allocates and loads kernels, which may wait for the whole device and so hide a race.
        on_host(call(pred))
        torch.cuda._sleep(SLOW_CYCLES)
        pred.copy_(real)
        result = call(pred)
        pred.zero_()  # Later work on the stream must not overtake the call either.
        assert_same(result, call(host))


@pytest.mark.parametrize(("op", "k"), [("sum", None), ("argmax", None), ("softmax", None), ("topk", 100)])
def test_reductions_of_several_steps_alternate_between_streams(torch, op, k):
    hosts = [torch.from_numpy(np.random.default_rng(seed).standard_normal(2**21, np.float32)) for seed in range(8)]
    inputs = [host.cuda() for host in hosts]
    gate, *streams = (torch.cuda.Stream() for _ in range(3))

    def alternate(tensors):
        results = []
        for i, x in enumerate(tensors):
            with torch.cuda.stream(streams[i % 2]):
                results.append(winnow_ops.reduce(x, op, k=k))
        torch.cuda.synchronize()
        return results

    torch.cuda.synchronize()
    alternate(inputs[::-1])  # Allocates, and leaves other answers behind in memory.
    # Both streams start at one moment with all their work queued, so they would collide in shared scratch memory.
    with torch.cuda.stream(gate):
        torch.cuda._sleep(SLOW_CYCLES)
    for stream in streams:
        stream.wait_stream(gate)
    for result, host in zip(alternate(inputs), hosts):
        assert_same(result, winnow_ops.reduce(host, op, k=k))


def test_device_cuda_is_torchs_current_one(torch, pair, monkeypatch):
    torch.cuda.init()
    absent = torch.cuda.device_count()
    monkeypatch.setattr(torch.cuda, "current_device", lambda: absent)
    with pytest.raises(winnow_ops.Error, match=f"no CUDA device {absent}"):
        winnow_ops.nms(*pair, device="cuda")


def test_tensors_are_not_moved_between_devices(torch, pair):
    boxes, scores = (torch.from_numpy(array).cuda() for array in pair)
    head = boxes[None]
    for device in "cuda", "cuda:0", boxes.device:
        assert winnow_ops.nms(boxes, scores, device=device).tolist() == [0, 2]
    for call, words in [
        (lambda: winnow_ops.nms(boxes, scores, device="cpu"), "used where they are"),
        (lambda: winnow_ops.reduce(boxes, "sum", device="cuda:1"), "used where they are"),
        (lambda: winnow_ops.detect(head, "boxes_scores", scores=head, device="cpu"), "used where they are"),
        (lambda: winnow_ops.detect(head, "boxes_scores", scores=head.cpu()), "different devices"),
        (lambda: winnow_ops.detect(head.cpu(), "boxes_scores", scores=head), "host memory"),
        (lambda: winnow_ops.nms(boxes, scores.cpu()), "different devices"),
        (lambda: winnow_ops.nms(boxes, pair[1]), "together with CUDA tensors"),
        (lambda: winnow_ops.nms(boxes.cpu(), scores), "host memory"),
        (lambda: winnow_ops.nms_frames([boxes, boxes.cpu()], [scores, scores.cpu()]), "different devices"),
    ]:
        with pytest.raises(winnow_ops.Error, match=words):
            call()
