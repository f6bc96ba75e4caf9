"""How long a call would take on this computer's CPU and on its card. Automatic compares them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .kernels.checks import Rates
from .native import compilers, library
from .native.builds import Build

LONGEST_RUN_SECONDS = 24 * 3600
"""A simulation whose estimate is longer is refused, as a likely mistake in its units."""
# The core on which the planners' seconds were measured, as `measure_rates` finds it.
_REFERENCE_CORE = 2.4e9
_VECTOR_SLOWNESS = {"avx512": 1.0, "avx2": 1.5, "baseline": 3.0}
_SECONDS_WORTH_TIMING = 0.2
# The kernels reach about this share of a card's peak rate of instructions.
_CARD_EFFICIENCY = 0.55


@dataclass(frozen=True)
class KernelCost:
    """What a call's kernels take. Their figures come from the profiles in docs/performance.md."""

    compiled_seconds: float | None
    """On one core. None where the CPU keeps to NumPy."""
    gpu_instructions: float
    float64_share: float
    """Of those instructions."""
    is_vectorised: bool = False
    """Whether the CPU's time follows the width of its vectors."""

    def on_card(self, rates: Rates) -> float:
        """Seconds. A GeForce runs float64 at 1/64 of its speed, which then sets the time."""
        slowness = max(1 / _CARD_EFFICIENCY / rates.float32, self.float64_share / rates.float64)
        return self.gpu_instructions * slowness

    def on_cpu(self, threads: int, check: Callable[[], None]) -> float | None:
        """Seconds with compiled kernels, or None if there are none to be had. It compiles nothing,
        since the GPU may yet be chosen.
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
    """NumPy's threads gain about the square root of their number."""
    return one_core / threads**0.5
