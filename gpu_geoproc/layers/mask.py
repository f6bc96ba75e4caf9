"""Limits a result to the inside of some polygons."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import shapely

from ..compute.arrays import Array
from ..compute.grid import Grid, Window
from ..compute.wkb import Wkb
from ..runtime.errors import InputError
from .geometry import Transform, to_shapely


class Mask:
    """The union of polygons, which points and cells are tested against."""

    def __init__(self, geometries: Wkb, transform: Transform) -> None:
        shapes = shapely.transform(to_shapely(geometries), transform)
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InputError(
                "Part of the mask has no place in the output's CRS. Clip the mask to the area "
                "first."
            )
        self._area = shapely.union_all(shapely.make_valid(shapes))
        shapely.prepare(self._area)

    def holds(self, x: Array, y: Array) -> Array:
        box = shapely.box(np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y))
        if (is_inside := self._area.covers(box)) or not self._area.intersects(box):
            return np.full(np.broadcast_shapes(x.shape, y.shape), is_inside)
        return np.asarray(shapely.intersects_xy(self._area, x, y))

    def applied(
        self, grid: Grid, tiles: Iterable[tuple[Window, Array]]
    ) -> Iterator[tuple[Window, Array]]:
        """The tiles, with NaN where a cell's centre is outside."""
        for window, values in tiles:
            for part in window.tiles(64, 64):
                values[part.within(window)][~self.holds(*grid.centres(*part.indexes()))] = np.nan
            yield window, values
