"""Estimates a call's time on this computer's CPU and GPU, for the automatic back end to compare."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .kernels.checks import Rates
from .native import compilers, library
from .native.builds import Build

LONGEST_RUN_SECONDS = 24 * 3600
"""A simulation whose estimate is longer is refused, as a likely mistake in its units."""
# The float64 multiply-adds per second of the core on which the planners' estimates were measured.
_REFERENCE_CORE = 2.4e9
_VECTOR_SLOWNESS = {"avx512": 1.0, "avx2": 1.5, "baseline": 3.0}
_SECONDS_WORTH_TIMING = 0.2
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

    def on_card(self, rates: Rates) -> float:
        """Estimate the seconds on a GPU with these measured rates.

        A GeForce runs float64 at 1/64 of its float32 speed, so there float64 sets the time.
        """
        slowness = max(1 / _CARD_EFFICIENCY / rates.float32, self.float64_share / rates.float64)
        return self.gpu_instructions * slowness

    def on_cpu(self, threads: int, check: Callable[[], None]) -> float | None:
        """Estimate the seconds with compiled kernels, or return None if they cannot be had.

        Nothing is compiled here, since the GPU may yet be chosen. `check` may raise to cancel.
        """
        if self.compiled_seconds is None:
            return None
        host = library.load(check, may_compile=False).host
        if not host and not compilers.find():
            return None
        # Two threads often share one core, and gain less than two.
        seconds = self.compiled_seconds / threads**0.85
        if self.is_vectorised:
            seconds *= _VECTOR_SLOWNESS[Build.for_this_computer().instructions]
        if host and seconds > _SECONDS_WORTH_TIMING:
            seconds *= _REFERENCE_CORE / host.rates.float64
        return seconds


def numpy_seconds(one_core: float, threads: int) -> float:
    """Estimate NumPy's time on several threads, which gain about the square root of their count."""
    return one_core / threads**0.5
