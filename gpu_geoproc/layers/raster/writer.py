"""Tiles to a raster file: a tiled, compressed GeoTIFF, converted if another format is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from qgis.core import QgsCoordinateReferenceSystem

from ...compute.arrays import Array
from ...compute.grid import Grid, Window
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..crs import spatial_reference
from ..destinations.staging import free_bytes, readable_size, scratch_folder
from ..destinations.target import Target
from ..destinations.write_errors import UnplacedError
from ..gdal_errors import writing
from . import formats

_BLOCK = 256
_MOST_CACHED_CELLS = 2**22
_MOST_CELLS_ON_A_SIDE = 2**31 - 1


@dataclass(frozen=True)
class Cells:
    """A cell type, and a nodata value that lies outside the range of the data."""

    dtype: type
    nodata: float
    unit: str = ""

    @classmethod
    def whole(cls, low: int, high: int) -> Cells:
        for dtype in (np.uint8, np.uint16, np.int32):
            if np.iinfo(dtype).min <= low and high < np.iinfo(dtype).max:
                return cls(dtype, np.iinfo(dtype).max)
        if max(-low, high) >= 2**53:
            raise OutputError(
                f"The value {max(low, high, key=abs)} is too large for a raster. Use smaller ids."
            )
        return cls(np.float64, -(2.0**53))

    @classmethod
    def real(cls, low: float, high: float, is_double: bool = False, unit: str = "") -> Cells:
        if not is_double and max(-low, high) > 3e38:
            raise OutputError("The values are too large for Float32. Choose Float64.")
        dtype = np.float64 if is_double else np.float32
        return cls(dtype, -9999.0 if low > -9998 else float(np.finfo(dtype).min), unit)

    def encode(self, values: Array) -> Array:
        fill = np.fmin if self.nodata > 0 else np.fmax
        # float32 would round a large nodata value.
        wide = (
            values.astype(np.float64, copy=False)
            if self.dtype in (np.int32, np.float64)
            else values
        )
        return fill(wide, self.nodata, out=np.empty(values.shape, self.dtype), casting="unsafe")


def room_problem(target: Target, grid: Grid, cells: Cells) -> str | None:
    """Why the raster may not fit, judged uncompressed."""
    size, room = grid.window.cells * np.dtype(cells.dtype).itemsize, free_bytes(target.file)
    if size <= room and max(grid.window.shape) <= _MOST_CELLS_ON_A_SIDE:
        return None
    return (
        f"The raster would have {grid.columns:,} x {grid.rows:,} cells and take up to "
        f"{readable_size(size)}, and the disk has {readable_size(room)} free"
    )


def write_raster(
    target: Target,
    grid: Grid,
    crs: QgsCoordinateReferenceSystem,
    cells: Cells,
    tiles: Iterable[tuple[Window, Array]],
    job: Job,
) -> bool:
    """NaN, and cells in no tile, become nodata. Returns whether any cell has data."""
    if problem := room_problem(target, grid, cells):
        raise OutputError(f"{problem}. Choose another folder or a smaller area.")
    with target.staged() as path:
        is_converted = target.driver != "GTiff"
        tiff = path.with_name(f"{path.stem}-tiles.tif") if is_converted else path
        with job.timing("writing"), writing(target.result):
            dataset = _create(tiff, grid, crs, cells, job)
        try:
            if is_converted:
                with writing(target.result), scratch_folder(path) as folder:
                    formats.require_lossless(dataset, target.driver, path.suffix, folder)
            has_data = _fill(dataset, cells, tiles, target, job)
            with job.timing("writing"), writing(target.result):
                dataset.FlushCache()
                if is_converted:
                    _convert(dataset, path, target, job)
        except BaseException:
            # Windows does not remove a folder that holds an open file. The first error matters.
            with suppress(OutputError), writing(target.result):
                dataset.Close()
            raise
        with job.timing("writing"), writing(target.result):
            dataset.Close()
            if is_converted:
                tiff.unlink()
    return has_data


def _fill(
    dataset: gdal.Dataset,
    cells: Cells,
    tiles: Iterable[tuple[Window, Array]],
    target: Target,
    job: Job,
) -> bool:
    has_data, cached = False, 0
    for window, values in tiles:
        has_data = has_data or not np.isnan(np.fmax.reduce(values, axis=None))
        with job.timing("writing"), writing(target.result):
            for strip in window.tiles(_BLOCK * max(1, 2**14 // window.shape[1]), window.shape[1]):
                job.check_cancelled()
                dataset.WriteArray(
                    cells.encode(values[strip.within(window)]), strip.left, strip.top
                )
            # GDAL's block cache would otherwise hold the raster, outside the budget.
            cached += window.cells
            if cached > _MOST_CACHED_CELLS:
                cached = 0
                dataset.FlushCache()
    return has_data


def _create(
    path: Path, grid: Grid, crs: QgsCoordinateReferenceSystem, cells: Cells, job: Job
) -> gdal.Dataset:
    options = [
        "TILED=YES",
        "COMPRESS=DEFLATE",
        "ZLEVEL=1",
        "BIGTIFF=IF_SAFER",
        f"NUM_THREADS={job.threads}",
    ]
    if np.issubdtype(cells.dtype, np.floating):
        options.append("PREDICTOR=3")
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(cells.dtype)
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(path), grid.columns, grid.rows, 1, kind, options
    )
    dataset.SetGeoTransform(grid.transform)
    if reference := spatial_reference(crs):
        dataset.SetSpatialRef(reference)
    dataset.GetRasterBand(1).SetNoDataValue(cells.nodata)
    if cells.unit:
        dataset.GetRasterBand(1).SetUnitType(cells.unit)
    return dataset


def _convert(dataset: gdal.Dataset, path: Path, target: Target, job: Job) -> None:
    try:
        formats.convert(dataset, path, target.driver, job.monitor.cancelled, target.layer)
    finally:
        job.check_cancelled()
    # Some drivers overlook a full disk.
    if not formats.is_faithful(dataset, path, job.check_cancelled):
        for file in path.parent.iterdir():
            if file.is_file() and str(file) != dataset.GetDescription():
                file.unlink()
        raise UnplacedError(
            f"Cannot write {target.result}: its cells do not read back as they were written. "
            "Check that the disk has room, or name the output .tif."
        )
    if lost := formats.not_kept(dataset, path):
        job.monitor.warn(f"{path.name} does not hold {lost}. To keep it, name the output .tif.")
