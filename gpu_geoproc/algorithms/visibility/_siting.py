"""Reads a siting's demand and candidates, and writes what it chose."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import viewshed as sight
from ...compute._arrays import Array, paired
from ...compute._visibility.core.bitmaps import Bitmaps
from ...compute._visibility.core.observers import picked, range_of
from ...compute._visibility.core.pieces import cells_in_range
from ...compute._visibility.radio.plan import check_range
from ...compute._visibility.radio.service import RadioService
from ...compute._visibility.siting import store
from ...compute._visibility.siting.demand import PlacedDemand, require_room
from ...compute._visibility.siting.shortlist import likely_eyes
from ...compute._visibility.terrain.area import area_on
from ...compute.grid import Window
from ...layers.destinations.target import TargetFile
from ...layers.raster.study_area import polygon_area
from ...layers.raster.writer import Band, CellType, open_raster
from ...layers.vector.columns import INTEGER, measured
from ...layers.vector.destination import Destination
from ...layers.vector.shapes import in_id_order
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._point_layers import write_points
from ._scene import Scene, ScenePoints

_CELL_FIELDS = {"x": "", "y": "", "elevation": "m", "height": "m"}
_RAYS = 16
_SHORTLISTED = 1024
_SHORTLISTED_FOR_EACH_SITE = 4


class Study:
    """The demand is `points`, or else the ground of `area`."""

    def __init__(self, scene: Scene, demand: VectorInput | None, field: str, job: Job) -> None:
        self._scene, self._job = scene, job
        self.area = scene.area
        self.points: sight.DemandPoints | None = None
        self._placed: ScenePoints | None = None
        self._weighted = bool(field)
        if demand and demand.kind != Qgis.GeometryType.Polygon:
            demand.require_kind([Qgis.GeometryType.Point], "Use Points along geometry first")
            self._read_points(demand, field)
        elif field:
            raise InputError(
                "A weight field needs demand points, since polygons count by their area. Use "
                "Centroids first, or leave the field unset."
            )
        elif demand:
            with job.stage(0, 0):
                polygons = polygon_area(demand, scene.terrain.grid, scene.space, job)
            self.area = polygons & self.area if self.area else polygons

    def _read_points(self, demand: VectorInput, field: str) -> None:
        self._placed = placed = self._scene.read(demand, [field] * bool(field), {}, None)
        weights = demand.required_numbers(placed.labels, field) if field else 1.0
        # The points of one feature share its weight.
        _, features, counts = np.unique(
            placed.features.ids, return_inverse=True, return_counts=True
        )
        weights = weights / counts[features]
        if (is_negative := weights < 0).any():
            raise InputError(
                f"The weight is below 0 in {placed.named(is_negative)}. Give 0 or more."
            )
        self._scene.report_skipped(placed, np.isnan(weights), "demand point(s) without a weight")
        self.points = sight.DemandPoints(*self._scene.cells(placed), np.nan_to_num(weights))

    def like_existing(
        self,
        settings: dict[str, DataDefinedNumber],
        existing: ScenePoints,
        candidates: VectorInput | None,
    ) -> dict[str, DataDefinedNumber]:
        """The candidates' settings. For fields that only the existing observers have, they take
        those observers' median, and send all round.
        """
        plain = {}
        for key, setting in settings.items():
            if not setting.formula or (candidates and candidates.has_fields_of(setting)):
                continue
            values = np.sort(existing.features.settings[key])
            middle = values[(np.count_nonzero(~np.isnan(values)) - 1) // 2]
            value = {"azimuth": np.nan, "beamwidth": 360}.get(key, middle)
            plain[key] = replace(setting, value=float(value), formula=None)
        if plain:
            taken = (f"{s.title} {s.value:g}".replace("nan", "unset") for s in plain.values())
            self._job.monitor.info(
                f"The candidates lack some fields, and are like the existing observers: "
                f"{'; '.join(taken)}."
            )
        return settings | plain

    def read_candidates(
        self, source: VectorInput, settings: dict[str, DataDefinedNumber], spacing: float | None
    ) -> ScenePoints:
        """In the order of their ids, since the first wins a tie."""
        placed = self._scene.read(source, source.fields.names(), settings, spacing)
        return placed[in_id_order(placed.features)]

    def shortlist(
        self,
        settings: dict[str, DataDefinedNumber],
        count: int | None,
        by_signal: bool,
        on_top: bool,
    ) -> ScenePoints:
        scene, values = self._scene, {key: setting.value for key, setting in settings.items()}
        scene.require_plain(settings, "Give candidates, or plain numbers")
        scene.check_radius(values["max_distance"])
        demand = self._demand_window(values["target_height"])
        heights = values["height"], values["target_height"]
        options = sight.IndexOptions(
            _RAYS, values["max_distance"], *heights, values["refraction"], scene.curvature
        )
        least = max(_SHORTLISTED, _SHORTLISTED_FOR_EACH_SITE * (count or 0))
        area = self._within_reach(options.max_distance)
        viewpoints, each = likely_eyes(scene.terrain, options.max_distance, least, area)
        if by_signal and len(viewpoints):
            check_range(viewpoints)
        words = each * Bitmaps.of_ranges(viewpoints, demand).size
        store.require_room(words, self._job.memory * store.SHARE_OF_BUDGET)
        cells = sight.shortlist(
            scene.terrain, options, least, target_on_top=on_top, area=area, job=self._job
        )
        self._job.monitor.info(f"The shortlist has {len(cells[0]):,} cells.")
        return scene.map_points(paired(*scene.terrain.grid.centres(*cells)), settings)

    def _demand_window(self, target_height: float) -> Window:
        """Refuse now a demand that the search would refuse after the shortlist, which is slow."""
        terrain = self._scene.terrain
        area = area_on(terrain.grid, self.area)
        if self.points:
            return PlacedDemand(terrain, self.points, area, target_height, self._job).demand.window
        require_room(area.window, self._job)
        return area.window

    def _within_reach(self, reach: float) -> sight.StudyArea:
        """The part of the study area that may see the demand."""
        terrain = self._scene.terrain
        whole = area_on(terrain.grid, self._scene.area)
        window = self.area.window if self.area else whole.window
        if self._placed:
            rows, columns = self._scene.cells(self._placed)
            if (inside := whole.window.holds(rows + 0.5, columns + 0.5)).any():
                window = Window.around(rows[inside], columns[inside])
        sizes = terrain.ground.cell_sizes(np.arange(terrain.grid.rows))
        across, down = (int(min(reach / max(size.min(), 1e-3), 2**31)) for size in sizes)
        return replace(whole, window=window.grown(down, across) & whole.window)

    def amount(self, demand: float) -> str:
        if not self.points:
            return f"{demand / 1e6:,.6g} km²"
        return f"a weight of {demand:,.10g}" if self._weighted else f"{demand:,.10g} feature(s)"

    def report(self, search: sight.Search, sites: sight.Sites, verb: str) -> None:
        scene, placed, warn = self._scene, self._placed, self._job.monitor.warn
        if placed and search.points:
            what = "demand point(s) off the DEM's data or outside the study area"
            scene.report_skipped(placed, ~search.points.usable, what)
            if (masked := search.points.masked).any():
                warn(
                    f"{masked.sum():,} demand point(s) lie under a screen that rises above the "
                    f"target, and cannot be seen: {placed.named(masked)}. Raise the target height, "
                    "or set TARGET_ON_TOP."
                )
        if sites.out_of_sight:
            named = f": {placed.named(sites.unseen_points)}" if placed else ""
            advice = " For a canopy, set TARGET_ON_TOP." if search.placed.terrain.masks else ""
            warn(
                f"Nobody can {verb} {100 * sites.out_of_sight / sites.total:.4g}% of the demand, "
                f"even with every candidate. That is {self.amount(sites.out_of_sight)}{named}."
                f"{advice}"
            )

    def write_sites(
        self,
        destination: Destination,
        candidates: ScenePoints,
        search: sight.Search,
        sites: sight.Sites,
    ) -> str:
        """Gives the name of the field with the ranks."""
        added: list[tuple[QgsField, Array]] = [
            (QgsField("rank", INTEGER), np.arange(1, len(sites.added) + 1)),
            (measured("added", "" if self.points else "m²"), sites.added),
            (measured("share", "0 to 1"), sites.shares),
        ]
        chosen, scene = candidates[sites.candidates], self._scene
        if not chosen.source:  # A shortlisted cell has no attributes of its own.
            heights = chosen.features.settings["height"]
            grounds = search.placed.viewpoints["elevation"][sites.candidates] - heights
            own = *chosen.points.T, grounds.round(6), heights
            added += zip((measured(*field) for field in _CELL_FIELDS.items()), own, strict=True)
        return write_points(destination, chosen, scene.space.crs, added)[0]

    def write_coverage(self, target: TargetFile, search: sight.Search, sites: sight.Sites) -> None:
        """How many of the chosen and the existing observers cover each cell."""
        scene, terrain, viewpoints = self._scene, search.placed.terrain, search.placed.viewpoints
        area = area_on(terrain.grid, scene.area)
        used = np.append(sites.candidates, np.arange(search.count, len(viewpoints)))
        used = used[
            search.placed.usable[used] & (cells_in_range(viewpoints[used], area.window) > 0)
        ]
        window, name = search.placed.window(), "Sites in sight"
        tiles: Iterable[tuple[Window, Array]] = ()
        if search.signal:
            name = "Sites that serve"
            if len(used):
                window = area.window if scene.area else range_of(viewpoints[used])
                reaches = RadioService(terrain, search.observers, scene.area, search.signal)
                tiles = reaches.counts(used, self._job)
        elif len(used):
            coverage = sight.Coverage(terrain, picked(search.observers, used), scene.area)
            window, tiles = coverage.window(), coverage.tiles(job=self._job)
        layout = scene.layout(window, CellType.whole(0, len(used)), Band(name))
        with open_raster(target, layout, self._job) as raster:
            for tile, counts in tiles:
                raster.write(tile, counts)
