"""Warnings that the visibility tools share, about input that is valid but probably not meant."""

from __future__ import annotations

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.core.observers import settings_of
from ...compute._visibility.core.placed import PlacedObservers
from ...runtime.progress import Monitor
from ._points import ScenePoints, as_observers
from ._scene import Scene

OFF_TERRAIN = "outside the DEM or on cells without data"
_ROUNDING_METRES = 0.01
# For each kind of point: its part that must clear the screens, and what happens if it does not.
_IN_SCREENS = {
    "observer": ("eye", "see little"),
    "transmitter": ("antenna", "reach little"),
    "structure": ("tip", "be seen from nowhere"),
}


def warn_of_short_range(scene: Scene, max_distance: float, monitor: Monitor) -> None:
    if max_distance < (cell := min(scene.cell_sides)):
        monitor.warn(
            f"The maximum distance is under one cell, {cell:.3g} m. It is in metres. For no "
            "limit, leave it unset."
        )


def warn_of_blind_observers(scene: Scene, observers: ScenePoints, monitor: Monitor) -> None:
    """Warn of settings that leave an observer with little or nothing to see."""
    settings = settings_of(as_observers(scene, observers))
    cell = min(scene.cell_sides)
    observers.warn(
        monitor,
        settings["max_distance"] < cell,
        f"observer(s) have a maximum distance under one cell, {cell:.3g} m, and see only their own",
        "It is in metres. For no limit, leave it unset.",
    )
    observers.warn(
        monitor,
        settings["azimuth_end"] - settings["azimuth_start"] == 0,
        "observer(s) have a sector of 0 degrees",
        "For all directions, give azimuths from 0 to 360.",
    )
    rows, columns, inside = scene.terrain.grid.placed(settings["row"], settings["column"])
    has_elevation = inside & ~np.isnan(settings["elevation"])
    ground = np.full(len(rows), np.nan)
    ground[has_elevation] = scene.terrain.surface_at(rows[has_elevation], columns[has_elevation])
    heights = np.where(has_elevation, settings["elevation"] - ground, settings["height"])
    warn_if_inside_screens(scene, observers, heights, "observer", monitor)
    if (is_buried := settings["elevation"] < ground - _ROUNDING_METRES).any():
        observers.warn(
            monitor,
            is_buried,
            "observer(s) are below the ground",
            f"The first has an elevation of {settings['elevation'][is_buried][0]:g} m, on "
            f"ground at {ground[is_buried][0]:g} m. For a height above the ground, use the "
            "observer height and leave the elevation unset.",
        )


def warn_if_inside_screens(
    scene: Scene, points: ScenePoints, heights: Array, noun: str, monitor: Monitor
) -> None:
    """Warn of points that a screen rises above, given their heights above the ground."""
    rows, columns, inside = scene.terrain.grid.placed(*scene.positions(points.xy))
    screen_heights = np.zeros(len(rows))
    cells = rows[inside].astype(np.int64), columns[inside].astype(np.int64)
    screen_heights[inside] = scene.terrain.screen_heights(*cells)
    part, effect = _IN_SCREENS[noun]
    points.warn(
        monitor,
        screen_heights > np.maximum(heights, 0) + _ROUNDING_METRES,
        f"{noun}(s) have their {part} inside an obstacle or under the surface model, and may "
        f"{effect}",
        "Their height is above the ground, so for one on a roof add the building's.",
    )


def report_placement(
    scene: Scene, points: ScenePoints, placed: PlacedObservers, monitor: Monitor
) -> None:
    """Warn of points that are skipped or whose range is cut short, and log how many are used."""
    plural = f"{placed.NOUN}(s)"
    points.warn_skipped(monitor, placed.outside, f"{plural} outside the DEM")
    points.warn_skipped(monitor, placed.on_void, f"{plural} on cells without data")
    if not scene.area:
        points.warn(
            monitor,
            placed.reaches_past_edge(),
            f"{plural} have a range that leaves the DEM",
            "What lies beyond its edge is not analysed.",
        )
    warn_of_long_sight_lines(placed.straight_range(), monitor)
    monitor.info(f"Using {placed.usable.sum():,} {plural}.")


def warn_of_long_sight_lines(straight_range: float | None, monitor: Monitor) -> None:
    """Warn that lines beyond this range in metres stray from the geodesic. None means none do."""
    if straight_range is not None:
        monitor.warn(
            f"Sight lines are straight on the DEM's grid. Beyond {straight_range / 1000:.3g} km "
            "they may stray over a cell from the geodesic. For longer ones, warp the DEM to a "
            "local projection."
        )


def warn_of_empty_result(scene: Scene, monitor: Monitor) -> None:
    """Explain a raster without any value, if the study area or the screens may be the cause."""
    if scene.area or scene.terrain.masks:
        monitor.warn(
            "No cell of the result has a value. Check that the study area is in range, and "
            "that screens do not cover all of it."
        )
