"""The interface that launchers use to allocate, copy and launch kernels.

Each call goes to the thread's current target: a GPU, or the CPU with compiled kernels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .declarations import Declarations
from .declarations import Struct as Struct
from .source import kernel_source

Array = Any
"""An array in the target's memory: CuPy's on a GPU, and NumPy's on the CPU.

Launchers may reshape it and take consecutive rows, but only kernels read or write its values.
CuPy's own operations include its headers, which NVRTC cannot open on Windows if their path is not
ASCII.
"""
Shape = int | Sequence[int]

_SCATTERED_RUN = 128


@dataclass(frozen=True)
class Launch:
    """One call of a kernel, with its packed `values`. `Program.launch` explains the rest."""

    name: str
    items: int
    values: list[Any]
    cost: float
    threads_per_item: int
    block: int
    reports_progress: bool


class Target(Protocol):
    """A processor that runs kernels. This module's functions of the same names call it."""

    arrays: ModuleType
    warp: int
    is_card: bool

    def upload(self, array: NDArray[Any]) -> Array:
        """Put a contiguous host array in this target's memory."""

    def download(self, array: Array) -> NDArray[Any]: ...

    def argsort(self, keys: Array) -> Array: ...

    def address(self, array: Array) -> int | None:
        """Return an array's address, or None if it is not in this target's memory."""

    def run(self, program: Program, launch: Launch) -> None: ...

    def trim_pool(self) -> None: ...


_current: ContextVar[Target] = ContextVar("target")


@contextmanager
def using(target: Target) -> Iterator[None]:
    """Make `target` the calling thread's current target inside the block."""
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)


class Program:
    """The kernels of one file. A .cu file runs on both targets, and a .cpp file on the CPU."""

    def __init__(self, beside: str, name: str = "kernels.cu") -> None:
        self.path = Path(beside).with_name(name)

    @cached_property
    def source(self) -> str:
        return kernel_source(self.path)

    @cached_property
    def _declarations(self) -> Declarations:
        return Declarations(self.source)

    def launch(
        self,
        name: str,
        items: int,
        /,
        *,
        cost: float = 100,
        threads_per_item: int = 1,
        block: int = 128,
        reports_progress: bool = False,
        **arguments: object,
    ) -> None:
        """Run a kernel over `items` work items, and wait. The CPU takes them in order.

        The `arguments` are named as in its declaration. `cost` is the operations that one item may
        take, whatever the data: it says how many can run before the first look at the clock. With
        `reports_progress`, the share of the items done is that of the piece.
        """
        target = _current.get()
        values = self._declarations.pack(name, arguments, target.address)
        launch = Launch(name, int(items), values, cost, threads_per_item, block, reports_progress)
        target.run(self, launch)


def host_address(array: NDArray[Any]) -> int:
    """Return a NumPy array's address.

    `array.ctypes` would import a module each time, which QGIS's import hook makes slow.
    """
    return int(array.__array_interface__["data"][0])


def current() -> Target:
    return _current.get()


def warp() -> int:
    """Return the number of threads that work on one item in step, which kernels call `WARP`."""
    return _current.get().warp


def is_card() -> bool:
    """Return whether the target is a GPU, whose float64 may be 64 times as slow as its float32."""
    return _current.get().is_card


def empty(shape: Shape, dtype: DTypeLike = np.float64) -> Array:
    return _current.get().arrays.empty(shape, dtype)


def zeros(shape: Shape, dtype: DTypeLike = np.float64) -> Array:
    return _current.get().arrays.zeros(shape, dtype)


def argsort(keys: Array) -> Array:
    """Return the int64 order of a one-dimensional array, whose own contents may be lost."""
    return _current.get().argsort(keys)


def upload(array: NDArray[Any], dtype: DTypeLike | None = None) -> Array:
    """Put an array in the target's memory.

    On the CPU the result may be the same array, so kernels must not write to it.
    """
    if dtype is None and array.dtype.kind == "i":
        dtype = np.int64  # Kernels index in 64 bits, and NumPy 1 on Windows defaults to 32.
    return _current.get().upload(np.ascontiguousarray(array, dtype))


def upload_records(records: NDArray[Any]) -> Array:
    """Upload a structured array as aligned bytes, for a pointer to a struct with its fields."""
    raw = np.ascontiguousarray(records).view(np.uint8)
    return upload(raw.copy() if host_address(raw) % 8 else raw)


def download(array: Array) -> NDArray[Any]:
    """Return a target's array as a NumPy array. On the CPU it is the same array."""
    return _current.get().download(array)


def trim_pool() -> None:
    """Give back the memory of large arrays that are no longer used."""
    _current.get().trim_pool()


def scatter(items: int) -> Struct:
    """Return a `Scatter` struct, which shuffles work items whose cost follows the data's density.

    Its stride is the golden ratio of the runs, which spreads any consecutive slice evenly.
    """
    runs = items // _SCATTERED_RUN
    stride = next(s for s in count(int(0.618 * runs) + 1) if math.gcd(s, runs) == 1)
    return Struct(length=_SCATTERED_RUN, runs=runs, stride=stride)
