"""Reads what the three visibility tools share: the DEM, and the points on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis

from ...compute import wkb
from ...compute.arrays import Array
from ...compute.viewshed import Observers, voids
from ...compute.viewshed.observers import place
from ...layers.raster.source import open_terrain
from ...layers.reprojection import nearest_lap
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...layers.vector.source import Setting, VectorInput
from ...runtime.errors import InputError
from ..base.run import Run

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
_ROUNDING_METRES = 0.01


@dataclass(frozen=True)
class Spots:
    """Points in the DEM's CRS, each with a row of the feature it came from."""

    points: Array
    features: Batch
    source: VectorInput | None

    def named(self, chosen: Array) -> str:
        return f"feature {listed(np.unique(self.features.ids[chosen]).tolist())}"


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:20])) + (" and more" if len(items) > 20 else "")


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
        space = self.space
        spacing = self._run.optional("OBSERVER_SPACING") or self._shortest_cell_side()
        points, rows = geometry.spaced_points(batch.geometries, source.space, space, spacing)
        if not len(rows):
            raise InputError(
                f"{source.title} has no feature with a location. Choose another layer."
            )
        if source.kind == Qgis.GeometryType.Line:
            self._run.info(f"{source.title} gives {len(rows):,} points, {spacing:g} m apart.")
        return Spots(points, batch[rows], source)

    def _shortest_cell_side(self) -> float:
        middle = np.array([self.terrain.grid.rows // 2])
        return min(float(size[0]) for size in self.terrain.ground.cell_sizes(middle))

    def cells(self, spots: Spots) -> tuple[Array, Array]:
        grid = self.terrain.grid
        # A DEM may count its longitudes from 0 to 360, or lie across the antimeridian.
        middle = grid.transform[0] + grid.columns * grid.transform[1] / 2
        return grid.position(*nearest_lap(spots.points, middle, self.space.world_width).T)

    def observers(self, spots: Spots) -> Observers:
        settings = {
            key: values for key, values in spots.features.settings.items() if key in _SETTINGS
        }
        rows, columns = self.cells(spots)
        self._check_settings(spots, rows, columns)
        return Observers(rows, columns, curvature=self._run.flag("CURVATURE"), **settings)

    def _check_settings(self, spots: Spots, rows: Array, columns: Array) -> None:
        """Warns of settings that are valid, but leave an observer with nothing to see."""
        settings = spots.features.settings
        turn = settings["azimuth_end"] - settings["azimuth_start"]
        cell = self._shortest_cell_side()
        self.report(
            spots,
            settings["max_distance"] < cell,
            f"have a maximum distance under one cell, {cell:.3g} m, and see only their own",
            "It is in metres. For no limit, leave it unset.",
        )
        self.report(
            spots,
            turn == 0,
            "have a sector of 0 degrees",
            "For all directions, give azimuths from 0 to 360.",
        )
        rows, columns, inside = place(rows, columns, self.terrain, snap=True)
        given = inside & ~np.isnan(settings["elevation"])
        ground = np.full(len(rows), np.nan)
        ground[given] = self.terrain.surface_at(rows[given], columns[given])
        if (is_buried := settings["elevation"] < ground - _ROUNDING_METRES).any():
            self.report(
                spots,
                is_buried,
                "are below the ground",
                f"The first has an elevation of {settings['elevation'][is_buried][0]:g} m, on "
                f"ground at {ground[is_buried][0]:g} m. For a height above the ground, use the "
                "observer height and leave the elevation unset.",
            )

    def report(self, spots: Spots, chosen: Array, problem: str, advice: str) -> None:
        if chosen.any():
            self._run.warn(
                f"{chosen.sum():,} observer(s) {problem}: {spots.named(chosen)}. {advice}"
            )

    def report_skipped(self, spots: Spots, skipped: Array, what: str) -> None:
        if skipped.any():
            self._run.warn(f"Skipped {skipped.sum():,} {what}: {spots.named(skipped)}.")

    def report_voids(self, more: str = "") -> None:
        self._run.warn(f"{voids.WARNING} {more}".strip())

    def report_straying(self, metres: float | None) -> None:
        if metres is not None:
            self._run.warn(
                f"Sight lines are straight on the DEM's grid. Beyond {metres / 1000:.3g} km they "
                "may stray "
                "over a cell from the geodesic. For longer ones, warp the DEM to a local "
                "projection."
            )
