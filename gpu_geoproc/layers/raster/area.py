"""The area of a raster that a tool lays out: its mask, and its default extent."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...compute._arrays import Array
from ...compute._raster.extents import joint_bounds
from ...compute.grid import Grid
from ...runtime.job import Job
from ..crs.measure import Measure
from ..crs.reprojection import Bounds
from ..vector.source import VectorInput

if TYPE_CHECKING:
    from .mask import Mask


def read_mask(source: VectorInput | None, measure: Measure, job: Job) -> Mask | None:
    if source is None:
        return None
    from .mask import Mask  # It loads Shapely, which plain points do not need.

    with job.stage(0, 0):
        return Mask(source, measure.space, not measure.metric.is_planar, job)


def is_speck(mask: Mask, grid: Grid) -> bool:
    boxes, (west, south, east, north) = mask.boxes(), grid.bounds
    covered = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum()
    return bool(covered < 0.01 * (east - west) * (north - south))


def bounds_with_mask(lows: Array, highs: Array, mask: Mask | None, width: float) -> Bounds:
    """Of boxes with these corners and the mask, the short way round a world of this width."""
    if mask:
        boxes = mask.boxes()
        lows, highs = np.vstack([lows, boxes[:, :2]]), np.vstack([highs, boxes[:, 2:]])
    ys = np.array([lows[:, 1].min(), highs[:, 1].max()])
    return joint_bounds(lows[:, 0], highs[:, 0], ys, width)
