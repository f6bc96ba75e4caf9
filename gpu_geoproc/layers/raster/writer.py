"""Writes tiles as they come: a tiled, compressed GeoTIFF, converted if another format is wanted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from qgis.core import QgsCoordinateReferenceSystem

from ...compute._arrays import Array
from ...compute.grid import Grid, Window
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..crs.coordinates import spatial_reference
from ..destinations.disk import free_bytes, readable_size, scratch_folder
from ..destinations.target import TargetFile
from ..destinations.write_errors import UnplacedError
from ..gdal_errors import close_written, writing
from . import formats

_BLOCK = 256
_MOST_CACHED_CELLS = 2**22
_MOST_CELLS_ON_A_SIDE = 2**31 - 1
_TOO_LARGE = "The values are too large for Float32. Choose Float64."


@dataclass(frozen=True)
class CellType:
    """A cell type, and a nodata value that lies outside the range of the data."""

    dtype: type
    nodata: float

    @classmethod
    def whole(cls, low: int, high: int) -> CellType:
        """Return the smallest type that holds the integers from `low` to `high`, and a nodata."""
        for dtype in (np.uint8, np.uint16, np.int32):
            if np.iinfo(dtype).min <= low and high < np.iinfo(dtype).max:
                return cls(dtype, np.iinfo(dtype).max)
        if max(-low, high) >= 2**53:
            raise OutputError(
                f"The value {max(low, high, key=abs)} is too large for a raster. Use smaller ids."
            )
        return cls(np.float64, -(2.0**53))

    @classmethod
    def real(cls, is_double: bool = False, limits: tuple[float, float] | None = None) -> CellType:
        """Return Float32 or Float64, with -9999 for nodata if the values' `limits` lie above that.

        Otherwise nodata is the type's lowest value.
        """
        if limits and not is_double and max(map(abs, limits)) > 3e38:
            raise OutputError(_TOO_LARGE)
        dtype = np.float64 if is_double else np.float32
        return cls(dtype, -9999.0 if limits and limits[0] > -9998 else float(np.finfo(dtype).min))

    def is_encoded(self, values: Array) -> bool:
        """Return whether the values are bytes, which have no NaN and so already hold nodata."""
        return bool(values.dtype == self.dtype == np.uint8)

    def has_data(self, values: Array) -> bool:
        return not (values == self.nodata if self.is_encoded(values) else np.isnan(values)).all()

    def encode(self, values: Array) -> Array:
        """Convert values to this type, with nodata in place of NaN."""
        if self.is_encoded(values):
            return values
        # Nodata lies beyond all values, so fmin or fmax puts it in place of NaN only.
        fill = np.fmin if self.nodata > 0 else np.fmax
        # float32 would round a large nodata value.
        wide = (
            values.astype(np.float64, copy=False)
            if self.dtype in (np.int32, np.float64)
            else values
        )
        # NumPy vectorises this for two arrays, and not for an array and a number.
        nodata = np.full(values.shape[-1], self.nodata, np.result_type(wide.dtype, np.float32))
        try:
            with np.errstate(over="raise"):
                return fill(wide, nodata, out=np.empty(values.shape, self.dtype), casting="unsafe")
        except FloatingPointError as error:
            raise OutputError(_TOO_LARGE) from error


@dataclass(frozen=True)
class Band:
    name: str = ""
    unit: str = ""


@dataclass(frozen=True)
class RasterLayout:
    """All that is needed to create a raster file, apart from its values."""

    grid: Grid
    crs: QgsCoordinateReferenceSystem
    cell_type: CellType
    bands: Sequence[Band] = (Band(),)
    metadata: Mapping[str, str] = field(default_factory=dict)
    corner: tuple[int, int] = (0, 0)
    """The row and column at which the raster starts in a larger grid, in whose terms its tiles
    come."""


def disk_space_problem(target: TargetFile, layout: RasterLayout) -> str | None:
    """Return why the raster may not fit on its disk if it does not compress, or else None."""
    grid = layout.grid
    room = free_bytes(target.file)
    size = grid.window.cells * len(layout.bands) * np.dtype(layout.cell_type.dtype).itemsize
    if size <= room and max(grid.window.shape) <= _MOST_CELLS_ON_A_SIDE:
        return None
    return (
        f"The raster would have {grid.columns:,} x {grid.rows:,} cells and take up to "
        f"{readable_size(size)}, and the disk has {readable_size(room)} free"
    )


class RasterWriter:
    """An open raster that takes tiles in any order. NaN, and cells in no tile, become nodata.

    A tile is written on a thread of its own while the caller reads for the next one.
    """

    def __init__(self, dataset: gdal.Dataset, layout: RasterLayout, name: str, job: Job) -> None:
        self.has_data = False
        """Whether any cell so far has a value."""
        self._dataset = dataset
        self._cell_type = layout.cell_type
        self._top, self._left = layout.corner
        self._name = name
        self._job = job
        self._cached_cells = 0
        self._thread = ThreadPoolExecutor(1, "gpu_geoproc-writing")
        self._storing: Future[None] | None = None

    def write(self, window: Window, *bands: Array, first_band: int = 1) -> None:
        """Start writing a window's values, with an array for each band from `first_band` on.

        The arrays must not change afterwards.
        """
        self.has_data = self.has_data or any(map(self._cell_type.has_data, bands))
        self.wait()
        self._storing = self._thread.submit(
            self._store, window.shifted(-self._top, -self._left), bands, first_band
        )

    def wait(self) -> None:
        """Wait until the last tile is written, and raise its error if it failed."""
        storing, self._storing = self._storing, None
        if storing:
            with self._job.timing("writing"):
                storing.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _store(self, window: Window, bands: Sequence[Array], first_band: int) -> None:
        dataset = self._dataset
        width = window.shape[1]
        with writing(self._name):
            for strip in window.tiles(_BLOCK * max(1, 2**14 // width), width):
                self._job.check_cancelled()
                for number, values in enumerate(bands, first_band):
                    encoded = self._cell_type.encode(values[strip.within(window)])
                    dataset.GetRasterBand(number).WriteArray(encoded, strip.left, strip.top)
            # GDAL's block cache would otherwise hold the raster, outside the budget.
            self._cached_cells += window.cells * len(bands)
            if self._cached_cells > _MOST_CACHED_CELLS:
                self._cached_cells = 0
                dataset.FlushCache()


@contextmanager
def open_raster(target: TargetFile, layout: RasterLayout, job: Job) -> Iterator[RasterWriter]:
    """Create a raster and yield its writer. Several may be open at once.

    The file is finished, and converted to its format, when the block ends without an error.
    """
    if problem := disk_space_problem(target, layout):
        raise OutputError(f"{problem}. Choose another folder or a smaller area.")
    with target.staged() as path:
        is_converted = target.driver != "GTiff"
        tiff = path.with_name(f"{path.stem}-tiles.tif") if is_converted else path
        with job.timing("writing"), writing(target.result):
            dataset = _create(tiff, layout, job)
        try:
            if is_converted:
                with writing(target.result), scratch_folder(path) as folder:
                    formats.require_lossless(dataset, target.driver, path.suffix, folder)
            with closing(RasterWriter(dataset, layout, target.result, job)) as writer:
                yield writer
                writer.wait()
            with job.timing("writing"), writing(target.result):
                dataset.FlushCache()
                if is_converted:
                    _convert(dataset, path, target, job)
        except BaseException:
            # Windows does not remove a folder that holds an open file. The first error matters.
            with suppress(OutputError), writing(target.result):
                close_written(dataset)
            raise
        with job.timing("writing"), writing(target.result):
            close_written(dataset)
            if is_converted:
                tiff.unlink()


def _block_side(cells: int) -> int:
    """Return the side of a TIFF block, which must be a multiple of 16, for a raster's side.

    A block's padding is compressed too, so a narrow raster gets narrow blocks.
    """
    return min(_BLOCK, -(-cells // 16) * 16)


def _create(path: Path, layout: RasterLayout, job: Job) -> gdal.Dataset:
    grid, cell_type = layout.grid, layout.cell_type
    options = [
        "TILED=YES",
        f"BLOCKXSIZE={_block_side(grid.columns)}",
        f"BLOCKYSIZE={_block_side(grid.rows)}",
        "COMPRESS=DEFLATE",
        "ZLEVEL=1",
        "BIGTIFF=IF_SAFER",
        f"NUM_THREADS={job.threads}",
    ]
    if np.issubdtype(cell_type.dtype, np.floating):
        options.append("PREDICTOR=3")
    if len(layout.bands) > 1:
        # Three or four bands of bytes would be taken for colours, the fourth for opacity.
        options += ["INTERLEAVE=BAND", "PHOTOMETRIC=MINISBLACK"]
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(cell_type.dtype)
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(path), grid.columns, grid.rows, len(layout.bands), kind, options
    )
    dataset.SetGeoTransform(grid.transform)
    for key, text in layout.metadata.items():
        dataset.SetMetadataItem(key, text)
    if reference := spatial_reference(layout.crs):
        dataset.SetSpatialRef(reference)
    for number, band in enumerate(layout.bands, 1):
        stored = dataset.GetRasterBand(number)
        stored.SetNoDataValue(cell_type.nodata)
        if band.name:
            stored.SetDescription(band.name)
        if band.unit:
            stored.SetUnitType(band.unit)
    return dataset


def _convert(dataset: gdal.Dataset, path: Path, target: TargetFile, job: Job) -> None:
    """Convert the finished GeoTIFF to the target's format, and check that it reads back."""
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
    if lost := formats.lost_metadata(dataset, path):
        job.monitor.warn(f"{path.name} does not hold {lost}. To keep it, name the output .tif.")
