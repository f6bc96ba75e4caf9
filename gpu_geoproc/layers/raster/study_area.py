"""Turns an extent or a layer of polygons into cells of a DEM."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...compute._arrays import Array, Bounds
from ...compute._visibility.terrain.area import StudyArea
from ...compute.grid import Grid, Window
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..crs.coordinates import CoordinateSpace
from ..vector.source import VectorInput

_ROUNDING = 1e-3  # This share of a cell allows for the digits that a copied extent has lost.


def cells_under(boxes: Array | Bounds, grid: Grid, width: float) -> Window:
    """Return the window that holds all the boxes, which may reach beyond the grid.

    `boxes` are rows of xmin, ymin, xmax and ymax. `width` is the world's width in map units, or 0
    on a map that does not repeat.
    """
    boxes = np.reshape(boxes, (-1, 4))
    x, y = boxes[:, [0, 0, 2, 2]], boxes[:, [1, 3, 1, 3]]
    if width:
        x = x - width * np.rint((x.mean(axis=1, keepdims=True) - np.mean(grid.bounds[::2])) / width)
    places = np.reshape(grid.position(x, y), (2, -1)).clip(-(2**40), 2**40) + 0.5
    first = np.floor(places.min(axis=1) + _ROUNDING)
    stop = np.maximum(np.ceil(places.max(axis=1) - _ROUNDING), first + 1)
    return Window(*map(int, (*first, *stop)))


def polygon_area(source: VectorInput, grid: Grid, space: CoordinateSpace, job: Job) -> StudyArea:
    """Return the cells whose centres lie in a layer's polygons.

    The area's window is the polygons' bounding box, and may reach beyond the grid.
    """
    from .mask import Mask  # It loads Shapely, which plain points do not need.

    mask = Mask(source, space, space.is_curved, job)
    window = cells_under(mask.boxes(), grid, space.world_width)
    if not (window & grid.window).cells:
        raise InputError(f"{source.title} lies outside the DEM. Check its place and both CRSs.")
    return StudyArea(window, partial(mask.cells, grid))
