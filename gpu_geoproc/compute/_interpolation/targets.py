"""The targets at which a surface is computed: the cells of a grid, or a list of points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Piece
from .._arrays import Array, bounds_of, slices
from .._raster.tiling import tiles
from .._work import RowPiece
from ..geodesy import Frame, Metric
from ..grid import Grid, Window
from .samples import as_places


@dataclass(frozen=True)
class Tile(Piece):
    """A piece of work whose targets are a window of the grid's cells."""

    window: Window

    @property
    def size(self) -> float:
        return self.window.cells

    def split(self) -> list[Tile]:
        return list(map(Tile, self.window.quarters())) if self.window.cells > 32**2 else []


@dataclass(frozen=True)
class PointBlock(RowPiece):
    """A piece of work whose targets are points on the map."""

    numbers: Array
    """The points' indexes among all the targets."""
    points: Array

    @property
    def size(self) -> float:
        return len(self.points)

    def part(self, rows: slice) -> PointBlock:
        return PointBlock(self.numbers[rows], self.points[rows])


@dataclass(frozen=True)
class TargetSites:
    """The coordinates of a piece's targets, on the map and in the metric.

    Each array broadcasts to `shape`. A block of points forms a single row.
    """

    map_x: Array
    map_y: Array
    x: Array
    y: Array
    """`x` and `y` are in the metric's coordinates, and NaN off the Earth."""
    own: Array | None = None
    """In leave-one-out validation, the index of the sample that each target must not use."""

    @classmethod
    def at(cls, x: Array, y: Array, metric: Metric, frame: Frame) -> TargetSites:
        if metric.is_planar:
            return cls(x, y, x, y)
        lon, lat = frame.locate(x, y)
        return cls(x, y, lon, np.where(np.abs(lat) <= 90 + 1e-9, lat.clip(-90, 90), np.nan))

    @classmethod
    def of(
        cls, piece: Tile | PointBlock, grid: Grid | None, metric: Metric, frame: Frame
    ) -> TargetSites:
        if isinstance(piece, PointBlock):
            x, y = np.ascontiguousarray(piece.points.T)[:, None]
        elif grid is None:
            raise InputError("Cells need a grid.")
        else:
            x, y = grid.centres(*piece.window.indexes())
        return cls.at(x, y, metric, frame)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.map_x.shape, self.map_y.shape)


def in_metric_coordinates(on_map: Array, metric: Metric, frame: Frame, what: str) -> Array:
    """Convert points from the map to the metric's coordinates."""
    return on_map if metric.is_planar else metric.points(frame.to_lonlat(on_map), what)


def cell_length(grid: Grid, metric: Metric, frame: Frame) -> float:
    """Estimate the side of the grid's middle cell in the metric's units, or NaN off the Earth."""
    steps = np.array([-0.5, 0.5])
    sites = TargetSites.at(
        *grid.centres(grid.rows // 2 + steps, grid.columns // 2 + steps), metric, frame
    )
    with np.errstate(invalid="ignore"):
        return (
            float(metric.distance(sites.x[:1], sites.y[:1], sites.x[1:], sites.y[1:])[0]) / 2**0.5
        )


def require_north_up(grid: Grid | None) -> None:
    if grid and grid.is_rotated:
        raise InputError("The grid is rotated. Use a north-up raster as the reference.")


def warn_if_grid_misses_points(surface: Array, grid: Grid, points: ArrayLike, job: Job) -> None:
    """Warn if no cell has a value, or if the grid lies far from all the points.

    A grid made from bare bounds has no CRS, so nothing else shows that it is on another map.
    """
    if np.isnan(np.fmax.reduce(surface, None)):
        job.monitor.warn(
            "No cell has a value. Check that the grid is on the points' map, and any radius, which "
            "is in metres if that map is in degrees."
        )
        return
    places, is_placed = as_places(points, "points")
    low, high = np.reshape(bounds_of(places if is_placed.all() else places[is_placed]), (2, 2))
    start, stop = np.reshape(grid.bounds, (2, 2))
    gap = np.max([start - high, low - stop])
    size = np.max([high - low, stop - start])
    if gap > max(10 * size, 360):  # Longitudes may differ by a whole turn.
        job.monitor.warn("The grid lies far from all the points. Check that it is on their map.")


def warn_of_gaps(estimates: Array, job: Job) -> None:
    """Warn of the targets that lack an estimate. `estimates` has a row for each target."""
    if missing := np.isnan(estimates).any(axis=tuple(range(1, estimates.ndim))).sum():
        job.monitor.warn(
            f"{missing:,} point(s) have no estimate: no place, or too few samples in reach."
        )


def grid_tiles(
    grid: Grid, bytes_each: float, job: Job, most_cells: float = np.inf
) -> Iterator[Tile]:
    """Split the grid into tiles that fit the memory budget, with enough for all workers."""
    most_cells = min(most_cells, job.profile.tile_side**2)
    if job.profile.has_thread_per_item:
        most_cells = min(most_cells, max(4 * job.share_of(grid.window.cells) - 1, 128**2))
    windows = tiles(grid.window, job.piece_memory, bytes_each, most_cells=most_cells, least=1)
    return map(Tile, windows)


def point_blocks(places: Array, order: Array, bytes_each: float, job: Job) -> Iterator[PointBlock]:
    """Split the places indexed by `order` into blocks that fit the memory budget."""
    most = min(job.piece_memory / bytes_each, max(256, job.share_of(len(order))))
    return (PointBlock(order[rows], places[order[rows]]) for rows in slices(len(order), most))
