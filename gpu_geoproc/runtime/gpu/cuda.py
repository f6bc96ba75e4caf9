"""A thin layer over CuPy, which compiles, launches, copies and releases memory.

Import it only once a GPU is wanted.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy as cp
import cupyx
import numpy as np
from numpy.typing import NDArray

from ..kernels import checks
from ..kernels.device import Array, Launch, Program
from ..kernels.device import using as using_target
from ..progress import checkpoint
from .machine_code import machine_code

# A display driver kills a launch after about 2 s, and cancelling is checked between launches.
_SLICE_SECONDS = 0.1
# The first slice is untimed. This many float64 operations take about as long on a small card.
_FIRST_SLICE_OPERATIONS = 1e10
_PINNED_FROM_BYTES = 1 << 20
_IDLE_POOL_BYTES = 32 << 20
# One thread copies into pinned memory at a tenth of the bus's speed. Pinning costs 0.5 ms a
# megabyte, so only large uploads gain from more.
_THREADED_FROM_BYTES = 96 << 20
_STAGE_BYTES = 2 << 20
_UPLOADERS = 4


@cache
def _module(program: Program, device: int) -> Any:
    module = cp.cuda.Module()
    module.load(machine_code(program.path, capability(device)))
    return module


@cache
def _kernel(program: Program, name: str, device: int) -> Any:
    """Return a kernel for the current device, which must be the one given."""
    return _module(program, device).get_function(name)


def capability(device: int) -> str:
    return str(cp.cuda.Device(device).compute_capability)


class _CudaTarget:
    """The thread's current CUDA device, as a `device.Target`."""

    arrays = cp
    warp = 32
    is_card = True

    def upload(self, array: NDArray[Any]) -> Array:
        """Copy an array to the device, and wait so that another stream may use the result.

        The copy passes through small pinned buffers. `cp.asarray` would pin a whole second copy.
        """
        on_device = cp.empty(array.shape, array.dtype)
        if array.nbytes >= _THREADED_FROM_BYTES:
            _upload_in_threads(array.ravel(), on_device.ravel())
        elif array.size:
            on_device.set(array)
            cp.cuda.get_current_stream().synchronize()
        return on_device

    def download(self, array: Array) -> NDArray[Any]:
        """Copy an array to the host.

        A large one lands in pooled pinned memory, which is many times faster once it is reused.
        """
        allocate = cupyx.empty_pinned if array.nbytes >= _PINNED_FROM_BYTES else np.empty
        host: NDArray[Any] = allocate(array.shape, array.dtype)
        array.get(out=host)
        return host

    def argsort(self, keys: Array) -> Array:
        """Sort with CuPy's prebuilt Thrust. `cp.argsort` would first compile a kernel to copy."""
        order = cp.empty(keys.shape, np.int64)
        if keys.size:
            cp.cuda.thrust.argsort(keys.dtype, order.data.ptr, keys.data.ptr, 0, keys.shape)
        return order

    def address(self, array: Array) -> int | None:
        return getattr(getattr(array, "data", None), "ptr", None)

    def run(self, program: Program, launch: Launch) -> None:
        """Launch a kernel in slices, each sized from the time that the one before it took."""
        kernel = _kernel(program, launch.name, cp.cuda.runtime.getDevice())
        in_block = max(1, launch.block // launch.threads_per_item)
        first = 0
        step = _FIRST_SLICE_OPERATIONS / max(launch.cost, 1)
        while first < launch.items:
            checkpoint(first / launch.items if launch.reports_progress else 0.0)
            step = max(1, int(step) // in_block) * in_block
            last = min(launch.items, first + step)
            blocks = -(-(last - first) * launch.threads_per_item // launch.block)
            started = time.perf_counter()
            kernel((blocks,), (launch.block,), (np.int64(first), np.int64(last), *launch.values))
            cp.cuda.get_current_stream().synchronize()
            growth = _SLICE_SECONDS / max(time.perf_counter() - started, 1e-6)
            first = last
            step *= min(growth, 8)

    def trim_pool(self) -> None:
        """Release the memory pool's free blocks if they add up to much.

        A freed block serves only requests that fit it, so large ones of uneven size pile up.
        """
        pool = cp.get_default_memory_pool()
        if pool.free_bytes() > _IDLE_POOL_BYTES:
            pool.free_all_blocks()


def _upload_in_threads(array: NDArray[Any], on_device: Array) -> None:
    stream = cp.cuda.get_current_stream()
    step = _STAGE_BYTES // array.itemsize
    starts = range(0, len(array), step)

    def copy(thread: int) -> None:
        with on_device.device:
            stage = cupyx.empty_pinned(step, array.dtype)
            for start in starts[thread::_UPLOADERS]:
                part = array[start : start + step]
                stage[: len(part)] = part
                on_device[start : start + step].set(stage[: len(part)], stream)
                stream.synchronize()

    with ThreadPoolExecutor(_UPLOADERS, "gpu_geoproc-uploading") as pool:
        list(pool.map(copy, range(_UPLOADERS)))


@cache
def _stream(device: int, stream: int) -> Any:
    """Create a stream on the current device. The arguments are only the cache's key."""
    return cp.cuda.Stream(non_blocking=True)


@contextmanager
def using(device: int, stream: int) -> Iterator[None]:
    """Make this device, and its stream of this number, the calling thread's kernel target."""
    with cp.cuda.Device(device), _stream(device, stream), using_target(_CudaTarget()):
        yield


def free_bytes(device: int) -> int:
    with cp.cuda.Device(device) as card:
        return int(card.mem_info[0] + cp.get_default_memory_pool().free_bytes())


def release_memory(device: int) -> None:
    with cp.cuda.Device(device):
        cp.get_default_memory_pool().free_all_blocks()
    cp.get_default_pinned_memory_pool().free_all_blocks()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def is_for_amd() -> bool:
    return bool(cp.cuda.runtime.is_hip)


def self_test(device: int) -> str:
    """Run the test kernels on a device, and return its name. A fault raises."""
    with using(device, 0):
        checks.self_test()
    release_memory(device)
    return str(cp.cuda.runtime.getDeviceProperties(device)["name"].decode())


@cache
def rates(device: int) -> checks.Rates:
    """Measure a device's rates of multiply-adds, once."""
    with using(device, 0):
        measured = checks.measure_rates()
    release_memory(device)
    return measured
