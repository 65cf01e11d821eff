"""Arrays of CuPy and JAX on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import winnow_ops

CALLS = {
    "nms": lambda x: [winnow_ops.nms(x[:, :4], x[:, 4], 0.5)],
    "nms_details": lambda x: winnow_ops.nms_details(
        x[:, :4], x[:, 4], 0.5, x[:, 5] > 2, method="merge_union", return_keeper=True, return_overlap=True
    ),
    "tiles": lambda x: winnow_ops.nms_details(
        [x[:9, :4], x[9:, :4]], [x[:9, 4], x[9:, 4]], tile_offsets=[[0, 0], [5, 5]]
    ),
    "nms_padded": lambda x: winnow_ops.nms_padded(x[None, :, :4], x[None, :, 4], max_output=50),
    "detect": lambda x: winnow_ops.detect(x.reshape(2, -1, 6), "end_to_end", suppress=True)[1],
    "detect_padded": lambda x: winnow_ops.detect_padded(
        x.T[None], "yolov8", class_count=1, return_extras=True, max_output=50
    ),
    "sum": lambda x: [winnow_ops.reduce(x, "sum")],
    "topk": lambda x: winnow_ops.reduce(x.T, "topk", 1, k=40),
}


@pytest.fixture
def rows(scene):
    return np.float32(np.column_stack(scene(4, 3000)))


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX cannot use the GPU")
    return jax


def assert_same(ours, expected, kind, to_numpy):
    assert len(ours) == len(expected)
    for mine, wanted in zip(ours, expected):
        if isinstance(wanted, (np.ndarray, np.generic)):
            assert isinstance(mine, kind)
            assert_array_equal(to_numpy(mine), wanted)
        else:
            assert mine == wanted


@pytest.mark.parametrize("name", CALLS)
def test_cupy_on_its_current_stream(cupy, rows, name):
    spin = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 100000000;) {} }'
    real = cupy.asarray(rows)
    x = cupy.zeros_like(real)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        CALLS[name](real)  # A first call may wait for the whole device, and so hide a race.
        cupy.RawKernel(spin, "spin")((1,), (1,), ())
        x[...] = real
        result = CALLS[name](x)
        x[...] = 0
        assert_same(result, CALLS[name](rows), cupy.ndarray, cupy.asnumpy)


@pytest.mark.parametrize("name", CALLS)
def test_jax_while_its_input_is_still_being_made(jax, rows, name):
    @jax.jit
    def slowly(x, square):
        square = jax.lax.fori_loop(0, 50, lambda _, each: each @ each, square)
        return x + square[0, 0]

    x = slowly(jax.numpy.asarray(rows), jax.numpy.zeros((2048, 2048)))
    assert_same(CALLS[name](x), CALLS[name](rows), jax.Array, np.asarray)


def test_jax_gets_no_memory_back_that_kernels_still_use(jax, cuda_torch, rows, monkeypatch):
    """The binding drops its workspace and converted inputs on returning, which is before `finished`."""
    x, was_idle = jax.numpy.asarray(rows), []
    monkeypatch.setattr(
        winnow_ops._gpu.Jax, "finished", lambda *_: was_idle.append(cuda_torch.cuda.default_stream().query()) or ()
    )
    for _ in range(2):  # The first call compiles, which would outlast the sleep.
        cuda_torch.cuda._sleep(200_000_000)
        CALLS["nms_padded"](x)
    assert was_idle == [True, True]


def test_jax_gives_64_bits_only_where_they_are_on(jax, rows):
    x = jax.numpy.asarray(rows)
    assert CALLS["nms"](x)[0].dtype == np.int32
    with jax.enable_x64():
        assert CALLS["nms"](x)[0].dtype == np.int64
    with pytest.raises(winnow_ops.Error, match="outside jit"):
        jax.jit(CALLS["sum"])(x)


def test_kinds_are_not_mixed(cupy, cuda_torch, pair):
    boxes = cupy.asarray(pair[0])
    for scores in (pair[1], cuda_torch.from_numpy(pair[1]).cuda()):
        with pytest.raises(winnow_ops.Error, match="together with CuPy arrays"):
            winnow_ops.nms(boxes, scores)
    with pytest.raises(winnow_ops.Error, match="host memory"):
        winnow_ops.nms(pair[0], cupy.asarray(pair[1]))
