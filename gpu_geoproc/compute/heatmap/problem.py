"""The options and kernel functions of a heat map, and the problem that every back end solves."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.inputs import require_choice
from .._arguments.missing_codes import without_codes
from .._arguments.public import public
from .._arguments.skipped import usable
from .._arrays import Array, Columns, as_floats, as_values
from .._interpolation.samples import as_places
from .._interpolation.targets import TargetSites, Tile, in_metric_coordinates, require_north_up
from .._point_search.stacks import distinct, has_stack
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid
from .radius import suitable_radius

Kernel = Literal["quartic", "triangular", "uniform", "triweight", "epanechnikov"]
KERNELS: tuple[Kernel, ...] = ("quartic", "triangular", "uniform", "triweight", "epanechnikov")
TOLERANCE = 1e-7
"""The relative error allowed in a distance on the Earth."""
RIM = 1e-6
"""Where 1 - (distance / radius)^2 is this near to 0, the exact geodesic decides."""
UNREACHED = -0.0
"""The sum that a cell starts with. Adding any kernel's value, even 0, takes the sign away."""
_LEAST_RADIUS = 1e-100


@public
@dataclass(frozen=True)
class Options:
    """The kernel, and how distances are measured.

    Parameters
    ----------
    kernel : {"quartic", "triangular", "uniform", "triweight", "epanechnikov"}
        With t = distance / radius: (1 - t^2)^2, 1 - (1 - decay) t, 1, (1 - t^2)^3, or 1 - t^2.
    decay : float, default 0
        The triangular kernel's value at its rim.
    density_area : float, optional
        Scales each kernel to hold its point's weight, and gives the weight in an area of this
        size, in the metric's units squared. By default each kernel peaks at its weight.
    metric : Metric, default PLANAR
        Planar radii are in the map's units, and others in metres.
    frame : Frame, default LONLAT
        Unless the metric is planar: the map that the points and the grid are on.
    missing_value : float, optional
        A weight or radius that counts as missing. Unset, a code such as -9999 does if it stands far
        from the others, and one that may be a value is refused. NaN takes every number.

    Examples
    --------
    >>> Options("epanechnikov", density_area=1e6).peak_over_mean
    2.0
    """

    kernel: Kernel = "quartic"
    decay: float = 0.0
    density_area: float | None = None
    metric: Metric = PLANAR
    frame: Frame = LONLAT
    missing_value: float | None = None

    def __post_init__(self) -> None:
        require_choice("kernel", self.kernel, KERNELS)
        if not math.isfinite(self.decay):
            raise InputError(f"The decay is {self.decay}. Give a finite number.")
        if self.density_area is None:
            return
        if not 0 < self.density_area < math.inf:
            raise InputError(f"The density's area is {self.density_area:g}. Give one above 0.")
        if self.kernel == "triangular" and self.decay < 0:
            raise InputError(
                "With a negative decay the kernel is no density. Give a decay from 0 up, or ask "
                "for raw values."
            )

    @property
    def peak_over_mean(self) -> float:
        """The kernel's peak, divided by its mean over its disc."""
        if self.kernel == "triangular":
            return 3 / (1 + 2 * self.decay)
        return {"quartic": 3.0, "uniform": 1.0, "triweight": 4.0, "epanechnikov": 2.0}[self.kernel]


@dataclass(frozen=True)
class Discs(Columns):
    """Points of similar radius, so that a search with the widest finds few that do not reach."""

    points: Array
    """The discs' centres, in the metric's coordinates."""
    heights: Array
    """Each kernel's value at its centre."""
    radii: Array


@dataclass(frozen=True)
class HeatmapProblem:
    """The grid, and the discs in classes of radius, as every solver takes them."""

    options: Options
    grid: Grid
    classes: list[Discs]

    @classmethod
    def of(
        cls, on_map: Array, grid: Grid, radii: Array, heights: Array, options: Options
    ) -> HeatmapProblem:
        """Build the problem from what `as_events` gives."""
        require_north_up(grid)
        if has_stack(on_map):  # Equal discs add up to one, which each cell then measures once.
            firsts, discs = distinct(np.column_stack([on_map, radii]))
            on_map, radii, heights = on_map[firsts], radii[firsts], np.bincount(discs, heights)
        metric = options.metric
        is_even = radii.min() == radii.max()
        if is_even:
            radii = radii[:1]
        if options.density_area:
            heights = heights * (options.peak_over_mean * options.density_area / np.pi / radii**2)
        # A centre on the rim is reached, whatever the rounding of its coordinates.
        radii = radii + np.minimum(metric.tie, 1e-7 * radii)
        places = in_metric_coordinates(on_map, metric, options.frame, "points")
        if is_even:
            return cls(options, grid, [Discs(places, heights, np.broadcast_to(radii, len(places)))])
        # Radii in one class are within a factor of two, but for the smallest class.
        sizes = np.minimum(np.log2(radii.max() / radii), 12).astype(np.int64)
        every = Discs(places, heights, radii)
        return cls(options, grid, [every[sizes == n] for n in np.flatnonzero(np.bincount(sizes))])

    @property
    def may_cancel(self) -> bool:
        """Whether values differ in sign, so that float32's error could be any share of a sum."""
        return self.options.decay < 0 or any(discs.heights.min() < 0 for discs in self.classes)

    def sites(self, tile: Tile) -> TargetSites:
        return TargetSites.of(tile, self.grid, self.options.metric, self.options.frame)


def as_events(
    points: ArrayLike, radius: ArrayLike, weights: ArrayLike, options: Options, monitor: Monitor
) -> tuple[Array, Array, Array]:
    """Return the places, radii and weights of the points that have all three."""
    on_map, is_placed = as_places(points, "points")
    if np.ndim(radius) == 0 and radius == 0:
        places = in_metric_coordinates(on_map[is_placed], options.metric, options.frame, "points")
        radius = suitable_radius(places, options.metric)

    def numbers(given: ArrayLike, name: str, what: str) -> Array:
        values = without_codes(as_floats(given), f"`{name}`", options.missing_value, monitor)
        as_values(np.where(np.isnan(values), 0, values), len(on_map), what)
        return np.ascontiguousarray(np.broadcast_to(values, len(on_map)))

    radii, heights = numbers(radius, "radius", "radii"), numbers(weights, "weights", "weights")
    if np.ndim(radius) == 0 and (radii < _LEAST_RADIUS).any():
        raise InputError(f"The radius is {radii[0]:g}. Give a distance above 0.")
    is_used = usable_events(is_placed, radii, heights, monitor)
    if not is_used.any():
        raise InputError("There are no points. Give at least one with a radius and a weight.")
    if is_used.all():
        return on_map, radii, heights
    return on_map[is_used], radii[is_used], heights[is_used]


def usable_events(is_placed: Array, radii: Array, weights: Array, monitor: Monitor) -> Array:
    """Return a mask of the points that have a place, a radius and a weight. Warn of the rest."""
    has = {"place": is_placed, "radius above 0": radii >= _LEAST_RADIUS}
    return usable("point", monitor, **has, weight=~np.isnan(weights))
