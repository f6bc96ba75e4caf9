"""Writes the layers of a cross-validation. Each function returns what opens its layer."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute import idw, wkb
from ...compute.arrays import Array
from ...layers.vector.columns import INTEGER, LONG, REAL, nullable, unique_fields
from ...layers.vector.destination import Destination, Schema
from ._samples import Samples


def write_residuals(destination: Destination, samples: Samples, estimates: Array) -> str:
    values = {
        "observed": samples.values,
        "predicted": estimates,
        "residual": estimates - samples.values,
    }
    fields = unique_fields(QgsField("feature_id", LONG), *(QgsField(name, REAL) for name in values))
    with destination.open(Schema(fields, Qgis.WkbType.Point, samples.space.crs)) as write:
        write(wkb.from_points(samples.points), [samples.ids, *map(nullable, values.values())])
    return destination.result


def write_trials(destination: Destination, trials: list[idw.Trial]) -> str:
    fields = unique_fields(
        QgsField("power", REAL),
        QgsField("neighbors", INTEGER),
        QgsField("count", LONG),
        *(QgsField(name, REAL) for name in ("rmse", "mae", "bias")),
    )
    schema = Schema(fields, Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
    with destination.open(schema) as write:
        write(None, [np.array(column) for column in zip(*map(astuple, trials), strict=True)])
    return destination.result
