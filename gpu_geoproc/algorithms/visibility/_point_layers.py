"""Writes points of a scene back, with their attributes and some new ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute import wkb
from ...compute._arrays import Array
from ...layers.vector.columns import unique_fields
from ...layers.vector.destination import Destination, Schema
from ._scene import ScenePoints


def write_points(
    destination: Destination,
    placed: ScenePoints,
    crs: QgsCoordinateReferenceSystem,
    added: Sequence[tuple[QgsField, Array]],
) -> list[str]:
    """The features' first columns are all the source's fields. Gives the new fields' names."""
    source, features = placed.source, placed.features
    fields = unique_fields(*(source.fields if source else ()), *(field for field, _ in added))
    schema, kept = Schema(fields, Qgis.WkbType.Point, crs), len(fields) - len(added)
    if source:
        repeats = len(np.unique(features.ids)) < len(features)
        schema = replace(
            source.schema_with(fields, Qgis.WkbType.Point, repeats_rows=repeats), crs=crs
        )
    with destination.open(schema) as write:
        write(located(placed.points), [*features.columns[:kept], *(column for _, column in added)])
    return list(fields.names()[kept:])


def located(points: Array) -> wkb.Wkb:
    """No geometry for NaN."""
    has_place = np.isfinite(points[:, 0])
    return wkb.from_points(points[has_place]).spread(has_place)
