"""Plain messages for writes that fail. This module needs neither QGIS nor GDAL."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ...runtime.errors import OutputError

SCRATCH_PREFIX = ".writing-"
_SCRATCH_FOLDER = re.compile(rf"{re.escape(SCRATCH_PREFIX)}\w+[/\\]+")
_DISK_FAULT = re.compile(r"disk|space|permission|read-?only|i/o|file too large|writ|seek", re.I)
_GEOMETRY_FAULT = re.compile(
    r"geometry not imp|writing geometry|translate feature|non-finite", re.I
)
_SERVER_FAULT = re.compile(r"connection|denied for|must be owner|schema .* exist|not a table", re.I)


class UnplacedError(OutputError):
    """The result is finished but cannot take its destination's place, so it must be kept."""


class HalfDoneError(OutputError):
    """A destination was changed and cannot be put back, so it must not be called unchanged."""


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn a failure of the system, SQLite or GDAL into an `OutputError` with advice."""
    try:
        yield
    except (RuntimeError, OSError, sqlite3.Error) as error:
        cause = _SCRATCH_FOLDER.sub("", str(error)).strip().rstrip(".")
        if "Could not store attribute" in cause:
            advice = (
                "A temporary layer is strict about field sizes and types, so write to a GeoPackage"
            )
        elif "create fields of type" in cause:
            advice = "Write to a GeoPackage, or first take that field out with Drop field(s)"
        elif "is locked" in cause:
            advice = "Save or discard the edits to its layers, in QGIS or in another program"
        elif _GEOMETRY_FAULT.search(cause):
            cause = cause.partition("\n")[0]  # GDAL goes on to print the whole feature.
            advice = "This format cannot hold one of the geometries. Run Fix geometries first"
        elif "depend on it" in cause:
            advice = "Give another name, or first drop what depends on the table"
        elif _SERVER_FAULT.search(cause):
            advice = "Check the connection, the name, and your rights in the database"
        elif isinstance(error, OSError) or _DISK_FAULT.search(cause):
            advice = (
                "Check that the folder is writable and has room, and that the file is not open in "
                "another program"
            )
        else:
            advice = (
                "Check that the disk has room, or try a plainer name or a format that holds more, "
                "such as GeoPackage or GeoTIFF"
            )
        raise OutputError(f"Cannot write {path}: {cause}. {advice}.") from error
