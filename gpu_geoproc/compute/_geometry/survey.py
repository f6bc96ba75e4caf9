"""Proves geometries valid without GEOS, which takes several times as long."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from ..wkb import Wkb
from .rows import IN_DOUBT, NEEDS_ROOM, attempts, wkb_rows

_PROGRAM = device.Program(__file__, "survey.cu")


@dataclass(frozen=True)
class Survey:
    kinds: Array
    """`wkb.POINT`, `LINESTRING` or `POLYGON` for a row that is certainly valid, and has only such
    parts, none of them empty. 0 for any other: rings that touch, for one, are left to GEOS."""
    boxes: Array
    """West, east, south and north of each row that has a kind."""


def survey(geometries: Wkb, wanted: Array, memory: float) -> Survey:
    """It runs on the current target."""
    verdicts = np.where(wanted, NEEDS_ROOM, IN_DOUBT).astype(np.int64)
    boxes, rows = np.zeros((len(geometries), 4)), wkb_rows(geometries)
    for items, arguments in attempts(verdicts, geometries.sizes // 16, memory):
        found, sides = device.empty(len(items), np.int64), device.empty((len(items), 4))
        _PROGRAM.launch(
            "survey", len(items), rows=rows, verdicts=found, boxes=sides, block=32, **arguments
        )
        verdicts[items], boxes[items] = device.download(found), device.download(sides)
    return Survey(np.maximum(verdicts, 0), boxes)
