"""Keeps text that a spreadsheet would run as a formula from being one, by a leading apostrophe."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from qgis.core import QgsFields

from ...compute._arrays import Array
from .columns import TEXT, objects
from .schema import Schema

_NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"
# A spreadsheet takes a number or a lone sign for what it is. GDAL itself stores the text that
# starts with of:= as a formula in an ODS file. Other formats mark their text as text.
_FORMULAS = {
    "CSV": re.compile(rf"(?!\s*({_NUMBER}|[+-])\s*\Z)\s*[=+\-@]", re.IGNORECASE | re.ASCII),
    "ODS": re.compile("of:="),
}


class FormulaGuard:
    def __init__(self, driver: str) -> None:
        self.count = 0
        """How many texts have been given an apostrophe."""
        self._formula = _FORMULAS.get(driver)

    def schema(self, schema: Schema) -> Schema:
        """A matrix has its targets' ids in the header."""
        if self._formula is None:
            return schema
        fields = QgsFields()
        for field in schema.fields:
            field.setName(self._guarded(field.name()))
            if field.length() > 0 and field.type() == TEXT:
                field.setLength(field.length() + 1)
            fields.append(field)
        return replace(schema, fields=fields)

    def columns(self, columns: Sequence[Array]) -> Sequence[Array]:
        if self._formula is None:
            return columns
        return [self._column(column) if column.dtype.kind in "OU" else column for column in columns]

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
