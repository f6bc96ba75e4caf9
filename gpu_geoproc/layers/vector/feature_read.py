"""Reads feature by feature through QGIS, which serves every provider and is the reference."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from qgis.core import (
    Qgis,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessingFeatureSource,
    QgsProperty,
)
from qgis.PyQt.QtCore import QDate, QVariant

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...runtime.errors import InputError
from .columns import BOOLEAN, DATE, INTEGER, LONG, REAL, TEXT, Batch, objects

_FEATURES_IN_BATCH = 8192
_PYTHON_TYPES = {INTEGER: int, LONG: int, REAL: float, BOOLEAN: bool, TEXT: str, DATE: QDate}


def fields_as_read(fields: QgsFields) -> QgsFields:
    """Return the fields with JSON text fields retyped as plain text.

    Their values are read as plain text, which QGIS's writers would refuse for a JSON field.
    """
    plain = QgsFields()
    for field in fields:
        if field.type() == TEXT and field.typeName().lower() == "json":
            field.setTypeName("String")
        plain.append(field)
    return plain


def read_features(
    source: QgsProcessingFeatureSource,
    fields: Sequence[QgsField],
    expressions: Mapping[str, QgsProperty],
    context: Callable[[], QgsExpressionContext],
    placeholders: Mapping[str, str],
    rows: int,
    skip: int = 0,
) -> Iterator[Batch]:
    """Yield all but the first `skip` features, in batches of at most `rows`.

    The expressions' values are the batches' `settings`.
    """
    indexes = [source.fields().names().index(field.name()) for field in fields]
    request = QgsFeatureRequest()
    if not expressions:
        request.setSubsetOfAttributes(indexes)
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    stream = islice(source.getFeatures(request, unchecked), skip, None)
    rows = min(rows, _FEATURES_IN_BATCH // (16 if expressions else 1))

    def evaluate(formula: QgsProperty, feature: QgsFeature) -> object:
        context().setFeature(feature)
        return _plain(formula.value(context())[0])

    while features := list(islice(stream, rows)):
        table = [feature.attributes() for feature in features] if indexes else []
        yield Batch(
            np.array([feature.id() for feature in features], np.int64),
            Wkb.from_bytes(feature.geometry().asWkb().data() for feature in features),
            [
                _column(field, [row[index] for row in table], placeholders.get(field.name()))
                for field, index in zip(fields, indexes, strict=True)
            ],
            {
                key: objects(evaluate(formula, feature) for feature in features)
                for key, formula in expressions.items()
            },
        )


def _column(field: QgsField, values: list[object], placeholder: str | None) -> Array:
    """Return a column whose values have the field's type, or are None.

    An edit buffer or a memory layer holds whatever it was given, such as the text "7" in an integer
    field.
    """
    if placeholder:
        values = [None if type(v) is str and v == placeholder else v for v in values]
    expected = _PYTHON_TYPES.get(field.type())
    if not set(map(type, values)) <= {expected}:
        values = list(map(_plain, values))
        if expected and not set(map(type, values)) <= {expected, type(None)}:
            values = [
                v if v is None or type(v) is expected else _converted(field, v) for v in values
            ]
    if expected is QDate:
        return objects(day or None for day in values)  # An invalid date is false.
    return objects(values)


def _converted(field: QgsField, value: object) -> object:
    # QGIS parses a GeoJSON property of mixed types, though it calls the field text.
    if field.type() == TEXT and isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda _: None)
    try:
        return _plain(QgsField(field.name(), field.type()).convertCompatible(value))
    except ValueError:
        raise InputError(
            f"The field '{field.name()}' holds {value!r}, which does not fit its type. Correct "
            "the value, or change the type with Refactor fields."
        ) from None


def _plain(value: object) -> object:
    """Return a value as it is, or None for any of QGIS's forms of NULL.

    NULL is a null QVariant with Qt 5 and None with Qt 6. From QGIS 3.42, a value that saving will
    fill in has a type of its own.
    """
    is_null = isinstance(value, QVariant) or type(value).__name__ == "QgsUnsetAttributeValue"
    return None if is_null else value
