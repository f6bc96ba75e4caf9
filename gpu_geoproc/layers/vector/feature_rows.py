"""The attributes of features that QGIS has read, which stay inside those features."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from qgis.core import QgsFeature, QgsField
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QVariant

from ...compute._arrays import Array
from ...runtime.errors import InputError
from .columns import BOOLEAN, DATE, INTEGER, LONG, REAL, TEXT, objects

_PYTHON_TYPES = {INTEGER: int, LONG: int, REAL: float, BOOLEAN: bool, TEXT: str, DATE: QDate}


@dataclass(frozen=True)
class FeatureRows:
    """All the columns of a layer at once, as an array of `QgsFeature`.

    One of QGIS's sinks takes the same features with a new geometry, so their values are never
    converted.
    """

    features: Array
    fields: Sequence[QgsField]

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Array | slice) -> FeatureRows:
        return FeatureRows(self.features[rows], self.fields)

    @classmethod
    def join(cls, parts: Sequence[FeatureRows]) -> FeatureRows:
        return replace(parts[0], features=np.concatenate([part.features for part in parts]))

    def column(self, index: int) -> Array:
        return column_of(self.features.tolist(), index, self.fields[index], {})

    def columns(self) -> list[Array]:
        return list(map(self.column, range(len(self.fields))))


def column_of(
    features: Sequence[QgsFeature], index: int, field: QgsField, placeholders: Mapping[str, str]
) -> Array:
    """Return one attribute as a column whose values have the field's type, or are None.

    An edit buffer or a memory layer holds whatever it was given, such as the text "7" in an integer
    field.
    """
    values = list(map(itemgetter(index), features))
    if placeholder := placeholders.get(field.name()):
        values = [None if type(v) is str and v == placeholder else v for v in values]
    expected = _PYTHON_TYPES.get(field.type())
    types = set(map(type, values))
    if nulls := set(filter(_is_null_type, types)):
        values = [None if type(value) in nulls else value for value in values]
    if expected and not types - nulls <= {expected}:
        values = [v if v is None or type(v) is expected else _converted(field, v) for v in values]
    if types & {QDate, QDateTime}:
        values = [None if type(v) in (QDate, QDateTime) and not v.isValid() else v for v in values]
    if QByteArray in types:  # This is how Qt 5 gives a binary NULL.
        values = [None if type(v) is QByteArray and v.isNull() else v for v in values]
    return objects(values)


def _converted(field: QgsField, value: object) -> object:
    # QGIS parses a GeoJSON property of mixed types, though it calls the field text.
    if field.type() == TEXT and isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda _: None)
    try:
        return plain(QgsField(field.name(), field.type()).convertCompatible(value))
    except ValueError:
        raise InputError(
            f"The field '{field.name()}' holds {value!r}, which does not fit its type. Correct "
            "the value, or change the type with Refactor fields."
        ) from None


def plain(value: object) -> object:
    """Return a value as it is, or None for any of QGIS's forms of NULL."""
    return None if _is_null_type(type(value)) else value


def _is_null_type(kind: type) -> bool:
    """Return whether values of this type stand for NULL.

    NULL is a null QVariant with Qt 5 and None with Qt 6. From QGIS 3.42, a value that saving will
    fill in has a type of its own.
    """
    return kind in (QVariant, type(None)) or kind.__name__ == "QgsUnsetAttributeValue"
