"""The values that a summary of nearby features takes, and the columns that it adds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from qgis.core import QgsField, QgsFields

from ...compute._arrays import Array
from ...compute.proximity import Summary
from ...layers.crs.measure import Measure
from ...layers.vector.batch import Batch
from ...layers.vector.columns import LONG, REAL, nullable, unique_fields
from ...layers.vector.shapes import TargetLayer
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.progress import Monitor

_STATISTICS = ("sum", "mean", "min", "max")


def values_of(targets: TargetLayer, names: list[str], monitor: Monitor) -> Array | None:
    """Return the targets' numbers with a column for each field, or None if there is no field."""
    columns = [
        targets.source.required_numbers(column, name)
        for column, name in zip(targets.batch.columns, names, strict=True)
    ]
    for column, name in zip(columns, names, strict=True):
        if missing := np.count_nonzero(np.isnan(column)):
            monitor.info(
                f"{missing:,} target(s) have no number in '{name}'. They are counted, and left out "
                "of its totals."
            )
    return np.column_stack(columns) if columns else None


def with_distances(
    batches: Iterable[Batch], layer: str, title: str, measure: Measure
) -> Iterator[tuple[Batch, Array]]:
    """Yield each batch with its distances, in the metric's units."""
    for number, batch in enumerate(batches):
        distances = batch.settings["distance"]
        if (is_negative := distances < 0).any():
            raise InputError(
                f"{layer}: feature {batch.ids[is_negative][0]} has the distance "
                f"{distances[is_negative][0]:g}. Give 0 or more."
            )
        if number == 0:
            measure.check_units(title, float(np.fmax.reduce(distances, initial=0)))
        yield batch, distances * measure.factor


def fields_of(inputs: VectorInput, names: list[str], prefix: str) -> QgsFields:
    totals = (QgsField(f"{prefix}{name}_{kind}", REAL) for name in names for kind in _STATISTICS)
    return unique_fields(*inputs.fields, QgsField(f"{prefix}count", LONG), *totals)


def columns_of(summary: Summary, is_searched: Array) -> list[Array]:
    """Return the count, and each field's statistics, in the order of `fields_of`."""
    tables = summary.sums, summary.means, summary.minima, summary.maxima
    totals = (table[:, field].copy() for field in range(tables[0].shape[1]) for table in tables)
    return [nullable(summary.counts, ~is_searched), *map(nullable, totals)]
