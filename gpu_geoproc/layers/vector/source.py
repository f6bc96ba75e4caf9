"""Reads a Processing feature source as batches of arrays."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from qgis.core import (
    Qgis,
    QgsExpression,
    QgsExpressionContext,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessingFeatureSource,
    QgsProperty,
    QgsPropertyTransformer,
    QgsVectorLayer,
    QgsWkbTypes,
)

from ...compute._arguments.missing_codes import NO_CODE, without_codes
from ...compute._arrays import Array
from ...compute.geodesy.unit_checks import refuse_degrees
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..crs.coordinates import CoordinateSpace
from ..origin import VectorOrigin
from .batch import Batch
from .columns import LONG, nulls, objects, to_numbers_with_limits
from .coordinate_table import PointTable
from .feature_read import Wanted, fields_as_read
from .geometry import extent_of
from .normalise import DamagedRowError, normalised, with_validity_masks
from .raw_batches import RawReader
from .row_keys import RowKeys
from .schema import Schema

# Text such as "30 mph", "10-20" or "~5" holds a value, which would be lost as NULL.
_STARTS_AS_A_NUMBER = re.compile(r"(?:[~≈$€£±(]|ca?\.|approx\.?)? ?[+-]?[.,]?\d")


@dataclass(frozen=True)
class DataDefinedNumber:
    """A number for each feature: `value`, or what `formula` gives where that is not NULL."""

    title: str
    value: float
    formula: QgsProperty | None = None
    is_named_later: bool = False
    """Whether the caller reports the features with NULL, so that the input need not warn."""
    rewrite: Callable[[str], str] | None = None
    """Turns a text that has its own notation, such as a unit, into a plain number's."""


class VectorInput:
    """One vector input of a run, which reads features, checks them and warns of what it skips."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        origin: VectorOrigin,
        space: CoordinateSpace,
        expressions: Callable[[], QgsExpressionContext],
        job: Job,
        needs_geometry: bool = True,
    ) -> None:
        self._needs_geometry = needs_geometry
        self.is_replaced = False
        """Whether an output will take its place, so that a row that is skipped would be lost."""
        self.below_limit: float | None = None
        """The share of a detection limit that stands for a value such as <0.5."""
        self.missing_value: float | None = None
        self.takes_missing_value = False
        """Whether the tool has MISSING_VALUE, so that a likely code for no data can be refused."""
        self.point_table: PointTable | None = None
        self.origin = origin
        self.space = space
        self.title = space.owner
        self.fields = fields_as_read(source.fields())
        self.wkb_type = source.wkbType()
        self.count = len(origin.selection or ()) or max(0, source.featureCount())
        """The number of features, which may be an estimate."""
        self._invalid_policy = source.invalidGeometryCheck()
        # Processing's default for all tools is to stop, but ours give a result for such geometry.
        stops = self._invalid_policy == Qgis.InvalidGeometryCheck.AbortOnInvalid
        if stops and not origin.has_own_check:
            self._invalid_policy = Qgis.InvalidGeometryCheck.NoCheck
        self._source = source
        self._expressions = cache(expressions)
        self._job = job
        self._reader = RawReader(source, origin, self._expressions, self.title, job)
        self.fate_of_invalid = "used as they are"
        """The end of the warning that some features "have invalid geometry and were ..."."""
        self._notes: Counter[str] = Counter()
        self.keys = RowKeys(source, origin, job)
        if needs_geometry and self.kind == Qgis.GeometryType.Null:
            raise InputError(
                f"{self.title} has no geometry. A CSV is read as points if its first line names "
                "the columns lon and lat. Other coordinates need their CRS: give it in Create "
                "points layer from table first. For a delimited text layer, check its fields and "
                "decimal mark."
            )

    @property
    def kind(self) -> Qgis.GeometryType:
        return QgsWkbTypes.geometryType(self.wkb_type)

    @property
    def has_z(self) -> bool:
        return bool(QgsWkbTypes.hasZ(self.wkb_type))

    @cached_property
    def bounds(self) -> tuple[float, float, float, float] | None:
        """The layer's xmin, ymin, xmax and ymax, which may be an estimate, or None."""
        if self.origin.selection:
            return extent_of(batch.geometries for batch in self._reader.batches(Wanted()))
        box = self._source.sourceExtent()
        corners = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
        return None if box.isNull() else corners

    def extents(self) -> Iterator[tuple[Sequence[float], CoordinateSpace]]:
        """Yield the layer's bounds with its map, if it has any.

        A provider may read the whole layer to find them, so this is a generator, which asks only
        once they are wanted.
        """
        if bounds := self.bounds:
            yield bounds, self.space

    def refuse_mislabelled_degrees(self, advice: str = "") -> None:
        if self.space.is_projected and (bounds := self.bounds):
            refuse_degrees(bounds, self.title, advice)

    def require_kind(self, kinds: Sequence[Qgis.GeometryType], advice: str) -> None:
        if self.kind not in (*kinds, Qgis.GeometryType.Unknown):
            found = QgsWkbTypes.geometryDisplayString(self.kind).lower()
            raise InputError(f"{self.title} holds {found}s. {advice}.")

    def require_points(self) -> None:
        self.require_kind([Qgis.GeometryType.Point], "Use Centroids to make points of them")

    def check_crs_for(self, space: CoordinateSpace, points: Array) -> None:
        """Warn if these points, which are about to be reprojected, do not fit the layer's CRS.

        Once they are on the other map, that no longer shows.
        """
        if space.crs != self.space.crs and (doubt := self.space.degrees_warning(points)):
            self._job.monitor.warn(doubt)

    def points_on(self, space: CoordinateSpace, points: Array) -> Array:
        """Reproject the x and y of this layer's points, with NaN where `space` cannot show one."""
        points = np.ascontiguousarray(points[:, :2])
        self.check_crs_for(space, points)
        return space.reproject(points, self.space)

    def field(self, name: str) -> QgsField:
        """Return the field of this name, or for an empty name a field for the feature ids."""
        if not name:
            return QgsField("id", LONG)
        index = self.fields.lookupField(name)
        if index < 0:
            known = ", ".join(self.fields.names()[:30]) or "none"
            raise InputError(f"{self.title} has no field '{name}'. Its fields are: {known}.")
        return self.fields[index]

    def has_fields_of(self, setting: DataDefinedNumber) -> bool:
        """Return whether this layer has all the fields that a data-defined number refers to."""
        text = setting.formula.asExpression() if setting.formula else ""
        names = QgsExpression(text).referencedColumns() - {QgsFeatureRequest.ALL_ATTRIBUTES}
        return all(self.fields.lookupField(name) >= 0 for name in names)

    def numbers(self, column: Array, name: str) -> Array:
        """Return a column as float64, with NaN for NULL, infinity, no-data codes and words."""
        what = f"The field '{name}'"
        advice = "Make plain numbers of such values, or NULL, with the Field calculator."
        return self.without_codes(self._parsed(column, what, advice), what)

    def _parsed(self, column: Array, what: str, advice: str) -> Array:
        numbers, rejected = to_numbers_with_limits(column, what, self.below_limit)
        if annotated := next(filter(_STARTS_AS_A_NUMBER.match, rejected), None):
            raise InputError(f"{what} holds '{annotated}', which is not one plain number. {advice}")
        if rejected:
            self._job.monitor.warn(
                f"{what} has {len(rejected):,} text value(s) that are not numbers, such as "
                f"'{rejected[0]}'. They count as NULL."
            )
        return numbers

    def without_codes(self, numbers: Array, what: str) -> Array:
        return without_codes(
            numbers, what, self.missing_value, self._job.monitor, may_ask=self.takes_missing_value
        )

    def required_numbers(self, column: Array, name: str) -> Array:
        """Return `numbers`, but refuse a field that has values, none of which is a number."""
        numbers = self.numbers(column, name)
        if np.isnan(numbers).all() and not nulls(column).all():
            raise InputError(
                f"{self.title} has no number in its field '{name}'. Choose a field that holds "
                "numbers."
            )
        return numbers

    def schema_with(
        self, fields: QgsFields, wkb_type: Qgis.WkbType | None = None, *, repeats_rows: bool = False
    ) -> Schema:
        """Return the schema of an output whose rows are this layer's, with these `fields`.

        Warn of each added field that was renamed because this layer has its name.
        """
        for name in fields.names()[len(self.fields) :]:
            taken, _, suffix = name.rpartition("_")
            if suffix.isdigit() and self.fields.lookupField(taken) >= 0:
                self._job.monitor.warn(
                    f"{self.title} already has a field {taken}. The new values are in {name}."
                )
        # Another layer's `fid` is data, and may repeat.
        has_foreign_fid = fields.lookupField("fid") >= len(self.fields)
        keeps_keys = not has_foreign_fid and self.keys.may_be_kept(repeats_rows)
        return Schema(
            fields,
            self.wkb_type if wkb_type is None else wkb_type,
            self.space.crs,
            keeps_keys=keeps_keys,
            has_fit_keys=partial(self.keys.are_fit, self._read_fids),
            may_vary=wkb_type is None and self.may_vary,
            unique_field="" if repeats_rows else self.origin.key or "",
            has_foreign_fid=has_foreign_fid,
        )

    @cached_property
    def may_vary(self) -> bool:
        """Whether rows may have another type than `wkb_type`, since the file declares none."""
        return not self.origin.declares_type()

    def _read_fids(self) -> Iterator[Batch]:
        return self._reader.batches(Wanted([self.field("fid")], geometry=False))

    def read(
        self,
        names: Sequence[str] = (),
        settings: Mapping[str, DataDefinedNumber] | None = None,
        *,
        carried: Iterable[QgsField] = (),
    ) -> Batch:
        """Read every feature into one batch, and refuse a layer that has none."""
        batches = []
        for batch in self.batches(names, settings, carried=carried):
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
        self,
        names: Sequence[str] = (),
        settings: Mapping[str, DataDefinedNumber] | None = None,
        *,
        carried: Iterable[QgsField] = (),
    ) -> Iterator[Batch]:
        """Yield the features with the named columns, the settings and normalised geometry.

        The tool only passes the `carried` fields on to an output. Invalid geometry is kept,
        skipped or refused as the user chose.
        """
        settings = settings or {}
        formulas = {key: setting.formula for key, setting in settings.items() if setting.formula}
        by_field = {
            key: f.field()
            for key, f in formulas.items()
            if f.propertyType() == Qgis.PropertyType.Field
        }
        expressions = {key: formula for key, formula in formulas.items() if key not in by_field}
        known = {field.name(): field for field in self.fields}
        used = [known[n] if n in known else self.field(n) for n in (*names, *by_field.values())]
        for formula in expressions.values():
            self._prepare(formula)
        found = 0
        wanted = Wanted(used, list(carried), expressions)
        raw = self._reader.batches(wanted)
        every_name = [field.name() for field in (*used, *wanted.carried)]
        raw = self.keys.completed(raw, every_name, self._read_fids)
        for batch, is_proved in with_validity_masks(raw, self._job):
            with self._job.timing("reading"):
                found += len(batch)
                given = batch.settings | dict(
                    zip(by_field, batch.columns[len(names) :], strict=True)
                )
                values = {
                    key: self._resolve(setting, given.get(key), len(batch))
                    for key, setting in settings.items()
                }
                screened = self._with_checked_geometry(
                    replace(batch, columns=batch.columns[: len(names)], settings=values), is_proved
                )
            yield screened
        self._job.monitor.info(f"{self.title} was read {self._reader.way_read}.")
        self._check_row_count(found)
        for note, count in self._notes.items():
            if count:
                self._job.monitor.warn(f"{self.title}: {count:,} feature(s) {note}.")
        self._notes.clear()

    def _check_row_count(self, found: int) -> None:
        """Refuse or warn if fewer features were `found` than the file has rows."""
        if self.origin.is_counted and found < self.count:
            raise InputError(
                f"{self.title} should have {self.count:,} features, but only {found:,} could be "
                "read. Check that the file is whole."
            )
        if self.origin.text_table:
            rows = QgsVectorLayer(self.origin.text_table, "", "delimitedtext").featureCount()
            if rows > 2 * found:
                raise InputError(
                    f"{self.title}: QGIS could read the coordinates of only {found:,} of the "
                    f"file's {rows:,} rows. Add it again with the right fields and decimal mark."
                )
            if rows > found:
                self._job.monitor.warn(
                    f"{self.title}: QGIS discarded {rows - found:,} of the file's {rows:,} rows, "
                    "whose coordinates it could not read. Check them, and the decimal mark."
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
        formula.prepare(self._expressions())

    def _resolve(self, setting: DataDefinedNumber, column: Array | None, count: int) -> Array:
        """Return a data-defined number for each row, with its default where `column` has none."""
        if column is None or setting.formula is None:
            return np.full(count, setting.value)
        field = setting.formula.field()
        expression = setting.formula.asExpression()
        what = f"The field '{field}'" if field else f"The expression for '{setting.title}'"
        if setting.rewrite and column.dtype == object:
            rewrite, cells = cache(setting.rewrite), column.tolist()
            column = objects(rewrite(cell) if isinstance(cell, str) else cell for cell in cells)
        values = self._parsed(
            column,
            what,
            f"Give '{setting.title}' an expression that makes numbers of such values, such as "
            f"to_real(nullif(regexp_substr({expression}, '[0-9.]+'), '')) to drop a unit. "
            "Values in another unit than the parameter's, such as mph, must be converted too.",
        )
        # An expression's results are never taken for no-data codes. MISSING_VALUE does not apply
        # here either, since it is for the fields of values that a tool analyses.
        code = None if field else NO_CODE
        values = without_codes(values, what, code, self._job.monitor, may_ask=False)
        if field and (assistant := setting.formula.transformer()):
            values = self._transformed(values, assistant)
        default = f"the default, {setting.value:g}" if np.isfinite(setting.value) else "none"
        if column.dtype == object:  # Text may be blank without being NULL.
            expression = f"nullif(trim({expression}), '')"
        note = (
            f"have NULL or no number for '{setting.title}' and use {default}. For another value, "
            f"give an expression such as coalesce({expression}, 20)"
        )
        self._notes[note] += 0 if setting.is_named_later else int(np.isnan(values).sum())
        return np.where(np.isnan(values), setting.value, values)

    def _transformed(self, values: Array, assistant: QgsPropertyTransformer) -> Array:
        """Apply the Assistant to a field's values. An expression's have been through it already."""
        distinct, rows = np.unique(values, return_inverse=True)
        given = (None if np.isnan(value) else value for value in distinct.tolist())
        results = [assistant.transform(self._expressions(), value) for value in given]
        return np.array([v if isinstance(v, int | float) else np.nan for v in results], float)[rows]

    def _with_checked_geometry(self, batch: Batch, is_proved: Array) -> Batch:
        """Normalise a batch's geometry, and apply the user's choice for invalid features.

        QGIS's own check is skipped, so that both ways of reading share this one.
        """
        if not self._needs_geometry:
            return batch
        policy = self._invalid_policy
        try:
            found = normalised(batch.geometries, is_proved)
        except DamagedRowError as error:
            raise InputError(
                f"{self.title}: the geometry of feature {batch.ids[error.args[0]]} is damaged, and "
                "cannot be read. Delete that feature, or draw it again."
            ) from None
        if found.geometries is not batch.geometries:
            batch = replace(batch, geometries=found.geometries, originals=batch.geometries)
        batch = replace(batch, is_invalid=np.isin(np.arange(len(batch)), list(found.faults)))
        if self.point_table and found.is_empty.any():
            self.point_table.refuse_unread(self.title, batch.ids[found.is_empty])
        self._notes["have no geometry, or an empty one"] += int(found.is_empty.sum())
        if found.faults and policy == Qgis.InvalidGeometryCheck.AbortOnInvalid:
            row, reason = next(iter(found.faults.items()))
            raise InputError(
                f"{self.title}: feature {batch.ids[row]} has invalid geometry ({reason}). Run Fix "
                "geometries first, or set 'Invalid feature filtering' for this input to skip or "
                "not to filter."
            )
        if found.faults and policy == Qgis.InvalidGeometryCheck.SkipInvalid:
            if self.is_replaced:
                raise InputError(
                    f"{self.title} is replaced by an output, so its invalid features would be lost "
                    "if they were skipped. Give the output another name, or set 'Invalid feature "
                    "filtering' not to filter."
                )
            self._notes["have invalid geometry and were skipped"] += len(found.faults)
            return batch[np.delete(np.arange(len(batch)), list(found.faults))]
        usable = len(found.faults) - found.collapsed
        self._notes[f"have invalid geometry and were {self.fate_of_invalid}"] += usable
        self._notes["are invalid with too few points to use, and count as empty"] += found.collapsed
        return batch
