"""The distance from each cell's centre to the nearest geometry, tile by tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, paired, sample_indices
from .._edge_search import bundles, plan
from .._edge_search.placement import Placement
from .._edge_search.queries import (
    LEFT_OPEN,
    EdgeIndex,
    GlobeIndex,
    NearestCells,
    QueryBatch,
    QueryRows,
)
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from .._edge_search.surfaces import surface_of
from .._raster.tiling import tiles
from ..geodesy import LONLAT, Frame, Metric
from ..grid import Grid, Window

_BYTES_PER_CELL = 400
# The CPU's tile search takes about this share of a search from each cell.
_TILED_SHARE = 0.05


@dataclass(frozen=True)
class DistanceTile:
    """The results for a window's cells. Beyond the limit they are NaN, and `nearest` is -1."""

    distances: Array
    nearest: Array
    """The index of the nearest geometry."""
    directions: Array | None
    """The bearing to that geometry, in degrees clockwise from north. NaN at the distance 0."""


@dataclass(frozen=True)
class DistanceGrid:
    """The grid of a distance raster, and the settings that all its tiles share."""

    grid: Grid
    frame: Frame = LONLAT
    limit: float = np.inf
    has_directions: bool = False
    compass: tuple[float, ...] = (1, 0, 0, 1)
    """The matrix that turns planar x and y into east and north."""

    def centres(self, window: Window, metric: Metric) -> tuple[Array, Array]:
        """Return the centres of the window's cells on the map, and in the metric's coordinates."""
        x, y = self.grid.centres(*window.indexes())
        points = paired(x, y)
        if metric.is_planar:
            return points, points
        return points, paired(*self.located(x, y))

    def located(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the longitudes and latitudes of broadcastable points, with NaN for no latitude."""
        longitude, latitude = self.frame.locate(x, y)
        # A grid that has grown to whole cells may pass a pole.
        return longitude, np.where(np.abs(latitude) <= 90 + 1e-9, latitude, np.nan)


@dataclass(frozen=True)
class _TileQuery(QueryBatch):
    raster: DistanceGrid
    window: Window
    anchors: Array | None
    """The cells' centres on the map of the targets' areas, if that is not the grid's."""

    @property
    def size(self) -> float:
        return self.window.cells

    def split(self) -> list[_TileQuery]:
        if self.window.cells == 1:
            return []
        return [
            _TileQuery(
                self.raster,
                part,
                None if self.anchors is None else self.anchors[part.within(self.window)],
            )
            for part in self.window.quarters()
        ]

    def answer(self, *indexes: EdgeIndex) -> DistanceTile:
        (index,) = indexes
        raster, metric = self.raster, index.targets.metric
        cells = None
        if metric.is_planar and self.anchors is None:
            cells = index.on_grid(raster.grid, self.window, raster.limit, raster.has_directions)
        if cells is None:
            targets = index.targets
            # Where some edges are lost, a block with none in it may still lie partly in an area.
            is_sound = self.anchors is None and not (
                targets.shapes.areas and targets.shapes.partly_lost
            )
            if isinstance(index, GlobeIndex) and is_sound and not metric.is_planar:
                cells = self._on_globe(index, targets)
            else:
                cells = self._open_cells(metric)
            self._search_open_cells(index, cells)
        if cells.feet is None:
            return DistanceTile(cells.distances, cells.targets, None)
        is_apart = cells.distances > 0
        directions = np.full(self.window.shape, np.nan)
        starts = raster.centres(self.window, metric)[1][is_apart.ravel()]
        ends = surface_of(metric).located(cells.feet[is_apart])
        if metric.is_planar:
            compass = np.reshape(raster.compass, (2, 2))
            starts, ends = starts @ compass, ends @ compass
        directions[is_apart] = metric.bearing(*starts.T, *ends.T)
        return DistanceTile(cells.distances, cells.targets, directions)

    def _on_globe(self, search: GlobeIndex, targets: IndexedTargets) -> NearestCells:
        raster = self.raster
        x, y = raster.grid.centres(*self.window.indexes())
        anchors = paired(x, y) if targets.shapes.areas else None
        with np.errstate(invalid="ignore"):
            places = targets.metric.surface.geocentric(*raster.located(x, y))
        return search.on_globe(places, anchors, raster.limit, raster.has_directions)

    def _search_open_cells(self, index: EdgeIndex, cells: NearestCells) -> None:
        """Search from each cell that is left open, and fill in what is found."""
        if not (is_open := cells.targets == LEFT_OPEN).any():
            return
        cells.targets[is_open] = -1
        queries = _queries([self], index.targets.metric, self.raster.limit)
        if not is_open.all():
            queries = queries[np.flatnonzero(is_open.ravel()[queries.rows])]
        links, _ = index.nearest(queries, 1, self.raster.has_directions)
        at = queries.rows[links.queries]
        cells.distances.ravel()[at], cells.targets.ravel()[at] = links.distances, links.targets
        if cells.feet is not None and links.ends is not None:
            cells.feet.reshape(self.window.cells, -1)[at] = links.ends[:, 1]

    def _open_cells(self, metric: Metric) -> NearestCells:
        shape = self.window.shape
        feet = np.zeros((*shape, surface_of(metric).axes)) if self.raster.has_directions else None
        return NearestCells(np.full(shape, np.nan), np.full(shape, LEFT_OPEN), feet)


def _queries(parts: list[_TileQuery], metric: Metric, limit: float) -> QueryRows:
    """Return a query from the centre of each of the tiles' cells."""
    located, anchors = [], []
    for tile in parts:
        points, in_metric = tile.raster.centres(tile.window, metric)
        located.append(in_metric)
        anchors.append(points if tile.anchors is None else tile.anchors.reshape(-1, 2))
    shapes = IndexedShapes.of_points(np.vstack(located), metric, Placement())
    return QueryRows.all_of(replace(shapes, anchors=np.vstack(anchors)), limit)


def iter_tiles(
    targets: IndexedTargets, raster: DistanceGrid, job: Job, targets_map: Placement | None = None
) -> Iterator[tuple[Window, DistanceTile]]:
    """Yield each window of the grid with its results.

    `targets_map` is given if the targets are not on the grid's map.
    """
    if not len(targets.order):
        raise InputError("There is nothing to measure to. Give a geometry that is not empty.")
    metric, area = targets.metric, raster.grid.window
    areas_map = targets_map if targets.shapes.areas else None
    share = _TILED_SHARE if metric.is_planar and not areas_map else 1
    # On the ellipsoid, only compiled kernels search a tile at once.
    compiled_share = 1 if metric.is_planar or areas_map else _TILED_SHARE
    plan.choose_backend(
        job,
        metric,
        area.cells * share,
        area.cells * 3e-8,
        compiled_share=compiled_share,
        float64_share=0.04 if share < 1 else None,
    )

    def tile_at(window: Window) -> _TileQuery:
        if not areas_map:
            return _TileQuery(raster, window, None)
        surface = surface_of(metric)
        places = Placement().places(raster.centres(window, metric)[1], surface)
        return _TileQuery(
            raster, window, areas_map.on_map(places, surface).reshape(*window.shape, 2)
        )

    targets = bundles.with_edge_tree(targets, area.cells * share)
    if targets.shapes.areas and bundles.may_be_too_many(targets, area.cells):
        rows, columns = np.divmod(
            sample_indices(area.cells, bundles.SAMPLED_QUERIES), area.shape[1]
        )
        cells = [tile_at(Window(r, c, r + 1, c + 1)) for r, c in zip(rows, columns, strict=True)]
        bundles.require_few_pairs(targets, _queries(cells, metric, 0), area.cells, job)

    # A kernel searches a usual tile in only five times its hand-over time, so it gets larger tiles.
    is_shared = share < 1 or (compiled_share < 1 and not job.on_gpu)
    is_quick = is_shared and not job.profile.scratch_grows_with_work
    side = job.profile.tile_side * (2 if job.is_remote or is_quick else 1)
    most = min(side**2, job.share_of(area.cells))
    windows = tiles(area, job.piece_memory, _BYTES_PER_CELL, most_cells=most, least=64)
    for tile, found in job.run(plan.work_on(job, targets), map(tile_at, windows), area.cells):
        yield tile.window, found
