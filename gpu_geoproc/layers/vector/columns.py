"""Attribute columns, their fields, and numbers that are stored as text.

A column is a plain or masked numeric array, or an object array with None for NULL. `tolist` gives
Python values from all three.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import is_

import numpy as np
from qgis.core import QgsField, QgsFields
from qgis.PyQt.QtCore import QMetaType

from ...compute._arrays import Array
from ...runtime.errors import InputError

REAL, INTEGER, LONG = QMetaType.Type.Double, QMetaType.Type.Int, QMetaType.Type.LongLong
TEXT, BOOLEAN, DATE = QMetaType.Type.QString, QMetaType.Type.Bool, QMetaType.Type.QDate
DATE_TIME, TIME, MAP = QMetaType.Type.QDateTime, QMetaType.Type.QTime, QMetaType.Type.QVariantMap
BINARY = QMetaType.Type.QByteArray
NESTED = (MAP, QMetaType.Type.QVariantList, QMetaType.Type.QStringList)

_NULL = np.array(None)
_WITH_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([,. '\u00a0\u202f]\d{3})+([.,]\d+)?")

# These match laboratory results below a detection limit, and those that give no usable number.
_BELOW = re.compile(r"\s*(?:<=?|≤)\s*([\d.,].*)")
_WITHOUT_A_VALUE = re.compile(r"[<>≤≥].*\w|n\.?d\.?|bdl|bql|lo[dq]|not? detect(ed)?", re.IGNORECASE)


def objects(values: Iterable[object]) -> Array:
    """Return an object column. Unlike `np.array`, this keeps a list as one cell."""
    return np.fromiter(values, object)


def join_columns(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return (
        np.ma.concatenate(parts) if any(map(np.ma.isMaskedArray, parts)) else np.concatenate(parts)
    )


def nullable(values: Array, is_null: Array | None = None) -> Array:
    """Return the column with NULL where `is_null` is set, or by default where it is NaN."""
    is_null = np.isnan(values) if is_null is None else is_null
    if not is_null.any():
        return values
    return (
        np.where(is_null, _NULL, values)
        if values.dtype == object
        else np.ma.array(values, mask=is_null)
    )


def nulls(column: Array) -> Array:
    """Return a mask of the rows that are NULL."""
    if column.dtype != object:
        return np.ma.getmaskarray(column)
    # Qt calls a binary value that starts with a zero byte equal to None.
    return np.fromiter(map(is_, column.tolist(), repeat(None)), bool, len(column))


def to_numbers(column: Array, what: str) -> tuple[Array, list[str]]:
    """Return a column as float64, and a list of its texts that are not numbers.

    Those texts, NULL and blanks become NaN. `what` names the column in errors.
    """
    if column.dtype != object:
        return np.ma.filled(column.astype(np.float64), np.nan), []
    try:
        return column.astype(np.float64), []
    except (TypeError, ValueError):
        texts = [
            "" if value is None else str(value).strip().replace("\u2212", "-") for value in column
        ]
    texts = _without_decimal_commas(texts, what)
    numbers = np.full(len(texts), np.nan)
    rejected = []
    for row, text in enumerate(texts):
        try:
            numbers[row] = float(text or "nan")
        except ValueError:
            if _GROUPED.fullmatch(text):
                raise _ambiguous(text, what) from None
            rejected.append(text)
    return numbers, rejected


def to_numbers_with_limits(
    column: Array, what: str, share: float | None
) -> tuple[Array, list[str]]:
    """Return what `to_numbers` does, reading a value such as <0.5 as a `share` of that limit.

    These are laboratory results below a detection limit. Leaving them out would map clean ground as
    polluted, so they are refused if no share is given.
    """
    numbers, rejected = to_numbers(column, what)
    if below := next(filter(_BELOW.fullmatch, rejected), None):
        if share is None:
            raise InputError(
                f"{what} holds values below a detection limit, such as '{below}'. Set BELOW_LIMIT "
                "to the share of the limit to use, such as 0.5, or replace them with numbers."
            )
        found = [_BELOW.fullmatch(str(value)) for value in column]
        # A laboratory may write its limits with another decimal mark than its values.
        limits, unread = to_numbers(objects(match and match[1] for match in found), what)
        numbers = np.where(np.isnan(limits), numbers, limits * share)
        rejected = [text for text in rejected if not _BELOW.fullmatch(text)] + unread
    if beyond := next(filter(_WITHOUT_A_VALUE.fullmatch, rejected), None):
        raise InputError(
            f"{what} holds '{beyond}', which may stand for a value beyond a laboratory's limit. "
            "Replace it with a number, or with NULL if nothing was measured."
        )
    return numbers, rejected


def _without_decimal_commas(texts: list[str], what: str) -> list[str]:
    """Turn decimal commas into points, and refuse commas that may separate thousands."""
    commas = [text for text in texts if _WITH_COMMA.fullmatch(text)]
    if not commas:
        return texts
    if points := [text for text in texts if re.match(r"[+-]?\d+\.\d", text)]:
        raise _ambiguous(f"{commas[0]}' beside '{points[0]}", what)
    if all(map(_MAYBE_THOUSANDS.fullmatch, commas)):
        raise _ambiguous(commas[0], what)
    return [text.replace(",", ".") if _WITH_COMMA.fullmatch(text) else text for text in texts]


def _ambiguous(text: str, what: str) -> InputError:
    return InputError(
        f"{what} holds the text '{text}', where a separator may mark thousands or decimals. "
        "Convert the field to numbers first, for example with Refactor fields."
    )


def field_with_unit(
    name: str, unit: str, kind: QMetaType.Type = REAL, *, len: int = 0, prec: int = 0
) -> QgsField:
    """Return a field whose alias, which heads its column in QGIS, also has its unit."""
    made = QgsField(name, kind, len=len, prec=prec)
    if unit:
        made.setAlias(f"{name} ({unit})")
    return made


def unit_of(given: QgsField) -> str:
    """Return the unit that `field_with_unit` gave a field, or nothing."""
    start = f"{given.name()} ("
    alias = given.alias()
    return alias[len(start) : -1] if alias.startswith(start) and alias.endswith(")") else ""


def renamed(original: QgsField, name: str) -> QgsField:
    """Return a field of the same type and unit, without any other alias or constraints."""
    made = field_with_unit(
        name, unit_of(original), original.type(), len=original.length(), prec=original.precision()
    )
    made.setTypeName(original.typeName())
    made.setSubType(original.subType())
    return made


def unique_fields(*fields: QgsField) -> QgsFields:
    """Return the fields with names that differ, ignoring case.

    A later field whose name is taken gets a suffix as in QGIS: _2, _3 and so on.
    """
    result = QgsFields()
    taken = set()
    last_suffix: dict[str, int] = {}
    for original in fields:
        name = base = original.name()
        while name.lower() in taken:
            last_suffix[base] = last_suffix.get(base, 1) + 1
            name = f"{base}_{last_suffix[base]}"
        taken.add(name.lower())
        result.append(original if name == base else renamed(original, name))
    return result
