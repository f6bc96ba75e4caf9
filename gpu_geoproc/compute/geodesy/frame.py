"""How the coordinates of a map relate to the ground."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._arguments.public import public
from .._arrays import Array
from .ellipsoid import WGS84, Ellipsoid

Transform = Callable[[Array], Array]


def unchanged(points: Array) -> Array:
    return points


@public
@dataclass(frozen=True)
class Frame:
    """How a map's coordinates relate to longitude and latitude. `LONLAT` is WGS84 degrees.

    Parameters
    ----------
    ellipsoid : Ellipsoid, default WGS84
        The ellipsoid of the map's CRS.
    to_lonlat, from_lonlat : callable, optional
        They take and give (n, 2) arrays, with NaN where a point has no image. Longitudes are
        degrees from the map's central meridian, so a map that is cut open is cut at 180.
    has_seam : bool, default True
        Whether the two sides of longitude 180 are different places on the map.
    x_range : (float, float) or None, default (-180, 180)
        x at the two seams, on a map with upright meridians such as Mercator. None on any other.

    Examples
    --------
    A map in minutes of arc:

    >>> frame = Frame(WGS84, lambda xy: xy / 60, lambda xy: xy * 60, x_range=(-10800, 10800))
    >>> frame.to_lonlat(np.array([[90, 30]])).tolist()
    [[1.5, 0.5]]
    """

    ellipsoid: Ellipsoid = WGS84
    to_lonlat: Transform = unchanged
    from_lonlat: Transform = unchanged
    has_seam: bool = True
    x_range: tuple[float, float] | None = (-180.0, 180.0)

    @property
    def is_lonlat(self) -> bool:
        return self.to_lonlat is unchanged

    @property
    def world_width(self) -> float:
        """The span of `x_range`, after which the map repeats sideways, or 0 if it does not."""
        return self.x_range[1] - self.x_range[0] if self.x_range else 0.0

    def locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the longitude and latitude of broadcastable map x and y.

        With upright meridians each keeps its shape, so a grid costs one transform for each row and
        column.
        """
        if self.is_lonlat:
            return x, y
        if self.x_range:
            west, east = self.x_range
            middle = np.full(y.size, (west + east) / 2)
            latitude = self.to_lonlat(np.column_stack([middle, y.ravel()]))[:, 1]
            return (x - west) * (360 / (east - west)) - 180, latitude.reshape(y.shape)
        x, y = np.broadcast_arrays(x, y)
        lonlat = self.to_lonlat(np.column_stack([x.ravel(), y.ravel()]))
        return lonlat[:, 0].reshape(x.shape), lonlat[:, 1].reshape(x.shape)

    def metres_per_unit(self, points: Array, step: float) -> Array:
        """Return the map's 2 x 2 Jacobian at each point, by central differences of `step` units.

        It turns a small (dx, dy) on the map into metres east and north.
        """
        around = points[:, None] + step * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
        lonlat = self.to_lonlat(around.reshape(-1, 2)).reshape(-1, 5, 2)
        space = self.ellipsoid.geocentric(lonlat[..., 0], lonlat[..., 1])
        lon, lat = np.radians(lonlat[:, 0]).T
        east = np.column_stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)])
        north = np.column_stack(
            [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
        )
        moves = (space[:, 1:3] - space[:, 3:5]) / (2 * step)
        return np.stack([east, north], axis=1) @ moves.transpose(0, 2, 1)


LONLAT = Frame()
