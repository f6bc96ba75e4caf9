"""The mask and the default extent of a raster for which a tool lays out its own grid."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...compute._arrays import Array, Bounds
from ...compute._raster.extents import joint_bounds
from ...compute.grid import Grid
from ...runtime.job import Job
from ..crs.measure import Measure
from ..vector.source import VectorInput

if TYPE_CHECKING:
    from .mask import Mask


def read_mask(source: VectorInput | None, measure: Measure, job: Job) -> Mask | None:
    """Read a layer of polygons as a mask on the measure's map, or return None without a layer."""
    if source is None:
        return None
    from .mask import Mask  # It loads Shapely, which plain points do not need.

    with job.stage(0, 0):
        return Mask(source, measure.space, not measure.metric.is_planar, job)


def covers_little_of(mask: Mask, grid: Grid) -> bool:
    """Return whether the boxes of the mask's polygons cover under 1% of the grid."""
    boxes = mask.boxes()
    west, south, east, north = grid.bounds
    covered = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum()
    return bool(covered < 0.01 * (east - west) * (north - south))


def bounds_with_mask(lows: Array, highs: Array, mask: Mask | None, width: float) -> Bounds:
    """Return the joint bounds of the mask and of the boxes with the corners `lows` and `highs`.

    On a map that repeats every `width` units, the bounds take the short way round the world.
    """
    if mask:
        boxes = mask.boxes()
        lows, highs = np.vstack([lows, boxes[:, :2]]), np.vstack([highs, boxes[:, 2:]])
    ys = np.array([lows[:, 1].min(), highs[:, 1].max()])
    return joint_bounds(lows[:, 0], highs[:, 0], ys, width)
