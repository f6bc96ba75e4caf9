import numpy as np

from gpu_geoproc.compute._visibility.terrain.patch import ArrayPool


def test_an_array_is_used_again_only_when_no_view_of_it_is_left():
    pool = ArrayPool()
    view = pool.empty(100, np.float32).reshape(10, 10)[::2]
    start, second = view.ctypes.data, pool.empty(100, np.float32)
    assert not np.shares_memory(view, second)
    del view
    assert pool.empty(40, np.float64).ctypes.data == start
    assert len(pool.empty(1000, np.float64)) == 1000
