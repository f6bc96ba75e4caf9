"""Reads the two layers of a distance matrix, and converts between their CRSs and the metric's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qgis.core import QgsField

from ...compute._arguments.skipped import usable
from ...compute._arrays import Array
from ...compute._edge_search.matches import InputBatch, Matches, ProximitySearch
from ...compute.distance.table import LocatedPoints
from ...layers.crs.measure import Measure
from ...layers.vector.batch import Batch
from ...layers.vector.shapes import TargetLayer, in_id_order, ranks_among
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._layer_search import LayerSearch, LinkEnds, MapPositions


@dataclass(frozen=True)
class MatrixLayer:
    """All the features of the input or the target layer."""

    source: VectorInput
    label_field: QgsField
    batch: Batch
    xyz: Array
    """The points in the layer's own CRS, with NaN where a feature is not a single point."""
    has_only_points: bool

    @classmethod
    def read(cls, source: VectorInput, field: str) -> MatrixLayer:
        label_field = source.field(field)
        batch = source.read([field] if field else [])
        xyz, is_other = batch.geometries.points()
        xyz[~np.isfinite(xyz[:, 0] + xyz[:, 1])] = np.nan
        return cls(source, label_field, batch, xyz, not is_other.any())

    @property
    def labels(self) -> Array:
        """The values of the ID field, or the feature ids if none was chosen."""
        return self.batch.columns[0] if self.batch.columns else self.batch.ids


@dataclass(frozen=True)
class MatrixLayers:
    """Both layers, as the `LayerPair` that `distance_table` takes."""

    inputs: MatrixLayer
    targets: MatrixLayer
    measure: Measure
    job: Job

    @property
    def has_only_points(self) -> bool:
        return self.inputs.has_only_points and self.targets.has_only_points

    def as_points(self) -> tuple[LocatedPoints, LocatedPoints, Array | None]:
        inputs, targets, monitor = self.inputs, self.targets, self.job.monitor
        targets_on_map = self._target_points_on_map
        starts = self.measure.located(inputs.xyz[:, :2])
        ends = self.measure.located(targets_on_map)
        rows = np.flatnonzero(usable("input", monitor, place=np.isfinite(starts[:, 1])))
        placed = np.flatnonzero(usable("target", monitor, place=np.isfinite(ends[:, 1])))
        if not len(placed):
            raise InputError(
                f"{targets.source.title} has no point with a place in the input's CRS. Check both "
                "CRSs."
            )
        by_id = placed[np.argsort(targets.batch.ids[placed], kind="stable")]
        own = None
        if target_ids_of := inputs.source.keys.ids_in(targets.source.keys):
            own = ranks_among(target_ids_of(inputs.batch.ids[rows]), targets.batch.ids[placed])
        return LocatedPoints(starts[rows], rows), LocatedPoints(ends[by_id], by_id), own

    def as_shapes(self) -> tuple[InputBatch, ProximitySearch, Array]:
        targets = self.targets
        layer = TargetLayer(targets.source, targets.batch, self.measure, self.job.monitor)
        layer_search = LayerSearch(self.inputs.source, layer, self.measure, self.job)
        inputs = layer_search.input_batch(self.inputs.batch, None)
        return inputs, layer_search.search, in_id_order(targets.batch)

    def link_ends(self, input_rows: Array, target_rows: Array, matches: Matches) -> LinkEnds:
        """Return the ends of the links on the inputs' map, given each pair's row of both layers."""
        if self.has_only_points:  # Points keep their exact coordinates, without a round trip.
            return LinkEnds(
                self.inputs.xyz[input_rows, :2], self._target_points_on_map[target_rows]
            )
        inputs, targets = self._positions
        return LinkEnds(
            inputs.on_map(input_rows, matches.starts), targets.on_map(target_rows, matches.ends)
        )

    @cached_property
    def _target_points_on_map(self) -> Array:
        return self.targets.source.points_on(self.measure.space, self.targets.xyz)

    @cached_property
    def _positions(self) -> tuple[MapPositions, MapPositions]:
        is_on_other_map = self.targets.source.space.crs != self.measure.space.crs
        return (
            MapPositions(self.inputs.batch.geometries, self.measure),
            MapPositions(self.targets.batch.geometries, self.measure, is_on_other_map),
        )
