"""What a heat map is asked, checked and in the form that all back ends take."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ..arrays import Array, as_floats, as_values
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid
from ..public import public
from ..raster.samples import as_places
from ..raster.targets import Sites, Tile, located, require_north_up
from ..stacks import distinct, has_stack

Kernel = Literal["quartic", "triangular", "uniform", "triweight", "epanechnikov"]
KERNELS: tuple[Kernel, ...] = ("quartic", "triangular", "uniform", "triweight", "epanechnikov")
TOLERANCE = 1e-7
"""Of a distance on the Earth."""
RIM = 1e-6
"""Where 1 - (distance / radius)^2 is this near to 0, the geodesic is solved."""
UNREACHED = -0.0
"""What a cell starts with. Adding any kernel's value, even 0, takes the sign away."""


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

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            raise InputError(f"The kernel is '{self.kernel}'. Choose one of {', '.join(KERNELS)}.")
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
        """Of the kernel, over its disc."""
        if self.kernel == "triangular":
            return 3 / (1 + 2 * self.decay)
        return {"quartic": 3.0, "uniform": 1.0, "triweight": 4.0, "epanechnikov": 2.0}[self.kernel]


@dataclass(frozen=True)
class Discs:
    """Points whose radii are alike, so that one search finds few that do not reach."""

    points: Array
    """In the metric's coordinates."""
    heights: Array
    radii: Array


@dataclass(frozen=True)
class Problem:
    options: Options
    grid: Grid
    classes: list[Discs]

    @classmethod
    def of(
        cls, points: ArrayLike, grid: Grid, radius: ArrayLike, weights: ArrayLike, options: Options
    ) -> Problem:
        require_north_up(grid)
        on_map, is_used = as_places(points, "points")
        radii, heights = (
            _numbers(*given, is_used) for given in ((radius, "radii"), (weights, "weights"))
        )
        if not is_used.all():
            on_map, radii, heights = on_map[is_used], radii[is_used], heights[is_used]
        if not len(on_map):
            raise InputError("There are no points. Give at least one with a radius and a weight.")
        if radii.min() < 1e-100:
            raise InputError(f"The radius is {radii.min():g}. Give a distance above 0.")
        if has_stack(on_map):  # Equal discs add up to one, which each cell then measures once.
            firsts, discs = distinct(np.column_stack([on_map, radii]))
            on_map, radii, heights = on_map[firsts], radii[firsts], np.bincount(discs, heights)
        metric, is_even = options.metric, radii.min() == radii.max()
        radii = radii[:1] if is_even else radii
        if options.density_area:
            heights = heights * (options.peak_over_mean * options.density_area / np.pi / radii**2)
        # A centre on the rim is reached, whatever the rounding of its coordinates.
        radii = radii + np.minimum(metric.tie, 1e-7 * radii)
        places = located(on_map, metric, options.frame, "points")
        if is_even:
            return cls(options, grid, [Discs(places, heights, np.broadcast_to(radii, len(places)))])
        sizes = np.minimum(np.log2(radii.max() / radii), 12).astype(np.int64)
        rows = (sizes == size for size in np.flatnonzero(np.bincount(sizes)))
        return cls(options, grid, [Discs(places[r], heights[r], radii[r]) for r in rows])

    def sites(self, tile: Tile) -> Sites:
        return Sites.of(tile, self.grid, self.options.metric, self.options.frame)


def _numbers(values: ArrayLike, what: str, is_used: Array) -> Array:
    """One for each point. Those that are missing are taken out of `is_used`."""
    numbers = as_floats(values)
    known = as_values(np.where(np.isnan(numbers), 0, numbers), len(is_used), what)
    is_used &= ~np.isnan(numbers)
    return known
