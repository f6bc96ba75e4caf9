"""The samples and the mask that the IDW and kriging tools read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from qgis.core import Qgis

from ...compute._arguments.skipped import usable
from ...compute._arrays import Array, Bounds
from ...compute._interpolation.samples import logarithms
from ...compute._point_search import kd_trees
from ...compute.grid import Grid
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.raster.area import bounds_with_mask, read_mask
from ...layers.raster.writer import Band, CellType, RasterLayout
from ...layers.vector import geometry
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._parameters import SampleParameters

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask


class SampleLayer:
    """The usable samples of a layer, in the CRS of `space`, which by default is the layer's own.

    Each vertex is a sample. `values` has a column for each of `names`, with NaN for a gap, and
    `rows` has each sample's row of `batch`. With `keeps_all`, `batch` has all the layer's fields.
    """

    def __init__(
        self,
        given: SampleParameters,
        job: Job,
        space: CoordinateSpace | None = None,
        *,
        keeps_all: bool = False,
    ) -> None:
        source = given.source
        self.given = given
        self._job = job
        self.space = space or source.space
        self.measure = given.measure(self.space)
        named = (source.field(name).name() for name in [given.field, *given.fields] if name)
        fields = list(dict.fromkeys(named))
        self.names = fields or ["Z"]
        self._is_z = not fields
        if not fields and not source.has_z and source.kind != Qgis.GeometryType.Unknown:
            raise InputError(
                f"{source.title} has no Z coordinates. Choose the FIELD that holds the values."
            )
        with job.stage(0, 0.1):
            self.batch = batch = source.read(fields, carried=source.fields if keeps_all else ())

        xyz, rows = geometry.vertices(batch)
        if fields:
            columns = [
                source.numbers(*pair)[rows] for pair in zip(batch.columns, fields, strict=True)
            ]
        else:
            columns = [source.without_codes(xyz[:, 2], "The Z coordinate")]
        values = np.column_stack(columns)
        points = source.points_on(self.space, xyz)
        if not self.measure.metric.is_planar:
            points = self.space.checked(points)
        placed = np.isfinite(self.measure.located(points)[:, 1])
        used = usable("sample", job.monitor, place=placed, value=np.isfinite(values).any(axis=1))
        self._placed = points if placed.all() else points[placed]
        self.points, self.values, self.rows = (
            array if used.all() else array[used] for array in (points, values, rows)
        )
        for name, column in zip(self.names, values[placed].T, strict=True):
            self._check(name, column)
        job.monitor.info(f"Using {len(self.values):,} sample(s).")

    def _check(self, name: str, column: Array) -> None:
        if (gaps := np.count_nonzero(np.isnan(column))) == len(column):
            code = self.given.source.missing_value
            but = "" if code is None else f", other than the missing value {code:g}"
            raise InputError(
                f"{self.given.source.title} has no sample with a location and a number in "
                f"'{name}'{but}. Choose a field that holds numbers."
            )
        if gaps and len(self.names) > 1:
            self._job.monitor.info(f"'{name}' has no value at {gaps:,} of the samples.")
        if self.given.logarithm:
            logarithms(column, f"value(s) of '{name}'")

    def _embedded(self, points: Array) -> Array:
        return self.measure.metric.embed(*self.measure.located(points).T)

    def count_on_samples(self, points: Array) -> int:
        """Count how many of these points, which are in the samples' CRS, lie on a sample."""
        reach = float(self.measure.metric.reach(self.measure.metric.tie))
        tree = kd_trees.without_stacks(self._embedded(self.points), 1, leaf_size=64)
        apart, _ = kd_trees.query(tree, self._embedded(points), 1, reach)
        return int(np.count_nonzero(np.isfinite(apart)))

    @property
    def title(self) -> str:
        return f"{', '.join(self.names)} in {self.given.source.origin.name}"

    def bounds(self, mask: Mask | None) -> Bounds:
        """Return the bounds of the samples and the mask, the short way round the world."""
        return bounds_with_mask(self._placed, self._placed, mask, self.measure.world_width)

    def layout(self, grid: Grid, *, is_double: bool, overshoot: float = 0) -> RasterLayout:
        """Return the layout of a raster of estimates, with a band for each field.

        Its nodata value allows for estimates that pass the values by `overshoot` times their range.
        """
        # A vertical CRS would label the values as heights, which only the samples' Z are.
        has_heights = self._is_z and self.space.crs == self.given.source.space.crs
        low, high = np.nanmin(self.values), np.nanmax(self.values)
        margin = 0 if self.given.logarithm else overshoot * (high - low)
        cell_type = CellType.real(is_double, (low - margin, high + margin))
        crs = self.space.crs if has_heights else self.space.horizontal_crs
        return RasterLayout(grid, crs, cell_type, list(map(Band, self.names)))

    def mask(self) -> Mask | None:
        return read_mask(self.given.mask, self.measure, self._job)
