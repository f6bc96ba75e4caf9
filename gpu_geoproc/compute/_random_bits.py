"""Counter-based random numbers, which are the same on every back end however a job is cut."""

from __future__ import annotations

import numpy as np

from ._arrays import Array

_U = np.uint64


def split_mix(key: int, counters: Array) -> Array:
    """Return the output of SplitMix64 (Steele, Lea and Flood, 2014) for each 64-bit counter."""
    bits = counters.astype(_U, copy=False) * _U(0x9E3779B97F4A7C15) + _U(key)
    bits = (bits ^ bits >> _U(30)) * _U(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> _U(27)) * _U(0x94D049BB133111EB)
    return bits ^ bits >> _U(31)
