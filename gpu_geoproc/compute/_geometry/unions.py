"""Launches the kernel that unites polygons. It runs on the CPU only."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, offsets_of
from ..wkb import Wkb
from .scratch import PartialResults, launch_for_polygons, scratch_for, wkb_rows

_PROGRAM = device.Program(__file__, "unions.cpp")


def unite(
    polygons: Wkb, order: Array, runs: Array, weights: Array, memory: float
) -> PartialResults:
    """Return the union of each run of valid polygons that the kernel can prove.

    A run holds the rows of `order` from one offset in `runs` to the next. Each has a weight of 1,
    or of -1 to be taken away. With a weight of 0 its rings may cross, and it stands for what they
    wind round anticlockwise.
    """
    launch = partial(
        _PROGRAM.launch,
        "unite",
        rows=wkb_rows(polygons, order),
        groups=device.upload(runs),
        weights=device.upload(weights),
    )
    edges = np.diff(offsets_of(polygons.sizes[order])[runs]) // 16
    # GEOS would need several times as much again, so the budget gives way to the input's size.
    memory = max(memory, scratch_for(2 * edges.max(initial=0)))
    return launch_for_polygons(launch, np.ones(len(edges), bool), edges, memory)
