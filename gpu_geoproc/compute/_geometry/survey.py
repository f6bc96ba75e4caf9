"""Proves geometries valid without GEOS, which takes several times as long."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from ..wkb import Wkb
from .scratch import IN_DOUBT, NEEDS_ROOM, attempts, wkb_rows

_PROGRAM = device.Program(__file__, "survey.cu")


@dataclass(frozen=True)
class Survey:
    kinds: Array
    """Each row's kind of parts if it is certainly valid, and otherwise 0.

    The kind is `wkb.POINT`, `LINESTRING` or `POLYGON`. A row has one only if all its parts are of
    that kind, and none is empty. Others, such as those with rings that touch, are left to GEOS.
    """
    boxes: Array
    """The west, east, south and north bounds of each row that has a kind."""


def survey(geometries: Wkb, wanted: Array, memory: float) -> Survey:
    """Try to prove the wanted rows valid, with a kernel on the current target."""
    verdicts = np.where(wanted, NEEDS_ROOM, IN_DOUBT).astype(np.int64)
    boxes = np.zeros((len(geometries), 4))
    rows = wkb_rows(geometries)
    for items, arguments in attempts(verdicts, geometries.sizes // 16, memory):
        found, sides = device.empty(len(items), np.int64), device.empty((len(items), 4))
        _PROGRAM.launch(
            "survey", len(items), rows=rows, verdicts=found, boxes=sides, block=32, **arguments
        )
        verdicts[items], boxes[items] = device.download(found), device.download(sides)
    return Survey(np.maximum(verdicts, 0), boxes)
