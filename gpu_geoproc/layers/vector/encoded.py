"""Columns of text, dates and binary values that stay bytes, as a GeoPackage stores them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QJsonDocument, QMetaType, Qt

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ..sqlite.loader import BytesColumn
from .columns import BINARY, DATE, MAP, TEXT, nullable, objects

_ISO = Qt.DateFormat.ISODateWithMs
_UTC = Qt.TimeSpec.UTC
_DATE_BYTES, _UTC_BYTES = len("2020-01-02"), len("2020-01-02T03:04:05.678Z")
JULIAN_DAY_OF_1970 = 2440588


@dataclass(frozen=True)
class EncodedColumn:
    """A column whose row i is the `sizes[i]` bytes of `data` from `starts[i]`.

    Text is UTF-8 without NUL characters, a date or a date-time is as Qt writes ISO 8601, and a
    key-value map is JSON.
    """

    kind: QMetaType.Type
    data: Array
    starts: Array
    sizes: Array
    is_null: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> EncodedColumn:
        chosen = EncodedColumn(
            self.kind, self.data, self.starts[rows], self.sizes[rows], self.is_null[rows]
        )
        if isinstance(rows, slice) or len(chosen) > len(self) / 8:
            return chosen
        # A few rows would otherwise keep the bytes of all the others in memory.
        cells = chosen.packed()
        return replace(chosen, data=cells.data.copy(), starts=cells.offsets[:-1])

    @classmethod
    def join(cls, parts: Sequence[EncodedColumn]) -> EncodedColumn:
        cells = Wkb.join([part.packed() for part in parts])
        is_null = np.concatenate([part.is_null for part in parts])
        return cls(parts[0].kind, cells.data, cells.offsets[:-1], cells.sizes, is_null)

    @classmethod
    def of_days(cls, days: Array, is_null: Array) -> EncodedColumn:
        """Encode dates, given as days since 1970, in the years 1 to 9999."""
        # NumPy is slow to write a date, and most layers repeat theirs.
        distinct, rows = np.unique(np.where(is_null, 0, days), return_inverse=True)
        data = distinct.astype("M8[D]").astype(f"S{_DATE_BYTES}").view(np.uint8)
        starts = rows.astype(np.int64) * _DATE_BYTES
        return cls(DATE, data, starts, np.where(is_null, 0, np.int64(_DATE_BYTES)), is_null)

    def days(self) -> Array:
        """Return a column of dates as days since 1970."""
        days = np.zeros(len(self), np.int64)
        days[~self.is_null] = self.packed().data.view(f"S{_DATE_BYTES}").astype("M8[D]").view("i8")
        return nullable(days, self.is_null)

    def with_nulls(self, is_null: Array) -> EncodedColumn:
        """Return the column with NULL in these rows too."""
        return replace(self, sizes=np.where(is_null, 0, self.sizes), is_null=self.is_null | is_null)

    def packed(self) -> Wkb:
        """Return the rows' bytes end to end."""
        return self.for_sqlite().packed()

    def for_sqlite(self) -> BytesColumn:
        return BytesColumn(self.data, self.starts, self.sizes, self.is_null, self.kind != BINARY)

    def values(self) -> Array:
        """Return the values that QGIS would have read, with None for NULL."""
        if self.kind == DATE:
            distinct, rows = np.unique(np.ma.filled(self.days(), 0), return_inverse=True)
            dates = map(QDate.fromJulianDay, (distinct + JULIAN_DAY_OF_1970).tolist())
            return nullable(objects(dates)[rows], self.is_null)
        if self.sizes.sum() > 2 * len(self.data):
            # A join repeats the rows of the other layer, and each is converted only once.
            keys = np.where(self.sizes > 0, self.starts, -1 - self.is_null)
            _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
            return self[firsts].values()[rows]
        if self.kind == TEXT:
            return objects(self.for_sqlite().tolist())
        values = np.full(len(self), None)
        values[~self.is_null] = objects(self[~self.is_null]._parsed())
        return values

    def _parsed(self) -> Iterable[object]:
        """Return the values of a column of date-times, maps or binary values that has no NULL."""
        cells = self.for_sqlite()
        if self.kind == BINARY:
            return map(QByteArray, cells.tolist())
        if self.kind == MAP:
            return (QJsonDocument.fromJson(text.encode()).toVariant() for text in cells.tolist())
        if not (self.sizes == _UTC_BYTES).all():
            return map(QDateTime.fromString, cells.tolist(), repeat(_ISO))
        # Qt is slow to parse text.
        moments = self.packed().data.view(f"S{_UTC_BYTES}").astype(f"S{_UTC_BYTES - 1}")
        since_1970 = moments.astype("M8[ms]").view(np.int64).tolist()
        return map(QDateTime.fromMSecsSinceEpoch, since_1970, repeat(_UTC))
