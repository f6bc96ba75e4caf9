"""Writes the layers of a cross-validation."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute import idw, wkb
from ...compute._arrays import Array
from ...layers.vector.columns import INTEGER, LONG, REAL, nullable, unique_fields
from ...layers.vector.destination import Destination, Schema
from ._samples import Samples


def write_residuals(destination: Destination, samples: Samples, estimates: Array) -> str:
    """Gives the name of the first field of residuals."""
    given, batch = samples.given, samples.batch
    values: dict[str, Array] = {}
    for number, name in enumerate(samples.names):
        observed, predicted = samples.values[:, number], estimates[:, number]
        if number == 0 and (given.field or not given.fields):
            values |= {
                "observed": observed,
                "predicted": predicted,
                "residual": predicted - observed,
            }
        else:
            values |= {f"{name}_predicted": predicted, f"{name}_residual": predicted - observed}
    ours = QgsField("feature_id", LONG), *(QgsField(name, REAL) for name in values)
    fields = unique_fields(*ours, *given.source.fields)
    own = [column[samples.rows] for column in batch.columns]
    with destination.open(Schema(fields, Qgis.WkbType.Point, samples.space.crs)) as write:
        columns = [batch.ids[samples.rows], *map(nullable, values.values()), *own]
        write(wkb.from_points(samples.points), columns)
    return next(name for name in values if name.endswith("residual"))


def write_trials(destination: Destination, trials: list[idw.Trial]) -> None:
    fields = unique_fields(
        QgsField("power", REAL),
        QgsField("neighbors", INTEGER),
        QgsField("count", LONG),
        *(QgsField(name, REAL) for name in ("rmse", "mae", "bias")),
    )
    schema = Schema(fields, Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
    with destination.open(schema) as write:
        write(None, [np.array(column) for column in zip(*map(astuple, trials), strict=True)])
