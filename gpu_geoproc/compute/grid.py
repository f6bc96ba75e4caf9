"""Raster geometry: windows of cells, and where the cells lie."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..runtime.errors import InputError
from .arrays import Array


@dataclass(frozen=True)
class Window:
    """Rows top..bottom and columns left..right, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, rows: Array, columns: Array) -> Window:
        """The smallest that holds these positions, and the cells on both sides of a fractional
        one."""
        top, left = math.floor(rows.min()), math.floor(columns.min())
        return cls(top, left, math.ceil(rows.max()) + 1, math.ceil(columns.max()) + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def __and__(self, other: Window) -> Window:
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(top, bottom), max(left, right))

    def __or__(self, other: Window) -> Window:
        return Window(
            min(self.top, other.top),
            min(self.left, other.left),
            max(self.bottom, other.bottom),
            max(self.right, other.right),
        )

    def grown(self, rows: int, columns: int) -> Window:
        return Window(
            self.top - rows, self.left - columns, self.bottom + rows, self.right + columns
        )

    def shifted(self, rows: int, columns: int) -> Window:
        return Window(
            self.top + rows, self.left + columns, self.bottom + rows, self.right + columns
        )

    def holds(self, rows: Array, columns: Array) -> Array:
        is_level = (self.top <= rows) & (rows < self.bottom)
        return is_level & (self.left <= columns) & (columns < self.right)

    def indexes(self) -> tuple[Array, Array]:
        """Row numbers as a column and column numbers as a row."""
        return np.arange(self.top, self.bottom)[:, None], np.arange(self.left, self.right)[None]

    def within(self, outer: Window | None = None) -> tuple[slice, slice]:
        """Indexes this window in an array that holds `outer`, or the whole grid."""
        top, left = (outer.top, outer.left) if outer else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def tiles(self, rows: int, columns: int) -> Iterator[Window]:
        for top in range(self.top, self.bottom, rows):
            for left in range(self.left, self.right, columns):
                yield self & Window(top, left, top + rows, left + columns)

    def quarters(self) -> list[Window]:
        """Cut at a power of two, which keeps the parts in line with a raster file's blocks."""
        side = 1 << max(0, (max(self.shape) - 1).bit_length() - 1)
        return list(self.tiles(side, side))


@dataclass(frozen=True)
class Grid:
    """A raster's size and GDAL geotransform."""

    rows: int
    columns: int
    transform: tuple[float, float, float, float, float, float]

    @classmethod
    def covering(cls, bounds: tuple[float, float, float, float], cell: float | None = None) -> Grid:
        """Square cells from the top-left corner of an extent, which grows to hold whole ones.

        Parameters
        ----------
        bounds : (float, float, float, float)
            xmin, ymin, xmax and ymax, in the map's units.
        cell : float, optional
            The side of a cell. The default is a round size that gives about 1,000 on the longer
            side.

        Returns
        -------
        Grid
            North up.

        Examples
        --------
        >>> grid = Grid.covering((0, 0, 105, 95), 10)
        >>> grid.columns, grid.rows
        (11, 10)
        """
        xmin, ymin, xmax, ymax = bounds
        if not all(map(math.isfinite, bounds)) or xmax < xmin or ymax < ymin:
            raise InputError(f"The extent {bounds} is not a rectangle. Give another extent.")
        if cell is None:
            if xmax == xmin and ymax == ymin:
                raise InputError("The extent is a single point. Give an extent or a pixel size.")
            cell = round_size(max(xmax - xmin, ymax - ymin) / 1000)
        if not 0 < cell < math.inf:
            raise InputError(f"The pixel size is {cell:g}. Give one above 0, or leave it unset.")

        def count(length: float) -> int:
            # Rounding in the division must not add a cell to an extent that fits exactly.
            return max(1, math.ceil(length / cell - 1e-6))

        return cls(count(ymax - ymin), count(xmax - xmin), (xmin, cell, 0, ymax, 0, -cell))

    @property
    def window(self) -> Window:
        return Window(0, 0, self.rows, self.columns)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """xmin, ymin, xmax and ymax."""
        x, y = self.centres(
            np.array([[-0.5], [self.rows - 0.5]]), np.array([[-0.5, self.columns - 0.5]])
        )
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform[2] or self.transform[4])

    def crop(self, window: Window) -> Grid:
        x, xc, xr, y, yc, yr = self.transform
        x, y = x + window.left * xc + window.top * xr, y + window.left * yc + window.top * yr
        return Grid(*window.shape, (x, xc, xr, y, yc, yr))

    def centres(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Map x and y of cell centres. Without rotation, x keeps the shape of `columns` and y
        that of `rows`."""
        x0, xc, xr, y0, yc, yr = self.transform
        x, y = x0 + (columns + 0.5) * xc, y0 + (rows + 0.5) * yr
        if self.is_rotated:
            return x + (rows + 0.5) * xr, y + (columns + 0.5) * yc
        return x, y

    def position(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Fractional row and column of map points; cell centres are whole numbers."""
        x0, xc, xr, y0, yc, yr = self.transform
        if not self.is_rotated:
            return (y - y0) / yr - 0.5, (x - x0) / xc - 0.5
        dx, dy, area = x - x0, y - y0, xc * yr - xr * yc
        return (dy * xc - dx * yc) / area - 0.5, (dx * yr - dy * xr) / area - 0.5


def round_size(size: float) -> float:
    """The closest of 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(size))
    choices = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10))
    return min(choices, key=lambda choice: abs(math.log(choice / size)))
