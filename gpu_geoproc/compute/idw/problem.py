"""The options of IDW, and the checked problem that every back end solves."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .._arguments.inputs import as_plain_array, as_shapes, holds_geometries
from .._arguments.public import public
from .._arrays import (
    Array,
    as_floats,
    bounds_of,
    masked_rows,
    owners_of,
    ranks_in_runs,
    require_finite,
)
from .._interpolation.samples import logarithms, require_samples
from .._interpolation.targets import (
    PointBlock,
    TargetSites,
    Tile,
    in_metric_coordinates,
    require_north_up,
)
from .._point_search import Neighbourhood
from .._point_search.stacks import distinct, has_stack
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid
from . import stacks

HIGHEST_FAR_FIELD_POWER = 30
MOST_FIELDS = 16
"""The fields in one pass. Each has its own sums at every target, so more would shrink tiles."""


@public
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
    barriers : array_like, optional
        Shapely lines or polygons, or (k, 2, 2) segments. A sample is unused where one crosses the
        straight line to it.
    logarithm : bool, default False
        Averages the logarithms and raises the result again, which gives a geometric mean.
    missing_value : float, optional
        A value that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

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
    logarithm: bool = False
    missing_value: float | None = None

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
class IdwProblem:
    """The samples and settings of one IDW pass, as every solver takes them."""

    options: Options
    neighbourhood: Neighbourhood
    on_map: Array
    """The samples' places on the map."""
    points: Array
    """The samples in the metric's coordinates."""
    values: Array
    """A column for each field, centred and scaled to -1..1, so that rounding errors are in
    proportion to the values' differences.
    """
    scales: Array
    """Four rows, with each field's middle, spread, least value and greatest."""
    length: float
    """The unit in which weights neither vanish nor overflow: 1/1000 of the longest distance."""
    barriers: Array
    """The barriers, as (k, 2, 2) segments on the map."""
    grid: Grid | None
    leave_one_out: bool
    masses: Array | None = None
    """If stacks were merged, how many of the given samples each one here stands for."""
    numbers: Array | None = None
    """If stacks were merged, each given sample's index here."""

    @classmethod
    def of(
        cls,
        on_map: Array,
        values: Array,
        options: Options,
        targets: Array,
        grid: Grid | None = None,
        leave_one_out: bool = False,
    ) -> IdwProblem:
        require_samples(len(on_map))
        require_north_up(grid)
        metric = options.metric
        z = logarithms(values) if options.logarithm else values
        middle, low, high = np.array([(np.median(c), c.min(), c.max()) for c in z.T]).T
        spread = np.where(low < high, np.maximum(high - middle, middle - low), 1.0)

        xmin, ymin, xmax, ymax = bounds_of(
            np.vstack([np.reshape(bounds_of(on_map), (2, 2)), targets])
        )
        longest = math.hypot(xmax - xmin, ymax - ymin) if metric.is_planar else 2 * metric.surface.a
        barriers = _barriers(options, xmin, xmax)
        neighbourhood = Neighbourhood.of(options.neighbours, options.radius, len(on_map))
        # A radius that holds every sample is dropped, so that the far field can sum them.
        if neighbourhood.limit > 1.01 * _farthest(options, xmax - xmin, ymax - ymin):
            neighbourhood = replace(neighbourhood, limit=math.inf)
        return cls(
            options,
            neighbourhood,
            on_map,
            in_metric_coordinates(on_map, metric, options.frame, "samples"),
            (z - middle) / spread,
            np.stack([middle, spread, low, high]),
            (max(longest, options.smoothing) or 1.0) / 1000,
            barriers,
            grid,
            leave_one_out,
        )

    def with_stacks_merged(self) -> tuple[IdwProblem, Array | None]:
        """Return the problem with coincident samples merged, and any estimates that this settles.

        In leave-one-out validation, a sample of a stack is estimated from the others there. The
        other samples' estimates are NaN. Otherwise the estimates are None.
        """
        options, neighbourhood = self.options, self.neighbourhood
        # A sample of a stack is estimated from that stack alone, unless smoothing lets in a radius.
        looks_further = self.leave_one_out and options.smoothing and not neighbourhood.count
        if looks_further or (
            neighbourhood.is_everything and not (self.leave_one_out and options.power)
        ):
            return self, None
        keep = max(neighbourhood.count, options.min_points) + 1
        alone_in = (options.metric, self.points) if self.leave_one_out else None
        if (found := stacks.merged(self.on_map, self.values, keep, alone_in)) is None:
            return self, None
        known = self.restore(found.means_of_others.T) if self.leave_one_out else None
        if neighbourhood.is_everything:  # The far field takes no masses, and needs none.
            return self, known
        problem = replace(
            self,
            on_map=self.on_map[found.kept],
            points=self.points[found.kept],
            values=found.values,
            masses=found.masses,
            numbers=np.searchsorted(found.kept, np.arange(len(self.points))),
        )
        return problem, known

    @property
    def fields(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_far_field(self) -> bool:
        """Whether to use the far field: enough samples, all counted, and a moderate power."""
        uses_all = self.neighbourhood.is_everything and not len(self.barriers)
        usable = len(self.points) - 1 if self.leave_one_out else len(self.points)
        enough = usable >= self.options.min_points
        moderate = self.options.power <= HIGHEST_FAR_FIELD_POWER
        return uses_all and enough and moderate

    @property
    def period(self) -> float:
        """The width of a map that wraps round the world, or 0."""
        return _period(self.options)

    def sites(self, piece: Tile | PointBlock) -> TargetSites:
        sites = TargetSites.of(piece, self.grid, self.options.metric, self.options.frame)
        if not (self.leave_one_out and isinstance(piece, PointBlock)):
            return sites
        own = piece.numbers if self.numbers is None else self.numbers[piece.numbers]
        return replace(sites, own=own)

    def restore(self, means: Array) -> Array:
        """Scale weighted means of `values`, with a first axis of fields, back to estimates."""
        middle, spread, low, high = self.scales.reshape(4, -1, *[1] * (means.ndim - 1))
        return np.clip(middle + spread * means, low, high)


def _farthest(options: Options, width: float, height: float) -> float:
    """Return a distance that no two places in a box of this size on the map exceed."""
    if options.metric.is_planar:
        return math.hypot(width, height)
    degrees = min(math.hypot(width, height), 180) if options.frame.is_lonlat else 180
    surface = options.metric.surface
    return math.radians(degrees) * surface.a**2 / surface.b


def _barriers(options: Options, xmin: float, xmax: float) -> Array:
    """Return the distinct barrier segments, as (k, 2, 2) coordinates.

    On a map that wraps round the world, they are repeated in every turn that a line to a sample may
    enter.
    """
    given = as_plain_array([] if options.barriers is None else options.barriers, "barriers")
    given = _segments_of(as_shapes(given, "barriers")) if holds_geometries(given) else given
    if given.size % 4:
        raise InputError("The barriers must be Shapely lines, or segments of the shape (k, 2, 2).")
    segments = as_floats(given).reshape(-1, 2, 2)
    segments = require_finite(segments[~masked_rows(len(segments), given)], "barriers")
    if has_stack(segments[:, 0]):
        segments = segments[distinct(segments.reshape(-1, 4))[0]]
    if not (period := _period(options)):
        return segments
    west, east = xmin - period / 2, xmax + period / 2
    first = np.ceil((west - segments[..., 0].max(axis=1)) / period)
    counts = (np.floor((east - segments[..., 0].min(axis=1)) / period) - first + 1).astype(np.int64)
    segment = owners_of(counts)
    laps = first[segment] + ranks_in_runs(counts)
    return segments[segment] + laps[:, None, None] * [period, 0]


def _segments_of(shapes: Array) -> Array:
    """Return the segments of lines, and of the rings of polygons."""
    from .._geometry.polygons import curves_of, simple_paths

    lines = curves_of(simple_paths(shapes)[0])
    return lines.edge_ends(lines.edges)


def _period(options: Options) -> float:
    return 0.0 if options.metric.is_planar else options.frame.world_width
