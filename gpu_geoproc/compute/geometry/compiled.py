"""Unions and validity on the CPU. Callers run these under `device.using(host)`."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...runtime.kernels import device
from ..arrays import Array, offsets_of
from ..wkb import Wkb
from .rows import NEEDS_ROOM, Partial, attempts, polygons_by, wkb_rows

_PROGRAM = device.Program(__file__, "kernels.cpp")


def unite(
    polygons: Wkb, order: Array, groups: Array, memory: float, weights: Array | None = None
) -> Partial:
    """The union of each group of valid polygons: those of `order` from one offset in `groups` to
    the next. A weight of -1 takes a polygon away instead. With 0, its rings may cross, and it is
    what they wind round anticlockwise."""
    launch = partial(
        _PROGRAM.launch,
        "unite",
        rows=wkb_rows(polygons, order),
        groups=device.upload(groups),
        weights=device.upload(np.ones(len(order), np.int64) if weights is None else weights),
    )
    edges = np.diff(offsets_of(polygons.sizes[order])[groups]) // 16
    return polygons_by(launch, np.ones(len(edges), bool), edges, memory)[0]


def plainly_valid(geometries: Wkb, memory: float) -> Array:
    """True for rows that are certainly valid and not empty. Others may be either: rings that touch
    are allowed, but are left for GEOS to judge."""
    verdicts, rows = np.full(len(geometries), NEEDS_ROOM, np.int64), wkb_rows(geometries)
    for items, arguments in attempts(verdicts, geometries.sizes // 16, memory):
        found = device.zeros(len(items), np.int64)
        _PROGRAM.launch("prove_valid", len(items), rows=rows, verdicts=found, **arguments)
        verdicts[items] = found
    return np.asarray(verdicts == 1)
