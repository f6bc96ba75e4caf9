"""Distances and directions between the cells of a DEM. The twin of ground.cuh."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array
from ..geodesy import Ellipsoid, sincos_degrees
from ..grid import Window

Viewpoints = Any
"""Records of `VIEWPOINT` in _visibility/core/observers.py: one, or an array that broadcasts against
the cells."""


class GatheredViewpoints(dict[str, Array]):
    """A lazy `viewpoints[rows]`, which gathers only the fields that are used."""

    def __init__(self, viewpoints: Array, rows: Array) -> None:
        self._viewpoints, self._rows = viewpoints, rows

    def __missing__(self, field: str) -> Array:
        return self.setdefault(field, self._viewpoints[field][self._rows])


def lowered(
    heights: Array, ground: Ground, viewpoint: Viewpoints, rows: Array, columns: Array
) -> Array:
    """Return the cells' heights above the viewpoint's eye, lowered by the Earth's curvature."""
    relative = np.subtract(heights, viewpoint["elevation"], dtype=np.float64, order="C")
    if np.any(viewpoint["curvature"]):
        drop = ground.squared_distances(viewpoint, rows, columns)
        drop *= viewpoint["curvature"]
        relative -= drop
    return relative


@dataclass(frozen=True)
class Ground:
    """The size of a raster's cells on the ground.

    Cells are `width` by `height` metres. With `latitudes`, they are instead `width` degrees of
    longitude wide, and their rows lie at those latitudes.
    """

    ellipsoid: Ellipsoid
    width: float
    height: float = 0.0
    latitudes: Array | None = None

    @cached_property
    def meridian(self) -> Array:
        """Each row's metres from the Earth's axis, and above the equator's plane."""
        sin, cos = self.ellipsoid.reduced(np.asarray(self.latitudes))
        return np.stack([self.ellipsoid.a * cos, self.ellipsoid.b * sin])

    def on_meridian(self, rows: Array) -> tuple[Array, Array]:
        """Return the two coordinates of `meridian` at these rows, which may be fractional."""
        if rows.dtype.kind == "i":
            return self.meridian[0, rows], self.meridian[1, rows]
        numbers = np.arange(self.meridian.shape[1])
        axis, z = self.meridian
        return np.interp(rows, numbers, axis), np.interp(rows, numbers, z)

    def rows_at(self, latitudes: Array) -> Array:
        """Return the fractional rows of latitudes, extrapolated beyond the first and last row."""
        known = np.asarray(self.latitudes)
        if len(known) == 1:
            return (known[0] - latitudes) / abs(self.width)
        rows = np.r_[-1e6, np.arange(len(known)), len(known) - 1 + 1e6]
        before, after = known[[0, -1]] + 1e6 * (known[[0, -1]] - known[[1, -2]])
        known = np.r_[before, known, after]
        sign = np.sign(after - before)
        return np.interp(sign * latitudes, sign * known, rows)

    def cell_sizes(self, rows: Array) -> tuple[Array, Array]:
        """Return the width and the height of a cell in each of these rows, in metres."""
        if self.latitudes is None:
            return np.full(rows.shape, self.width), np.full(rows.shape, self.height)
        widths = self.meridian[0] * np.radians(abs(self.width))
        if len(widths) == 1:
            return widths[rows], widths[rows]
        steps = np.abs(np.radians(np.gradient(self.latitudes)))
        return widths[rows], (steps * self.ellipsoid.radii(self.latitudes)[0])[rows]

    def cell_areas(self, window: Window) -> Array:
        """Return the square metres of a cell in each of the window's rows."""
        return np.multiply(*self.cell_sizes(np.arange(window.top, window.bottom)))

    def squared_distances(self, viewpoint: Viewpoints, rows: Array, columns: Array) -> Array:
        """Return the squared metres from a viewpoint to the cells.

        On the ellipsoid this is the chord, bent by the curvature in its direction. That matches the
        geodesic to 2 cm at 300 km, and takes a few multiplications.
        """
        if self.latitudes is None:
            return ((rows - viewpoint["row"]) * self.height) ** 2 + (
                (columns - viewpoint["column"]) * self.width
            ) ** 2
        axis, z = self.on_meridian(rows)
        along = (axis - viewpoint["axis"]) ** 2 + (z - viewpoint["z"]) ** 2
        across = (
            4
            * axis
            * viewpoint["axis"]
            * np.sin((columns - viewpoint["column"]) * np.radians(self.width / 2)) ** 2
        )
        chord = along + across
        bend = (
            along / viewpoint["meridian_radius"] + across / viewpoint["normal_radius"]
        ) ** 2 / np.maximum(chord, 1e-300)
        return chord * (1 + bend * (1 / 12 + bend * (1 / 90 + bend * (1 / 560))))

    def azimuths(self, viewpoint: Viewpoints, rows: Array, columns: Array) -> Array:
        """Return the directions from a viewpoint to cells, in degrees clockwise from true north."""
        across, down = columns - viewpoint["column"], rows - viewpoint["row"]
        if self.latitudes is None:
            east = across * viewpoint["east_per_column"] + down * viewpoint["east_per_row"]
            north = across * viewpoint["north_per_column"] + down * viewpoint["north_per_row"]
        else:
            axis, z = self.on_meridian(rows)
            sin, cos = sincos_degrees(across * self.width)
            east = axis * sin
            north = viewpoint["cos_latitude"] * (z - viewpoint["z"]) - viewpoint["sin_latitude"] * (
                axis * cos - viewpoint["axis"]
            )
        return np.degrees(np.arctan2(east, north))

    def straight_range(self, rows: Array) -> float:
        """Return the metres up to which a straight grid line keeps within a cell of the geodesic.

        The result holds for lines that start in any of these rows.
        """
        if self.latitudes is None:
            return np.inf
        cell = np.minimum(*self.cell_sizes(rows))
        bend = 1.1 * np.tan(np.radians(np.abs(self.latitudes[rows]))) / self.ellipsoid.a
        # Along the line the latitude changes too, which limits the range near the equator.
        drift = np.cbrt(8 * cell * self.ellipsoid.a**2)
        return float((1 / np.hypot(np.sqrt(bend / (8 * cell)), 1 / drift)).min())
