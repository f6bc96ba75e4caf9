"""Converts a GeoTIFF to other raster formats, and checks that they give every value back."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from qgis.core import QgsRasterFileWriter

from ...compute.grid import Window
from ...runtime.errors import OutputError
from ..gdal_errors import close_written, gdal_warnings

_BY_EXTENSION = {"": "GTiff", ".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid"}
_LOSSLESS_OPTIONS = {"JP2OpenJPEG": ["REVERSIBLE=YES", "QUALITY=100"]}
# GDAL would read these text formats back as Float32.
_READING_OPTIONS = {"AAIGRID_DATATYPE": "Float64", "GRASSASCIIGRID_DATATYPE": "Float64"}
_CELLS_IN_STRIP = 1 << 20
_TRIAL_SIDE = 32


def driver_for(path: Path) -> str:
    """Return the name of the GDAL driver that writes a raster with this path's extension."""
    suffix = path.suffix.lower()
    name = _BY_EXTENSION.get(suffix) or QgsRasterFileWriter.driverForExtension(suffix[1:])
    if not name or name == "VRT":
        raise OutputError(f"Rasters cannot be written as {path.suffix}. Name the output .tif.")
    return str(name)


def require_lossless(like: gdal.Dataset, driver: str, suffix: str, folder: Path) -> None:
    """Refuse a format that cannot hold the cells of `like`, before any work is done.

    The format is tried on a small raster of noise, which is written in `folder`.
    """
    band = like.GetRasterBand(1)
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
    if _stored_type(driver, band.DataType) is None:
        raise OutputError(f"{suffix} cannot hold {dtype.name} cells. Name the output .tif.")
    if driver == "VRT":
        raise OutputError("A VRT holds no cells of its own. Name the output .tif.")
    if driver == "GPKG" and like.RasterCount > 1:
        raise OutputError("A GeoPackage holds only one band of numbers. Name the output .tif.")
    if not _survives_round_trip(like, 1, driver, suffix, folder):
        raise OutputError(f"{suffix} would change the cells' values. Name the output .tif.")
    if like.RasterCount > 1:
        # One band has worked, so a driver that fails now does so because there are several.
        with suppress(RuntimeError):
            if _survives_round_trip(like, like.RasterCount, driver, suffix, folder):
                return
        raise OutputError(
            f"{suffix} holds only one band of this result, which has {like.RasterCount:,}. Name "
            "the output .tif."
        )


def _survives_round_trip(
    like: gdal.Dataset, bands: int, driver: str, suffix: str, folder: Path
) -> bool:
    """Return whether random cells of the type of `like` read back unchanged from the format."""
    band = like.GetRasterBand(1)
    dtype = gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType)
    shape = bands, _TRIAL_SIDE, _TRIAL_SIDE
    noise = np.random.default_rng(0).uniform(0, 250, shape).astype(dtype)
    noise[:, 0, 0] = band.GetNoDataValue()
    trial = gdal_array.OpenArray(noise, like)
    for number in range(1, bands + 1):
        trial.GetRasterBand(number).SetNoDataValue(band.GetNoDataValue())
    path = folder / f"{secrets.token_hex(4)}{suffix}"
    convert(trial, path, driver, lambda: False)
    return is_faithful(trial, path, lambda: None)


def convert(
    dataset: gdal.Dataset, path: Path, driver: str, cancelled: Callable[[], bool], layer: str = ""
) -> None:
    """Copy a dataset into another format. `layer` names the table in a GeoPackage."""
    options = _LOSSLESS_OPTIONS.get(driver, [])
    if driver == "GPKG" and layer:
        options = [f"RASTER_TABLE={layer}"]
    # Some drivers only report a failure, and return nothing.
    with gdal_warnings():
        copy = gdal.Translate(
            str(path),
            dataset,
            format=driver,
            outputType=_stored_type(driver, dataset.GetRasterBand(1).DataType),
            creationOptions=options,
            callback=lambda *_: not cancelled(),
        )
        if copy is not None:
            close_written(copy)
    if copy is None:
        raise RuntimeError("GDAL could not write it")


def is_faithful(original: gdal.Dataset, path: Path, check: Callable[[], None]) -> bool:
    """Return whether the file gives each value back in its place, and none where there was none.

    `check` is called often, and may raise to cancel.
    """
    rows, columns = original.RasterYSize, original.RasterXSize
    nodata = original.GetRasterBand(1).GetNoDataValue()
    with gdal.config_options(_READING_OPTIONS), gdal.OpenEx(str(path), gdal.OF_RASTER) as copy:
        has_shape = (copy.RasterYSize, copy.RasterXSize) == (rows, columns)
        if not has_shape or copy.RasterCount < original.RasterCount:
            return False
        # Some formats store a south-up grid north-up.
        transform = copy.GetGeoTransform(can_return_null=True)
        is_flipped = transform and transform[5] * original.GetGeoTransform()[5] < 0
        strips = Window(0, 0, rows, columns).tiles(_CELLS_IN_STRIP // columns + 1, columns)
        for strip, number in product(strips, range(1, original.RasterCount + 1)):
            check()
            band = copy.GetRasterBand(number)
            height = strip.shape[0]
            expected = original.GetRasterBand(number).ReadAsArray(0, strip.top, columns, height)
            area = 0, rows - strip.bottom if is_flipped else strip.top, columns, height
            step = -1 if is_flipped else 1
            found = band.ReadAsArray(*area)[::step]
            is_void = band.GetMaskBand().ReadAsArray(*area)[::step] == 0
            if expected.dtype == np.float32:  # Text holds enough digits to give these back.
                with np.errstate(over="ignore"):
                    found = found.astype(np.float32)
            if not np.where(is_void, expected == nodata, found == expected).all():
                return False
            for dataset in (original, copy):
                dataset.FlushCache()
    return True


def lost_metadata(original: gdal.Dataset, path: Path) -> str:
    """Return words for the CRS and the nodata value if the file has lost them, or else ""."""
    with gdal.OpenEx(str(path), gdal.OF_RASTER) as copy:
        lost = ["its CRS"] if original.GetProjection() and not copy.GetProjection() else []
        if copy.GetRasterBand(1).GetMaskFlags() & gdal.GMF_ALL_VALID:
            lost.append(f"that {original.GetRasterBand(1).GetNoDataValue():g} means no data")
    return ", or ".join(lost)


def _stored_type(driver: str, code: int) -> int | None:
    """Return the GDAL type in which a format stores cells of this type, or None if it cannot."""
    # A GeoPackage turns bytes into a picture, which has no nodata.
    if driver == "GPKG" and code == gdal.GDT_Byte:
        return int(gdal.GDT_Int16)
    allowed = gdal.GetDriverByName(driver).GetMetadataItem("DMD_CREATIONDATATYPES")
    fits = driver == "AAIGrid" or not allowed or gdal.GetDataTypeName(code) in allowed.split()
    return code if fits else None
