"""Reads a band of a raster layer as QGIS shows it, window by window and on several threads."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from osgeo import gdal, osr
from qgis.core import QgsRasterRange

from ...compute._arrays import Array
from ...compute.grid import Grid, Window
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..gdal_errors import reading
from ..origin import RasterOrigin

_CELLS_IN_STRIP = 1 << 24
_TIFF_CHUNK = (256, 8192)
_MOST_THREADS = 8
_UNREAD = np.float32(-1.2345678e-33)  # No raster holds this, and NaN may be its nodata.
_VRT_RECTANGLE = re.compile(r'<DstRect xOff="(.*?)" yOff="(.*?)" xSize="(.*?)" ySize="(.*?)"')

Parts = list[tuple[Window, Array]]
Finish = Callable[[Array], object]


def grid_of(origin: RasterOrigin) -> Grid:
    """Return a raster's grid, from its file if it has one: QGIS resamples a south-up raster."""
    if origin.path is None:
        return Grid(*origin.shape, origin.transform)
    with reading(origin.path):
        dataset = origin.open()
        transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None:
        raise InputError(
            f"The raster '{origin.name}' is not on a map grid. Georeference or warp it first."
        )
    return Grid(dataset.RasterYSize, dataset.RasterXSize, transform)


class RasterSource:
    """One band of a raster file, read window by window.

    Values come with the band's scale and offset applied, and as NaN where the layer has no data. No
    other value is taken for missing.
    """

    def __init__(self, origin: RasterOrigin, band: int, job: Job) -> None:
        if origin.path is None:
            raise InputError(
                f"The raster '{origin.name}' is not a file that GDAL reads. Export it as a GeoTIFF "
                "first."
            )
        self.grid = grid_of(origin)
        self.origin = origin
        self._path = origin.path
        self._band_number = band
        self._job = job
        self._cached = 0
        self._gdal_options = {"GDAL_NUM_THREADS": str(job.threads)}
        with reading(self._path), gdal.config_options(self._gdal_options):
            self._dataset = origin.open()
        job.close_at_end(self)
        if not 1 <= band <= self._dataset.RasterCount:
            raise InputError(
                f"The raster '{origin.name}' has no band {band}. Choose one from 1 to "
                f"{self._dataset.RasterCount}."
            )
        _require_joined_tiles(self._dataset, band, origin.name)
        self._band = self._dataset.GetRasterBand(band)
        self._scale, self._offset = self._band.GetScale() or 1.0, self._band.GetOffset() or 0.0
        self._nodata = self._band.GetNoDataValue() if origin.uses_nodata[band - 1] else None
        self._user_voids = origin.user_voids[band - 1]
        self._has_mask = not self._band.GetMaskFlags() & (gdal.GMF_ALL_VALID | gdal.GMF_NODATA)

    def close(self) -> None:
        """Close the file. Windows locks an open one, and closing it after QGIS exits crashes."""
        self._dataset.Close()

    @property
    def unit(self) -> str:
        """The unit that the band declares, which is often empty."""
        return str(self._band.GetUnitType()).strip()

    @property
    def crs_in_file(self) -> osr.SpatialReference | None:
        return self._dataset.GetSpatialRef()

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """The type of the values: float32 if that holds them all exactly, or else float64."""
        kind = self._band.DataType
        is_short = kind == gdal.GDT_Float32 or gdal.GetDataTypeSize(kind) <= 16
        is_exact = is_short and (self._scale, self._offset) == (1, 0)
        return np.dtype(np.float32 if is_exact else np.float64)

    def read(self, window: Window) -> Array:
        values = np.empty(window.shape, self.dtype)
        self.fill([(window, values)])
        return values

    def fill(self, parts: Parts, finish: Finish = lambda _: None) -> None:
        """Fill each array with its window's values.

        `finish` is called with each part of an array as soon as it is read, on the reading thread
        and while it is in the CPU's cache, and may change it.
        """
        with self._job.timing("reading"):
            chunks, threads = self._split_into_chunks(parts)
            if threads > 1:
                self._fill_in_threads(chunks, threads, finish)
            else:
                self._fill_in_strips(parts, finish)

    def _is_seekable(self) -> bool:
        """Return whether any block can be read without those before it, as in most GeoTIFFs.

        Other formats may have to be decoded from their start. So must a GeoTIFF of bytes in one
        compressed strip, which GDAL presents as rows.
        """
        may_be_one_strip = (
            self._band.DataType == gdal.GDT_Byte
            and self._band.GetBlockSize()[1] == 1
            and self._dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE")
        )
        return self._dataset.GetDriver().ShortName == "GTiff" and not may_be_one_strip

    def _split_into_chunks(self, parts: Parts) -> tuple[list[Parts], int]:
        """Return chunks that share no block of the file, and how many threads should read them."""
        if not self._is_seekable():
            return [], 1
        blocks = zip(_TIFF_CHUNK, self._band.GetBlockSize()[::-1], strict=True)
        rows, columns = (-(-length // block) * block for length, block in blocks)
        chunks: defaultdict[tuple[int, int], Parts] = defaultdict(list)
        for window, values in parts:
            top, left = window.top // rows * rows, window.left // columns * columns
            for chunk in Window(top, left, window.bottom, window.right).tiles(rows, columns):
                cut = chunk & window
                chunks[chunk.top, chunk.left].append((cut, values[cut.within(window)]))
        # Each thread has its chunk's blocks in GDAL's cache.
        cached = rows * min(columns, self._band.XSize) * parts[0][1].itemsize
        affordable = self._job.memory // 16 // (cached * self._dataset.RasterCount)
        megacells = sum(window.cells for window, _ in parts) >> 20
        threads = min(self._job.threads, _MOST_THREADS, len(chunks), affordable, megacells)
        return [*chunks.values()], threads

    def _fill_in_threads(self, chunks: list[Parts], threads: int, finish: Finish) -> None:
        opened: dict[int, gdal.Dataset] = {}  # A dataset serves one thread.

        def fill_chunk(parts: Parts) -> None:
            with reading(self._path):
                if (thread := threading.get_ident()) not in opened:
                    opened[thread] = self.origin.open()
                for window, values in parts:
                    self._fill(opened[thread], window, values)
                    finish(values)
                opened[thread].FlushCache()

        pool = ThreadPoolExecutor(threads, "gpu_geoproc-reading")
        try:
            for _ in pool.map(fill_chunk, chunks):
                self._job.check_cancelled()
        finally:
            pool.shutdown(cancel_futures=True)
            for dataset in opened.values():
                dataset.Close()

    def _fill_in_strips(self, parts: Parts, finish: Finish) -> None:
        cells = min(_CELLS_IN_STRIP, self._job.memory // 64)
        for window, values in parts:
            width = window.shape[1]
            for strip in window.tiles(max(256, cells // width // 256 * 256), width):
                self._job.check_cancelled()
                with reading(self._path), gdal.config_options(self._gdal_options):
                    self._fill(self._dataset, strip, values[strip.within(window)])
                    finish(values[strip.within(window)])
                    # GDAL's block cache would otherwise hold a second copy, outside the budget.
                    self._cached += strip.cells
                    if self._cached > cells:
                        self._cached = 0
                        self._dataset.FlushCache()

    def _fill(self, dataset: gdal.Dataset, window: Window, values: Array) -> None:
        band = dataset.GetRasterBand(self._band_number)
        area = window.left, window.top, *window.shape[::-1]
        values[:1, :1] = _UNREAD
        band.ReadAsArray(*area, buf_obj=values)
        # Without any error, GDAL skips a read in the last thousandth of a VRT's source cell.
        if (values[:1, :1] == _UNREAD).any():
            raise InputError(
                f"GDAL gives no values for row {window.top:,}, column {window.left:,} of the "
                f"raster '{self.origin.name}'. Export it as a GeoTIFF first."
            )
        if self._nodata is not None:
            with np.errstate(over="ignore"):
                is_single = band.DataType == gdal.GDT_Float32
                nodata = np.float32(self._nodata) if is_single else self._nodata
            np.copyto(values, np.nan, where=values == nodata)
        if self._has_mask:
            np.copyto(values, np.nan, where=band.GetMaskBand().ReadAsArray(*area) == 0)
        if (self._scale, self._offset) != (1, 0):
            values *= self._scale
            values += self._offset
        for void in self._user_voids:
            np.copyto(values, np.nan, where=_is_within(values, void))


def _is_within(values: Array, limits: QgsRasterRange) -> Array:
    """Return which values lie in a nodata range of QGIS. A limit of NaN leaves that end open."""
    kinds, kind = QgsRasterRange.BoundsType, limits.bounds()
    has_min = kind in (kinds.IncludeMinAndMax, kinds.IncludeMin)
    has_max = kind in (kinds.IncludeMinAndMax, kinds.IncludeMax)
    with np.errstate(over="ignore"):
        is_below = values < limits.min() if has_min else values <= limits.min()
        is_above = values > limits.max() if has_max else values >= limits.max()
    return ~(is_below | is_above)


def _require_joined_tiles(dataset: gdal.Dataset, band: int, name: str) -> None:
    """Refuse a virtual raster that has a band for each tile, as QGIS's dialog builds by default.

    The sign is another band that lies mostly beside this one. Bands of one place are alternatives.
    """
    if dataset.RasterCount == 1 or dataset.GetDriver().ShortName != "VRT":
        return
    places = [_vrt_window(dataset.GetRasterBand(n + 1)) for n in range(dataset.RasterCount)]
    own = places[band - 1]
    if own and any(p and 2 * (p & own).cells < min(p.cells, own.cells) for p in places):
        raise InputError(
            f"The bands 1 to {dataset.RasterCount} of the virtual raster '{name}' are tiles of "
            f"different places, so band {band} holds only a part. Run Build virtual raster again, "
            'with "Place each input file into a separate band" (SEPARATE) turned off.'
        )


def _vrt_window(band: gdal.Band) -> Window | None:
    """Return the cells that a virtual band's one source fills, or None unless it has just one."""
    found = _VRT_RECTANGLE.findall("".join(band.GetMetadata_List("vrt_sources") or []))
    if len(found) != 1:
        return None
    left, top, columns, rows = (round(float(number)) for number in found[0])
    return Window(top, left, top + rows, left + columns)
