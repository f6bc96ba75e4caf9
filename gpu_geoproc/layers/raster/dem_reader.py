"""Reads a DEM's band as metres, with its voids, on several threads."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from osgeo import gdal
from qgis.core import QgsRasterRange

from ...compute.arrays import Array
from ...compute.grid import Window
from ...compute.viewshed.terrain import Parts, mark_voids
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..crs import Space
from ..gdal_errors import reading
from ..missing_codes import likely_code
from ..origin import RasterOrigin
from . import height_units

_USUAL_VOIDS = (-9999, -32767, -32768, -99999)
_GREATEST_HEIGHT = 1e9
_CELLS_IN_STRIP = 1 << 24
_TIFF_CHUNK = (256, 8192)
_MOST_THREADS = 8
_MOST_WARNINGS = 3


class DemReader:
    def __init__(
        self, origin: RasterOrigin, band: int, z_factor: float | None, space: Space, job: Job
    ) -> None:
        self._origin, self._path, self._number, self._job = origin, str(origin.path), band, job
        self._cached = 0
        self._threads = {"GDAL_NUM_THREADS": str(job.threads)}
        with reading(self._path), gdal.config_options(self._threads):
            self._dataset = origin.open()
        if not 1 <= band <= self._dataset.RasterCount:
            raise InputError(
                f"The DEM has no band {band}. Choose one from 1 to {self._dataset.RasterCount}."
            )
        self._band = self._dataset.GetRasterBand(band)
        self._scale, self._offset = self._band.GetScale() or 1.0, self._band.GetOffset() or 0.0
        self._nodata = self._band.GetNoDataValue() if origin.uses_nodata[band - 1] else None
        self._user_voids = origin.user_voids[band - 1]
        self._has_mask = not self._band.GetMaskFlags() & (gdal.GMF_ALL_VALID | gdal.GMF_NODATA)
        self._factor = height_units.z_factor(
            z_factor, origin, self._dataset, band, space, job.monitor
        )
        # Reading threads add to the warnings, and the caller's thread gives them.
        self._warnings: set[str] = set()
        self._warned: set[str] = set()

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """float32 where it holds every height exactly."""
        is_short = (
            self._band.DataType == gdal.GDT_Float32
            or gdal.GetDataTypeSize(self._band.DataType) <= 16
        )
        changes = self._scale, self._offset, abs(self._factor), self._origin.z_offset
        return np.dtype(np.float32 if is_short and changes == (1, 0, 1, 0) else np.float64)

    def read(self, window: Window) -> Array:
        """NaN for voids."""
        heights = np.empty(window.shape, self.dtype)
        self._read([(window, heights)], finish=lambda _: None)
        return heights

    def fill(self, parts: Parts) -> bool:
        """See `Terrain.fill`."""
        marked: list[bool] = []
        self._read(parts, finish=lambda heights: marked.append(mark_voids(heights)))
        return any(marked)

    def _read(self, parts: Parts, finish: Callable[[Array], object]) -> None:
        with self._job.timing("reading"):
            chunks, threads = self._share_out(parts)
            if threads > 1:
                self._fill_in_threads(chunks, threads, finish)
            else:
                self._fill_in_strips(parts, finish)
        for warning in sorted(self._warnings - self._warned)[: _MOST_WARNINGS - len(self._warned)]:
            self._warned.add(warning)
            self._job.monitor.warn(warning)

    def _is_seekable(self) -> bool:
        """Other formats may have to be decoded from their start. So must a GeoTIFF of bytes in one
        compressed strip, which GDAL presents as rows."""
        may_be_one_strip = (
            self._band.DataType == gdal.GDT_Byte
            and self._band.GetBlockSize()[1] == 1
            and self._dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE")
        )
        return self._dataset.GetDriver().ShortName == "GTiff" and not may_be_one_strip

    def _share_out(self, parts: Parts) -> tuple[list[Parts], int]:
        """Chunks that share no block of the file, and how many threads should read them."""
        if not self._is_seekable():
            return [], 1
        blocks = zip(_TIFF_CHUNK, self._band.GetBlockSize()[::-1], strict=True)
        rows, columns = (-(-length // block) * block for length, block in blocks)
        chunks: defaultdict[tuple[int, int], Parts] = defaultdict(list)
        for window, heights in parts:
            top, left = window.top // rows * rows, window.left // columns * columns
            for chunk in Window(top, left, window.bottom, window.right).tiles(rows, columns):
                cut = chunk & window
                chunks[chunk.top, chunk.left].append((cut, heights[cut.within(window)]))
        # Each thread has its chunk's blocks in GDAL's cache.
        cached = rows * min(columns, self._band.XSize) * self.dtype.itemsize
        room = self._job.memory // 16 // (cached * self._dataset.RasterCount)
        worth = sum(window.cells for window, _ in parts) >> 20
        return [*chunks.values()], min(self._job.threads, _MOST_THREADS, len(chunks), room, worth)

    def _fill_in_threads(
        self, chunks: list[Parts], threads: int, finish: Callable[[Array], object]
    ) -> None:
        opened: dict[int, gdal.Dataset] = {}  # A dataset serves one thread.

        def fill_chunk(parts: Parts) -> None:
            with reading(self._path):
                if (thread := threading.get_ident()) not in opened:
                    opened[thread] = self._origin.open()
                for window, heights in parts:
                    self._fill(opened[thread], window, heights)
                    finish(heights)
                opened[thread].FlushCache()

        pool = ThreadPoolExecutor(threads, "gpu_geoproc-reading")
        try:
            for _ in pool.map(fill_chunk, chunks):
                self._job.check_cancelled()
        finally:
            pool.shutdown(cancel_futures=True)
            for dataset in opened.values():
                dataset.Close()

    def _fill_in_strips(self, parts: Parts, finish: Callable[[Array], object]) -> None:
        cells = min(_CELLS_IN_STRIP, self._job.memory // 64)
        for window, heights in parts:
            width = window.shape[1]
            for strip in window.tiles(max(256, cells // width // 256 * 256), width):
                self._job.check_cancelled()
                with reading(self._path), gdal.config_options(self._threads):
                    self._fill(self._dataset, strip, heights[strip.within(window)])
                    finish(heights[strip.within(window)])
                    # GDAL's block cache would otherwise hold a second copy, outside the budget.
                    self._cached += strip.cells
                    if self._cached > cells:
                        self._cached = 0
                        self._dataset.FlushCache()

    def _fill(self, dataset: gdal.Dataset, window: Window, heights: Array) -> None:
        band, area = (
            dataset.GetRasterBand(self._number),
            (window.left, window.top, *window.shape[::-1]),
        )
        band.ReadAsArray(*area, buf_obj=heights)
        if self._nodata is not None:
            with np.errstate(over="ignore"):
                is_single = band.DataType == gdal.GDT_Float32
                nodata = np.float32(self._nodata) if is_single else self._nodata
            np.copyto(heights, np.nan, where=heights == nodata)
        if self._has_mask:
            np.copyto(heights, np.nan, where=band.GetMaskBand().ReadAsArray(*area) == 0)
        if (self._scale, self._offset) != (1, 0):
            heights *= self._scale
            heights += self._offset
        for void in self._user_voids:
            np.copyto(heights, np.nan, where=_is_within(heights, void))
        lowest, highest = (edge.reduce(heights, axis=None) for edge in (np.fmin, np.fmax))
        if lowest <= max(_USUAL_VOIDS) or highest > _GREATEST_HEIGHT:
            is_void = np.isin(heights, _USUAL_VOIDS) | (np.abs(heights) > _GREATEST_HEIGHT)
            if is_void.any():
                self._warnings.add(
                    f"The DEM holds {heights[is_void][0]:g} without declaring it as no data. Such "
                    "cells are taken as voids."
                )
                heights[is_void] = np.nan
                lowest, highest = (edge.reduce(heights, axis=None) for edge in (np.fmin, np.fmax))
        if code := likely_code(heights, float(lowest), float(highest)):
            self._warnings.add(
                f"The DEM holds {code:g}, far from its other values, and that is taken as a "
                "height. If it means no data, add it under Transparency in the layer's properties."
            )
        if self._factor != 1:
            heights *= self._factor
        if self._origin.z_offset:
            heights += self._origin.z_offset


def _is_within(values: Array, limits: QgsRasterRange) -> Array:
    """A limit of NaN is none."""
    kinds, kind = QgsRasterRange.BoundsType, limits.bounds()
    has_min = kind in (kinds.IncludeMinAndMax, kinds.IncludeMin)
    has_max = kind in (kinds.IncludeMinAndMax, kinds.IncludeMax)
    with np.errstate(over="ignore"):
        is_below = values < limits.min() if has_min else values <= limits.min()
        is_above = values > limits.max() if has_max else values >= limits.max()
    return ~(is_below | is_above)
