"""What an interpolation is asked, checked and in the form that both back ends take."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.work import Piece
from ..arrays import (
    Array,
    as_floats,
    as_points,
    as_values,
    bounds_of,
    halves,
    masked_rows,
    offsets_of,
    owners_of,
    require_finite,
)
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid, Window
from ..neighbours import Neighbourhood
from . import stacks

HIGHEST_FAR_FIELD_POWER = 30


@dataclass(frozen=True)
class Options:
    """The weights, and which samples are used. Distances are in the metric's units.

    Parameters
    ----------
    power : float, default 2
        The weight is (distance^2 + smoothing^2)^(-power / 2).
    neighbours : int, default 0
        Uses this many nearest samples, and any tied with the last. 0 uses all.
    radius : float, optional
        Uses the samples up to and at this distance.
    min_points : int, default 1
        With fewer samples in reach there is no estimate.
    smoothing : float, default 0
        A distance that keeps the surface from passing through the samples.
    metric : Metric, default PLANAR
        Planar distances are in the map's units, and others in metres.
    frame : Frame, default LONLAT
        Unless the metric is planar: the map that samples, targets and barriers are on.
    barriers : (k, 2, 2) array_like, optional
        Segments. A sample is unused where one crosses the straight line to it.

    Examples
    --------
    >>> from gpu_geoproc.compute.idw import at_points
    >>> at_points([[0, 0], [9, 0]], [1, 5], [[2, 0]], Options(neighbours=1)).tolist()
    [1.0]
    """

    power: float = 2.0
    neighbours: int = 0
    radius: float | None = None
    min_points: int = 1
    smoothing: float = 0.0
    metric: Metric = PLANAR
    frame: Frame = LONLAT
    barriers: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, value in (("power", self.power), ("smoothing", self.smoothing)):
            if not 0 <= value < math.inf:
                raise InputError(f"The {name} is {value:g}. Give a number from 0 up.")
        if self.min_points < 1 or 0 < self.neighbours < self.min_points:
            raise InputError(
                f"The minimum count is {self.min_points}. "
                "Give one from 1 up to the number of neighbours."
            )


@dataclass(frozen=True)
class Tile(Piece):
    window: Window

    @property
    def size(self) -> float:
        return self.window.cells

    def split(self) -> list[Tile]:
        return list(map(Tile, self.window.quarters())) if self.window.cells > 32**2 else []


@dataclass(frozen=True)
class PointBlock(Piece):
    numbers: Array
    points: Array

    @property
    def size(self) -> float:
        return len(self.points)

    def split(self) -> list[PointBlock]:
        return [
            PointBlock(self.numbers[rows], self.points[rows]) for rows in halves(len(self.points))
        ]


@dataclass(frozen=True)
class Sites:
    """Where a piece's targets are. Each array broadcasts to `shape`; points are one row."""

    map_x: Array
    map_y: Array
    x: Array
    y: Array
    """In the metric's coordinates, and NaN off the Earth."""
    own: Array | None
    """For points, the sample that each must not use."""

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.map_x.shape, self.map_y.shape)


@dataclass(frozen=True)
class Problem:
    options: Options
    neighbourhood: Neighbourhood
    on_map: Array
    points: Array
    """The samples in the metric's coordinates."""
    values: Array
    """Less `middle`, over `spread`: within -1..1, so that errors scale with the differences."""
    middle: float
    spread: float
    limits: tuple[float, float]
    length: float
    """A thousandth of the maximum distance. In this unit, weights neither vanish nor overflow."""
    barriers: Array
    grid: Grid | None
    leave_one_out: bool
    masses: Array | None = None
    """How many of the given samples each stands for, if some were merged."""
    numbers: Array | None = None
    """Then, for each given sample, its index here."""

    @classmethod
    def of(
        cls,
        points: ArrayLike,
        values: ArrayLike,
        options: Options,
        targets: Array,
        grid: Grid | None = None,
        leave_one_out: bool = False,
    ) -> Problem:
        on_map, metric = as_points(points, "samples"), options.metric
        if not len(on_map):
            raise InputError("There are no samples. Give at least one point with a value.")
        if grid and grid.is_rotated:
            raise InputError("The grid is rotated. Use a north-up raster as the reference.")
        located = (
            on_map
            if metric.is_planar
            else metric.points(options.frame.to_lonlat(on_map), "samples")
        )
        z = as_values(values, len(on_map), "values")
        middle, low, high = float(np.median(z)), float(z.min()), float(z.max())
        spread = max(high - middle, middle - low) or 1.0

        xmin, ymin, xmax, ymax = bounds_of(
            np.vstack([np.reshape(bounds_of(on_map), (2, 2)), targets])
        )
        longest = math.hypot(xmax - xmin, ymax - ymin) if metric.is_planar else 2 * metric.surface.a
        barriers = _barriers(options, xmin, xmax)
        return cls(
            options,
            Neighbourhood.of(options.neighbours, options.radius, len(on_map)),
            on_map,
            located,
            (z - middle) / spread,
            middle,
            spread,
            (low, high),
            (max(longest, options.smoothing) or 1.0) / 1000,
            barriers,
            grid,
            leave_one_out,
        )

    def with_stacks_merged(self) -> tuple[Problem, Array | None]:
        """And, to leave one out, the estimates of the samples in stacks; NaN for the others."""
        options, neighbourhood = self.options, self.neighbourhood
        # A sample of a stack is estimated from that stack alone, unless smoothing lets in a radius.
        looks_further = self.leave_one_out and options.smoothing and not neighbourhood.count
        if neighbourhood.is_everything or looks_further:
            return self, None
        keep = max(neighbourhood.count, options.min_points) + 1
        alone_in = (options.metric, self.points) if self.leave_one_out else None
        if (found := stacks.merged(self.on_map, self.values, keep, alone_in)) is None:
            return self, None
        problem = replace(
            self,
            on_map=self.on_map[found.kept],
            points=self.points[found.kept],
            values=found.values,
            masses=found.masses,
            numbers=np.searchsorted(found.kept, np.arange(len(self.points))),
        )
        return problem, self.restore(found.means_of_others) if self.leave_one_out else None

    @property
    def solver(self) -> str:
        uses_all = self.neighbourhood.is_everything and not len(self.barriers)
        enough = len(self.points) - self.leave_one_out >= self.options.min_points
        moderate = self.options.power <= HIGHEST_FAR_FIELD_POWER
        return "FarField" if uses_all and enough and moderate else "Neighbours"

    @property
    def period(self) -> float:
        """The width of a map that wraps round the world, or 0."""
        return _period(self.options)

    def locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        if self.options.metric.is_planar:
            return x, y
        lon, lat = self.options.frame.locate(x, y)
        return lon, np.where(np.abs(lat) <= 90 + 1e-9, lat.clip(-90, 90), np.nan)

    def sites(self, piece: Tile | PointBlock) -> Sites:
        if isinstance(piece, PointBlock):
            x, y = np.ascontiguousarray(piece.points.T)[:, None]
            own = piece.numbers if self.leave_one_out else None
            if own is not None and self.numbers is not None:
                own = self.numbers[own]
            return Sites(x, y, *self.locate(x, y), own)
        if self.grid is None:
            raise InputError("Cells need a grid.")
        x, y = self.grid.centres(*piece.window.indexes())
        return Sites(x, y, *self.locate(x, y), None)

    def restore(self, means: Array) -> Array:
        """From weighted means of `values` to estimates."""
        return np.clip(self.middle + self.spread * means, *self.limits)


def _barriers(options: Options, xmin: float, xmax: float) -> Array:
    """On a map that wraps, a copy in every lap that a line to a sample may enter."""
    given = np.zeros(0) if options.barriers is None else as_floats(options.barriers)
    segments = given.reshape(-1, 2, 2)
    segments = require_finite(segments[~masked_rows(len(segments), options.barriers)], "barriers")
    if not (period := _period(options)):
        return segments
    west, east = xmin - period / 2, xmax + period / 2
    first = np.ceil((west - segments[..., 0].max(axis=1)) / period)
    counts = (np.floor((east - segments[..., 0].min(axis=1)) / period) - first + 1).astype(np.int64)
    segment = owners_of(counts)
    laps = first[segment] + np.arange(len(segment)) - offsets_of(counts)[segment]
    return segments[segment] + laps[:, None, None] * [period, 0]


def _period(options: Options) -> float:
    x_range = None if options.metric.is_planar else options.frame.x_range
    return x_range[1] - x_range[0] if x_range else 0.0
