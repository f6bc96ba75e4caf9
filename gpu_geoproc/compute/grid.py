"""Raster geometry: windows of cells, and where the cells lie."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..runtime.errors import InputError
from ._arguments.inputs import as_coordinates, as_plain_array, as_shapes, holds_geometries
from ._arguments.public import public
from ._arrays import Array, as_floats
from .geodesy.crs import Crs, CrsLike, metres_up, parsed


@dataclass(frozen=True)
class Window:
    """A rectangle of cells: rows top..bottom and columns left..right, with the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, rows: Array, columns: Array) -> Window:
        """Return the smallest window that holds these positions.

        A fractional position takes the cells on both sides of it.
        """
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
        """Return a mask of the positions that lie in the window."""
        is_in_rows = (self.top <= rows) & (rows < self.bottom)
        return is_in_rows & (self.left <= columns) & (columns < self.right)

    def indexes(self) -> tuple[Array, Array]:
        """Return the row numbers as a column and the column numbers as a row, to be broadcast."""
        rows = np.arange(self.top, self.bottom, dtype=np.int64)
        return rows[:, None], np.arange(self.left, self.right, dtype=np.int64)[None]

    def local(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Convert the grid's rows and columns to indexes into an array that holds this window."""
        return rows - self.top, columns - self.left

    def unravel(self, cells: Array | np.intp) -> tuple[Array, Array]:
        """Convert flat indexes among this window's cells to the grid's rows and columns."""
        rows, columns = np.divmod(cells, self.shape[1])
        return rows + self.top, columns + self.left

    def corners(self) -> tuple[Array, Array]:
        """Return the first and last row and column, to be broadcast as in `indexes`."""
        return np.array([[self.top], [self.bottom - 1]]), np.array([[self.left, self.right - 1]])

    def strips(self, cells: int) -> Iterator[Window]:
        """Cut into strips of whole rows, each with at most so many cells, or with one row."""
        width = self.shape[1]
        return self.tiles(max(1, cells // width), width)

    def within(self, outer: Window | None = None) -> tuple[slice, slice]:
        """Return the slices of this window in an array that holds `outer`, or the whole grid."""
        top, left = (outer.top, outer.left) if outer else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def tiles(self, rows: int, columns: int) -> Iterator[Window]:
        for top in range(self.top, self.bottom, rows):
            for left in range(self.left, self.right, columns):
                yield self & Window(top, left, top + rows, left + columns)

    def quarters(self) -> list[Window]:
        """Split into up to four windows, at a power of two to line up with a file's blocks."""
        side = 1 << max(0, (max(self.shape) - 1).bit_length() - 1)
        return list(self.tiles(side, side))


@public
@dataclass(frozen=True)
class Grid:
    """A raster's size, and where its cells lie.

    Parameters
    ----------
    rows, columns : int
        The raster's height and width in cells.
    transform : Affine or tuple of 6 floats
        rasterio's transform, or GDAL's geotransform. It is kept as the latter.
    crs : str, int or CRS, optional
        It is kept as a `pyproj.CRS`. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    z_factor : float, optional
        The metres in one unit of height. By default it comes from a vertical part of `crs`.

    Examples
    --------
    >>> Grid(2, 3, (10, 1, 0, 50, 0, -1), "EPSG:4326").bounds
    (10.0, 48.0, 13.0, 50.0)
    """

    rows: int
    columns: int
    transform: tuple[float, float, float, float, float, float]
    crs: CrsLike = field(default=None, repr=False)
    z_factor: float | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if to_gdal := getattr(self.transform, "to_gdal", None):
            object.__setattr__(self, "transform", to_gdal())
        if not isinstance(self.transform, Sized) or len(self.transform) != 6:
            raise InputError("The transform must be an Affine, or GDAL's six numbers.")
        x, xc, _, y, yc, yr = self.transform
        if xc == y == 0 and x and yc and yr:
            raise InputError(
                "The transform's numbers are in the order of an Affine, not in GDAL's. Give the "
                "Affine itself."
            )
        object.__setattr__(self, "z_factor", self.z_factor or metres_up(self.crs))
        object.__setattr__(self, "crs", parsed(self.crs))

    @classmethod
    def of_raster(cls, dataset: Any) -> Grid:
        """Return the grid of an open raster, with its CRS.

        Parameters
        ----------
        dataset : rasterio dataset
            Or anything else with a `shape`, a `transform` and a `crs`.

        Returns
        -------
        Grid

        Examples
        --------
        >>> from types import SimpleNamespace
        >>> dataset = SimpleNamespace(shape=(2, 3), transform=(0, 1, 0, 2, 0, -1), crs=4326)
        >>> Grid.of_raster(dataset).crs.name
        'WGS 84'
        """
        if not all(hasattr(dataset, name) for name in ("shape", "transform", "crs")):
            raise InputError("The raster must be an open dataset. Give rasterio.open(path).")
        rows, columns = dataset.shape
        return cls(rows, columns, dataset.transform, dataset.crs)

    @classmethod
    @public
    def covering(cls, bounds: Any, cell: float | None = None, *, crs: CrsLike = None) -> Grid:
        """Cover an extent with square cells, from its top-left corner.

        The extent grows to hold whole cells.

        Parameters
        ----------
        bounds : (float, float, float, float), geometry or GeoSeries
            xmin, ymin, xmax and ymax, in the map's units, or what the grid is to cover.
        cell : float, optional
            The side of a cell, in the map's units. The default is a round size that gives about
            1,000 on the longer side.
        crs : str, int or CRS, optional
            By default that of the GeoSeries.

        Returns
        -------
        Grid
            A north-up grid.

        Examples
        --------
        >>> grid = Grid.covering((0, 0, 105, 95), 10)
        >>> grid.columns, grid.rows
        (11, 10)
        """
        system = Crs.of(crs, bounds)
        if holds_geometries(given := as_plain_array(bounds, "bounds")):
            import shapely

            if not len(given):
                raise InputError("There are no geometries to cover. Give some, or an extent.")
            bounds = tuple(shapely.total_bounds(as_shapes(given, "bounds")).tolist())
        elif given.shape != (4,):
            raise InputError("The extent must be xmin, ymin, xmax and ymax, or geometries.")
        xmin, ymin, xmax, ymax = bounds
        if not all(map(math.isfinite, bounds)) or xmax < xmin or ymax < ymin:
            raise InputError(f"The extent {bounds} is not a rectangle. Give another extent.")
        if cell is None:
            if xmax == xmin and ymax == ymin:
                raise InputError("The extent is a single point. Give an extent or a pixel size.")
            cell = round_size(max(xmax - xmin, ymax - ymin) / 1000)
        if not 0 < cell < math.inf:
            raise InputError(f"The pixel size is {cell:g}. Give one above 0, or leave it unset.")
        if system.is_geographic:
            require_cell_in_degrees(cell, max(xmax - xmin, ymax - ymin))

        def count(length: float) -> int:
            # Rounding in the division must not add a cell to an extent that fits exactly.
            return max(1, math.ceil(length / cell - 1e-6))

        transform = xmin, cell, 0, ymax, 0, -cell
        return cls(count(ymax - ymin), count(xmax - xmin), transform, system.definition)

    @classmethod
    def of_array(cls, values: Any, cell: Any, what: str) -> Grid:
        """Return the grid of a table of values, given the cells' size or an Affine.

        A size is one number or a width and a height, and gives north-up cells.
        """
        shape = np.shape(values)
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"The {what} must be a table of numbers, not the shape {shape}.")
        if hasattr(cell, "to_gdal"):
            return cls(shape[0], shape[1], cell)
        if np.shape(cell) not in ((), (1,), (2,)):
            raise InputError("The cell must be a size, a width and a height, an Affine or a Grid.")
        width, height = np.broadcast_to(cell, 2).tolist()
        return cls(shape[0], shape[1], (0, width, 0, 0, 0, -height))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def window(self) -> Window:
        return Window(0, 0, self.rows, self.columns)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The extent, as xmin, ymin, xmax and ymax."""
        x, y = self.centres(
            np.array([[-0.5], [self.rows - 0.5]]), np.array([[-0.5, self.columns - 0.5]])
        )
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    @property
    def affine(self) -> Any:
        """The transform as rasterio takes it. It needs the `affine` package, as rasterio does."""
        from affine import Affine

        return Affine.from_gdal(*self.transform)

    def save(self, values: Array, path: str | os.PathLike[str], **options: Any) -> None:
        """Write a result in the format that the name says, such as `.tif`. This needs rasterio.

        Parameters
        ----------
        values : (rows, columns) or (bands, rows, columns) ndarray
            NaN and masked cells become nodata.
        path : str or path
            The file, which is replaced if it exists.
        **options
            More arguments for `rasterio.open`, such as `driver` or `nodata`.
        """
        import rasterio

        bands = self._as_result(values).reshape(-1, *self.shape)
        driver = options.get("driver") or rasterio.drivers.driver_from_extension(path)
        # Deflate aborts Python where conda-forge's pyarrow was imported before rasterio.
        profile = {"compress": "lzw", "BIGTIFF": "IF_SAFER"} if driver == "GTiff" else {}
        place = {"height": self.rows, "width": self.columns, "transform": self.affine}
        place |= {"crs": self.crs and self.crs.to_wkt(), "count": len(bands), "dtype": bands.dtype}
        if bands.dtype.kind == "f":
            place["nodata"] = options.get("nodata", np.nan)
            if place["nodata"] is not None:
                bands = np.where(np.isnan(bands), bands.dtype.type(place["nodata"]), bands)
        with rasterio.open(path, "w", **(profile | place | options)) as dataset:
            dataset.write(bands)

    def to_xarray(self, values: Array, name: str | None = None) -> Any:
        """Return a result as a `DataArray`, with its CRS where rioxarray looks for it.

        Parameters
        ----------
        values : (rows, columns) or (bands, rows, columns) ndarray
            Masked cells become NaN.
        name : str, optional
            The array's name.
        """
        import xarray

        values = self._as_result(values)
        x, y = self.centres(np.arange(self.rows)[:, None], np.arange(self.columns)[None])
        described = {"GeoTransform": " ".join(map(str, self.transform))}
        described |= self.crs.to_cf() if self.crs else {}
        coordinates: dict[str, Any] = {"spatial_ref": ((), 0, described)}
        if self.is_rotated:
            coordinates |= {"xc": (("y", "x"), x), "yc": (("y", "x"), y)}
        else:
            coordinates |= {"x": x[0], "y": y[:, 0]}
        array = xarray.DataArray(values, coordinates, ("band", "y", "x")[-values.ndim :], name)
        array.encoding["grid_mapping"] = "spatial_ref"
        return array

    def _as_result(self, values: Array) -> Array:
        """Check that an array lies on this grid, and give it a type that a file can hold."""
        if np.ndim(values) not in (2, 3) or np.shape(values)[-2:] != self.shape:
            raise InputError(
                f"The values have the shape {np.shape(values)}, and the grid {self.shape}. Give an "
                "array on this grid, such as a distance raster's `.distances`."
            )
        array = as_floats(values) if np.ma.is_masked(values) else np.asarray(values)
        return array.astype(np.uint8) if array.dtype == bool else array

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform[2] or self.transform[4])

    def crop(self, window: Window) -> Grid:
        x, xc, xr, y, yc, yr = self.transform
        x, y = x + window.left * xc + window.top * xr, y + window.left * yc + window.top * yr
        return Grid(*window.shape, (x, xc, xr, y, yc, yr), self.crs)

    def centres(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the map x and y of cell centres.

        Unless the grid is rotated, x keeps the shape of `columns` and y that of `rows`.
        """
        x0, xc, xr, y0, yc, yr = self.transform
        x, y = x0 + (columns + 0.5) * xc, y0 + (rows + 0.5) * yr
        if self.is_rotated:
            return x + (rows + 0.5) * xr, y + (columns + 0.5) * yc
        return x, y

    def position(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the fractional row and column of map points. Cell centres are whole numbers."""
        x0, xc, xr, y0, yc, yr = self.transform
        if not self.is_rotated:
            return (y - y0) / yr - 0.5, (x - x0) / xc - 0.5
        dx, dy = x - x0, y - y0
        area = xc * yr - xr * yc
        return (dy * xc - dx * yc) / area - 0.5, (dx * yr - dy * xr) / area - 0.5

    def placed(self, rows: Array, columns: Array, snap: bool = True) -> tuple[Array, Array, Array]:
        """Return rows and columns moved onto the grid, and a mask of those that lay on it.

        With `snap` a position moves to its cell's centre. Without, it is only clamped to the
        outermost centres. The grid's edges count as on it.
        """
        inside = (np.abs(rows - (self.rows - 1) / 2) <= self.rows / 2) & (
            np.abs(columns - (self.columns - 1) / 2) <= self.columns / 2
        )
        rows, columns = (
            np.where(inside, np.floor(axis + 0.5) if snap else axis, 0) for axis in (rows, columns)
        )
        return rows.clip(0, self.rows - 1), columns.clip(0, self.columns - 1), inside

    def position_of(self, points: Any) -> tuple[Array, Array]:
        """Return the rows and columns of points, as observers, transmitters and sources take them.

        Parameters
        ----------
        points : point or (n, 2) array_like
            Coordinates or Shapely points, as in a GeoSeries, on the grid's map.

        Returns
        -------
        rows, columns : (n,) ndarray
            Fractional, with whole numbers at the cells' centres. Masked where a point is missing.

        Examples
        --------
        >>> np.ravel(Grid.covering((0, 0, 30, 20), 10).position_of([25, 15])).tolist()
        [0.0, 2.0]
        """
        Crs.of(self.crs, points)  # It refuses points in another CRS.
        return self.position(*as_coordinates(points, "points").T)

    def values_at(self, raster: Array, points: Any) -> Array:
        """Read a raster at the cells that hold some points.

        Parameters
        ----------
        raster : (rows, columns) or (bands, rows, columns) ndarray
            Values on this grid.
        points : point or (n, 2) array_like
            As in `position_of`.

        Returns
        -------
        (n,) or (bands, n) ndarray
            NaN for a point that is missing or off the grid, and for a masked cell.

        Examples
        --------
        >>> Grid.covering((0, 0, 20, 10), 10).values_at(np.array([[3, 4]]), [[12, 5], [99, 5]])
        array([ 4., nan])
        """
        if (raster := np.asanyarray(raster)).shape[-2:] != self.shape:
            raise InputError(
                f"The raster's shape is {raster.shape}, and the grid's is {self.shape}. Give the "
                "grid that it was made on."
            )
        rows, columns = map(as_floats, self.position_of(points))
        rows, columns, inside = self.placed(rows, columns)
        values = as_floats(raster[..., rows.astype(np.int64), columns.astype(np.int64)])
        return np.where(inside, values, np.nan)


def require_cell_in_degrees(cell: float, extent: float) -> None:
    """Refuse a cell that was meant in metres, given the longer side of the extent."""
    if cell > max(extent, 5):
        raise InputError(
            f"The pixel size is in the CRS's units, so {cell:g} means degrees, which is more than "
            f"the whole extent. For cells of about {cell:g} m give {cell / 111_320:.2g}, or choose "
            "a CRS in metres."
        )


def round_size(size: float) -> float:
    """Round to the closest of 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(size))
    choices = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10))
    return min(choices, key=lambda choice: abs(math.log(choice / size)))
