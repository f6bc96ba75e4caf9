"""Tests that the current target computes correctly, and measures its speed."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy as np

from . import device

_PROGRAM = device.Program(__file__, "probe.cu")
_STEPS = 4096
_CHAINS = 4  # The independent chains of multiply-adds in `spin`, in probe.cu.
_LEAST_SECONDS = 1e-3


@dataclass(frozen=True)
class Rates:
    """The multiply-adds per second of a whole card, or of one CPU core."""

    float32: float
    float64: float


def self_test() -> None:
    """Do each thing that launchers ask of a target. A wrong answer raises RuntimeError."""
    squares, found = device.zeros(9), device.empty(3)
    x = 1 + 2**-30
    _PROGRAM.launch("squares", 8, out=squares)
    _PROGRAM.launch("check_arithmetic", 1, x=x, out=found)
    order = device.argsort(device.upload(np.array([2**63, 5, 2**40], np.uint64)))
    if not (
        device.download(squares).tolist() == [0, 1, 4, 9, 16, 25, 36, 49, 0]
        and np.allclose(device.download(found), [2**-29, x + 1, math.pi + 1], 1e-14, 0)
        and device.download(order).tolist() == [1, 2, 0]
    ):
        raise RuntimeError("a test kernel gave a wrong answer")


def measure_rates() -> Rates:
    """Time the current target's multiply-adds, which takes about a hundredth of a second."""
    return Rates(_rate(is_double=False), _rate(is_double=True))


def _rate(is_double: bool) -> float:
    out = device.empty(1)

    def seconds(items: int) -> float:
        started = time.perf_counter()
        _PROGRAM.launch("measure_rate", items, steps=_STEPS, is_double=is_double, out=out)
        return time.perf_counter() - started

    # Grow the launch until it is long enough to time, twice in a row: one delay may be chance.
    items = 8 * device.warp() ** 2
    while items < 1 << 24 and (seconds(items) < _LEAST_SECONDS or seconds(items) < _LEAST_SECONDS):
        items *= 4
    return items * _STEPS * _CHAINS / seconds(items)
