"""What a kriging is asked, checked and in the form that all back ends take.

With the samples' correlations C = L L', their correlations c to the target and their values z,
write a.b for (L^-1 a) . (L^-1 b). The weights sum to 1 when the share r = (1 - c.1) / 1.1 goes to
the local mean. The estimate is then c.z + r z.1, and its variance 1 - c.c + r (1 - c.1) sills.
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
from .._interpolation.targets import PointBlock, Sites, Tile, located
from .._point_search import Neighbourhood
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..grid import Grid
from .variogram import Variogram

MOST_NEIGHBOURS = 256
LEAST_PIVOT = 1e-9
SINGULAR, CROWDED = -1.0, -2.0
"""In place of a variance."""
_LOCAL_NEIGHBOURS = 16  # LOCAL_NEIGHBOURS in kernels.cu
MOST_OVERSHOOT = 2
"""How far an estimate may lie beyond the values, in multiples of their range."""
_STEADY_IT = "Give a larger nugget, or choose the spherical or the exponential model."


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
class Samples:
    """One for each spot, from west to east, so that the order of the rows does not matter."""

    on_map: Array
    points: Array
    """In the metric's coordinates."""
    values: Array
    """Their logarithms, if that is asked."""
    spots: Array
    """For each given row its index here, or -1 if it was left out."""
    given: Array
    """The values of the rows that were not."""

    @property
    def averaged(self) -> int:
        """How many rows share their spot with another."""
        counts = np.bincount(self.spots[self.spots >= 0])
        return int(counts[counts > 1].sum())

    @classmethod
    def of(
        cls, points: ArrayLike, values: ArrayLike, options: Options, monitor: Monitor
    ) -> Samples:
        on_map, table = as_samples(points, values, options.missing_value, monitor)
        if table.shape[1] > 1:
            raise InputError(f"The values have the shape {table.shape}. Krige one field at a time.")
        rows = np.flatnonzero(~np.isnan(table[:, 0]))
        require_samples(len(rows))
        places = located(on_map[rows], options.metric, options.frame, "samples")
        x, y = places.T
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
class Whole:
    """The system of all the samples, solved once."""

    whitening: Array
    """The inverse of L."""
    duals: Array
    """The inverse of C times the ones, and times the values."""
    ones: float
    z1: float


@dataclass(frozen=True)
class Problem:
    options: Options
    variogram: Variogram
    neighbourhood: Neighbourhood
    points: Array
    values: Array
    """Less `middle`."""
    middle: float
    span: float
    grid: Grid | None = None
    leave_one_out: bool = False
    has_variance: bool = True

    @classmethod
    def of(cls, samples: Samples, variogram: Variogram, options: Options) -> Problem:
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
    def room(self) -> int:
        """The most neighbours of one target."""
        return self.neighbourhood.count or min(len(self.points), MOST_NEIGHBOURS)

    @property
    def workspace(self) -> int:
        """The doubles that a kernel needs for one target, where its own memory is too small."""
        return self.room * (self.room + 13) // 2 * (self.room > _LOCAL_NEIGHBOURS)

    def sites(self, piece: Tile | PointBlock) -> Sites:
        sites = Sites.of(piece, self.grid, self.options.metric, self.options.frame)
        if self.leave_one_out and isinstance(piece, PointBlock):
            return replace(sites, own=piece.numbers)
        return sites

    def correlations_to(self, targets: Array, samples: Array) -> Array:
        """A target on a sample shares its nugget, and so takes its value."""
        metric = self.options.metric
        lags = self.variogram.lags(metric, targets, samples)
        return np.where(lags <= metric.tie, 1, self.variogram.correlation(lags))

    def restore(self, estimates: Array, variances: Array) -> tuple[Array, Array]:
        """From what a solver gives to the values' units, in place. Its faults are raised."""
        if np.fmin.reduce(variances, None, initial=0) < 0:
            raise singular() if (variances == SINGULAR).any() else _crowded()
        lowest, highest = (f.reduce(estimates, None, initial=0) for f in (np.fmin, np.fmax))
        if max(-lowest, highest) > (0.5 + MOST_OVERSHOOT) * self.span:
            raise InputError(
                "The estimates swing far beyond the samples' values: the variogram is too smooth "
                f"for samples that differ so much at short distances. {_STEADY_IT}"
            )
        estimates += self.middle
        variances *= self.variogram.total_sill
        return np.exp(estimates) if self.options.logarithm else estimates, variances


def solved(cc: Array, c1: Array, cz: Array, ones: Array | float, z1: Array | float) -> Array:
    """Estimates and variances, along a new first axis, from the products above."""
    rest = (1 - c1) / ones
    return np.stack([cz + rest * z1, np.maximum(1 - cc + rest * (1 - c1), 0)])


def singular() -> InputError:
    return InputError(
        "The kriging system is singular: under this variogram some samples are too close to be "
        f"told apart. {_STEADY_IT}"
    )


def _crowded() -> InputError:
    return InputError(
        f"More than {MOST_NEIGHBOURS} samples lie within the search radius of some place. Give a "
        "number of nearest samples, such as 16, or a smaller radius."
    )
