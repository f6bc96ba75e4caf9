"""Reads the scene that a visibility tool looks across: the DEM, its screens and the study area.

A screen is a surface model or a layer of obstacles. It blocks sight lines, while observers and
targets stay on the ground.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis

from ...compute._arrays import Array
from ...compute._raster.counts import CellCount
from ...compute._visibility.terrain.area import StudyArea
from ...compute._visibility.terrain.dem import Screen, Terrain
from ...compute._visibility.terrain.screens import MaskCount, Obstacles, Surface
from ...compute.grid import Window
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.raster import screens, study_area
from ...layers.raster.dem import open_terrain
from ...layers.raster.ground import positions_on
from ...layers.raster.writer import Band, CellType, RasterLayout
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.naming import features_named
from ._parameters import SceneParameters


@dataclass(frozen=True)
class Scene:
    """A DEM with its screens, its map, and the study area if there is one."""

    terrain: Terrain
    space: CoordinateSpace
    area: StudyArea | None
    curvature: bool

    @property
    def cell_sides(self) -> list[float]:
        """The width and the height of a cell in the DEM's middle row, in metres."""
        middle = np.array([self.terrain.grid.rows // 2])
        return [float(size[0]) for size in self.terrain.ground.cell_sizes(middle)]

    def positions(self, points: Array) -> tuple[Array, Array]:
        """Return the fractional rows and columns of points on the DEM's map."""
        return positions_on(self.terrain.grid, self.space, points)

    def layout(self, window: Window, cell_type: CellType, *bands: Band) -> RasterLayout:
        """Lay out a raster of a window of the DEM, which takes tiles by their place on the DEM."""
        grid = self.terrain.grid.crop(window)
        corner = window.top, window.left
        return RasterLayout(grid, self.space.horizontal_crs, cell_type, bands, corner=corner)

    def with_mask_count(self, target_height: float) -> Scene:
        """Return a scene that counts the cells whose screens rise above a target of this height.

        The cells are counted as they are read, and `report_terrain` logs them.
        """
        if not self.terrain.masks:
            return self
        counting = replace(self.terrain, screens=(*self.terrain.screens, MaskCount(target_height)))
        return replace(self, terrain=counting)


def read_scene(given: SceneParameters, job: Job) -> Scene:
    """Open the DEM and the surface model, and read the obstacles and the study area."""
    terrain = open_terrain(given.origin, given.space, given.band, given.z_factor, job, given.focus)
    if given.void_height is not None:
        terrain = terrain.with_void_height(given.void_height)
    found: list[Screen] = []
    if given.surface:
        surface = screens.open_surface(*given.surface, terrain, given.space, given.z_factor, job)
        found.append(surface)
    if given.obstacles:
        found.append(_read_obstacles(given.obstacles, given, terrain, job))
    terrain = replace(terrain, screens=tuple(found), masks=given.masks_screened and bool(found))
    return Scene(terrain, given.space, _read_study_area(given, terrain, job), given.curvature)


def _read_obstacles(
    source: VectorInput, given: SceneParameters, terrain: Terrain, job: Job
) -> Obstacles:
    setting = given.obstacle_height
    kinds = [Qgis.GeometryType.Polygon, Qgis.GeometryType.Line]
    source.require_kind(kinds, "Obstacles are polygons or lines, so buffer the points first")
    if not setting.formula and np.isnan(setting.value):
        raise InputError("The obstacles have no height. Set OBSTACLE_HEIGHT to metres or a field.")
    with job.stage(0, 0):
        batch = source.read([], {"height": replace(setting, is_named_later=True)})
    heights = batch.settings["height"]
    if (is_unknown := np.isnan(heights)).all():
        raise InputError(
            f"{source.title} has no number for '{setting.title}' in any feature. Choose a field "
            "that holds metres."
        )
    if is_unknown.any():
        raise InputError(
            f"{is_unknown.sum():,} obstacle(s) have no height: "
            f"{features_named(batch.ids[is_unknown])}. Give OBSTACLE_HEIGHT an expression such as "
            'coalesce("height", 8), or with 0 if those hide nothing.'
        )
    if (is_sunken := heights < 0).any():
        raise InputError(
            f"{source.title} has a height below 0 in {features_named(batch.ids[is_sunken])}. Give "
            "metres above the ground, or filter those features out."
        )
    obstacles = screens.place_obstacles(
        batch.geometries, heights, source.space, terrain.grid, given.space
    )
    if not obstacles.on_grid.any():
        job.monitor.warn(
            f"{source.title} lies outside the DEM, and hides nothing. Check both CRSs."
        )
    if (are_small := obstacles.are_small).any():
        job.monitor.warn(
            f"{are_small.sum():,} obstacle(s) are smaller than a cell, and hide nothing unless "
            f"they hold its centre: {features_named(batch.ids[are_small])}. Use a finer DEM, or "
            "turn them into lines."
        )
    return obstacles


def _read_study_area(given: SceneParameters, terrain: Terrain, job: Job) -> StudyArea | None:
    """Return the cells inside both the extent and the mask. The extent, if set, is the window."""
    grid = terrain.grid
    area = None
    if given.mask:
        with job.stage(0, 0):
            area = study_area.polygon_area(given.mask, grid, given.space, job)
    if given.extent:
        window = study_area.cells_under(given.extent, grid, given.space.world_width)
        if not (window & grid.window).cells:
            raise InputError("The extent lies outside the DEM. Check its place and its CRS.")
        if area and not (window & area.window).cells:
            raise InputError("The mask lies outside the extent. Correct one, or leave it unset.")
        area = StudyArea(window, area.holds if area else None)
    if area and (window := area.window & grid.window) != area.window:
        job.monitor.warn("The study area passes the DEM's edge, and is cut there.")
        return replace(area, window=window)
    return area


def report_terrain(terrain: Terrain, monitor: Monitor) -> None:
    """Log the voids, the masked cells and a surface model's gaps.

    These are counted as cells are read, so call this after computing.
    """

    def cells(found: CellCount) -> str:
        x, y = terrain.grid.centres(*np.array(found.first))
        return f"{found.count:,} cell(s) of the DEM, such as at {x:.9g}, {y:.9g}"

    if (level := terrain.void_level.metres) is not None:
        monitor.info(
            f"Cells without data block as ground at {level:g} m, and get no result. To analyse "
            "them, set VOID_HEIGHT ('Elevation of cells without data (m)')."
        )
    for count in terrain.screens:
        if isinstance(count, MaskCount) and (masked := count.masked.count):
            monitor.info(
                f"Screens rise above the target in {masked:,} cell(s), "
                f"{masked / count.read.count:.1%} of the ground that was read. They are left out."
            )
    for surface in (screen for screen in terrain.screens if isinstance(screen, Surface)):
        if surface.uncovered.count:
            monitor.warn(
                f"The surface model does not cover {cells(surface.uncovered)}. It hides nothing "
                "there."
            )
        if surface.sunken.count:
            monitor.warn(
                f"The surface model lies below {cells(surface.sunken)}, by up to "
                f"{surface.deepest:.4g} m. The DEM is used there."
            )
