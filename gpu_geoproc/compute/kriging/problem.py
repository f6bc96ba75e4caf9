"""The formulas and options of ordinary kriging, and the problem that every back end solves.

Let C = L L' be the Cholesky factorisation of the samples' correlations, c their correlations to the
target, z their values and 1 a vector of ones. Write a.b for (L^-1 a) . (L^-1 b). Then

    r = (1 - c.1) / 1.1                the share of weight that goes to the local mean
    estimate = c.z + r z.1
    variance = 1 - c.c + r (1 - c.1)   in total sills

The share r is what makes the weights sum to 1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.public import public
from .._arrays import Array
from .._interpolation.samples import as_samples, logarithms, require_samples
from .._interpolation.targets import PointBlock, TargetSites, Tile, in_metric_coordinates
from .._point_search import Neighbourhood
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid
from .variogram import Variogram

MOST_NEIGHBOURS = 256
LEAST_PIVOT = 1e-9
SINGULAR, CROWDED = -1.0, -2.0
"""The faults that a solver reports in place of a variance: see `KrigingProblem.restore`."""
_LOCAL_NEIGHBOURS = 16  # LOCAL_NEIGHBOURS in kernels.cu
MOST_OVERSHOOT = 2
"""How far an estimate may lie beyond the values, in multiples of their range."""
_STABILITY_ADVICE = "Give a larger nugget, or choose the spherical or the exponential model."


@public
@dataclass(frozen=True)
class Options:
    """Which samples are used, and how distances are measured.

    Parameters
    ----------
    neighbours : int, default 16
        Uses this many nearest samples, up to 256. 0 uses all, up to 5,000 samples.
    radius : float, optional
        Uses only the samples up to and at this distance, in the metric's units.
    metric : Metric, default PLANAR
        Planar distances are in the map's units, and others in metres.
    frame : Frame, default LONLAT
        Unless the metric is planar: the map that samples and targets are on.
    logarithm : bool, default False
        Kriges the natural logarithms, and gives exp of the result: the median, not the mean. The
        variogram and the variance are those of the logarithms.
    missing_value : float, optional
        A value that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

    Examples
    --------
    >>> Options(neighbours=32).neighbours
    32
    """

    neighbours: int = 16
    radius: float | None = None
    metric: Metric = PLANAR
    frame: Frame = LONLAT
    logarithm: bool = False
    missing_value: float | None = None


@dataclass(frozen=True)
class KrigingSamples:
    """The samples, with those at one spot averaged.

    They are sorted from west to east, so that the order of the input's rows does not matter.
    """

    on_map: Array
    points: Array
    """The samples' places in the metric's coordinates."""
    values: Array
    """The mean value at each spot, or the mean logarithm if that is asked for."""
    spots: Array
    """Each given row's index here, or -1 if it was left out."""
    given: Array
    """The values as they were given, of the rows that were not left out."""

    @property
    def averaged(self) -> int:
        """The number of rows that share their position with another."""
        counts = np.bincount(self.spots[self.spots >= 0])
        return int(counts[counts > 1].sum())

    @classmethod
    def of(
        cls, points: ArrayLike, values: ArrayLike, options: Options, monitor: Monitor
    ) -> KrigingSamples:
        on_map, table = as_samples(points, values, options.missing_value, monitor)
        if table.shape[1] > 1:
            raise InputError(f"The values have the shape {table.shape}. Krige one field at a time.")
        rows = np.flatnonzero(~np.isnan(table[:, 0]))
        require_samples(len(rows))
        places = in_metric_coordinates(on_map[rows], options.metric, options.frame, "samples")
        x, y = places.T
        # A pole, and the two sides of the antimeridian, are each one spot.
        if not options.metric.is_planar:
            x = np.where(
                np.abs(y) == 90, 0, np.where((x < -180) | (x >= 180), (x + 180) % 360 - 180, x)
            )
        _, firsts, spot = np.unique(x + 1j * y, return_index=True, return_inverse=True)
        z = logarithms(table[rows, 0]) if options.logarithm else table[rows, 0]
        means = np.bincount(spot, z) / np.bincount(spot)
        if len(firsts) < 2:
            raise InputError("All samples are at one spot. Kriging needs two or more places.")
        if np.ptp(means) <= 1e-12 * np.abs(means).max():
            mean = np.exp(means[0]) if options.logarithm else means[0]
            raise InputError(
                f"Every sample's value is {mean:g}, so there is nothing to krige. Choose a field "
                "whose values vary."
            )
        spots = np.full(len(on_map), -1)
        spots[rows] = spot
        return cls(on_map[rows[firsts]], places[firsts], means, spots, table[rows, 0])


@dataclass(frozen=True)
class GlobalSystem:
    """The kriging system of all the samples (a global neighbourhood), factored once."""

    whitening: Array
    """The inverse of the Cholesky factor L."""
    duals: Array
    """Two columns: the inverse of C times the ones, and times the values."""
    ones: float
    z1: float
    """`ones` and `z1` are the products 1.1 and z.1."""


@dataclass(frozen=True)
class KrigingProblem:
    """The samples, the variogram and the settings, as every solver takes them."""

    options: Options
    variogram: Variogram
    neighbourhood: Neighbourhood
    points: Array
    values: Array
    """The samples' values less `middle`, the middle of their range. `span` is that range."""
    middle: float
    span: float
    grid: Grid | None = None
    leave_one_out: bool = False
    has_variance: bool = True

    @classmethod
    def of(cls, samples: KrigingSamples, variogram: Variogram, options: Options) -> KrigingProblem:
        z = samples.values
        neighbourhood = Neighbourhood.of(options.neighbours, options.radius, len(z))
        if neighbourhood.count > MOST_NEIGHBOURS:
            raise InputError(
                f"The number of nearest samples is {options.neighbours:,}. Give up to "
                f"{MOST_NEIGHBOURS}, or 0 for all."
            )
        middle = float(z.min() + z.max()) / 2
        span = float(np.ptp(z))
        return cls(options, variogram, neighbourhood, samples.points, z - middle, middle, span)

    @property
    def capacity(self) -> int:
        """The greatest number of neighbours that one target can use."""
        return self.neighbourhood.count or min(len(self.points), MOST_NEIGHBOURS)

    @property
    def workspace(self) -> int:
        """The doubles of workspace for one target, or 0 if the kernel's local array is enough."""
        return self.capacity * (self.capacity + 13) // 2 if self.capacity > _LOCAL_NEIGHBOURS else 0

    def sites(self, piece: Tile | PointBlock) -> TargetSites:
        sites = TargetSites.of(piece, self.grid, self.options.metric, self.options.frame)
        if self.leave_one_out and isinstance(piece, PointBlock):
            return replace(sites, own=piece.numbers)
        return sites

    def correlations_to(self, targets: Array, samples: Array) -> Array:
        """Return the correlations between targets and samples.

        A target on a sample shares its nugget, and so takes its value.
        """
        metric = self.options.metric
        lags = self.variogram.lags(metric, targets, samples)
        return np.where(lags <= metric.tie, 1, self.variogram.correlation(lags))

    def restore(self, estimates: Array, variances: Array) -> tuple[Array, Array]:
        """Convert a solver's results to the values' units in place, and raise its faults."""
        if np.fmin.reduce(variances, None, initial=0) < 0:
            raise singular() if (variances == SINGULAR).any() else _crowded()
        lowest, highest = (f.reduce(estimates, None, initial=0) for f in (np.fmin, np.fmax))
        if max(-lowest, highest) > (0.5 + MOST_OVERSHOOT) * self.span:
            raise InputError(
                "The estimates swing far beyond the samples' values: the variogram is too smooth "
                f"for samples that differ so much at short distances. {_STABILITY_ADVICE}"
            )
        estimates += self.middle
        variances *= self.variogram.total_sill
        return np.exp(estimates) if self.options.logarithm else estimates, variances


def estimate_and_variance(
    cc: Array, c1: Array, cz: Array, ones: Array | float, z1: Array | float
) -> Array:
    """Return estimates and variances along a new first axis, by the module's formulas."""
    rest = (1 - c1) / ones
    return np.stack([cz + rest * z1, np.maximum(1 - cc + rest * (1 - c1), 0)])


def singular() -> InputError:
    return InputError(
        "The kriging system is singular: under this variogram some samples are too close to be "
        f"told apart. {_STABILITY_ADVICE}"
    )


def _crowded() -> InputError:
    return InputError(
        f"More than {MOST_NEIGHBOURS} samples lie within the search radius of some place. Give a "
        "number of nearest samples, such as 16, or a smaller radius."
    )
