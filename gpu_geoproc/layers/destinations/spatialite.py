"""A SpatiaLite table as a destination.

The result is written as a GeoPackage beside the database. At the run's commit, one transaction
drops the old table and copies the new one in.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from qgis.core import QgsDataSourceUri
from qgis.utils import spatialite_connect

from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..crs.cache import lasting_crs
from ..sqlite.sql import free_name, quoted, statement
from . import disk
from .commit import Commit
from .sqlite_change import SqliteChange, trial_transaction
from .stored import StoredData
from .target import TargetFile

_STAGED = "result"
# QGIS tells the type of a SpatiaLite column by these names.
_TYPES = {
    "INTEGER": "BIGINT",
    "MEDIUMINT": "INTEGER",
    "BOOLEAN": "INTEGER",
    "REAL": "FLOAT",
    "DATETIME": "TIMESTAMP",
}
_FIRST_CUSTOM_SRID = 1_000_000


def is_spatialite(file: Path) -> bool:
    if not file.is_file():
        return False
    with closing(sqlite3.connect(file)) as database:
        columns = database.execute("SELECT name FROM pragma_table_info('geometry_columns')")
        return ("spatial_index_enabled",) in columns.fetchall()


def _connect(path: str, **options: Any) -> sqlite3.Connection:
    try:
        return cast(sqlite3.Connection, spatialite_connect(path, **options))
    except RuntimeError:
        # QGIS says that SpatiaLite is missing when it is only the file that is locked.
        spatialite_connect(":memory:").close()
        raise sqlite3.OperationalError("database is locked") from None


class SpatialiteTable(TargetFile):
    def __init__(self, uri: QgsDataSourceUri, job: Job, commit: Commit) -> None:
        self._uri = uri
        self._name = uri.table()
        super().__init__(Path(uri.database()), "vector", "GPKG", job, commit, self._name)
        self.stored = StoredData(self.result, self.file, self._name)

    def _check_destination(self) -> None:
        disk.require_writable_file(self.file)
        if not is_spatialite(self.file):
            raise OutputError(
                f"{self.path} is not a SpatiaLite database. Create one in QGIS's Browser, or write "
                "to a GeoPackage."
            )
        if not self._name or set(self._name) & set("'\""):
            raise OutputError("A SpatiaLite table needs a name, without quotes in it. Give one.")
        with trial_transaction(self.file, _connect) as database:
            # A rehearsal shows whether the name is that of a view, or one of SpatiaLite's own.
            self._exists = self._drop(database)

    @property
    def layer(self) -> str:
        return _STAGED

    def would_replace(self, other: StoredData) -> bool:
        name = self._name.casefold()
        return self._has_file_of(other) and str(other.layer_name()).casefold() == name

    @property
    def _scratch_name(self) -> str:
        return f"{self.file.stem}.gpkg"

    def _add_to_commit(self, path: Path) -> None:
        self._commit.add(self.file, SqliteChange(self.file, _connect)).attach(path, self._replace)

    def settle(self) -> None:
        self.has_replaced = self._exists
        self.result = f"spatialite://{self._uri.uri()}"

    def _drop(self, database: sqlite3.Connection) -> bool:
        """Drop the table, and return whether it existed. Refuse a view or a reserved table."""
        query = "SELECT type FROM main.sqlite_master WHERE name = ? COLLATE NOCASE"
        if (found := database.execute(query, [self._name]).fetchone()) is None:
            return False
        try:
            if found == ("table",) and _value(database, "SELECT DropTable('main', ?)", self._name):
                return True
        except sqlite3.OperationalError as error:
            # SpatiaLite's refusals are plain errors, unlike those of a full disk or a cancel.
            if "DropTable exception" not in str(error) or "forbidden" not in str(error):
                raise
        raise OutputError(f"The name '{self._name}' is reserved in {self.path}. Give another.")

    def _replace(self, database: sqlite3.Connection, new: str) -> None:
        """Put the layer of the attached GeoPackage `new` in the table's place."""
        self._drop(database)
        source, table = f"{new}.{_STAGED}", f"main.{quoted(self._name)}"
        query = statement("SELECT name, type FROM pragma_table_info(?, ?)", "WHERE NOT pk")
        types = dict(database.execute(query, [_STAGED, new]))
        query = statement(
            "SELECT column_name, geometry_type_name, srs_id, z, m FROM",
            f"{new}.gpkg_geometry_columns",
        )
        geometry = database.execute(query).fetchone()
        if geometry:
            del types[geometry[0]]
        key = self._uri.keyColumn().strip('"') or "pk"
        if key not in types or not _can_be_key(database, source, key):
            key = free_name(key, types)
        self._uri.setKeyColumn(key)
        fields = [f"{quoted(n)} {_TYPES.get(kind, kind)}" for n, kind in types.items() if n != key]
        columns = ", ".join([f"{quoted(key)} INTEGER PRIMARY KEY AUTOINCREMENT", *fields])
        database.execute(f"CREATE TABLE {table} ({columns})")

        names = list(map(quoted, types))
        values = names.copy()
        column = free_name(self._uri.geometryColumn() or "geom", [key, *types]) if geometry else ""
        self._uri.setGeometryColumn(column)
        if geometry:
            staged, kind, srs, has_z, has_m = geometry
            srid = _srid(database, new, srs)
            dimensions = "XY" + ("Z" if has_z else "") + ("M" if has_m else "")
            _require(
                database,
                "AddGeometryColumn(?, ?, ?, ?, ?)",
                self._name,
                column,
                srid,
                kind,
                dimensions,
            )
            names.append(quoted(column))
            values.append(f"SetSRID(GeomFromGPB({quoted(staged)}), {srid})")
        copying = f"({', '.join(names)})", "SELECT", ", ".join(values), "FROM", source
        database.execute(statement("INSERT INTO", table, *copying))
        if geometry:
            _require(database, "CreateSpatialIndex(?, ?)", self._name, column)


def _value(database: sqlite3.Connection, query: str, *values: object) -> object:
    return next(iter(database.execute(query, values).fetchone() or [None]))


def _require(database: sqlite3.Connection, call: str, *values: object) -> None:
    """Call one of SpatiaLite's functions, and raise if it returns 0, which means failure."""
    if not _value(database, f"SELECT {call}", *values):
        raise sqlite3.OperationalError(f"SpatiaLite's {call.partition('(')[0]} failed")


def _can_be_key(database: sqlite3.Connection, table: str, field: str) -> bool:
    """Return whether a column holds only integers, of which none repeats or is NULL."""
    whole = f"CASE typeof({quoted(field)}) WHEN 'integer' THEN {quoted(field)} END"
    query = statement(f"SELECT count(DISTINCT {whole}) = count(*)", "FROM", table)
    return bool(_value(database, query))


def _srid(database: sqlite3.Connection, new: str, srs: int) -> int:
    """Return the database's SRID for a CRS of the GeoPackage, adding the CRS if it is missing."""
    if srs <= 0:
        return -1
    columns = "organization, organization_coordsys_id, srs_name, definition"
    query = statement("SELECT", columns, "FROM", f"{new}.gpkg_spatial_ref_sys WHERE srs_id = ?")
    authority, code, name, wkt = database.execute(query, [srs]).fetchone()
    is_custom = authority.upper() == "NONE"
    if is_custom:
        found = _value(database, "SELECT srid FROM main.spatial_ref_sys WHERE srtext = ?", wkt)
    else:
        known = "SELECT srid FROM main.spatial_ref_sys WHERE auth_name LIKE ? AND auth_srid = ?"
        found = _value(database, known, authority, code)
    if found is None:
        last = "SELECT max(max(srid), ?) + 1 FROM main.spatial_ref_sys"
        is_taken = _value(database, "SELECT 1 FROM main.spatial_ref_sys WHERE srid = ?", code)
        found = _value(database, last, _FIRST_CUSTOM_SRID) if is_taken or is_custom else code
        terms = lasting_crs(f"WKT:{wkt}").toProj()
        database.execute(
            "INSERT INTO main.spatial_ref_sys VALUES (?, ?, ?, ?, ?, ?)",
            [found, authority, code, name, terms, wkt],
        )
    return int(str(found))
