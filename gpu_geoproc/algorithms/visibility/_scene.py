"""Reads what the visibility tools share: the terrain, and the points on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis

from ...compute import wkb
from ...compute._arrays import Array, paired
from ...compute._visibility.core.observers import settings_of
from ...compute._visibility.core.placed import OffTerrainError, PlacedObservers
from ...compute._visibility.terrain.screens import MaskCount
from ...compute.grid import Window
from ...compute.viewshed import Observers, relocated
from ...layers.raster.ground import positions_on
from ...layers.raster.writer import Band, CellType, RasterLayout
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...layers.vector.shapes import sample_of
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts, features_named
from ._ground import area_of, report_terrain, screened_terrain
from ._parameters import OBSERVER_FIELDS, Dem

_ROUNDING_METRES = 0.01
_OBSERVERS_PER_MB = 1000
_IN_SCREENS = {
    "observer": ("eye", "see little"),
    "transmitter": ("antenna", "reach little"),
    "structure": ("tip", "be seen from nowhere"),
}


@dataclass(frozen=True)
class ScenePoints:
    """Points in the DEM's CRS, each with a row of the feature it came from."""

    points: Array
    features: Batch
    source: VectorInput | None

    def __getitem__(self, rows: Array) -> ScenePoints:
        return ScenePoints(self.points[rows], self.features[rows], self.source)

    @property
    def labels(self) -> Array:
        """The one column that was read, or else the feature ids."""
        return (self.features.columns or [self.features.ids])[0]

    @property
    def names(self) -> list[str]:
        """The labels as text, with the feature's id where one is empty or is another's too."""
        pairs = list(zip(as_texts(self.labels), self.features.ids.tolist(), strict=True))
        uses = Counter(text for text, _ in set(pairs))
        # The points of a line share one string.
        names = {
            (t, n): t if t and uses[t] == 1 else f"{t} (feature {n})".strip() for t, n in set(pairs)
        }
        return [names[pair] for pair in pairs]

    def named(self, chosen: Array) -> str:
        return features_named(self.features.ids[chosen])

    @contextmanager
    def naming_unplaced(self) -> Iterator[None]:
        """Name the features in a refusal of the last points that were placed, which are these."""
        try:
            yield
        except OffTerrainError as error:
            named = self.named(error.chosen[-len(self.points) :])
            raise InputError(f"{error.problem}: {named}. {error.advice}") from None


class Scene:
    def __init__(self, dem: Dem, job: Job) -> None:
        self.space, self.curvature = dem.space, dem.curvature
        self.terrain = screened_terrain(dem, job)
        self.area = area_of(dem, self.terrain, job)
        self._record, self._job = dem.record, job

    def layout(self, window: Window, cell_type: CellType, *bands: Band) -> RasterLayout:
        """For a raster of these cells, which takes tiles by their place on the DEM."""
        grid, crs = self.terrain.grid.crop(window), self.space.horizontal_crs
        return RasterLayout(grid, crs, cell_type, bands, self._record(), (window.top, window.left))

    def require_plain(self, settings: dict[str, DataDefinedNumber], advice: str) -> None:
        if any(setting.formula for setting in settings.values()):
            raise InputError(f"Data-defined settings need a layer of observers. {advice}.")

    def map_points(self, points: Array, settings: dict[str, DataDefinedNumber]) -> ScenePoints:
        self.require_plain(settings, "Give plain numbers with a map point")
        values = {key: np.full(len(points), setting.value) for key, setting in settings.items()}
        features = Batch(np.arange(len(points)) + 1, wkb.from_points(points), [], values)
        return ScenePoints(points, features, None)

    def read(
        self,
        source: VectorInput,
        names: list[str],
        settings: dict[str, DataDefinedNumber],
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
        if space.crs != source.space.crs:
            source.check_crs_for(space, sample_of(batch.geometries))
        spacing = spacing or min(self._cell_sides())
        most = self._job.memory * _OBSERVERS_PER_MB >> 20
        points, rows = geometry.spaced_points(batch.geometries, source.space, space, spacing, most)
        if not len(rows):
            raise InputError(
                f"{source.title} has no feature with a location. If it was made from a table, "
                "check the coordinates' fields and decimal mark."
            )
        if source.kind == Qgis.GeometryType.Line:
            self._job.monitor.info(
                f"{source.title} gives {len(rows):,} points, {spacing:g} m apart."
            )
        # A line's geometry would be copied for each of its points.
        features = batch.with_geometries(wkb.Wkb.from_bytes([None] * len(batch)))
        return ScenePoints(points, features[rows], source)

    def _cell_sides(self) -> list[float]:
        middle = np.array([self.terrain.grid.rows // 2])
        return [float(size[0]) for size in self.terrain.ground.cell_sizes(middle)]

    def cells(self, placed: ScenePoints) -> tuple[Array, Array]:
        return positions_on(self.terrain.grid, self.space, placed.points)

    def within_area(self, placed: ScenePoints) -> ScenePoints:
        if not self.area:
            return placed
        rows, columns, inside = self.terrain.grid.placed(*self.cells(placed))
        inside &= self.area.contains(rows.astype(np.int64), columns.astype(np.int64))
        if not inside.any():
            raise InputError("No observer stands in the study area. Check its place and its CRS.")
        self.report_skipped(placed, ~inside, "observer(s) outside the study area")
        return placed[inside]

    def relocated(self, placed: ScenePoints, distances: Array) -> ScenePoints:
        """Each on the highest cell within its distance."""
        if (is_negative := distances < 0).any():
            raise InputError(
                f"The distance to relocate is below 0 in {placed.named(is_negative)}. Give metres."
            )
        if not (distances > 0).any():
            return placed
        cells, terrain = self.cells(placed), self.terrain
        with self._job.stage(0.05, 0.05):
            moved = relocated(terrain, Observers(*cells), distances, job=self._job)
            again = relocated(terrain, moved, 1.5 * max(self._cell_sides()), job=self._job)
        rows, columns = np.asarray(moved.row), np.asarray(moved.column)
        has_moved = np.hypot(rows - cells[0], columns - cells[1]) > 0
        self._job.monitor.info(f"Moved {has_moved.sum():,} observer(s) to higher ground.")
        self.report(
            placed,
            (distances > 0) & (np.hypot(rows - again.row, columns - again.column) > 0),
            "are still on a slope, beside a higher cell",
            "To reach a summit, give a longer distance to relocate.",
        )
        centres = paired(*terrain.grid.centres(rows, columns))
        return replace(placed, points=np.where(has_moved[:, None], centres, placed.points))

    def observers(self, placed: ScenePoints, *, are_checked: bool = True) -> Observers:
        settings = {
            key: values
            for key, values in placed.features.settings.items()
            if key in OBSERVER_FIELDS
        }
        observers = Observers(*self.cells(placed), curvature=self.curvature, **settings)
        if are_checked:
            self._check_settings(placed, settings_of(observers))
        return observers

    def check_radius(self, metres: float) -> None:
        if metres < (cell := min(self._cell_sides())):
            self._job.monitor.warn(
                f"The maximum distance is under one cell, {cell:.3g} m. It is in metres. For no "
                "limit, leave it unset."
            )

    def watch_masking(self, metres: float) -> None:
        """For targets of this height. It must come before `terrain` is used."""
        if self.terrain.masks:
            self.terrain = replace(self.terrain, screens=(*self.terrain.screens, MaskCount(metres)))

    def _check_settings(self, placed: ScenePoints, settings: dict[str, Array]) -> None:
        """Warns of settings that are valid, but leave an observer with nothing to see."""
        turn = settings["azimuth_end"] - settings["azimuth_start"]
        cell = min(self._cell_sides())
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
        rows, columns, inside = self.terrain.grid.placed(settings["row"], settings["column"])
        given = inside & ~np.isnan(settings["elevation"])
        ground = np.full(len(rows), np.nan)
        ground[given] = self.terrain.surface_at(rows[given], columns[given])
        heights = np.where(given, settings["elevation"] - ground, settings["height"])
        self.report_eyes_in_screens(placed, heights)
        if (is_buried := settings["elevation"] < ground - _ROUNDING_METRES).any():
            self.report(
                placed,
                is_buried,
                "are below the ground",
                f"The first has an elevation of {settings['elevation'][is_buried][0]:g} m, on "
                f"ground at {ground[is_buried][0]:g} m. For a height above the ground, use the "
                "observer height and leave the elevation unset.",
            )

    def report_eyes_in_screens(
        self, placed: ScenePoints, heights: Array, noun: str = "observer"
    ) -> None:
        rows, columns, inside = self.terrain.grid.placed(*self.cells(placed))
        depths = np.zeros(len(rows))
        cells = rows[inside].astype(np.int64), columns[inside].astype(np.int64)
        depths[inside] = self.terrain.screen_heights(*cells)
        if (is_inside := depths > np.maximum(heights, 0) + _ROUNDING_METRES).any():
            part, fate = _IN_SCREENS[noun]
            self._job.monitor.warn(
                f"{is_inside.sum():,} {noun}(s) have their {part} inside an obstacle or under the "
                f"surface model, and may {fate}: {placed.named(is_inside)}. Their height is "
                "above the ground, so for one on a roof add the building's."
            )

    def report(self, placed: ScenePoints, chosen: Array, problem: str, advice: str) -> None:
        if chosen.any():
            self._job.monitor.warn(
                f"{chosen.sum():,} observer(s) {problem}: {placed.named(chosen)}. {advice}"
            )

    def report_skipped(self, placed: ScenePoints, skipped: Array, what: str) -> None:
        if skipped.any():
            self._job.monitor.warn(f"Skipped {skipped.sum():,} {what}: {placed.named(skipped)}.")

    def report_placing(self, placed: ScenePoints, found: PlacedObservers) -> None:
        some = f"{found.NOUN}(s)"
        self.report_skipped(placed, found.outside, f"{some} outside the DEM")
        self.report_skipped(placed, found.on_void, f"{some} on cells without data")
        if not self.area and (is_cut := found.reaches_past_edge()).any():
            self._job.monitor.warn(
                f"{is_cut.sum():,} {some} have a range that leaves the DEM: "
                f"{placed.named(is_cut)}. What lies beyond its edge is not analysed."
            )
        self.report_straying(found.straight_range())
        self._job.monitor.info(f"Using {found.usable.sum():,} {some}.")

    def report_terrain(self) -> None:
        report_terrain(self.terrain, self._job)

    def report_empty(self) -> None:
        if self.area or self.terrain.masks:
            self._job.monitor.warn(
                "No cell of the result has a value. Check that the study area is in range, and "
                "that screens do not cover all of it."
            )

    def report_straying(self, metres: float | None) -> None:
        if metres is not None:
            self._job.monitor.warn(
                f"Sight lines are straight on the DEM's grid. Beyond {metres / 1000:.3g} km they "
                "may stray over a cell from the geodesic. For longer ones, warp the DEM to a local "
                "projection."
            )
