"""Turns GDAL's failures into our errors, without changing how other plugins see them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from osgeo import gdal, ogr, osr

from ..runtime.errors import GeoprocError, InputError, OutputError

SCRATCH_PREFIX = ".writing-"
_OF_THE_DISK = re.compile(r"disk|space|lock|permission|read-?only|i/o|too large|writ|seek", re.I)


@contextmanager
def raising(kind: type[GeoprocError], message: str) -> Iterator[None]:
    """`message` may hold {cause}."""
    if not hasattr(gdal, "config_options"):
        raise GeoprocError(f"This needs GDAL 3.8 or later, not {gdal.__version__}. Update QGIS.")
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        try:
            yield
        except (RuntimeError, OSError, sqlite3.Error) as error:
            raise kind(message.replace("{cause}", str(error).strip().rstrip("."))) from error


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Collects GDAL's warnings on this thread, and raises a failure that was only reported."""
    messages: dict[int, list[str]] = {gdal.CE_Warning: [], gdal.CE_Failure: []}
    gdal.PushErrorHandler(lambda kind, _, text: messages.get(kind, []).append(text))
    try:
        yield messages[gdal.CE_Warning]
    finally:
        gdal.PopErrorHandler()
    if messages[gdal.CE_Failure]:
        raise RuntimeError(messages[gdal.CE_Failure][0])


def reading(path: str) -> AbstractContextManager[None]:
    return raising(InputError, f"Cannot read {path}: {{cause}}. Check that the file is whole.")


@contextmanager
def writing(path: object) -> Iterator[None]:
    try:
        with raising(OutputError, "{cause}"):
            yield
    except OutputError as error:
        if error.__cause__ is None or str(error).startswith("Cannot write"):
            raise
        cause = re.sub(rf"{SCRATCH_PREFIX}\w+[/\\]", "", str(error))
        advice = "Check that the folder is writable and has room, and that the file is not open in "
        advice += "another program"
        if not isinstance(error.__cause__, OSError) and not _OF_THE_DISK.search(cause):
            advice = (
                "Try a plainer name, or a format that holds more, such as GeoPackage or GeoTIFF"
            )
        raise OutputError(f"Cannot write {path}: {cause}. {advice}.") from error.__cause__
