"""Tiles to a raster file: a tiled, compressed GeoTIFF, converted if another format is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from qgis.core import QgsCoordinateReferenceSystem, QgsRasterFileWriter

from ..compute.arrays import Array
from ..compute.grid import Grid, Window
from ..runtime.errors import OutputError
from ..runtime.job import Job
from .crs import spatial_reference
from .gdal_errors import writing
from .packages import holds_several_layers
from .staging import free_bytes, readable_size, staged

_BLOCK = 256
_MOST_CACHED_CELLS = 2**22
_MOST_CELLS_ON_A_SIDE = 2**31 - 1


@dataclass(frozen=True)
class Cells:
    """A cell type, and a nodata value that lies outside the range of the data."""

    dtype: type
    nodata: float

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
    def real(cls, low: float, high: float, is_double: bool = False) -> Cells:
        if not is_double and max(-low, high) > 3e38:
            raise OutputError("The values are too large for Float32. Choose Float64.")
        dtype = np.float64 if is_double else np.float32
        return cls(dtype, -9999.0 if low > -9998 else float(np.finfo(dtype).min))

    def encode(self, values: Array) -> Array:
        fill = np.fmin if self.nodata > 0 else np.fmax
        # float32 would round a large nodata value.
        wide = (
            values.astype(np.float64, copy=False)
            if self.dtype in (np.int32, np.float64)
            else values
        )
        return fill(wide, self.nodata, out=np.empty(values.shape, self.dtype), casting="unsafe")


def room_problem(path: str, grid: Grid, cells: Cells) -> str | None:
    """Why the raster may not fit, judged uncompressed."""
    size, room = grid.window.cells * np.dtype(cells.dtype).itemsize, free_bytes(Path(path))
    if size <= room and max(grid.window.shape) <= _MOST_CELLS_ON_A_SIDE:
        return None
    return (
        f"The raster would have {grid.columns:,} x {grid.rows:,} cells and take up to "
        f"{readable_size(size)}, and the disk has {readable_size(room)} free"
    )


def write_raster(
    path: str,
    grid: Grid,
    crs: QgsCoordinateReferenceSystem,
    cells: Cells,
    tiles: Iterable[tuple[Window, Array]],
    job: Job,
) -> bool:
    """NaN, and cells in no tile, become nodata. Returns whether any cell has data."""
    destination, has_data, cached = Path(path), False, 0
    driver = _driver(destination, cells)
    if problem := room_problem(path, grid, cells):
        raise OutputError(f"{problem}. Choose another folder or a smaller area.")
    if holds_several_layers(destination):
        raise OutputError(f"{path} holds several layers, which would be lost. Give another name.")
    with staged(destination) as target:
        tiff = (
            target if driver.ShortName == "GTiff" else target.with_name(f"tiles-{target.stem}.tif")
        )
        with job.timing("writing"), writing(path):
            dataset = _create(tiff, grid, crs, cells, job)
        try:
            for window, values in tiles:
                has_data = has_data or not np.isnan(np.fmax.reduce(values, axis=None))
                with job.timing("writing"), writing(path):
                    for strip in window.tiles(
                        _BLOCK * max(1, 2**14 // window.shape[1]), window.shape[1]
                    ):
                        job.check_cancelled()
                        dataset.WriteArray(
                            cells.encode(values[strip.within(window)]), strip.left, strip.top
                        )
                    # GDAL's block cache would otherwise hold the raster, outside the budget.
                    cached += window.cells
                    if cached > _MOST_CACHED_CELLS:
                        cached = 0
                        dataset.FlushCache()
            with job.timing("writing"), writing(path):
                dataset.FlushCache()
                if tiff != target:
                    _convert(dataset, target, driver, cells, job)
                dataset.Close()
                if tiff != target:
                    tiff.unlink()
        finally:
            del dataset
        job.check_cancelled()
    return has_data


def _driver(path: Path, cells: Cells) -> gdal.Driver:
    name = QgsRasterFileWriter.driverForExtension(path.suffix[1:]) if path.suffix else "GTiff"
    name = {".asc": "AAIGrid", ".tif": "GTiff", ".tiff": "GTiff"}.get(path.suffix.lower(), name)
    if not name or name == "VRT":
        raise OutputError(f"Rasters cannot be written as {path.suffix}. Name the output .tif.")
    driver = gdal.GetDriverByName(name)
    if _stored_type(driver, cells) is None:
        raise OutputError(
            f"{path.suffix} cannot hold {np.dtype(cells.dtype).name} cells. Name the output .tif."
        )
    return driver


def _stored_type(driver: gdal.Driver, cells: Cells) -> int | None:
    # A GeoPackage turns bytes into a picture, which has no nodata.
    kind = np.int16 if driver.ShortName == "GPKG" and cells.dtype == np.uint8 else cells.dtype
    code: int = gdal_array.NumericTypeCodeToGDALTypeCode(kind)
    allowed = driver.GetMetadataItem("DMD_CREATIONDATATYPES")
    return (
        code
        if driver.ShortName == "AAIGrid"
        or not allowed
        or gdal.GetDataTypeName(code) in allowed.split()
        else None
    )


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
    return dataset


def _convert(
    dataset: gdal.Dataset, target: Path, driver: gdal.Driver, cells: Cells, job: Job
) -> None:
    def go_on(*_: object) -> bool:
        return not job.monitor.cancelled()

    try:
        gdal.Translate(
            str(target),
            dataset,
            format=driver.ShortName,
            outputType=_stored_type(driver, cells),
            callback=go_on,
        ).Close()
    finally:
        job.check_cancelled()
