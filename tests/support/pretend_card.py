"""The CPU's kernels behind the rules of a card, whose arrays only kernels can read and write."""

from types import SimpleNamespace

import numpy as np


class CardArray:
    """It has only what CuPy does without compiling a kernel of its own."""

    def __init__(self, values):
        assert values.flags.c_contiguous, "CuPy would need a kernel to copy these values."
        self._values = values
        for name in ("shape", "dtype", "flags", "size", "nbytes", "ndim"):
            setattr(self, name, getattr(values, name))

    def __len__(self):
        return len(self._values)

    def __getitem__(self, rows):
        assert isinstance(rows, (int, np.integer, slice)), "CuPy would need a kernel to gather."
        return CardArray(self._values[rows, ...])

    def __array__(self, *given, **options):
        raise TypeError("An array on the card must be downloaded first.")

    def reshape(self, *shape):
        return CardArray(self._values.reshape(*shape))


def _unfilled(shape, dtype):
    return CardArray(np.empty(shape, dtype))


class PretendCard:
    """A `device.Target` that runs its kernels on `host`."""

    is_card = True
    arrays = SimpleNamespace(empty=_unfilled, zeros=lambda *given: CardArray(np.zeros(*given)))

    def __init__(self, host):
        self.warp, self.run, self.trim_pool = host.warp, host.run, host.trim_pool
        self._host = host

    def upload(self, array):
        return CardArray(array.copy())

    def download(self, array):
        return array._values.copy()

    def argsort(self, keys):
        order = self._host.argsort(keys._values)
        keys._values.sort()
        return CardArray(order)

    def address(self, array):
        return self._host.address(array._values) if isinstance(array, CardArray) else None
