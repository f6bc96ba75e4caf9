"""Large and ragged arrays are copied in more than one way, and each way gives the same bytes."""

import numpy as np
import pytest

from gpu_geoproc.compute.wkb import Wkb
from gpu_geoproc.runtime.kernels import device


@pytest.mark.parametrize("count", [2, 700, 30_000])
def test_rows_taken_in_any_order_keep_their_bytes(count):
    random = np.random.default_rng(count)
    sizes = random.choice([0, 1, 7, 8, 31, 33, 128, 500, 1024, 1500], count)
    rows, order = [random.bytes(size) or None for size in sizes], random.permutation(count)
    assert Wkb.from_bytes(rows)[order].to_bytes() == [rows[row] for row in order]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"), [((5001, 2603), "f8"), (2**27 + 1, "u1"), ((6144, 4096), "f4"), (9, "i8")]
)
def test_an_array_comes_back_from_the_card_as_it_went(shape, dtype):
    from gpu_geoproc.runtime.gpu import cuda

    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)
    with cuda.using(0, 0):
        on_card = device.upload(array)
    with cuda.using(0, 1):
        assert np.array_equal(device.download(on_card), array)
