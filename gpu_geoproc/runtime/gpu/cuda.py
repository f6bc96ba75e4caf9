"""The thin layer over CuPy: compiling, launching, copying and releasing. Import it only once a
GPU is wanted."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any

import cupy as cp
import cupyx
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..progress import checkpoint
from .declarations import Declarations
from .declarations import Struct as Struct
from .kernel_source import COMPILER_OPTIONS, kernel_source

DeviceArray = Any
WARP = 32

# A display driver kills a launch after about 2 s, and cancelling is checked between launches.
_SLICE_SECONDS = 0.1
# Operations in a first, untimed slice: about that long on a small card in float64.
_FIRST_SLICE_OPERATIONS = 1e10
_SCATTERED_RUN = 128
_PINNED_FROM_BYTES = 1 << 20
_IDLE_POOL_BYTES = 32 << 20


class Program:
    """The kernels of one .cu file, compiled when the first is launched."""

    def __init__(self, beside: str, name: str = "kernels.cu") -> None:
        self._path = Path(beside).with_name(name)

    @cached_property
    def _module(self) -> Any:
        return cp.RawModule(code=kernel_source(self._path), options=COMPILER_OPTIONS)

    @cached_property
    def _declarations(self) -> Declarations:
        return Declarations(kernel_source(self._path))

    def launch(
        self,
        name: str,
        items: int,
        /,
        *,
        cost: float = 100,
        threads_per_item: int = 1,
        block: int = 128,
        **arguments: object,
    ) -> None:
        """Runs a kernel over `items` work items, and waits. The `arguments` are named as in its
        declaration. `cost` is the operations that one item may take, whatever the data: it sizes
        the first slice, which nothing has timed."""
        kernel = self._module.get_function(name)
        values = self._declarations.pack(name, arguments)
        least = max(1, block // threads_per_item)
        first, step = 0, max(least, int(_FIRST_SLICE_OPERATIONS / max(cost, 1)))
        while first < items:
            checkpoint()
            last = min(int(items), first + step)
            blocks = -(-(last - first) * threads_per_item // block)
            started = time.perf_counter()
            kernel((blocks,), (block,), (np.int64(first), np.int64(last), *values))
            cp.cuda.get_current_stream().synchronize()
            growth = _SLICE_SECONDS / max(time.perf_counter() - started, 1e-6)
            first, step = last, max(least, int(step * min(growth, 8)))


def scatter(items: int) -> Struct:
    """A `Scatter`, for work whose cost follows the data's density. Steps of the golden ratio
    spread any consecutive slice evenly."""
    runs = items // _SCATTERED_RUN
    stride = next(s for s in count(int(0.618 * runs) + 1) if math.gcd(s, runs) == 1)
    return Struct(length=_SCATTERED_RUN, runs=runs, stride=stride)


def upload(array: NDArray[Any], dtype: DTypeLike | None = None) -> DeviceArray:
    """Through the driver's own pinned buffers; `cp.asarray` would pin a whole second copy. It
    waits, so that another stream may use the result."""
    if dtype is None and array.dtype.kind == "i":
        dtype = np.int64  # Kernels index in 64 bits, and NumPy 1 on Windows defaults to 32.
    host = np.ascontiguousarray(array, dtype)
    on_device = cp.empty(host.shape, host.dtype)
    if host.size:
        on_device.set(host)
        cp.cuda.get_current_stream().synchronize()
    return on_device


def download(array: DeviceArray) -> NDArray[Any]:
    """Large results land in pooled pinned memory: many times faster once a buffer is reused."""
    allocate = cupyx.empty_pinned if array.nbytes >= _PINNED_FROM_BYTES else np.empty
    host: NDArray[Any] = allocate(array.shape, array.dtype)
    array.get(out=host)
    return host


@cache
def _stream(device: int, lane: int) -> Any:
    return cp.cuda.Stream(non_blocking=True)


@contextmanager
def using(device: int, lane: int) -> Iterator[None]:
    """CUDA's current device and stream are per thread."""
    with cp.cuda.Device(device), _stream(device, lane):
        yield


def free_bytes(device: int) -> int:
    with cp.cuda.Device(device) as card:
        return int(card.mem_info[0] + cp.get_default_memory_pool().free_bytes())


def trim_pool() -> None:
    """Freed blocks serve only requests that fit them, so large ones of uneven size pile up."""
    pool = cp.get_default_memory_pool()
    if pool.free_bytes() > _IDLE_POOL_BYTES:
        pool.free_all_blocks()


def release_memory(device: int) -> None:
    with cp.cuda.Device(device):
        cp.get_default_memory_pool().free_all_blocks()
    cp.get_default_pinned_memory_pool().free_all_blocks()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def self_test(device: int) -> str:
    """Returns the card's name, or raises."""
    with cp.cuda.Device(device):
        squares = cp.empty(8)
        Program(__file__, "probe.cu").launch("squares", 8, out=squares)
        if not np.array_equal(download(squares), np.arange(8) ** 2):
            raise RuntimeError("a test kernel gave a wrong answer")
    del squares
    release_memory(device)
    return str(cp.cuda.runtime.getDeviceProperties(device)["name"].decode())
