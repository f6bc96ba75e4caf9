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
from ...layers.raster.dem import open_terrain
from ...layers.reprojection import nearest_lap
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...layers.vector.source import Setting, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._parameters import OBSERVER_FIELDS, Dem

_ROUNDING_METRES = 0.01


@dataclass(frozen=True)
class ScenePoints:
    """Points in the DEM's CRS, each with a row of the feature it came from."""

    points: Array
    features: Batch
    source: VectorInput | None

    def named(self, chosen: Array) -> str:
        return f"feature {listed(np.unique(self.features.ids[chosen]).tolist())}"


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:20])) + (" and more" if len(items) > 20 else "")


class Scene:
    def __init__(self, dem: Dem, job: Job) -> None:
        self.space = dem.space
        self.terrain = open_terrain(dem.origin, dem.space, dem.band, dem.z_factor, job)
        self._curvature = dem.curvature
        self._job = job

    def map_point(self, place: tuple[float, float], settings: dict[str, Setting]) -> ScenePoints:
        point = np.array([place])
        if any(setting.formula for setting in settings.values()):
            raise InputError(
                "Data-defined settings need a layer of observers. Give plain numbers with a map "
                "point."
            )
        values = {key: np.array([setting.value]) for key, setting in settings.items()}
        return ScenePoints(point, Batch(np.array([1]), wkb.from_points(point), [], values), None)

    def read(
        self,
        source: VectorInput,
        names: list[str],
        settings: dict[str, Setting],
        spacing: float | None,
    ) -> ScenePoints:
        """Lines give a point every `spacing` metres, by default every cell."""
        source.require_kind(
            [Qgis.GeometryType.Point, Qgis.GeometryType.Line],
            "Use Centroids or Polygons to lines first",
        )
        with self._job.stage(0, 0.05):
            batch = source.read(names, settings)
        space = self.space
        spacing = spacing or self._shortest_cell_side()
        points, rows = geometry.spaced_points(batch.geometries, source.space, space, spacing)
        if not len(rows):
            raise InputError(
                f"{source.title} has no feature with a location. Choose another layer."
            )
        if source.kind == Qgis.GeometryType.Line:
            self._job.monitor.info(
                f"{source.title} gives {len(rows):,} points, {spacing:g} m apart."
            )
        return ScenePoints(points, batch[rows], source)

    def _shortest_cell_side(self) -> float:
        middle = np.array([self.terrain.grid.rows // 2])
        return min(float(size[0]) for size in self.terrain.ground.cell_sizes(middle))

    def cells(self, placed: ScenePoints) -> tuple[Array, Array]:
        grid = self.terrain.grid
        # A DEM may count its longitudes from 0 to 360, or lie across the antimeridian.
        middle = grid.transform[0] + grid.columns * grid.transform[1] / 2
        return grid.position(*nearest_lap(placed.points, middle, self.space.world_width).T)

    def observers(self, placed: ScenePoints) -> Observers:
        settings = {
            key: values
            for key, values in placed.features.settings.items()
            if key in OBSERVER_FIELDS
        }
        rows, columns = self.cells(placed)
        self._check_settings(placed, rows, columns)
        return Observers(rows, columns, curvature=self._curvature, **settings)

    def _check_settings(self, placed: ScenePoints, rows: Array, columns: Array) -> None:
        """Warns of settings that are valid, but leave an observer with nothing to see."""
        settings = placed.features.settings
        turn = settings["azimuth_end"] - settings["azimuth_start"]
        cell = self._shortest_cell_side()
        self.report(
            placed,
            settings["max_distance"] < cell,
            f"have a maximum distance under one cell, {cell:.3g} m, and see only their own",
            "It is in metres. For no limit, leave it unset.",
        )
        self.report(
            placed,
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
                placed,
                is_buried,
                "are below the ground",
                f"The first has an elevation of {settings['elevation'][is_buried][0]:g} m, on "
                f"ground at {ground[is_buried][0]:g} m. For a height above the ground, use the "
                "observer height and leave the elevation unset.",
            )

    def report(self, placed: ScenePoints, chosen: Array, problem: str, advice: str) -> None:
        if chosen.any():
            self._job.monitor.warn(
                f"{chosen.sum():,} observer(s) {problem}: {placed.named(chosen)}. {advice}"
            )

    def report_skipped(self, placed: ScenePoints, skipped: Array, what: str) -> None:
        if skipped.any():
            self._job.monitor.warn(f"Skipped {skipped.sum():,} {what}: {placed.named(skipped)}.")

    def report_voids(self, more: str = "") -> None:
        self._job.monitor.warn(f"{voids.WARNING} {more}".strip())

    def report_straying(self, metres: float | None) -> None:
        if metres is not None:
            self._job.monitor.warn(
                f"Sight lines are straight on the DEM's grid. Beyond {metres / 1000:.3g} km they "
                "may stray over a cell from the geodesic. For longer ones, warp the DEM to a local "
                "projection."
            )
