"""Estimates a call's time on this computer's CPU and GPU, for the automatic back end to compare."""

from __future__ import annotations

import timeit
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from .kernels.checks import Rates
from .native import compilers, library
from .native.builds import Build

LONGEST_RUN_SECONDS = 24 * 3600
"""A simulation whose estimate is longer is refused, as a likely mistake in its units."""
# The float64 multiply-adds per second of the core on which the planners' estimates were measured.
_REFERENCE_CORE = 2.4e9
_VECTOR_SLOWNESS = {"avx512": 1.0, "avx2": 1.5, "baseline": 3.0}
_SECONDS_WORTH_TIMING = 0.2
_TIMED_SIDE = 64  # BLAS does not start its threads for matrices this small.
# The kernels reach about this share of a card's peak rate of instructions.
_CARD_EFFICIENCY = 0.55


@dataclass(frozen=True)
class KernelCost:
    """The estimated cost of a call's kernels, from the figures of profiled runs."""

    compiled_seconds: float | None
    """The time of the compiled kernels on one core, or None if the CPU runs this work in NumPy."""
    gpu_instructions: float
    float64_share: float
    """The share of the GPU's instructions that work on float64, from 0 to 1."""
    is_vectorised: bool = False
    """Whether the CPU's time follows the width of its vectors."""
    folders: tuple[str, ...] = field(kw_only=True)
    """The names of the folders whose .cu files a GPU runs for this call."""

    def on_card(self, rates: Rates) -> float:
        """Estimate the seconds on a GPU with these measured rates.

        A GeForce runs float64 at 1/64 of its float32 speed, so there float64 sets the time.
        """
        slowness = max(1 / _CARD_EFFICIENCY / rates.float32, self.float64_share / rates.float64)
        return self.gpu_instructions * slowness

    def on_cpu(self, threads: int, in_numpy: float) -> float:
        """Estimate the seconds on the CPU, given those that NumPy would take.

        They include any wait for a compiler. Nothing is compiled here, since the GPU may yet be
        chosen.
        """
        if self.compiled_seconds is None:
            return in_numpy
        seconds = self._with_kernels(self.compiled_seconds, threads)
        if not (host := library.if_built()):
            waiting = library.compiling_seconds()
            is_worth_it = waiting + seconds < in_numpy and compilers.find()
            return waiting + seconds if is_worth_it else in_numpy
        if seconds > _SECONDS_WORTH_TIMING:
            seconds *= _REFERENCE_CORE / host.rates.float64
        return seconds

    def compiled_share(self, threads: int, in_numpy: float) -> float:
        """Estimate the time with compiled kernels as a share of NumPy's, up to 1."""
        if self.compiled_seconds is None or not in_numpy:
            return 1
        return min(1, self._with_kernels(self.compiled_seconds, threads) / in_numpy)

    def _with_kernels(self, one_core: float, threads: int) -> float:
        slowness = _vector_slowness() if self.is_vectorised else 1
        # Two threads often share one core, and gain less than two.
        return float(one_core * slowness / threads**0.85)


@cache
def _vector_slowness() -> float:
    return _VECTOR_SLOWNESS[Build.for_this_computer().instructions]


@cache
def blas_seconds_per_product() -> float:
    """Time one multiply-add in NumPy's product of two matrices, which takes a few milliseconds.

    Some builds, such as OSGeo4W's, have no BLAS and take over ten times as long as the others.
    """
    matrix = np.ones((_TIMED_SIDE, _TIMED_SIDE))
    return min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5)) / _TIMED_SIDE**3


def numpy_seconds(one_core: float, threads: int) -> float:
    """Estimate NumPy's time on several threads, which gain about the square root of their count."""
    return one_core / threads**0.5
