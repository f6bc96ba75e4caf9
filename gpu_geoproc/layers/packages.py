"""Care for GeoPackages that already exist: their other layers, and other programs' locks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from osgeo import gdal

from ..runtime.errors import OutputError
from ..runtime.job import Job
from .gdal_errors import writing
from .staging import scratch_folder


def holds_several_layers(package: Path) -> bool:
    """Saved styles describe a layer and go with it. A file that cannot be read holds none."""
    if package.suffix.lower() != ".gpkg" or not package.is_file():
        return False
    try:
        with writing(package), gdal.config_option("SQLITE_BUSY_TIMEOUT", "1000"):
            query = "SELECT 1 FROM gpkg_contents WHERE table_name <> 'layer_styles'"
            with gdal.OpenEx(str(package)) as dataset, dataset.ExecuteSQL(query) as tables:
                return bool(tables.GetFeatureCount() > 1)
    except OutputError as error:
        if "locked" in str(error.__cause__):
            raise
    return False


@contextmanager
def as_layer_of(package: Path, table: str, job: Job) -> Iterator[Path]:
    """The layer is made apart and copied in by one transaction, so a failure changes nothing."""
    with scratch_folder(package) as folder:
        yield folder / "layer.gpkg"
        options = [
            "-f",
            "GPKG",
            "-overwrite",
            "-preserve_fid",
            "-ds_transaction",
            "-gt",
            "unlimited",
        ]
        try:
            with writing(package):
                gdal.VectorTranslate(
                    str(package),
                    str(folder / "layer.gpkg"),
                    options=[*options, "-nln", table],
                    callback=lambda *_: not job.monitor.cancelled(),
                ).Close()
        except OutputError:
            job.check_cancelled()
            raise
