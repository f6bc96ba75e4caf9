"""Fills a PostGIS table with SQL of our own.

QGIS creates the table, but its inserts turn JSON into NULL and cut binary values at their first
zero byte.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from qgis.core import Qgis, QgsDataSourceUri, QgsVectorLayerExporter
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, Qt, QTime, QVariant

from ...compute.wkb import Wkb
from ..postgres import PostgresDatabase, literal, path_of
from ..sqlite.sql import quoted, statement
from .carried import Carried, as_values
from .schema import Schema


class PostgisWriter:
    values_between_checks = 20_000

    def __init__(self, uri: QgsDataSourceUri, schema: Schema) -> None:
        self._server = PostgresDatabase(uri)
        self._table = path_of(uri)
        self._srid = 0
        self._create(uri, schema)
        types = self._server.column_types(self._table)
        # The table starts with its own key, and the fields follow in their order.
        self._columns = [name for name in types if name != uri.geometryColumn()][1:]
        self._texts = [_json if types[n] in ("json", "jsonb") else _text for n in self._columns]
        self._without_zone = {
            name for name, kind in types.items() if kind == "timestamp without time zone"
        }
        if schema.has_geometry:
            self._columns.append(uri.geometryColumn())

    def _create(self, uri: QgsDataSourceUri, schema: Schema) -> None:
        # QGIS cannot create a table of mixed geometry, so it is widened afterwards.
        is_mixed = schema.wkb_type == Qgis.WkbType.Unknown
        wkb_type = Qgis.WkbType.Point if is_mixed else schema.wkb_type
        creator = QgsVectorLayerExporter(
            uri.uri(False), "postgres", schema.fields, wkb_type, schema.crs
        )
        code, message = creator.errorCode(), creator.errorMessage()
        sip.delete(creator)
        if code != Qgis.VectorExportResult.Success:
            raise self._server.failure(message)
        types = {f.name(): "timestamptz" for f in schema.fields if f.typeName() == "timestamptz"}
        if schema.has_geometry:
            names = ", ".join(map(literal, (uri.schema(), uri.table(), uri.geometryColumn())))
            self._srid = int(self._server.value(f"SELECT Find_SRID({names})"))
        if is_mixed:
            types[uri.geometryColumn()] = f"geometry(Geometry, {self._srid})"
        for name, kind in types.items():
            self._alter(name, kind)

    def _alter(self, name: str, kind: str) -> None:
        self._server.rows(f"ALTER TABLE {self._table} ALTER {quoted(name)} TYPE {kind}")

    def write(self, geometries: Wkb | None, carried: Sequence[Carried]) -> None:
        columns = as_values(carried)
        # A column without a time zone would drop that of each value, without a word.
        for name, column in zip(self._columns, columns, strict=False):
            if name in self._without_zone and any(map(_has_zone, column.tolist())):
                self._without_zone.remove(name)
                self._alter(name, "timestamptz")
        cells = [
            [_cell(value, text) for value in column.tolist()]
            for column, text in zip(columns, self._texts, strict=True)
        ]
        if geometries is not None:
            cells.append(
                [
                    f"ST_SetSRID('{blob.hex()}'::geometry, {self._srid})" if blob else "NULL"
                    for blob in geometries.to_bytes()
                ]
            )
        if rows := ", ".join(f"({', '.join(row)})" for row in zip(*cells, strict=True)):
            names = ", ".join(map(quoted, self._columns))
            self._server.rows(statement("INSERT INTO", self._table, f"({names})", "VALUES", rows))

    def finish(self) -> None:
        """Do nothing, since each batch is stored as it is written."""

    def close(self) -> None:
        """Do nothing, since the connection goes back to QGIS's pool after each statement."""


def _has_zone(value: object) -> bool:
    return isinstance(value, QDateTime) and value.timeSpec() != Qt.TimeSpec.LocalTime


def _cell(value: object, text: Callable[[object], str]) -> str:
    is_null = isinstance(value, QByteArray | QDate | QDateTime | QTime) and value.isNull()
    return "NULL" if value is None or is_null else literal(text(value))


def _text(value: object) -> str:
    """Return a value as PostgreSQL reads it."""
    if isinstance(value, QDate | QDateTime | QTime):
        return str(value.toString(Qt.DateFormat.ISODateWithMs))
    if isinstance(value, QByteArray | bytes):
        return "\\x" + bytes(value).hex()
    if isinstance(value, list):
        return "{" + ",".join(_text(v) if isinstance(v, list) else _item(v) for v in value) + "}"
    if isinstance(value, dict):
        return ",".join(f"{_item(key)}=>{_item(item)}" for key, item in value.items())
    return str(value)


def _item(value: object) -> str:
    """Return a member of an array or an hstore."""
    if value is None or isinstance(value, QVariant):
        return "NULL"
    return '"' + _text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _json(value: object) -> str:
    return json.dumps(value, default=lambda odd: None if isinstance(odd, QVariant) else _text(odd))
