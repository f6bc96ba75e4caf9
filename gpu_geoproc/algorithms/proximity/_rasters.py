"""Lays out and writes the rasters of distance, allocation and direction."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...compute._arrays import Array, paired
from ...compute.grid import Grid
from ...compute.proximity.raster import DistanceGrid, iter_tiles
from ...layers.raster.writer import Band, CellType, RasterLayout, RasterWriter
from ...runtime.job import Job
from ._sources import DistanceSources

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask

# Float32 would round a direction above this to 360.
_ALMOST_NORTH = 360 - 2e-5


def allocation_layout(like: RasterLayout, labels: Array, name: str) -> RasterLayout:
    """Return the layout for these labels, with the smallest type that holds them."""
    labels = labels[~np.isnan(labels)]
    low, high = labels.min(initial=0), labels.max(initial=0)
    is_whole = (labels == np.floor(labels)).all()
    cell_type = (
        CellType.whole(int(low), int(high)) if is_whole else CellType.real(True, (low, high))
    )
    return replace(like, cell_type=cell_type, bands=[Band(name)])


class DistanceRasters:
    def __init__(self, sources: DistanceSources, grid: Grid, limit: float | None, job: Job) -> None:
        self._sources = sources
        self._grid = grid
        self._job = job
        self._limit = math.inf if limit is None else limit
        self._measure = sources.measure
        shares = np.linspace(0, 1, 5)
        places = grid.centres(shares[:, None] * (grid.rows - 1), shares * (grid.columns - 1))
        self._measure.check_scale(paired(*places))

    def _layout(self, cell_type: CellType, band: Band) -> RasterLayout:
        return RasterLayout(self._grid, self._measure.space.horizontal_crs, cell_type, [band])

    def distance_layout(self, is_double: bool) -> RasterLayout:
        return self._layout(
            CellType.real(is_double, (0, 0)), Band("distance", self._measure.unit_name)
        )

    def direction_layout(self, is_double: bool) -> RasterLayout:
        return self._layout(CellType.real(is_double, (0, 360)), Band("direction", "degrees"))

    def allocation_layout(self) -> RasterLayout:
        sources = self._sources
        return allocation_layout(self.distance_layout(False), sources.labels, sources.label_name)

    def write(
        self,
        distances: RasterWriter,
        allocation: RasterWriter | None,
        directions: RasterWriter | None,
        mask: Mask | None,
    ) -> None:
        """Compute the tiles, and write each to the rasters that were asked for."""
        sources, grid, measure = self._sources, self._grid, self._measure
        targets, targets_map = sources.indexed(grid.bounds)
        compass = tuple(measure.space.east_and_north(np.eye(2)).ravel().tolist())
        raster = DistanceGrid(grid, measure.frame, self._limit, directions is not None, compass)
        # The nearest of a cell that has none is -1.
        labels = np.append(sources.labels, np.nan)
        for window, tile in iter_tiles(targets, raster, self._job, targets_map):
            found = tile.distances if measure.factor == 1 else tile.distances / measure.factor
            labels_under = sources.labels_under(grid, window)
            if labels_under is not None:
                found = np.where(np.isnan(labels_under), found, 0)
            if mask:
                mask.blank(grid, window, found)
            distances.write(window, found)
            if allocation:
                nearest = labels[tile.nearest]
                if labels_under is not None:
                    nearest = np.where(np.isnan(labels_under), nearest, labels_under)
                allocation.write(window, np.where(np.isnan(found), np.nan, nearest))
            if directions and tile.directions is not None:
                angles = np.where(tile.directions > _ALMOST_NORTH, 0, tile.directions)
                directions.write(window, np.where(found > 0, angles, np.nan))
