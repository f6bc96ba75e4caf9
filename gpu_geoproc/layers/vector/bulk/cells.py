"""Checks that a column of GDAL's stream holds what QGIS would read, without making its values."""

from __future__ import annotations

import codecs
from contextlib import suppress

import numpy as np
from qgis.PyQt.QtCore import QMetaType

from ....compute._arrays import Array, offsets_of, spread
from ....compute.wkb import Wkb
from ..carried import Column
from ..columns import BINARY, BOOLEAN, DATE, DATE_TIME, INTEGER, LONG, MAP, REAL, TEXT, nullable
from ..encoded import EncodedColumn
from .arrow import ArrowColumn, UnusualDataError

_NUMBERS = {INTEGER: np.int32, LONG: np.int64, REAL: np.float64, BOOLEAN: np.bool_}
_DAYS_OF_YEARS_1_TO_9999 = (-719_162, 2_932_896)
# The first and the last stand for the months that do not exist.
_DAYS_IN_MONTH = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0])
# These are the forms of a date and of a date-time, with 0 for each digit.
_DAY = b"0000-00-00"
_SECOND = _DAY + b"T00:00:00"
_MILLISECOND = _SECOND + b".000"
_ZONES = (b"", b"Z", b"+00:00", b"-00:00")
_FORMS = {
    DATE: {_DAY},
    DATE_TIME: {time + zone for time in (_SECOND, _MILLISECOND) for zone in _ZONES},
}
_LONGEST = len(_MILLISECOND + _ZONES[-1])
_WITHOUT_DIGITS = bytes.maketrans(b"123456789 ", b"000000000T")


def codec_of(encoding: str) -> str:
    """Return Python's name for a layer's encoding, or "ascii" if it may differ from Qt's.

    The two agree on UTF-8, and on encodings that have a byte for each letter.
    """
    with suppress(LookupError):
        name = codecs.lookup(encoding).name
        if name == "utf-8" or len(bytes(range(256)).decode(name, "replace")) == 256:
            return name
    return "ascii"


def as_column(read: ArrowColumn, kind: QMetaType.Type, codec: str) -> Column:
    """Return a column for a field of this type, or raise `UnusualDataError`."""
    values, is_null = read.values, read.is_null
    if isinstance(values, Wkb):
        if read.format in ("z", "Z"):
            if kind == BINARY:
                return EncodedColumn(kind, values.data, values.offsets[:-1], values.sizes, is_null)
        elif kind in (TEXT, MAP):
            cells = _in_utf8(values, codec)
            return EncodedColumn(kind, cells.data, cells.offsets[:-1], cells.sizes, is_null)
        elif kind in _FORMS:
            return _in_iso_8601(values, is_null, kind)
    elif read.format == "tdD":
        if kind == DATE and (values.clip(*_DAYS_OF_YEARS_1_TO_9999) == values)[~is_null].all():
            return EncodedColumn.of_days(values, is_null)
    elif kind in _NUMBERS and np.can_cast(values.dtype, _NUMBERS[kind]):
        return nullable(values.astype(_NUMBERS[kind], copy=False), is_null)
    raise UnusualDataError


def _in_utf8(cells: Wkb, codec: str) -> Wkb:
    text = cells.data.tobytes()
    # Qt ends a text at a NUL, drops a byte order mark, and mends bad UTF-8 in its own way.
    if b"\0" in text:
        raise UnusualDataError
    if text.isascii():
        return cells
    try:
        letters = text.decode(codec)
    except UnicodeDecodeError:
        raise UnusualDataError from None
    data = cells.data if codec == "utf-8" else np.frombuffer(letters.encode(), np.uint8)
    is_first_byte = np.append(data & 0xC0 != 0x80, True)
    if "\ufeff" in letters or (codec == "utf-8" and not is_first_byte[cells.offsets].all()):
        raise UnusualDataError
    return cells if codec == "utf-8" else Wkb(np.flatnonzero(is_first_byte)[cells.offsets], data)


def _in_iso_8601(cells: Wkb, is_null: Array, kind: QMetaType.Type) -> EncodedColumn:
    """Check dates or date-times that are given as text, and spell them as Qt would."""
    sizes = cells.sizes[~is_null]
    if sizes.max(initial=0) > _LONGEST:
        raise UnusualDataError
    padded = np.append(cells.data, np.zeros(_LONGEST, np.uint8))
    table = np.ndarray((len(cells.data) + 1, _LONGEST), np.uint8, padded, 0, (1, 1))
    table = table[cells.offsets[:-1][~is_null]]
    table[np.arange(_LONGEST) >= sizes[:, None]] = 0
    forms = np.frombuffer(table.tobytes().translate(_WITHOUT_DIGITS), f"S{_LONGEST}")
    if not {*forms[:1], *forms[1:][forms[1:] != forms[:-1]].tolist()} <= _FORMS[kind]:
        raise UnusualDataError
    if not _are_on_the_calendar(table, has_time=kind == DATE_TIME):
        raise UnusualDataError
    sizes = np.char.str_len(forms).astype(np.int64)  # GDAL pads some with zero bytes.
    if kind == DATE_TIME:
        sizes = _respelt(table, sizes)
    starts = spread(offsets_of(np.full(len(table), _LONGEST))[:-1], ~is_null, 0)
    return EncodedColumn(kind, table.ravel(), starts, spread(sizes, ~is_null, 0), is_null)


def _are_on_the_calendar(table: Array, has_time: bool) -> bool:
    """Return whether every row's date exists, and its time too. The rows have a known form.

    NumPy's parser would say so too, but it crashes on a bad date in an array of over 500.
    """

    def two_digits(start: int) -> Array:
        return 10 * (table[:, start] - ord("0")) + (table[:, start + 1] - ord("0"))

    years = 100 * two_digits(0).astype(np.int64) + two_digits(2)
    months, days = two_digits(5), two_digits(8)
    is_leap = (years % 4 == 0) & ((years % 100 != 0) | (years % 400 == 0))
    lengths = _DAYS_IN_MONTH.take(months, mode="clip") + (is_leap & (months == 2))
    exists = (years > 0) & (days > 0) & (days <= lengths)
    if has_time:
        exists &= (two_digits(11) < 24) & (two_digits(14) < 60) & (two_digits(17) < 60)
    return bool(exists.all())


def _respelt(table: Array, sizes: Array) -> Array:
    """Give each row's date-time a T, milliseconds, and Z for +00:00. Return the new sizes."""
    point, zone = len(_SECOND), len(_MILLISECOND)
    table[:, len(_DAY)] = ord("T")
    is_whole = table[:, point] != ord(".")
    table[is_whole, zone:] = table[is_whole, point : point - zone]
    table[is_whole, point:zone] = np.frombuffer(_MILLISECOND[point:], np.uint8)
    is_utc = table[:, zone + 1 :].copy().view("S5")[:, 0] == b"00:00"
    table[is_utc, zone] = ord("Z")
    return np.where(is_utc, zone + 1, np.where(is_whole, sizes + (zone - point), sizes))
