"""Whatever people hold arrives with its values unchanged, or is refused."""

import array

import grpc
import numpy as np
import pytest

import winnow


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


HOLDERS = {
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "memoryview": memoryview,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 3, axis=-1)[..., ::3],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "unaligned and read-only": unaligned,
    **{dtype: lambda x, dtype=dtype: x.astype(dtype) for dtype in ["f2", "f8", ">f4", "g", "i1", "u1", "i2", ">u8"]},
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_nms_takes(client, pair, hold):
    boxes, scores = map(hold, pair)
    assert client.nms(boxes, scores).indices.tolist() == [0, 2]
    assert client.nms(boxes, scores, classes=hold(np.float32([3, 4, 3]))).indices.tolist() == [0, 1, 2]


@pytest.mark.parametrize("boxes", [[], (), np.array([]), np.zeros((0, 4), np.float16)], ids=repr)
def test_an_empty_frame(client, boxes):
    indices = client.nms(boxes, [], classes=[]).indices
    assert (indices.shape, indices.dtype) == ((0,), np.int64)


def test_classes_beyond_float64_stay_apart(client, pair):
    assert client.nms(*pair, classes=[2**60, 2**60 + 1, 0]).indices.tolist() == [0, 1, 2]


def test_float64_reaches_the_servers_check_of_precision(client, pair):
    boxes, scores = pair
    with pytest.raises(winnow.Error, match="subtract an origin"):
        client.nms(boxes.astype(np.float64) + 1e8, scores)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_integers_keep_their_extremes(client, kind, order):
    extremes = [min(np.iinfo(kind).max, 2**63 - 1), np.iinfo(kind).min]
    values, _ = client.reduce(np.array(extremes, order + kind), "topk", k=2)
    assert values.tolist() == extremes


def test_booleans_count(client):
    assert client.reduce(np.ones(300, bool), "sum") == 300


def test_other_containers(client):
    assert client.reduce(range(5), "sum") == 10
    assert client.reduce(array.array("h", [-3, 1]), "sum") == -2


def test_ml_dtypes_bfloat16(client):
    x = np.array([[1.5, 2.0**100], [-3, 0]], pytest.importorskip("ml_dtypes").bfloat16)
    assert client.reduce(x.T, "max", axis=1).tolist() == [1.5, 2.0**100]


REFUSED = {
    "complex": (np.complex64([1]), "complex64"),
    "text": (["1", "2"], "text"),
    "one string": ("12", "text"),
    "objects": ([1, None], "objects"),
    "none": (None, "objects"),
    "generator": ((i for i in range(2)), "objects"),
    "dates": (np.array(["2020"], "datetime64[Y]"), "datetime64"),
    "ragged": ([[1, 2], [3]], "rectangular"),
    "masked": (np.ma.array([1, 2], mask=[0, 1]), "mask"),
    "masked rows": ([np.ma.array([1, 2], mask=[0, 1])], "mask"),
    "large uint64": (np.uint64([2**63]), "int64"),
    "large int": ([2**70], "int64"),
}


@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
@pytest.mark.parametrize(("x", "cause"), REFUSED.values(), ids=REFUSED)
def test_refuses(client, x, cause):
    with pytest.raises(winnow.Error, match=f"^x .*{cause}") as raised:
        client.reduce(x, "sum")
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.skipif(np.finfo(np.longdouble).eps == np.finfo(np.float64).eps, reason="long double is float64 here")
def test_refuses_to_round_long_double(client):
    with pytest.raises(winnow.Error, match="would round"):
        client.reduce(np.longdouble(1) / 3, "sum")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_torch_tensors(request, client, pair, dtype, device):
    torch = request.getfixturevalue("cuda_torch" if device == "cuda" else "torch")
    head = torch.tensor(np.column_stack(pair), dtype=getattr(torch, dtype), device=device, requires_grad=True)
    boxes, scores = head[:, :4], head[:, 4]
    assert client.nms(boxes, scores, torch.tensor(0.5)).indices.tolist() == [0, 2]
    assert client.nms([list(box) for box in boxes], list(scores)).indices.tolist() == [0, 2]
    classes = torch.tensor([[0, 0, 0], [0, 1, 0]], device=device)
    results = client.nms_frames(boxes.expand(2, 3, 4), scores.expand(2, 3), classes=classes)
    assert [result.indices.tolist() for result in results] == [[0, 2], [0, 1, 2]]


def test_bfloat16_comes_back_as_float32(client, torch):
    x = torch.tensor([-1.5, 2.0**100, 0.25], dtype=torch.bfloat16)
    values, _ = client.reduce(x, "topk", k=3)
    assert (values.tolist(), values.dtype) == ([2.0**100, 0.25, -1.5], np.float32)
    for smallest in client.reduce(x, "min"), client.reduce(x[0], "min"):
        assert (smallest, type(smallest)) == (-1.5, np.float32)


def test_torch_float8(client, torch):
    assert client.reduce(torch.tensor([1.5, 448]).to(torch.float8_e4m3fn), "sum") == 449.5


def test_refuses_a_sparse_tensor(client, torch):
    with pytest.raises(winnow.Error, match=r"^x .*[Ss]parse"):
        client.reduce(torch.eye(2).to_sparse(), "sum")
