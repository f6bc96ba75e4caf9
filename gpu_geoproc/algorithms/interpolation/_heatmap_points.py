"""The points of a heat map, with their radii and weights."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...compute._arrays import Bounds
from ...compute.grid import Grid
from ...compute.heatmap import Options, layout
from ...compute.heatmap.problem import usable_events
from ...compute.heatmap.radius import suitable_radius
from ...layers.crs.measure import Measure
from ...layers.raster.area import bounds_with_mask
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask


class HeatmapPoints:
    """The usable points of a layer, in the measure's CRS, with radii in the metric's units.

    Each part of a multipoint counts. `radius` is a field's name, a distance, or 0 for one that
    suits the points. `weight` is a field's name, or empty.
    """

    def __init__(
        self, source: VectorInput, measure: Measure, radius: float | str, weight: str, job: Job
    ) -> None:
        source.require_points()
        self._measure = measure
        self._monitor = job.monitor
        space = measure.space
        names = list(dict.fromkeys(n for n in (radius, weight) if n and isinstance(n, str)))
        batch = source.read(names)
        xyz, rows = geometry.vertices(batch)
        columns = {
            n: source.required_numbers(c, n)[rows]
            for n, c in zip(names, batch.columns, strict=True)
        }
        radii = columns[radius] if isinstance(radius, str) else np.full(len(rows), radius)
        weights = columns[weight] if weight else np.ones(len(rows))
        points = source.points_on(space, xyz)
        if not measure.metric.is_planar:
            points = space.checked(points)

        located = measure.located(points)
        is_placed = np.isfinite(located[:, 1])
        self._located = located[is_placed]
        if radius == 0:
            radii = np.full(len(rows), self._suitable_radius)
            job.monitor.info(f"The radius is {self._suitable_radius:,.4g} {measure.unit_name}.")

        is_used = usable_events(is_placed, radii, weights, job.monitor)
        if not is_used.any():
            raise InputError(
                f"{source.title} has no point with a location, a radius above 0 and a weight. "
                "Check the radius, the fields, and the layer's filter or selection."
            )
        self.points, radii, self.weights = (
            array if is_used.all() else array[is_used] for array in (points, radii, weights)
        )
        measure.check_units("Radius", float(radii.max()))
        self.radii = radii * measure.factor
        job.monitor.info(f"Using {len(self.points):,} point(s).")

    @cached_property
    def _suitable_radius(self) -> float:
        """The radius that suits the points, in the user's units."""
        return suitable_radius(self._located, self._measure.metric) / self._measure.factor

    def refined(self, grid: Grid, options: Options) -> Grid:
        """Return the default grid, with finer cells if the narrowest kernel could miss them."""
        least = float(self.radii.min())
        return layout.refined_for_radius(grid, least, options, lambda: self._suitable_radius)

    def bounds(self, mask: Mask | None, options: Options) -> Bounds:
        """Return the bounds of the mask and of all that the widest kernel could reach."""
        radius = float(self.radii.max())
        is_geographic = self._measure.space.is_geographic
        box = np.array(
            [layout.reached_bounds(self.points, radius, options, is_geographic, self._monitor)]
        )
        return bounds_with_mask(box[:, :2], box[:, 2:], mask, self._measure.world_width)
