"""Guards attribute values against what a file format would do to them without an error."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from qgis.core import QgsField, QgsFields
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QVariant

from ...compute._arrays import Array
from ...runtime.errors import OutputError
from .carried import Carried, Column, as_values, by_field, values_of
from .columns import DATE_TIME, MAP, NESTED, REAL, TEXT, TIME, objects, to_numbers
from .encoded import EncodedColumn
from .schema import Schema

MOST_TEXT_BYTES = 254
"""The bytes in the longest text that a Shapefile or a MapInfo table holds."""

_SHAPEFILE = "ESRI Shapefile"
_FIXED_WIDTH_FORMATS = (_SHAPEFILE, "MapInfo File")
_ENCODED = (*_FIXED_WIDTH_FORMATS, "MapInfo MIF", "CSV")
_USUAL_NUMBER_WIDTH = 24

_NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"
# A spreadsheet takes a number or a lone sign for what it is. GDAL itself stores the text that
# starts with of:= as a formula in an ODS file. Other formats mark their text as text.
_FORMULAS = {
    "CSV": re.compile(rf"(?!\s*({_NUMBER}|[+-])\s*\Z)\s*[=+\-@]", re.IGNORECASE | re.ASCII),
    "ODS": re.compile("of:="),
}

# Each format gets these field types as text. Left to QGIS, a key-value map fails, a list loses its
# quotes, a time of day becomes NULL or a date in 1969, and a date-time loses its time zone.
_AS_TEXT = {
    "ESRI Shapefile": (*NESTED, DATE_TIME),
    "FlatGeobuf": (*NESTED, TIME),
    "OpenFileGDB": (*NESTED, TIME),
    **dict.fromkeys(("MapInfo File", "MapInfo MIF", "LIBKML", "KML", "XLSX", "ODS"), NESTED),
    **dict.fromkeys(("GeoJSON", "GeoJSONSeq", "CSV", "GML", "SQLite", "Parquet"), (MAP,)),
}


class LossGuard:
    """Refuses values that the format would change.

    QGIS writes a question mark for a letter that the encoding lacks, and GDAL cuts whatever is
    wider than its field.
    """

    def __init__(self, driver: str, encoding: str, schema: Schema, title: str) -> None:
        self._fields = list(schema.fields)
        self._driver = driver
        self._title = title
        self._encoding = "utf-8"
        if driver in _ENCODED:
            with suppress(LookupError):  # Qt knows a few encodings that Python does not.
                self._encoding = codecs.lookup(encoding).name

    def checked(self, carried: Sequence[Carried]) -> Sequence[Carried]:
        if self._encoding == "utf-8" and self._driver not in _FIXED_WIDTH_FORMATS:
            return carried
        columns = by_field(carried)
        for field, given in zip(self._fields, columns, strict=True):
            self._require_text(field.name(), field)
            is_short = isinstance(given, EncodedColumn) and np.all(given.sizes <= MOST_TEXT_BYTES)
            if is_short and self._encoding == "utf-8":
                continue
            column = values_of(given)
            if field.type() == REAL and self._driver == _SHAPEFILE:
                self._require_digits(to_numbers(column, field.name())[0], field)
            elif column.dtype.kind in "OU":
                for value in column.tolist():
                    if isinstance(value, str):
                        self._require_text(value, field)
        return columns

    def _require_text(self, text: str, field: QgsField) -> None:
        try:
            size = len(text) if text.isascii() else len(text.encode(self._encoding))
        except UnicodeEncodeError as error:
            raise OutputError(
                f"The field '{field.name()}' holds '{text[error.start]}', which the encoding "
                f"{self._encoding} lacks. Choose UTF-8 under the output's Change File Encoding, or "
                "write to a GeoPackage."
            ) from None
        if size > MOST_TEXT_BYTES and self._driver in _FIXED_WIDTH_FORMATS:
            raise OutputError(
                f"The field '{field.name()}' holds text of {size:,} bytes, and {self._title} holds "
                f"{MOST_TEXT_BYTES}. Write to a GeoPackage, or leave the field out."
            )

    def _require_digits(self, values: Array, field: QgsField) -> None:
        """Refuse a number that would lose a digit before the point. Decimals may be dropped."""
        width = _USUAL_NUMBER_WIDTH
        if field.length() > 0:
            # GDAL's width counts the decimal point, and QGIS's length does not.
            width = field.length() + 1 if field.precision() > 0 else field.length()
        finite = values[np.isfinite(values)]
        for value in (finite.min(initial=0), finite.max(initial=0)):
            if len(f"{value:.0f}") > width:
                raise OutputError(
                    f"The field '{field.name()}' is too narrow for {value:.15g}, so {self._title} "
                    "would hold another number. Write to a GeoPackage, or widen the field with "
                    "Refactor fields."
                )


class FormulaGuard:
    """Prevents formula injection: text that a spreadsheet would run gets a leading apostrophe."""

    def __init__(self, driver: str) -> None:
        self.count = 0
        """The number of texts that have been given an apostrophe."""
        self._formula = _FORMULAS.get(driver)

    def schema(self, schema: Schema) -> Schema:
        """Guard the fields' names, and widen text fields to take the apostrophe.

        Names can come from the data, as a distance matrix has its targets' ids in the header.
        """
        if self._formula is None:
            return schema
        fields = QgsFields()
        for field in schema.fields:
            field.setName(str(self._guarded(field.name())))
            if field.length() > 0 and field.type() == TEXT:
                field.setLength(field.length() + 1)
            fields.append(field)
        return replace(schema, fields=fields)

    def columns(self, carried: Sequence[Carried]) -> Sequence[Carried]:
        if self._formula is None:
            return carried
        return [self._column(c) if c.dtype.kind in "OU" else c for c in as_values(carried)]

    def _column(self, column: Array) -> Array:
        values = column.tolist()
        # Ids repeat in a matrix, so each distinct text is tested once.
        texts = {value for value in values if isinstance(value, str)}
        if not (self._formula and any(map(self._formula.match, texts))):
            return column
        return objects(map(self._guarded, values))

    def _guarded(self, value: object) -> object:
        if isinstance(value, str) and self._formula and self._formula.match(value):
            self.count += 1
            return f"'{value}"
        return value


def as_text(value: object) -> object:
    """Return dates and times in ISO 8601, lists and maps as JSON, and anything else as it is."""
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODateWithMs) or None
    return as_json(value) if isinstance(value, list | dict) else value


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_member)


def _member(value: object) -> object:
    """Return a JSON form for a member of a list or map that `json` cannot encode."""
    return None if isinstance(value, QVariant) else str(as_text(value))


class TextFallback:
    """Turns values into text where a format has no type that holds them whole."""

    def __init__(self, driver: str, schema: Schema) -> None:
        self._is_changed = [field.type() in _AS_TEXT.get(driver, ()) for field in schema.fields]
        fields = QgsFields()
        for field, is_changed in zip(schema.fields, self._is_changed, strict=True):
            fields.append(QgsField(field.name(), TEXT) if is_changed else field)
        self.schema = replace(schema, fields=fields) if any(self._is_changed) else schema

    def columns(self, carried: Sequence[Carried]) -> Sequence[Carried]:
        if not any(self._is_changed):
            return carried
        return [
            _as_texts(column) if is_changed else column
            for column, is_changed in zip(by_field(carried), self._is_changed, strict=True)
        ]


def _as_texts(column: Column) -> Column:
    if isinstance(column, EncodedColumn) and column.kind == DATE_TIME:
        return replace(column, kind=TEXT)
    return objects(map(_cell, values_of(column).tolist()))


def _cell(value: object) -> str | None:
    text = as_text(value)
    return None if text is None else str(text)
