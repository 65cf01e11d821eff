"""Masks through a server: its limits, its metrics, shared memory and the load generator."""

import grpc
import numpy as np
import pytest

import winnow

# A box over all of the network, whose mask is a chessboard of the prototypes' cells.
ROWS = np.float32([[[0, 0, 640, 640, 0.9, 0, 1]]])
BOARD = np.float32(np.indices((160, 160)).sum(0) % 2 - 0.5)[None, None]


def masks_of(client, side, prototypes=BOARD, **options):
    return client.detect(
        ROWS, "end_to_end", prototypes=prototypes, network_wh=(640, 640), image_wh=(side, side), **options
    )[0].masks


@pytest.mark.parametrize(
    ("side", "options", "words"),
    [
        (2**20, {}, "1099511627776 pixels of masks are more than --max-mask-pixels 500000000"),
        (2**20 + 1, {}, "masks take sides of at most 1048576 pixels"),
        (1500, {"masks": "crops"}, "bytes of masks are more than --max-message-bytes"),
        (20_000, {}, "bytes of masks are more than --max-message-bytes"),
    ],
)
def test_masks_past_a_limit_are_refused_and_the_server_goes_on(serve, side, options, words):
    server = serve("--max-mask-pixels", 500_000_000, "--max-message-bytes", 2_000_000)
    with winnow.Client(server.target, timeout=60) as client:
        with pytest.raises(winnow.Error, match=words) as raised:
            masks_of(client, side, **options)
        assert raised.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert client.info().limits.max_mask_pixels == 500_000_000
        assert len(masks_of(client, 640, **options)) == 1


def test_a_thin_box_counts_as_the_32_rows_that_are_worked_on(serve):
    server = serve("--max-mask-pixels", 1_000_000)
    options = {"prototypes": BOARD, "network_wh": (640, 640), "resize": "stretch"}
    with winnow.Client(server.target) as client, pytest.raises(winnow.Error, match="3200000 pixels of masks"):
        client.detect(ROWS, "end_to_end", image_wh=(100_000, 1), **options)


def test_shared_memory_gives_the_same_masks_and_they_are_counted(serve, tmp_path_factory):
    path = tmp_path_factory.mktemp("memory") / "socket"
    server = serve("--shared-memory-listen", path)
    with winnow.Client(server.target) as plain, winnow.Client(server.target, shared_memory=path) as sharing:
        shared = sharing.shared_array(BOARD.shape, "float32")
        shared[...] = BOARD
        expected_rle, ((_, _, expected_pixels),) = masks_of(plain, 1000), masks_of(plain, 1000, masks="crops")
        before = server.scrape()
        assert masks_of(sharing, 1000, shared) == expected_rle
        np.testing.assert_array_equal(masks_of(sharing, 1000, shared, masks="crops")[0][2], expected_pixels)
    after = server.scrape()
    assert (after.gain(before, "masks_total"), after.gain(before, "mask_pixels_total")) == (2, 2 * 1000 * 1024)
    assert after.gain(before, "input_bytes_total", via="value") < 2000


@pytest.mark.parametrize("stream", [False, True])
def test_the_load_generator_checks_masks(serve, load, stream):
    server = serve()
    idle = server.scrape()
    report = (
        load(server.target, workload="segment-20", calls=6, duration=60, variants=2, stream=stream).finish().checked()
    )
    assert server.scrape().gain(idle, "masks_total") == report["kept_boxes"] > 100
