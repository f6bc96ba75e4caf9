"""Reports on a siting, and writes the chosen sites and their coverage."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from qgis.core import QgsField

from ...compute._arrays import Array
from ...compute._visibility.core.observers import range_of, select_observers
from ...compute._visibility.core.pieces import cells_in_range
from ...compute._visibility.radio.service import RadioService
from ...compute._visibility.terrain.area import area_on
from ...compute.grid import Window
from ...compute.viewshed import Coverage, Search, Sites
from ...layers.raster.writer import Band, CellType
from ...layers.vector.columns import INTEGER, field_with_unit
from ...layers.vector.destination import Destination
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.outputs import RasterOutput
from ._points import ScenePoints, write_points
from ._scene import Scene
from ._siting_inputs import SitingDemand, Stations
from ._warnings import OFF_TERRAIN, warn_of_long_sight_lines

_GREEDY = (
    "Each site is the one that adds the most to those before it. That greedy choice is not always "
    "the optimum: another set of the same size may see more."
)


def warn_of_unusable_observers(
    search: Search, candidates: Stations, existing: Stations | None, monitor: Monitor
) -> None:
    unusable = ~search.placed.usable
    candidates.points.warn_skipped(monitor, unusable[: search.count], f"candidate(s) {OFF_TERRAIN}")
    if existing:
        what = f"existing observer(s) {OFF_TERRAIN}"
        existing.points.warn_skipped(monitor, unusable[search.count :], what)
    warn_of_long_sight_lines(search.placed.straight_range(), monitor)


def report_sites(
    sites: Sites, search: Search, count: int | None, share: float | None, monitor: Monitor
) -> None:
    """Log what the sites cover, and warn if they miss the `count` or `share` that was asked for."""
    chosen = len(sites.added)
    see, covered = ("serve", "served") if search.signal else ("see", "in sight")
    has_existing = len(search.placed.usable) > search.count
    if has_existing:
        monitor.info(
            f"The existing observers {see} {sites.at_start / sites.total:.2%} of the demand."
        )
    monitor.info(
        f"With {chosen:,} site(s), {sites.share:.2%} of the demand is {covered}. {_GREEDY}"
    )
    has_share = sites.reaches(1 if share is None else share)
    if has_share and not chosen:
        monitor.warn(f"The existing observers already {see} the share that was asked for.")
    if not has_share and chosen != count and (count or share):
        monitor.warn(f"Stopped at {chosen:,} site(s), since no other candidate adds any demand.")


def warn_of_uncovered_demand(
    demand: SitingDemand, sites: Sites, search: Search, monitor: Monitor
) -> None:
    """Warn of the demand that is skipped, masked, or beyond the reach of every candidate."""
    if demand.features and search.points:
        what = "demand point(s) off the DEM's data or outside the study area"
        demand.features.warn_skipped(monitor, ~search.points.usable, what)
        demand.features.warn(
            monitor,
            search.points.masked,
            "demand point(s) lie under a screen that rises above the target, and cannot be seen",
            "Raise the target height, or set TARGET_ON_TOP.",
        )
    if sites.out_of_sight:
        see = "serve" if search.signal else "see"
        named = f": {demand.features.named(sites.unseen_points)}" if demand.features else ""
        advice = " For a canopy, set TARGET_ON_TOP." if search.placed.terrain.masks else ""
        monitor.warn(
            f"Nobody can {see} {100 * sites.out_of_sight / sites.total:.4g}% of the demand, "
            f"even with every candidate. That is {demand.describe(sites.out_of_sight)}{named}."
            f"{advice}"
        )


def write_sites(
    destination: Destination, scene: Scene, candidates: ScenePoints, search: Search, sites: Sites
) -> str:
    """Write the chosen candidates in their order, and return the name of the field of ranks."""
    added: list[tuple[QgsField, Array]] = [
        (QgsField("rank", INTEGER), np.arange(1, len(sites.added) + 1)),
        (field_with_unit("added", "" if search.points else "m²"), sites.added),
        (field_with_unit("share", "0 to 1"), sites.shares),
    ]
    chosen = candidates[sites.candidates]
    if not chosen.source:  # A shortlisted cell has no attributes of its own.
        heights = chosen.settings["height"]
        ground = search.placed.viewpoints["elevation"][sites.candidates] - heights
        added += [
            (field_with_unit("x", ""), chosen.xy[:, 0]),
            (field_with_unit("y", ""), chosen.xy[:, 1]),
            (field_with_unit("elevation", "m"), ground.round(6)),
            (field_with_unit("height", "m"), heights),
        ]
    return write_points(destination, chosen, scene.space.crs, added)[0]


def write_coverage(
    target: RasterOutput, scene: Scene, search: Search, sites: Sites, job: Job
) -> None:
    """Compute and write how many of the chosen and the existing observers cover each cell."""
    terrain = search.placed.terrain
    viewpoints = search.placed.viewpoints
    area = area_on(terrain.grid, scene.area)
    used = np.append(sites.candidates, np.arange(search.count, len(viewpoints)))
    used = used[search.placed.usable[used] & (cells_in_range(viewpoints[used], area.window) > 0)]
    window = search.placed.window()
    tiles: Iterable[tuple[Window, Array]] = ()
    if len(used) and search.signal:
        window = area.window if scene.area else range_of(viewpoints[used])
        tiles = RadioService(terrain, search.observers, scene.area, search.signal).counts(used, job)
    elif len(used):
        coverage = Coverage(terrain, select_observers(search.observers, used), scene.area)
        window = coverage.window()
        tiles = coverage.tiles(job=job)
    band = Band("Sites that serve" if search.signal else "Sites in sight")
    with target.open(scene.layout(window, CellType.whole(0, len(used)), band)) as raster:
        for tile, counts in tiles:
            raster.write(tile, counts)
