"""The terrain that a visibility tool looks across: the DEM, what stands on it, and the part that is
studied.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from qgis.core import Qgis

from ...compute._raster.counts import CellCount
from ...compute._visibility.terrain.area import StudyArea
from ...compute._visibility.terrain.dem import Screen, Terrain
from ...compute._visibility.terrain.screens import MaskCount, Obstacles, Surface
from ...layers.raster import screens, study_area
from ...layers.raster.dem import open_terrain
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import features_named
from ._parameters import Dem


def screened_terrain(dem: Dem, job: Job) -> Terrain:
    terrain = open_terrain(dem.origin, dem.space, dem.band, dem.z_factor, job, dem.focus)
    if dem.void_height is not None:
        terrain = terrain.with_void_height(dem.void_height)
    found: list[Screen] = []
    if dem.surface:
        found.append(screens.open_surface(*dem.surface, terrain, dem.space, dem.z_factor, job))
    if dem.obstacles:
        found.append(_read_obstacles(dem.obstacles, dem, terrain, job))
    return replace(terrain, screens=tuple(found), masks=dem.masks and bool(found))


def _read_obstacles(source: VectorInput, dem: Dem, terrain: Terrain, job: Job) -> Obstacles:
    setting, kinds = dem.obstacle_height, [Qgis.GeometryType.Polygon, Qgis.GeometryType.Line]
    source.require_kind(kinds, "Obstacles are polygons or lines, so buffer the points first")
    if not setting.formula and np.isnan(setting.value):
        raise InputError("The obstacles have no height. Set OBSTACLE_HEIGHT to metres or a field.")
    with job.stage(0, 0):
        batch = source.read([], {"height": replace(setting, is_named_later=True)})
    heights, title = batch.settings["height"], source.title
    if (is_unknown := np.isnan(heights)).all():
        raise InputError(
            f"{title} has no number for '{setting.title}' in any feature. Choose a field that "
            "holds metres."
        )
    if is_unknown.any():
        raise InputError(
            f"{is_unknown.sum():,} obstacle(s) have no height: "
            f"{features_named(batch.ids[is_unknown])}. Give OBSTACLE_HEIGHT an expression such as "
            'coalesce("height", 8), or with 0 if those hide nothing.'
        )
    if (is_sunken := heights < 0).any():
        raise InputError(
            f"{title} has a height below 0 in {features_named(batch.ids[is_sunken])}. Give metres "
            "above the ground, or filter those features out."
        )
    obstacles = screens.place_obstacles(
        batch.geometries, heights, source.space, terrain.grid, dem.space
    )
    if not obstacles.on_grid.any():
        job.monitor.warn(f"{title} lies outside the DEM, and hides nothing. Check both CRSs.")
    if (are_small := obstacles.are_small).any():
        job.monitor.warn(
            f"{are_small.sum():,} obstacle(s) are smaller than a cell, and hide nothing unless "
            f"they hold its centre: {features_named(batch.ids[are_small])}. Use a finer DEM, or "
            "turn them into lines."
        )
    return obstacles


def area_of(dem: Dem, terrain: Terrain, job: Job) -> StudyArea | None:
    """The extent gives the window, or else the mask does."""
    grid, area = terrain.grid, None
    if dem.mask:
        with job.stage(0, 0):
            area = study_area.polygon_area(dem.mask, grid, dem.space, job)
    if dem.extent:
        window = study_area.cells_under(dem.extent, grid, dem.space.world_width)
        if not (window & grid.window).cells:
            raise InputError("The extent lies outside the DEM. Check its place and its CRS.")
        if area and not (window & area.window).cells:
            raise InputError("The mask lies outside the extent. Correct one, or leave it unset.")
        area = StudyArea(window, area.holds if area else None)
    if area and (window := area.window & grid.window) != area.window:
        job.monitor.warn("The study area passes the DEM's edge, and is cut there.")
        return replace(area, window=window)
    return area


def report_terrain(terrain: Terrain, job: Job) -> None:
    """Log the voids, what screens mask, and a surface's gaps, in the cells that have been read."""

    def cells(found: CellCount) -> str:
        x, y = terrain.grid.centres(*np.array(found.first))
        return f"{found.count:,} cell(s) of the DEM, such as at {x:.9g}, {y:.9g}"

    if (level := terrain.void_level.metres) is not None:
        job.monitor.info(
            f"Cells without data block as ground at {level:g} m, and get no result. To analyse "
            "them, set VOID_HEIGHT."
        )
    for count in terrain.screens:
        if isinstance(count, MaskCount) and (masked := count.masked.count):
            job.monitor.info(
                f"Screens rise above the target in {masked:,} cell(s), "
                f"{masked / count.read.count:.1%} of the ground that was read. They are left out."
            )
    for surface in (screen for screen in terrain.screens if isinstance(screen, Surface)):
        if surface.uncovered.count:
            job.monitor.warn(
                f"The surface model does not cover {cells(surface.uncovered)}. It hides nothing "
                "there."
            )
        if surface.sunken.count:
            job.monitor.warn(
                f"The surface model lies below {cells(surface.sunken)}, by up to "
                f"{surface.deepest:.4g} m. The DEM is used there."
            )
