"""Reads what the three visibility tools share: the DEM, and the points on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis

from ..compute import wkb
from ..compute.arrays import Array
from ..compute.geodesy import Metric
from ..compute.viewshed import Observers
from ..layers import geometry
from ..layers.columns import Batch
from ..layers.raster_input import open_terrain
from ..layers.vector_input import Setting, VectorInput
from ..runtime.errors import InputError
from .run import Run

_SETTINGS = {
    "height": "OBSERVER_HEIGHT",
    "target_height": "TARGET_HEIGHT",
    "elevation": "OBSERVER_ELEVATION",
    "min_distance": "MIN_DISTANCE",
    "max_distance": "MAX_DISTANCE",
    "azimuth_start": "AZIMUTH_START",
    "azimuth_end": "AZIMUTH_END",
    "angle_min": "ANGLE_MIN",
    "angle_max": "ANGLE_MAX",
    "refraction": "REFRACTION",
}


@dataclass(frozen=True)
class Spots:
    """Points in the DEM's CRS, each with a row of the feature it came from."""

    points: Array
    features: Batch
    source: VectorInput | None


class Scene:
    def __init__(self, run: Run) -> None:
        self._run = run
        origin, self.space = run.raster("INPUT")
        self.terrain = open_terrain(
            origin, self.space, run.integer("BAND"), run.optional("Z_FACTOR"), run.job
        )

    def settings(self) -> dict[str, Setting]:
        return {
            key: self._run.setting(name, np.inf if key == "max_distance" else np.nan)
            for key, name in _SETTINGS.items()
        }

    def map_point(self, name: str) -> Spots:
        point = np.array([self._run.point(name, self.space.crs)])
        settings = self.settings()
        if any(setting.formula for setting in settings.values()):
            raise InputError(
                "Data-defined settings need a layer of observers. Give plain numbers with a map "
                "point."
            )
        values = {key: np.array([setting.value]) for key, setting in settings.items()}
        return Spots(point, Batch(np.array([1]), wkb.from_points(point), [], values), None)

    def spots(self, source: VectorInput, names: list[str], settings: dict[str, Setting]) -> Spots:
        source.require_kind(
            [Qgis.GeometryType.Point, Qgis.GeometryType.Line],
            "Use Centroids or Polygons to lines first",
        )
        with self._run.job.stage(0, 0.05):
            batch = source.read(names, settings)
        space, terrain = self.space, self.terrain
        cell = min(
            float(size[0]) for size in terrain.ground.cell_sizes(np.array([terrain.grid.rows // 2]))
        )
        spacing = self._run.optional("OBSERVER_SPACING") or cell
        points, rows = geometry.spaced_points(
            batch.geometries,
            lambda points: space.take_in(points, source.space),
            Metric("geodesic" if space.is_curved else "planar", space.ellipsoid),
            space.frame.to_lonlat if space.is_curved else lambda points: points * space.unit,
            spacing,
        )
        if not len(rows):
            raise InputError(
                f"{source.title} has no feature with a location. Choose another layer."
            )
        if source.kind == Qgis.GeometryType.Line:
            self._run.info(f"{source.title} gives {len(rows):,} points, {spacing:g} m apart.")
        return Spots(points, batch[rows], source)

    def cells(self, spots: Spots) -> tuple[Array, Array]:
        grid, (x, y) = self.terrain.grid, spots.points.T
        if self.space.is_curved and self.space.frame.x_range:
            # A DEM may count its longitudes from 0 to 360, or lie across the antimeridian.
            world = np.ptp(self.space.frame.x_range)
            x = x - world * np.rint(
                (x - grid.transform[0] - grid.columns * grid.transform[1] / 2) / world
            )
        return grid.position(x, y)

    def observers(self, spots: Spots) -> Observers:
        return Observers(
            *self.cells(spots), curvature=self._run.flag("CURVATURE"), **spots.features.settings
        )

    def report_skipped(self, spots: Spots, skipped: Array, what: str) -> None:
        if skipped.any():
            ids = np.unique(spots.features.ids[skipped])
            listed = ", ".join(map(str, ids[:20])) + (" and more" if len(ids) > 20 else "")
            self._run.warn(f"Skipped {skipped.sum():,} {what}: feature {listed}.")

    def report_straying(self, metres: float | None) -> None:
        if metres is not None:
            self._run.warn(
                f"Sight lines are straight on the DEM's grid. Beyond {metres / 1000:.3g} km they "
                "may stray "
                "over a cell from the geodesic. For longer ones, warp the DEM to a local "
                "projection."
            )
