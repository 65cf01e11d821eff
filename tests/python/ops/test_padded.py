"""What only the padded calls have. The suite in answers/ runs through them too."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import winnow_ops
from winnow_ops import Status


@pytest.fixture
def place(place):
    if place.device is not None:
        pytest.skip("a padded call runs where its arrays lie")
    return place


def heads(seed, rarities, anchors=300, classes=6):
    """YOLOv8 heads in which one score in each image's rarity passes."""
    random = np.random.default_rng(seed)
    head = random.uniform(20, 200, (len(rarities), 4 + classes, anchors))
    passes = random.random(head[:, 4:].shape) * np.reshape(rarities, (-1, 1, 1)) < 1
    head[:, 4:] = passes * random.uniform(0.3, 1, passes.shape)
    return np.float32(head)


def assert_image_is(padded, image, expected, get):
    count = get(padded.counts)[image]
    for name in ("indices", "boxes", "scores", "classes"):
        assert_array_equal(get(getattr(padded, name))[image, :count], getattr(expected, name))
    assert get(padded.truncated)[image] == expected.truncated


def test_an_image_past_its_capacity_harms_no_other(place):
    head, options = heads(0, [20, 1, 20]), {"multi_label": True, "max_output": 50}
    padded = winnow_ops.detect_padded(place.put(head), "yolov8", **options)
    assert place.get(padded.status).tolist() == [Status.OK, Status.PAST_CAPACITY, Status.OK]
    assert (place.get(padded.counts)[1], place.get(padded.details)[1]) == (0, 1800)
    assert (place.get(padded.indices)[1] == -1).all()
    expected = winnow_ops.detect(head, "yolov8", **options)
    for image in (0, 2):
        assert_image_is(padded, image, expected[image], place.get)
    with pytest.raises(winnow_ops.Error, match="image 1: 1800 candidates are more than the capacity") as failure:
        padded.check()
    assert failure.value.code == "RESOURCE_EXHAUSTED"

    for more in ({"capacity": 1800}, {"capacity": 100, "max_candidates": 100}):
        padded = winnow_ops.detect_padded(place.put(head), "yolov8", **options, **more)
        padded.check()
        expected = winnow_ops.detect(head, "yolov8", max_candidates=more.get("max_candidates"), **options)
        assert_image_is(padded, 1, expected[1], place.get)


def test_each_of_hundreds_of_images_is_answered(place):
    head, options = heads(1, [5, 50] * 300, anchors=20), {"max_output": 9}
    padded = winnow_ops.detect_padded(place.put(head), "yolov8", **options)
    expected = winnow_ops.detect(head, "yolov8", **options)
    assert place.get(padded.counts).tolist() == [len(image.indices) for image in expected]
    for image in (0, 255, 256, 599):
        assert_image_is(padded, image, expected[image], place.get)


def test_outputs_too_large_to_count_are_refused(place):
    head = place.put(np.zeros((2**20, 2**20, 0), np.float32))
    with pytest.raises(winnow_ops.Error, match="an output has too many elements"):
        winnow_ops.detect_padded(head, "yolov8", class_count=1, return_extras=True, max_output=2**20)


def test_rows_past_a_count_are_never_read(place, scene):
    boxes, scores, classes = (np.stack(each) for each in zip(scene(0, 700), scene(1, 700), scene(2, 700)))
    counts = [600, 0, 40]
    for frame, count in enumerate(counts):
        boxes[frame, count:] = np.nan
    placed = [place.put(each) for each in (boxes, scores, classes, counts)]
    padded = winnow_ops.nms_padded(*placed[:2], 0.4, *placed[2:], max_output=700, return_keeper=True)
    padded.check()
    for frame, count in enumerate(counts):
        expected = winnow_ops.nms_details(
            boxes[frame, :count], scores[frame, :count], 0.4, classes[frame, :count], return_keeper=True
        )
        kept = expected.indices
        assert place.get(padded.indices)[frame].tolist() == [*kept, *[-1] * (700 - len(kept))]
        assert place.get(padded.keeper)[frame].tolist() == [*expected.keeper, *[-1] * (700 - count)]
        for name, given in (("boxes", boxes), ("scores", scores), ("classes", classes)):
            assert_array_equal(place.get(getattr(padded, name))[frame, : len(kept)], given[frame, kept])


def test_the_masks_of_no_images_have_an_images_shape(place):
    head, prototypes = place.put(np.zeros((0, 7, 300), np.float32)), place.put(np.zeros((0, 2, 12, 16), np.float32))
    found = winnow_ops.detect_padded(
        head, "yolov8", prototypes=prototypes, masks="dense", max_output=3, network_wh=(64, 48)
    )
    assert tuple(found.masks.shape) == (0, 3, 48, 64)


def test_no_images_and_no_rows(place):
    assert place.get(winnow_ops.detect_padded(place.put(heads(0, [1])[:0]), "yolov8", max_output=7).boxes).shape == (
        0,
        7,
        4,
    )
    for frames, rows in ((0, 5), (2, 0)):
        padded = winnow_ops.nms_padded(
            place.put(np.ones((frames, rows, 4))), place.put(np.ones((frames, rows))), max_output=3
        )
        assert place.get(padded.indices).tolist() == [[-1] * 3] * frames


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (Status.NAN_SCORE, "score is NaN"),
        (Status.NOT_FINITE, "not finite"),
        (Status.TOO_FAR, "beyond 1e9"),
        (Status.SWAPPED_CORNERS, "Are the boxes xywh"),
        (Status.SWAPPED_IN_HEAD, "check the layout"),
        (Status.NEGATIVE_SIZE, "negative"),
        (Status.IMPRECISE, "float32 would move"),
        (Status.FRACTIONAL_CLASS, "whole number"),
        (Status.NO_WEIGHT, "positive, finite scores"),
        (Status.PAST_CAPACITY, "capacity"),
        (Status.BAD_COUNT, "the count is"),
        (Status.BAD_IMAGE_SIZE, "the size must"),
        (Status.NO_SUCH_IMAGE, "not that of an image"),
    ],
)
def test_each_status_has_the_kernels_number(status, words):
    with pytest.raises(winnow_ops.Error, match=words):
        winnow_ops._core.check_nms_status([status], [0], [0])


def test_mistakes_are_named(pair):
    boxes, scores = (each[None] for each in pair)
    for call, words in [
        (lambda: winnow_ops.nms_padded(boxes, scores), "needs max_output"),
        (lambda: winnow_ops.detect_padded(heads(0, [1]), "yolov8"), "needs max_output"),
        (lambda: winnow_ops.detect_padded(heads(0, [1]), "yolov8", max_output=1, capacity=-1), "capacity is -1"),
        (lambda: winnow_ops.nms_padded(*pair, max_output=1), r"\[frames, n, 4\]"),
        (lambda: winnow_ops.nms_padded(boxes, scores, counts=[1, 2], max_output=1), "1 frames but 2 counts"),
        (lambda: winnow_ops.nms_padded(boxes, scores, counts=[1.5], max_output=1), "integers"),
        (lambda: winnow_ops.nms_padded(boxes, scores, counts=[4], max_output=1).check(), "frame 0: the count is 4"),
        (lambda: winnow_ops.nms_padded(boxes, scores, max_output=1, device="cuda:0"), "where its arrays lie"),
    ]:
        with pytest.raises(winnow_ops.Error, match=words):
            call()


def test_outputs_can_be_changed_and_saved_one_by_one(cuda_torch):
    torch = cuda_torch
    head = torch.from_numpy(heads(0, [20, 3, 9])).cuda()
    options = {"max_output": 7, "class_count": 3, "return_extras": True}
    outputs = winnow_ops.detect_padded(head, "yolov8", **options)[:9]
    for number, output in enumerate(outputs):
        output.fill_(number)
    saved = io.BytesIO()
    torch.save(outputs, saved)
    saved.seek(0)
    for number, (output, loaded) in enumerate(zip(outputs, torch.load(saved))):
        assert output.is_contiguous()
        assert output.data_ptr() % 256 == 0
        assert torch.equal(loaded, torch.full_like(output, number))


def test_two_graphs_on_two_streams_follow_their_inputs(cuda_torch):
    torch, options = cuda_torch, {"multi_label": True, "max_output": 100, "network_wh": (320, 320), "capacity": 1000}
    captured = []
    for _ in range(2):
        head, sizes = torch.zeros(2, 10, 300, device="cuda"), torch.ones(2, 2, dtype=torch.int32, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            padded = winnow_ops.detect_padded(head, "yolov8", image_wh=sizes, **options)
            total = winnow_ops.reduce(head, "logsumexp")
        captured.append((graph, torch.cuda.Stream(), head, sizes, padded, total))

    for seed, rarities in enumerate([[30, 3], [1, 30], [10**9, 2]]):
        inputs = [(heads(2 * seed + i, rarities), [[640 + seed, 480], [99, 500 + i]]) for i in range(2)]
        for (graph, stream, head, sizes, _, _), (new_head, new_sizes) in zip(captured, inputs):
            with torch.cuda.stream(stream):
                head.copy_(torch.from_numpy(new_head))
                sizes.copy_(torch.tensor(new_sizes))
                for _ in range(20):
                    graph.replay()
        torch.cuda.synchronize()
        for (*_, padded, total), (new_head, new_sizes) in zip(captured, inputs):
            expected = winnow_ops.detect_padded(new_head, "yolov8", image_wh=new_sizes, **options)
            for ours, wanted in zip(padded, expected):
                assert_array_equal(None if ours is None else ours.cpu(), wanted)
            assert total.item() == winnow_ops.reduce(new_head, "logsumexp")


def test_a_padded_call_waits_for_nothing_and_a_blocking_one_once(cuda_torch):
    torch = cuda_torch
    head = torch.from_numpy(heads(0, [20, 3])).cuda()
    prototypes = torch.ones(2, 2, 80, 80, device="cuda")
    calls = {
        "padded": lambda: winnow_ops.detect_padded(head, "yolov8", max_output=9),
        "blocking": lambda: winnow_ops.detect(head, "yolov8", multi_label=True),
        "rle": lambda: winnow_ops.detect(head, "yolov8", prototypes=prototypes, network_wh=(320, 320)),
    }
    for name, call in calls.items():
        call()
        torch.cuda.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            call()
        events = [event.name for event in profile.events()]
        assert any("select" in event for event in events)
        assert not [event for event in events if "memcpy" in event.lower() or "Malloc" in event]
        assert events.count("cudaStreamSynchronize") == (name != "padded")
