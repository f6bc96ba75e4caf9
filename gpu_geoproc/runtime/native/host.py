"""The CPU as a target for kernels: a loaded library, called through ctypes without the GIL."""

from __future__ import annotations

import ctypes
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels import checks, device
from ..progress import checkpoint

_ENTRY = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4, ctypes.c_char_p)
_OPERATIONS_BETWEEN_CLOCKS = 1e6


class Host:
    """The CPU as a `device.Target`. Making one loads the library and tests it, or raises."""

    arrays: ModuleType = np
    warp = 1
    is_card = False

    def __init__(self, path: Path, instructions: str, origin: str) -> None:
        self.path = path
        self.description = f"{instructions}, {origin}"
        self._library = ctypes.CDLL(str(path))
        self._entries: dict[str, Any] = {}
        with device.using(self):
            checks.self_test()

    @cached_property
    def rates(self) -> checks.Rates:
        with device.using(self):
            return checks.measure_rates()

    def upload(self, array: NDArray[Any]) -> NDArray[Any]:
        # An array that has come through Dask may start at any byte.
        return array.copy() if device.host_address(array) % array.itemsize else array

    def download(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def argsort(self, keys: NDArray[Any]) -> NDArray[Any]:
        return np.argsort(keys).astype(np.int64, copy=False)

    def address(self, array: object) -> int | None:
        return device.host_address(array) if isinstance(array, np.ndarray) else None

    def run(self, program: device.Program, launch: device.Launch) -> None:
        """Call a kernel until all items are done. It returns every 50 ms, to allow cancelling."""
        if launch.name not in self._entries:
            self._entries[launch.name] = _ENTRY((f"run_{launch.name}", self._library))
        entry = self._entries[launch.name]
        arguments = b"".join(value.tobytes() for value in launch.values)
        stride = max(1, int(_OPERATIONS_BETWEEN_CLOCKS / max(launch.cost, 1)))
        first = 0
        while first < launch.items:
            checkpoint(first / launch.items if launch.reports_progress else 0.0)
            first = entry(first, launch.items, stride, arguments)

    def trim_pool(self) -> None:
        """Do nothing, since NumPy keeps no pool."""
