"""A Processing feature source as batches of arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
    QgsProcessingFeatureSource,
    QgsProperty,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from ..compute.arrays import Array
from ..compute.wkb import Wkb
from ..runtime.errors import InputError
from ..runtime.job import Job
from . import geometry
from .bulk_read import read_columns
from .columns import LONG, Batch, objects, to_numbers
from .crs import Space
from .gdal_errors import overheard, reading
from .origin import Origin
from .schema import Schema

_POINTS_IN_BATCH = 65_536
_SHAPES_IN_BATCH, _SHAPE_BYTES_IN_BATCH = (1024, 4096), 3 << 20
_FEATURES_IN_BATCH = 8192


@dataclass(frozen=True)
class Setting:
    """A number for each feature: `value`, or what `formula` gives where that is not NULL."""

    title: str
    value: float
    formula: QgsProperty | None = None


class VectorInput:
    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        origin: Origin,
        space: Space,
        expressions: Callable[[], QgsExpressionContext],
        job: Job,
    ) -> None:
        self.origin, self.space, self.title = origin, space, space.owner
        self.fields, self.wkb_type = source.fields(), source.wkbType()
        self.count = max(0, source.featureCount())
        """May be an estimate."""
        self.gave_invalid = False
        """Whether a batch so far has held an invalid geometry."""
        self._source, self._make_expressions, self._job = source, expressions, job
        self._notes: Counter[str] = Counter()
        if self.kind == Qgis.GeometryType.Null:
            raise InputError(
                f"{self.title} has no geometry. If it is a table of coordinates, use Create points "
                "layer from table first. If it is delimited text, check its coordinate fields and "
                "decimal mark."
            )

    @cached_property
    def _expressions(self) -> QgsExpressionContext:
        return self._make_expressions()

    @property
    def kind(self) -> Qgis.GeometryType:
        return QgsWkbTypes.geometryType(self.wkb_type)

    @property
    def has_z(self) -> bool:
        return bool(QgsWkbTypes.hasZ(self.wkb_type))

    def require_kind(self, kinds: Sequence[Qgis.GeometryType], advice: str) -> None:
        if self.kind not in (*kinds, Qgis.GeometryType.Unknown):
            found = QgsWkbTypes.geometryDisplayString(self.kind).lower()
            raise InputError(f"{self.title} holds {found}s. {advice}.")

    def field(self, name: str) -> QgsField:
        """With no name, a field for the feature ids."""
        if not name:
            return QgsField("id", LONG)
        index = self.fields.lookupField(name)
        if index < 0:
            known = ", ".join(self.fields.names()[:30]) or "none"
            raise InputError(f"{self.title} has no field '{name}'. Its fields are: {known}.")
        return self.fields[index]

    def numbers(self, column: Array, name: str) -> Array:
        """NaN for NULL, for infinity and for text that is no number, which is reported."""
        what = f"The field '{name}'"
        numbers, rejected = to_numbers(column, what)
        if rejected:
            self._job.monitor.warn(
                f"{what} has {len(rejected):,} text value(s) that are not numbers, such as "
                f"'{rejected[0]}'."
            )
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def schema_with(
        self, fields: QgsFields, wkb_type: Qgis.WkbType | None = None, *, repeats_rows: bool = False
    ) -> Schema:
        """For an output whose rows are this layer's."""
        return Schema(
            fields,
            self.wkb_type if wkb_type is None else wkb_type,
            self.space.crs,
            self._keeps_keys(repeats_rows),
        )

    def _keeps_keys(self, repeats_rows: bool) -> bool | None:
        if self.fields.lookupField("fid") < 0:
            return True
        if self.field("fid").name() == self.origin.key:
            return None if repeats_rows else True
        if repeats_rows:
            return False
        request = QgsFeatureRequest().setFlags(Qgis.FeatureRequestFlag.NoGeometry)
        request.setSubsetOfAttributes([index := self.fields.lookupField("fid")])
        keys, features = [], self._features(request)
        while some := [feature[index] for feature in islice(features, _FEATURES_IN_BATCH)]:
            self._job.check_cancelled()
            keys += some
        return all(type(key) is int and key >= 0 for key in keys) and len(set(keys)) == len(keys)

    def read(
        self, names: Sequence[str] = (), settings: Mapping[str, Setting] | None = None
    ) -> Batch:
        """Every feature; there must be one."""
        batches = []
        for batch in self.batches(names, settings):
            batches.append(batch)
            self._job.progress(sum(map(len, batches)) / max(self.count, 1))
        if not sum(map(len, batches)):
            raise InputError(
                f"{self.title} has no features. Check its filter or selection, or choose another "
                "layer."
            )
        with self._job.timing("reading"):
            return Batch.join(batches)

    def batches(
        self, names: Sequence[str] = (), settings: Mapping[str, Setting] | None = None
    ) -> Iterator[Batch]:
        """Features with the named columns, under the invalid-geometry policy."""
        settings = settings or {}
        formulas = {key: setting.formula for key, setting in settings.items() if setting.formula}
        by_field = {
            key: f.field()
            for key, f in formulas.items()
            if f.propertyType() == Qgis.PropertyType.Field
        }
        expressions = {key: formula for key, formula in formulas.items() if key not in by_field}
        known = self.fields.names()
        wanted = [n if n in known else self.field(n).name() for n in (*names, *by_field.values())]
        raw, found = self._raw_batches(wanted, expressions), 0
        while True:
            self._job.check_cancelled()
            with self._job.timing("reading"):
                # A damaged file gives empty features, or too few, with only a message from GDAL.
                with reading(self.title[0].lower() + self.title[1:]), overheard():
                    batch = next(raw, None)
                if batch is None:
                    break
                found += len(batch)
                given = batch.settings | dict(
                    zip(by_field, batch.columns[len(names) :], strict=True)
                )
                values = {
                    key: self._resolve(setting, given.get(key), len(batch))
                    for key, setting in settings.items()
                }
                batch = self._screened(
                    replace(batch, columns=batch.columns[: len(names)], settings=values)
                )
            yield batch
        self._account_for(found)
        for note, count in self._notes.items():
            if count:
                self._job.monitor.warn(f"{self.title}: {count:,} feature(s) {note}.")
        self._notes.clear()

    def _account_for(self, found: int) -> None:
        if self.origin.is_counted and found < self.count:
            raise InputError(
                f"{self.title} should have {self.count:,} features, but only {found:,} could be "
                "read. Check that the file is whole."
            )
        if self.origin.text_table:
            rows = QgsVectorLayer(self.origin.text_table, "", "delimitedtext").featureCount()
            if rows > found:
                self._job.monitor.warn(
                    f"{self.title}: QGIS discarded {rows - found:,} of the file's {rows:,} rows, "
                    "whose coordinates it could not read. Check them, and the decimal mark."
                )

    def _shapes_in_batch(self) -> int:
        """More where the file's size shows them to be small."""
        fewest, most = _SHAPES_IN_BATCH
        size = (self.origin.file and self.origin.file.size) or np.inf
        return int(np.clip(_SHAPE_BYTES_IN_BATCH * self.count / size, fewest, most))

    def _raw_batches(
        self, names: list[str], expressions: dict[str, QgsProperty]
    ) -> Iterator[Batch]:
        rows = _POINTS_IN_BATCH if self.kind == Qgis.GeometryType.Point else self._shapes_in_batch()
        rows = max(64, min(rows, self._job.memory // (2000 * (len(names) + 2))))
        if (
            self.origin.file
            and not expressions
            and (yield from read_columns(self.origin.file, names, rows))
        ):
            self._job.monitor.info(f"{self.title} was read from its file in bulk.")
            return

        indexes, request = list(map(self.fields.names().index, names)), QgsFeatureRequest()
        if not expressions:
            request.setSubsetOfAttributes(indexes)
        for formula in expressions.values():
            self._prepare(formula)
        stream = self._features(request)
        while features := list(
            islice(stream, min(rows, _FEATURES_IN_BATCH // (16 if expressions else 1)))
        ):
            table = [feature.attributes() for feature in features] if indexes else []
            yield Batch(
                np.array([feature.id() for feature in features], np.int64),
                Wkb.from_bytes(feature.geometry().asWkb().data() for feature in features),
                [objects(_plain(row[index]) for row in table) for index in indexes],
                {
                    key: objects(self._evaluate(formula, f) for f in features)
                    for key, formula in expressions.items()
                },
            )
        self._job.monitor.info(f"{self.title} was read feature by feature.")

    def _features(self, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        return iter(
            self._source.getFeatures(
                request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
            )
        )

    def _prepare(self, formula: QgsProperty) -> None:
        expression = QgsExpression(formula.asExpression())
        if expression.hasParserError():
            raise InputError(
                f"The expression {formula.asExpression()} is not valid: "
                f"{expression.parserErrorString().strip()}"
            )
        for name in expression.referencedColumns() - {QgsFeatureRequest.ALL_ATTRIBUTES}:
            self.field(name)
        formula.prepare(self._expressions)

    def _evaluate(self, formula: QgsProperty, feature: QgsFeature) -> object:
        self._expressions.setFeature(feature)
        return _plain(formula.value(self._expressions)[0])

    def _resolve(self, setting: Setting, column: Array | None, count: int) -> Array:
        if column is None:
            return np.full(count, setting.value)
        values = self.numbers(column, setting.title)
        default = f"the default, {setting.value:g}" if np.isfinite(setting.value) else "none"
        note = (
            f"have NULL or no number for '{setting.title}' and use {default}. Choose their value "
            "with coalesce()"
        )
        self._notes[note] += int(np.isnan(values).sum())
        return np.where(np.isnan(values), setting.value, values)

    def _screened(self, batch: Batch) -> Batch:
        """QGIS's own check is skipped, so that both ways of reading share this one."""
        policy = self._source.invalidGeometryCheck()
        is_empty, faults = geometry.inspect(batch.geometries)
        self._notes["have no geometry, or an empty one"] += int(is_empty.sum())
        if faults and policy == Qgis.InvalidGeometryCheck.AbortOnInvalid:
            row, reason = next(iter(faults.items()))
            raise InputError(
                f"{self.title}: feature {batch.ids[row]} has invalid geometry ({reason}). Run Fix "
                "geometries "
                "first, or set 'Invalid feature filtering' for this input to skip or not to filter."
            )
        if faults and policy == Qgis.InvalidGeometryCheck.SkipInvalid:
            self._notes["have invalid geometry and were skipped"] += len(faults)
            return batch[np.delete(np.arange(len(batch)), list(faults))]
        self.gave_invalid |= bool(faults)
        self._notes["have invalid geometry and were used as they are"] += len(faults)
        return batch


def _plain(value: object) -> object:
    """NULL is a null QVariant with Qt 5 and None with Qt 6."""
    return None if isinstance(value, QVariant) else value
