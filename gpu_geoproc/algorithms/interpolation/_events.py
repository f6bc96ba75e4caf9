"""Reads the points of a heat map, with their radii and weights."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...compute.arrays import Array, bounds_of, paired
from ...compute.geodesy.cpu import Geodesics
from ...compute.grid import Grid, round_size
from ...compute.heatmap.radius import CELLS_IN_RADIUS, suitable_radius
from ...compute.raster.targets import cell_length
from ...layers.measure import Measure
from ...layers.raster.area import bounds_with_mask
from ...layers.reprojection import Bounds
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask

_MOST_DEFAULT_CELLS = 100_000_000


class Events:
    """On the measure's map, with radii in the metric's units. Each part of a multipoint counts."""

    def __init__(
        self, source: VectorInput, measure: Measure, radius: float | str, weight: str, job: Job
    ) -> None:
        """`radius` is a field, a distance, or 0 for one that suits. `weight` may be empty."""
        source.require_points()
        self._measure, self._monitor, space = measure, job.monitor, measure.space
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
        self._located = located[is_placed := np.isfinite(located[:, 1])]
        if radius == 0:
            radii = np.full(len(rows), self._suitable_radius)
            job.monitor.info(f"The radius is {self._suitable_radius:,.4g} {measure.unit_name}.")

        is_used = np.ones(len(rows), bool)
        for is_sound, reason in (
            (is_placed, "no place in the output's CRS"),
            (radii > 0, "no radius above 0"),
            (~np.isnan(weights), "no weight"),
        ):
            if skipped := np.count_nonzero(is_used & ~is_sound):
                job.monitor.warn(f"Skipped {skipped:,} point(s) that have {reason}.")
            is_used &= is_sound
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
        """In the user's units."""
        return suitable_radius(self._located, self._measure.metric) / self._measure.factor

    def resolving(self, grid: Grid) -> Grid:
        """Return the grid of the default size, with finer cells if a kernel could miss them."""
        measure, least = self._measure, float(self.radii.min())
        cells_in_radius = least / cell_length(grid, measure.metric, measure.frame)
        cell = round_size(grid.transform[1] * np.fmin(cells_in_radius / CELLS_IN_RADIUS, 1))
        finer = Grid.covering(grid.bounds, cell)
        if finer.window.cells > _MOST_DEFAULT_CELLS:
            raise InputError(
                f"To show a radius of {least / measure.factor:,.4g} {measure.unit_name} over this "
                f"extent takes {finer.window.cells:,} cells. A RADIUS of "
                f"{self._suitable_radius:,.10g} suits these points. Or give a smaller EXTENT, or a "
                f"PIXEL_SIZE of {cell:g} to have all those cells."
            )
        return finer if cell < grid.transform[1] else grid

    def check_cell(self, cell: float) -> None:
        if count := np.count_nonzero(self.radii < cell):
            self._monitor.warn(
                f"The cells, about {cell / self._measure.factor:,.4g} {self._measure.unit_name} "
                f"wide, are larger than the radius of {count:,} point(s), which may then reach no "
                "cell's centre. Raise the radius, or lower the pixel size."
            )

    def bounds(self, mask: Mask | None) -> Bounds:
        """Of the mask, and of all that the widest kernel could reach."""
        radius, width = float(self.radii.max()), self._measure.world_width
        held = bounds_with_mask(self.points, self.points, None, width)
        box = np.array(
            [
                np.add(held, radius * np.array([-1, -1, 1, 1]))
                if self._measure.metric.is_planar
                else self._grown(held, radius)
            ]
        )
        return bounds_with_mask(box[:, :2], box[:, 2:], mask, width)

    def _grown(self, bounds: Bounds, radius: float) -> Array:
        """Circles are drawn round the box's corners and the middles of its sides."""
        measure, space = self._measure, self._measure.space
        west, south, east, north = bounds
        rim = paired(np.linspace(west, east, 3)[None], np.linspace(south, north, 3)[:, None])
        lon, lat = measure.frame.to_lonlat(rim).T[..., None]
        around = Geodesics(measure.metric.surface).direct(
            lon, lat, np.arange(0.0, 360, 2), np.array(radius)
        )
        moves = (
            measure.frame.from_lonlat(paired(*around[:2])).reshape(len(rim), -1, 2) - rim[:, None]
        )
        if width := space.world_width:
            moves[..., 0] = (moves[..., 0] + width / 2) % width - width / 2
        reached = (rim[:, None] + 1.001 * moves).reshape(-1, 2)
        reached = np.vstack([rim, reached[np.isfinite(reached).all(axis=1)]])
        grown = np.array(bounds_of(reached))
        if space.is_geographic:
            for side, pole in ((1, -1), (3, 1)):
                to_pole = measure.metric.distance(lon, lat, lon, np.full(lat.shape, 90.0 * pole))
                if to_pole.min() <= radius or abs(grown[side]) > width / 4:
                    grown[[0, side, 2]] = -width / 2, pole * width / 4, width / 2
        elif width and grown[1] < width / 2 and grown[3] > -width / 2:
            # Mercator has no end towards the poles.
            if np.abs(grown[[1, 3]]).max() > width / 2:
                self._monitor.warn("The map ends at 85° of latitude. For more, give an extent.")
            grown[[1, 3]] = grown[[1, 3]].clip(-width / 2, width / 2)
        if width and grown[2] - grown[0] > width:
            grown[[0, 2]] = -width / 2, width / 2
        return grown
