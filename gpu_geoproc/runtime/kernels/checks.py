"""Whether the current target computes rightly, and how fast."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy as np

from . import device

_PROGRAM = device.Program(__file__, "probe.cu")
_STEPS = 4096
_CHAINS = 4  # In `spin`.
_LEAST_SECONDS = 1e-3


@dataclass(frozen=True)
class Rates:
    """Multiply-adds in a second, of a whole card or of one CPU core."""

    float32: float
    float64: float


def self_test() -> None:
    squares, found, x = device.empty(8), device.empty(3), 1 + 2**-30
    _PROGRAM.launch("squares", 8, out=squares)
    _PROGRAM.launch("check_arithmetic", 1, x=x, out=found)
    is_right = np.array_equal(device.download(squares), np.arange(8) ** 2)
    if not is_right or not np.allclose(
        device.download(found), [2**-29, x + 1, math.pi + 1], 1e-14, 0
    ):
        raise RuntimeError("a test kernel gave a wrong answer")


def measure_rates() -> Rates:
    """It takes about a hundredth of a second."""
    return Rates(_rate(is_double=False), _rate(is_double=True))


def _rate(is_double: bool) -> float:
    out = device.empty(1)

    def seconds(items: int) -> float:
        started = time.perf_counter()
        _PROGRAM.launch("measure_rate", items, steps=_STEPS, is_double=is_double, out=out)
        return time.perf_counter() - started

    items = 8 * device.warp() ** 2
    while items < 1 << 24 and (seconds(items) < _LEAST_SECONDS or seconds(items) < _LEAST_SECONDS):
        items *= 4
    return items * _STEPS * _CHAINS / seconds(items)
