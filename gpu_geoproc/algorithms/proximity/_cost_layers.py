"""Reads the layers of a cost distance onto the output's map, and writes its results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arrays import Array, Bounds, slices
from ...compute._edge_search.paths import Paths, as_multilines
from ...compute._geometry.inner_points import inner_points
from ...compute._raster.resampling import NearestResampler
from ...compute.cost.surface import CostField
from ...compute.grid import Grid, Window
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.crs.reprojection import bounds_on, paths_on
from ...layers.crs.units import AUTOMATIC, METRES
from ...layers.origin import RasterOrigin
from ...layers.raster.area import bounds_with_mask, read_mask
from ...layers.raster.ground import mapping_onto
from ...layers.raster.source import RasterSource
from ...layers.raster.writer import RasterWriter
from ...layers.vector.batch import Batch
from ...layers.vector.columns import REAL, TEXT, field_with_unit, nullable, unique_fields
from ...layers.vector.destination import Destination
from ...layers.vector.shapes import in_id_order, sample_of
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job

_MARGIN = 0.2  # Without a cost raster, paths get this share of room round all the layers.
_CELLS_AT_ONCE = 1 << 20
_BYTES_PER_STEP = 200


@dataclass(frozen=True)
class CostInputs:
    """The opened layers of a cost distance. `field` labels the sources."""

    sources: VectorInput
    field: str
    raster: tuple[RasterOrigin, CoordinateSpace] | None
    band: int
    barriers: VectorInput | None
    targets: VectorInput | None
    mask: VectorInput | None


class CostLayers:
    """The layers of a run, on the map `space`: by default the cost raster's, or the sources'."""

    def __init__(self, given: CostInputs, space: CoordinateSpace | None, job: Job) -> None:
        self._job, source, field = job, given.sources, given.field
        self._raster: tuple[RasterSource, CoordinateSpace] | None = None
        self.own_grid: Grid | None = None
        self.cell: float | None = None
        if given.raster:
            origin, own = given.raster
            self._raster = RasterSource(origin, given.band, job), own
            self.own_grid, space = self._raster[0].grid, space or own
            if space.crs == own.crs:
                self.cell = float(np.hypot(*self.own_grid.transform[1::3]))
        self.space = space or source.space
        measure = Measure(self.space, AUTOMATIC, METRES, job.monitor, ())
        self._mask = read_mask(given.mask, measure, job)

        batch = source.read([field] if field else [])
        batch = batch[in_id_order(batch)]
        self.sources = self._paths(source, batch)
        source.missing_value = NO_CODE  # A label is copied, and 9999 is as good as any.
        labels = source.required_numbers(batch.columns[0], field) if field else batch.ids
        self.labels = np.append(labels, np.nan)
        """Each source's number in the allocation, and then NaN for the source -1."""
        self.label_name = field or "feature id"
        self.barriers: Paths | None = None
        if barriers := given.barriers:
            batches = list(barriers.batches())
            if sum(map(len, batches)):
                self.barriers = self._paths(barriers, Batch.join(batches))
        self._targets: tuple[VectorInput, Batch, Array] | None = None
        if targets := given.targets:
            batch = targets.read(carried=targets.fields)
            points = targets.points_on(self.space, inner_points(batch.geometries))
            self._targets = targets, batch, points
        self.cost_field = "cost"

    def _paths(self, source: VectorInput, batch: Batch) -> Paths:
        paths = Paths.of(batch.geometries).finite()
        if source.space.crs == self.space.crs or not len(paths.sizes):
            return paths
        source.check_crs_for(self.space, sample_of(batch.geometries))
        curves = paths_on(self.space, paths.curves, source.space)
        kept, sizes = np.unique(curves.owners, return_counts=True)
        return Paths(
            curves.points, sizes, paths.rows[kept], paths.roles[kept], paths.count
        ).finite()

    def bounds(self, limit: float | None) -> Bounds:
        """Return the default extent: the cost raster's, or room round all the layers."""
        if self._raster:
            raster, own = self._raster
            return bounds_on(self.space, raster.grid.bounds, own)
        points = [self.sources.points, *([self._targets[2]] if self._targets else [])]
        if limit is None and self.barriers:
            points.append(self.barriers.points)
        known = np.vstack(points)
        if not len(known := known[np.isfinite(known).all(axis=1)]):
            raise InputError("No source has a place in the output's CRS. Check both CRSs.")
        west, south, east, north = bounds_with_mask(
            known, known, self._mask, self.space.world_width
        )
        room = np.full(2, _MARGIN * max(east - west, north - south))
        if limit is not None:
            room[:] = 1.02 * limit / self.space.unit
            if self.space.is_curved:
                poleward = max(abs(south), abs(north)) + room[1]
                latitude = self.space.frame.to_lonlat(
                    self.space.within_poles(np.array([[0, poleward]]))
                )[0, 1]
                room[: 1 if self.space.is_geographic else 2] /= max(
                    np.cos(np.radians(latitude)), 0.01
                )
        if lap := self.space.world_width:
            room[0] = min(room[0], (lap - (east - west)) / 2)
        corners = np.array([[west, south], [east, north]]) + np.outer([-1, 1], room)
        west, south, east, north = self.space.within_poles(corners).ravel().tolist()
        return west, south, east, north

    def reader(self, grid: Grid) -> Callable[[Window], Array]:
        """Return a function that reads the costs of a window of the output's grid."""
        if not self._raster:
            return lambda window: np.ones(window.shape, np.float32)
        raster, own = self._raster
        to_raster = mapping_onto(raster.grid, own, grid, self.space)
        if to_raster is None and grid == raster.grid:
            return raster.read
        return NearestResampler(grid, raster.grid, raster.read, 4 * _CELLS_AT_ONCE, to_raster)

    def write(self, file: RasterWriter, grid: Grid, values: Callable[[Window], Array]) -> None:
        """Write a raster. The mask hides cells, and paths still cross them."""
        for window in grid.window.tiles(256, _CELLS_AT_ONCE // 256):
            self._job.progress(window.top / grid.rows)
            tile = values(window)
            if self._mask:
                self._mask.blank(grid, window, tile)
            file.write(window, tile)

    def write_paths(self, destination: Destination, field: CostField, grid: Grid) -> None:
        if not self._targets:
            return
        targets, batch, points = self._targets
        added = QgsField("source", REAL), QgsField("cost", REAL), field_with_unit("length", "m")
        fields = unique_fields(*targets.fields, *added, QgsField("reason", TEXT))
        self.cost_field = fields[len(targets.fields) + 1].name()
        schema = replace(
            targets.schema_with(fields, Qgis.WkbType.MultiLineString), crs=self.space.crs
        )
        with destination.open(schema, len(batch)) as write:
            at_once = self._job.memory / 4 / _BYTES_PER_STEP / sum(grid.shape)
            for rows in slices(len(batch), at_once):
                paths, sources, costs, metres = field.paths(points[rows])
                reasons = nullable(field.reasons(points[rows]), sources >= 0)
                numbers = map(nullable, (self.labels[sources], costs, metres))
                lines = as_multilines(paths)[np.flatnonzero(sources >= 0)].spread(sources >= 0)
                write(lines, [*batch[rows].carried, *numbers, reasons])
