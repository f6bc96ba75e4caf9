"""Variogram models, and their anisotropic lags. This is the twin of variogram.cuh."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .._arguments.inputs import require_choice
from .._arrays import Array
from ..geodesy import Metric
from ..geodesy.arcs import squared_distances

Model = Literal["spherical", "exponential", "gaussian"]
MODELS: tuple[Model, ...] = ("spherical", "exponential", "gaussian")
LAG_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Variogram:
    """Half the expected squared difference of two values, by their distance h, as gstat has it.

    Parameters
    ----------
    model : {"spherical", "exponential", "gaussian"}
        With t = h / range, the shape is 1.5 t - 0.5 t^3 up to t = 1, 1 - exp(-t), or
        1 - exp(-t^2).
    nugget : float
        The jump at the origin, in the values' units squared.
    sill : float
        The partial sill: what the shape adds to the nugget.
    range : float
        In the metric's units, along the direction of `angle`.
    angle : float, default 0
        The direction of the longest range, in degrees clockwise from north.
    ratio : float, default 1
        The shortest range over the longest.
    logarithm : bool, optional
        Whether it is that of the values' logarithms. `fit` records this, and kriging follows it.

    Examples
    --------
    >>> Variogram("spherical", nugget=1, sill=16, range=100)([0, 50, 200]).round(9).tolist()
    [0.0, 12.0, 17.0]
    """

    model: Model
    nugget: float
    sill: float
    range: float
    angle: float = 0.0
    ratio: float = 1.0
    logarithm: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        for name, value in (("nugget", self.nugget), ("sill", self.sill)):
            if not 0 <= value < math.inf:
                raise InputError(f"The {name} is {value:g}. Give a number from 0 up.")
        if not self.total_sill:
            raise InputError("The nugget and the sill are both 0. Raise one, or leave it unset.")
        if not 0 < self.range < math.inf:
            raise InputError(f"The range is {self.range:g}. Give a distance above 0.")
        if not 0 < self.ratio <= 1 or not math.isfinite(self.angle):
            raise InputError(
                f"The ratio is {self.ratio:g} at {self.angle:g} degrees. Give the shortest range "
                "over the longest, above 0 and up to 1, and the direction of the longest."
            )

    @property
    def total_sill(self) -> float:
        return self.nugget + self.sill

    def __call__(self, lags: ArrayLike) -> Array:
        lags = np.asarray(lags, np.float64)
        return np.where(lags > 0, self.total_sill * (1 - self.correlation(lags)), 0)

    def correlation(self, lags: Array) -> Array:
        """Return the correlation of two different samples that are these lags apart."""
        t = lags / self.range
        if self.model == "spherical":
            t = np.minimum(t, 1)
            return self.sill / self.total_sill * (1 - t * (1.5 - 0.5 * t * t))
        return self.sill / self.total_sill * np.exp(-t if self.model == "exponential" else -t * t)

    def lags(self, metric: Metric, starts: Array, ends: Array) -> Array:
        """Return distances between (..., 2) points, stretched across the direction of `angle`."""
        x1, y1, x2, y2 = starts[..., 0], starts[..., 1], ends[..., 0], ends[..., 1]
        squared = squared_distances(metric, LAG_TOLERANCE, x1, y1, x2, y2)
        if self.ratio < 1:
            east, north = _heading(metric, x1, y1, x2, y2)
            angle = math.radians(self.angle)
            across = east * math.cos(angle) - north * math.sin(angle)
            share = across**2 / np.maximum(east**2 + north**2, 1e-300)
            squared = squared * (1 + share * (1 / self.ratio**2 - 1))
        return np.sqrt(squared)


def _heading(metric: Metric, x1: Array, y1: Array, x2: Array, y2: Array) -> tuple[Array, Array]:
    """Return the east and north parts of the direction between points, to any scale.

    On the Earth it is taken halfway between them, so that both ends agree.
    """
    if metric.is_planar:
        return x2 - x1, y2 - y1
    start, end = metric.embed(x1, y1), metric.embed(x2, y2)
    f = metric.surface.f
    mx, my, mz = np.moveaxis(start + end, -1, 0)
    dx, dy, dz = np.moveaxis(end - start, -1, 0)
    return mx * dy - my * dx, dz * np.sqrt((mx * mx + my * my) * (1 - f) ** 2 + mz * mz)
