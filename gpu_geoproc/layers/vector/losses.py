"""Refuses values that a file format would change, where its driver would go on without an error."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from qgis.core import QgsField

from ...compute._arrays import Array
from ...runtime.errors import OutputError
from .columns import REAL, to_numbers
from .schema import Schema

MOST_TEXT_BYTES = 254
"""The longest text in a Shapefile or a MapInfo table."""

_SHAPEFILE = "ESRI Shapefile"
_OF_FIXED_WIDTH = (_SHAPEFILE, "MapInfo File")
_ENCODED = (*_OF_FIXED_WIDTH, "MapInfo MIF", "CSV")
_USUAL_NUMBER_WIDTH = 24


class LossGuard:
    """QGIS writes a question mark for a letter that the encoding lacks, and GDAL cuts whatever is
    wider than its field.
    """

    def __init__(self, driver: str, encoding: str, schema: Schema, title: str) -> None:
        self._fields, self._driver, self._title = list(schema.fields), driver, title
        self._encoding = "utf-8"
        if driver in _ENCODED:
            with suppress(LookupError):  # Qt knows a few encodings that Python does not.
                self._encoding = codecs.lookup(encoding).name

    def check(self, columns: Sequence[Array]) -> None:
        if self._encoding == "utf-8" and self._driver not in _OF_FIXED_WIDTH:
            return
        for field, column in zip(self._fields, columns, strict=True):
            self._require_text(field.name(), field)
            if field.type() == REAL and self._driver == _SHAPEFILE:
                self._require_digits(to_numbers(column, field.name())[0], field)
            elif column.dtype.kind in "OU":
                for value in column.tolist():
                    if isinstance(value, str):
                        self._require_text(value, field)

    def _require_text(self, text: str, field: QgsField) -> None:
        try:
            size = len(text) if text.isascii() else len(text.encode(self._encoding))
        except UnicodeEncodeError as error:
            raise OutputError(
                f"The field '{field.name()}' holds '{text[error.start]}', which the encoding "
                f"{self._encoding} lacks. Choose UTF-8 under the output's Change File Encoding, or "
                "write to a GeoPackage."
            ) from None
        if size > MOST_TEXT_BYTES and self._driver in _OF_FIXED_WIDTH:
            raise OutputError(
                f"The field '{field.name()}' holds text of {size:,} bytes, and {self._title} holds "
                f"{MOST_TEXT_BYTES}. Write to a GeoPackage, or leave the field out."
            )

    def _require_digits(self, values: Array, field: QgsField) -> None:
        """Decimals beyond the field's width are dropped, but no digit before the point may be."""
        width = field.length() + (field.precision() > 0)
        width = width if field.length() > 0 else _USUAL_NUMBER_WIDTH
        finite = values[np.isfinite(values)]
        for value in (finite.min(initial=0), finite.max(initial=0)):
            if len(f"{value:.0f}") > width:
                raise OutputError(
                    f"The field '{field.name()}' is too narrow for {value:.15g}, so {self._title} "
                    "would hold another number. Write to a GeoPackage, or widen the field with "
                    "Refactor fields."
                )
