"""A table of a SpatiaLite or plain SQLite database as a destination.

The result is written as a GeoPackage beside the database. At the run's commit, one transaction
drops the old table and copies the new one in.
"""

from __future__ import annotations

import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal, ogr
from qgis.core import QgsDataSourceUri

from ...runtime.errors import CancelledError, OutputError
from ...runtime.job import Job
from ..gdal_errors import writing
from ..sqlite.sql import quoted
from . import disk
from .commit import (
    SECONDS_BEFORE_REFUSING,
    SECONDS_TO_WAIT_WITH_A_RESULT,
    Cancelled,
    Commit,
    SqliteChange,
)
from .keys import free_name
from .stored import Stored
from .target import Target

_ROWS_BETWEEN_CHECKS = 2048


@dataclass(frozen=True)
class _Table:
    name: str
    key: str
    """A field of this name is the key if its values allow it. Otherwise a key is added."""
    geometry_column: str


class SpatialiteTable(Target):
    """`provider` is the one that the destination names, `spatialite` or `ogr`."""

    def __init__(self, provider: str, uri: QgsDataSourceUri, job: Job, commit: Commit) -> None:
        self._uri, self._is_spatialite = uri, provider == "spatialite"
        key = uri.keyColumn().strip('"') or ("pk" if self._is_spatialite else "ogc_fid")
        self._table = _Table(uri.table(), key, uri.geometryColumn() or "geometry")
        self._change: _DatabaseChange | None = None
        super().__init__(Path(uri.database()), "vector", "GPKG", job, commit, uri.table())
        self.stored = Stored(self.result, self.file, uri.table())

    def _judge(self) -> None:
        disk.require_ordinary(self.file)
        self._exists = _has_table(self.file, self._table.name)

    @property
    def layer(self) -> str:
        return "result"

    def takes(self, other: Stored) -> bool:
        name = self._table.name.casefold()
        return self._has_file_of(other) and str(other.layer_name()).casefold() == name

    @property
    def _scratch_name(self) -> str:
        return f"{self.file.stem}.gpkg"

    def _hand_over(self, path: Path) -> None:
        self._change = self._commit.add(self.file, _DatabaseChange(self.file, self._is_spatialite))
        self._change.add(path, self._table)

    def settle(self) -> None:
        self.has_replaced = self._exists
        if self._change and self._is_spatialite:
            key, geometry_column = self._change.columns[self._table.name]
            self._uri.setKeyColumn(key)
            self._uri.setGeometryColumn(geometry_column)
            self.result = f"spatialite://{self._uri.uri()}"


def _has_table(database: Path, name: str) -> bool:
    """It fails if the name cannot be given to a result, or another program keeps writing."""
    if not database.exists():
        return False
    with closing(sqlite3.connect(database, SECONDS_BEFORE_REFUSING, 0, None)) as opened:
        opened.execute("BEGIN IMMEDIATE")
        query = "SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        found = opened.execute(query, [name]).fetchone()
    if found and found != ("table",):
        raise OutputError(f"'{name}' is a {found[0]} in {database}. Give the table another name.")
    if found:
        with gdal.OpenEx(str(database), gdal.OF_VECTOR, None, ["LIST_ALL_TABLES=YES"]) as dataset:
            if (number := _number_of(dataset, name)) is None or dataset.IsLayerPrivate(number):
                raise OutputError(f"The name '{name}' is reserved in {database}. Give another.")
    return bool(found)


class _DatabaseChange(SqliteChange):
    """GDAL does the work, since SpatiaLite's triggers need its functions."""

    def __init__(self, database: Path, is_spatialite: bool) -> None:
        self.file, self.title = database, str(database)
        self._is_spatialite, self._is_new = is_spatialite, False
        self.columns: dict[str, tuple[str, str]] = {}
        """By table, the names that its key and its geometry got."""
        self._layers: list[tuple[Path, _Table]] = []
        self._dataset: gdal.Dataset = None

    def add(self, finished: Path, table: _Table) -> None:
        """`finished` is a GeoPackage of the one new layer."""
        self._layers.append((finished, table))
        self.new_bytes += finished.stat().st_size

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        disk.require_ordinary(self.file)
        with writing(self.title):
            if not self.file.exists():
                self._is_new, options = True, [f"SPATIALITE={self._is_spatialite}"]
                gdal.GetDriverByName("SQLite").CreateVector(str(self.file), options).Close()
            self._lock(cancelled)
            for finished, table in self._layers:
                with gdal.OpenEx(str(finished), gdal.OF_VECTOR) as source:
                    self._copy(source, table, cancelled)

    def _lock(self, cancelled: Cancelled) -> None:
        deadline = time.monotonic() + SECONDS_TO_WAIT_WITH_A_RESULT
        options = ["LIST_ALL_TABLES=YES"]
        while True:
            try:
                with gdal.config_option("SQLITE_BUSY_TIMEOUT", "200"):
                    flags = gdal.OF_VECTOR | gdal.OF_UPDATE
                    self._dataset = gdal.OpenEx(str(self.file), flags, ["SQLite"], options)
                # Readers must be out now, or they could make the commit fail.
                self._dataset.ExecuteSQL("BEGIN EXCLUSIVE")
                return
            except RuntimeError as error:
                self._close()
                if cancelled():
                    raise CancelledError from None
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise

    def _copy(self, source: gdal.Dataset, table: _Table, cancelled: Cancelled) -> None:
        dataset, rows = self._dataset, source.GetLayer(0)
        if (old := _number_of(dataset, table.name)) is not None:
            dataset.DeleteLayer(old)
        fields = [field.name for field in rows.schema]
        is_key = table.key in fields and _can_be_key(source, table.key)
        options = [
            "LAUNDER=NO",
            f"FID={table.key if is_key else free_name(table.key, fields)}",
            f"GEOMETRY_NAME={free_name(table.geometry_column, fields)}",
        ]
        layer = dataset.CreateLayer(table.name, rows.GetSpatialRef(), rows.GetGeomType(), options)
        layer.CreateFields(rows.schema)
        layer.SyncToDisk()
        self.columns[table.name] = layer.GetFIDColumn(), layer.GetGeometryColumn()
        for number, row in enumerate(rows):
            if not number % _ROWS_BETWEEN_CHECKS and cancelled():
                raise CancelledError
            copy = ogr.Feature(layer.GetLayerDefn())
            copy.SetFrom(row)
            layer.CreateFeature(copy)
        # GDAL puts off the spatial index until the layer is first searched.
        layer.TestCapability(ogr.OLCFastSpatialFilter)

    def commit(self) -> None:
        with writing(self.title):
            self._dataset.ExecuteSQL("COMMIT")

    def undo(self) -> None:
        if self._dataset is not None:
            with suppress(OutputError), writing(self.title):
                self._dataset.ExecuteSQL("ROLLBACK")
        self._close()
        if self._is_new:
            self.file.unlink(missing_ok=True)

    def finish(self) -> None:
        self._close()

    def _close(self) -> None:
        dataset, self._dataset = self._dataset, None
        if dataset is not None:
            with suppress(OutputError), writing(self.title):
                dataset.Close()


def _number_of(dataset: gdal.Dataset, name: str) -> int | None:
    names = [dataset.GetLayer(n).GetName().lower() for n in range(dataset.GetLayerCount())]
    return names.index(name.lower()) if name.lower() in names else None


def _can_be_key(source: gdal.Dataset, field: str) -> bool:
    column, table = quoted(field), quoted(source.GetLayer(0).GetName())
    whole = f"CASE WHEN typeof({column}) = 'integer' AND {column} >= 0 THEN {column} END"
    query = " ".join([f"SELECT count(DISTINCT {whole}) = count(*)", "FROM", table])
    with source.ExecuteSQL(query) as found:
        return bool(found.GetNextFeature().GetField(0))
