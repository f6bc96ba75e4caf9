"""Random bits that depend only on the seed, the step and the vehicle, and so are the same on every
back end. The twin of `traffic_draw` in rules.cuh.
"""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .._random_bits import split_mix

_U = np.uint64


def draw(key: int, vehicles: Array, counts: Array | int) -> Array:
    """SplitMix64's hash of each vehicle and its count."""
    return split_mix(key, (np.asarray(counts).astype(_U) << _U(32)) + vehicles.astype(_U))


def part(bits: Array, start: int, count: int) -> Array:
    return (bits >> _U(start) & _U(2**count - 1)).astype(np.int64)
