"""Turns values into text where a format has no type that holds them whole."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from qgis.core import QgsField, QgsFields
from qgis.PyQt.QtCore import QDate, QDateTime, QMetaType, Qt, QTime, QVariant

from ...compute._arrays import Array
from .columns import DATE_TIME, TEXT, objects
from .schema import Schema

_TIME, _MAP = QMetaType.Type.QTime, QMetaType.Type.QVariantMap
_NESTED = (_MAP, QMetaType.Type.QVariantList, QMetaType.Type.QStringList)
# Left to QGIS, a map fails, a list loses its quotes, a time of day becomes NULL or a moment in
# 1969, and a moment loses its time zone.
_AS_TEXT = {
    "ESRI Shapefile": (*_NESTED, DATE_TIME),
    "FlatGeobuf": (*_NESTED, _TIME),
    "OpenFileGDB": (*_NESTED, _TIME),
    **dict.fromkeys(("MapInfo File", "MapInfo MIF", "LIBKML", "KML", "XLSX", "ODS"), _NESTED),
    **dict.fromkeys(("GeoJSON", "GeoJSONSeq", "CSV", "GML", "SQLite", "Parquet"), (_MAP,)),
}


def as_text(value: object) -> object:
    """Return dates and times in ISO 8601, lists and maps as JSON, and anything else as it is."""
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODateWithMs) or None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_member)
    return value


def _member(value: object) -> object:
    return None if isinstance(value, QVariant) else str(as_text(value))


class Textual:
    def __init__(self, driver: str, schema: Schema) -> None:
        self._is_changed = [field.type() in _AS_TEXT.get(driver, ()) for field in schema.fields]
        fields = QgsFields()
        for field, is_changed in zip(schema.fields, self._is_changed, strict=True):
            fields.append(QgsField(field.name(), TEXT) if is_changed else field)
        self.schema = replace(schema, fields=fields) if any(self._is_changed) else schema

    def columns(self, columns: Sequence[Array]) -> list[Array]:
        return [
            objects(map(_cell, column.tolist())) if is_changed else column
            for column, is_changed in zip(columns, self._is_changed, strict=True)
        ]


def _cell(value: object) -> str | None:
    text = as_text(value)
    return None if text is None else str(text)
