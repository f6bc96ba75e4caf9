"""Reads the two point layers of a distance matrix, and puts them in one metric's coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute.arrays import Array
from ...compute.wkb import Wkb
from ...layers.measure import Measure
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.progress import Monitor


@dataclass(frozen=True)
class Points:
    """Every feature of a point layer."""

    source: VectorInput
    field: QgsField
    """The field that the labels come from."""
    ids: Array
    labels: Array
    geometries: Wkb
    xyz: Array
    """In the layer's own CRS, with NaN where a feature has no location."""


def read_points(source: VectorInput, field: str) -> Points:
    """Without a field, the labels are the feature ids."""
    source.require_kind(
        [Qgis.GeometryType.Point], "Use Centroids or Extract vertices to make points of them"
    )
    label_field = source.field(field)
    batch = source.read([field] if field else [])
    labels = batch.columns[0] if field else batch.ids
    xyz = geometry.single_points(batch.geometries, batch.ids, source.title)
    return Points(source, label_field, batch.ids, labels, batch.as_stored, xyz)


@dataclass(frozen=True)
class Endpoints:
    """The inputs and targets that have a location."""

    inputs: Points
    targets: Points
    measure: Measure
    input_rows: Array
    target_rows: Array
    """For each origin and each destination, its row in its layer."""
    origins: Array
    destinations: Array
    """Both are in the metric's coordinates."""
    targets_on_map: Array
    """Every target, in the inputs' CRS."""
    own: Array | None
    """If the two are one layer, each origin's index among the destinations, or -1."""


def locate(inputs: Points, targets: Points, measure: Measure, monitor: Monitor) -> Endpoints:
    targets_on_map = measure.space.reproject(targets.xyz[:, :2], targets.source.space)
    origins = measure.located(inputs.xyz[:, :2])
    destinations = measure.located(targets_on_map)
    input_rows = np.flatnonzero(np.isfinite(origins[:, 1]))
    usable = np.flatnonzero(np.isfinite(destinations[:, 1]))
    if not len(usable):
        raise InputError(
            f"{targets.source.title} has no point with a place in the input's CRS. Check both CRSs."
        )
    if lost := len(destinations) - len(usable):
        monitor.warn(f"Skipped {lost:,} target(s) that have no location in the input's CRS.")
    if lost := len(origins) - len(input_rows):
        monitor.warn(f"{lost:,} input(s) have no location, and get a row of NULLs.")

    # Ties go to the lowest index, so targets are put in the order of their ids.
    target_rows = usable[np.argsort(targets.ids[usable], kind="stable")]
    own = None
    if inputs.source.origin.identity.matches(targets.source.origin.identity):
        own = _ranks(inputs.ids[input_rows], targets.ids[usable])
    return Endpoints(
        inputs,
        targets,
        measure,
        input_rows,
        target_rows,
        origins[input_rows],
        destinations[target_rows],
        targets_on_map,
        own,
    )


def _ranks(wanted: Array, ids: Array) -> Array:
    """Where each wanted id stands among the sorted `ids`, or -1."""
    if np.array_equal(wanted, ids):  # A view's ids may repeat, and each row must find itself.
        return np.argsort(np.argsort(wanted, kind="stable"))
    ids = np.sort(ids)
    found = np.searchsorted(ids, wanted).clip(None, len(ids) - 1)
    return np.where(ids[found] == wanted, found, -1)
