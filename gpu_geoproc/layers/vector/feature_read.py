"""Reads feature by feature through QGIS, which serves every provider and is the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from qgis.core import (
    Qgis,
    QgsExpression,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProcessingFeatureSource,
    QgsProperty,
)
from qgis.PyQt.QtCore import QByteArray

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ..origin import VectorOrigin
from .batch import Batch
from .carried import Carried
from .columns import TEXT, objects
from .feature_rows import FeatureRows, column_of, plain

_FEATURES_IN_BATCH = 512, 8192  # At first, and at most.
_BYTES_IN_BATCH = 3 << 20
_MOST_WITH_EXPRESSIONS = 512  # An expression may be slow, and a cancel waits for the batch.


@dataclass(frozen=True)
class Wanted:
    """What to read of each feature."""

    used: Sequence[QgsField] = ()
    carried: Sequence[QgsField] = ()
    expressions: Mapping[str, QgsProperty] = field(default_factory=dict)
    """The formulas whose values become the batches' `settings`."""
    geometry: bool = True


def fields_as_read(fields: QgsFields) -> QgsFields:
    """Return the fields with JSON text fields retyped as plain text.

    Their values are read as plain text, which QGIS's writers would refuse for a JSON field.
    """
    retyped = QgsFields()
    for own in fields:
        if _is_json_text(own):
            own.setTypeName("String")
        retyped.append(own)
    return retyped


def _is_json_text(own: QgsField) -> bool:
    return own.type() == TEXT and own.typeName().lower() == "json"


class FeatureReader:
    """Reads a source's features."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        context: Callable[[], QgsExpressionContext],
        origin: VectorOrigin,
    ) -> None:
        self._source = source
        self._context = context
        self._placeholders = origin.placeholders
        self._selection = origin.selection
        self._fields = list(source.fields())
        self._indexes = {own.name(): n for n, own in reversed(list(enumerate(self._fields)))}

    def batches(self, wanted: Wanted, most_rows: int, skip: int = 0) -> Iterator[Batch]:
        """Yield all but the first `skip` features, in batches of at most `most_rows`."""
        unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        stream = islice(self._source.getFeatures(self._request(wanted), unchecked), skip, None)
        rows, most = _FEATURES_IN_BATCH
        most = min(most_rows, _MOST_WITH_EXPRESSIONS if wanted.expressions else most)
        while features := list(islice(stream, min(rows, most))):
            geometries = _geometries(features) if wanted.geometry else Wkb.absent(len(features))
            yield Batch(
                np.fromiter(map(QgsFeature.id, features), np.int64, len(features)),
                geometries,
                [self._column(features, own) for own in wanted.used],
                {key: self._evaluated(f, features) for key, f in wanted.expressions.items()},
                self._carried(features, wanted.carried),
            )
            rows = max(64, _BYTES_IN_BATCH * len(features) // (geometries.data.nbytes + 1))

    def _request(self, wanted: Wanted) -> QgsFeatureRequest:
        names = {own.name() for own in (*wanted.used, *wanted.carried)}
        needs_geometry = wanted.geometry
        for formula in wanted.expressions.values():
            expression = QgsExpression(formula.asExpression())
            names |= expression.referencedColumns()
            needs_geometry |= expression.needsGeometry()
            # Through a variable such as @feature, or through eval, an expression reaches what it
            # does not name.
            if expression.referencedVariables() or "eval" in expression.referencedFunctions():
                names.add(str(QgsFeatureRequest.ALL_ATTRIBUTES))
                needs_geometry = True
        request = QgsFeatureRequest()
        if self._selection is not None:
            request.setFilterFids(self._selection)
        if not needs_geometry:
            request.setFlags(Qgis.FeatureRequestFlag.NoGeometry)
        if QgsFeatureRequest.ALL_ATTRIBUTES not in names:
            lookup = self._source.fields().lookupField
            request.setSubsetOfAttributes(sorted(self._indexes.get(n, lookup(n)) for n in names))
        return request

    def _column(self, features: Sequence[QgsFeature], own: QgsField) -> Array:
        return column_of(features, self._indexes[own.name()], own, self._placeholders)

    def _carried(self, features: Sequence[QgsFeature], fields: Sequence[QgsField]) -> list[Carried]:
        """Keep the features whole, unless only some fields are wanted or values must change."""
        is_whole = [self._indexes[own.name()] for own in fields] == list(range(len(self._fields)))
        if (
            fields
            and is_whole
            and not (self._placeholders or any(map(_is_json_text, self._fields)))
        ):
            return [FeatureRows(objects(features), fields)]
        return [self._column(features, own) for own in fields]

    def _evaluated(self, formula: QgsProperty, features: Sequence[QgsFeature]) -> Array:
        """Return a formula's value for each feature, as numbers if all are."""
        context = self._context()
        set_feature, as_number = context.setFeature, formula.valueAsDouble
        values: list[object] = []
        are_numbers = True
        for feature in features:
            set_feature(feature)
            number, is_number = as_number(context)
            if is_number:
                values.append(number)
            else:
                values.append(plain(formula.value(context)[0]))
                are_numbers = False
        return np.array(values, np.float64) if are_numbers else objects(values)


def _geometries(features: Sequence[QgsFeature]) -> Wkb:
    shapes = map(QgsFeature.geometry, features)
    return Wkb.from_bytes(map(QByteArray.data, map(QgsGeometry.asWkb, shapes)))
