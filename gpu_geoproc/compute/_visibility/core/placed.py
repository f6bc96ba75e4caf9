"""Observers placed on a DEM: what every kind of viewshed starts from."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.job import Job
from ..._arrays import Array, morton_order, paired
from ...grid import Window
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from .observers import Observers, make_viewpoints, range_of, settings_of
from .pieces import DIRECTION_BITS, cells_in_range
from .plan import ViewshedPlanner

_FARTHEST_NEEDED = 50_000  # Metres. Studies of wind farms and of masts seldom reach further.


class OffTerrainError(InputError):
    """Points that the result needs do not stand on the DEM's data.

    `chosen` is a mask of those points. A tool names their features in place of their indexes.
    """

    def __init__(self, problem: str, chosen: Array, advice: str) -> None:
        self.problem, self.chosen, self.advice = problem, chosen, advice
        super().__init__(f"{problem}, such as the one at index {chosen.argmax()}. {advice}")


class PlacedObservers:
    """Observers as viewpoints on a DEM, with the study area that they are solved over.

    The mask `usable` is false for the observers that are `outside` the DEM or `on_void`.
    """

    NOUN = "observer"
    IS_RADIO = False
    """Whether they are antennas, which refract more and need true north even without a sector."""
    ALL_ARE_NEEDED = False
    """Whether to refuse one that cannot be placed, since the map would be wrong without it."""

    def __init__(self, terrain: Terrain, observers: Observers, area: StudyArea | None) -> None:
        self.terrain = terrain
        self.area = area_on(terrain.grid, area)
        self._has_area = area is not None
        self.viewpoints, inside = make_viewpoints(
            observers, terrain, with_north=self.IS_RADIO, is_radio=self.IS_RADIO
        )
        self.usable = ~np.isnan(self.viewpoints["elevation"])
        self.outside, self.on_void = ~inside, inside & ~self.usable
        self.stands_on_ground = np.isnan(settings_of(observers)["elevation"])
        if self.ALL_ARE_NEEDED:
            self.require_placed(observers, np.ones(len(inside), bool), self.NOUN)
        if not self.usable.any():
            if not self.on_void.any():
                advice = "Check the positions and both CRSs."
            elif self.NOUN == "observer":
                advice = "Over a void, set VOID_HEIGHT, or give an observer elevation."
            else:
                advice = "Over a void, set VOID_HEIGHT."
            raise InputError(
                f"No {self.NOUN} stands on the DEM: {self.outside.sum()} outside it, "
                f"{self.on_void.sum()} on cells without data. {advice}"
            )
        if (side := max(range_of(self.viewpoints[self.usable]).shape)) > 2**DIRECTION_BITS:
            raise InputError(
                f"The range spans {side:,} cells, and the limit is {2**DIRECTION_BITS:,}. Give a "
                "maximum distance, or resample the DEM."
            )
        if not cells_in_range(self.viewpoints[self.usable], self.area.window).any():
            raise InputError(
                f"No {self.NOUN}'s range reaches the study area. Check its place, and the maximum "
                "distance."
            )

    def require_placed(self, observers: Observers, needed: Array, noun: str) -> None:
        """Refuse `needed` observers that stand on a void, or in range beyond the DEM's edge."""
        if (on_void := needed & self.on_void).any():
            raise OffTerrainError(
                f"{on_void.sum():,} {noun}(s) stand on cells without data",
                on_void,
                "For a sea, set VOID_HEIGHT to 0, which is Terrain.with_void_height in Python. "
                "Close a gap on land with Fill NoData cells.",
            )
        given = settings_of(observers)
        window = self.area.window
        widths, heights = self.terrain.ground.cell_sizes(
            np.array([(window.top + window.bottom) // 2])
        )
        down = given["row"] - given["row"].clip(window.top, window.bottom - 1)
        across = given["column"] - given["column"].clip(window.left, window.right - 1)
        reach = np.minimum(given["max_distance"], _FARTHEST_NEEDED)
        is_near = needed & self.outside & (np.hypot(down * heights, across * widths) <= reach)
        if is_near.any():
            raise OffTerrainError(
                f"{is_near.sum():,} {noun}(s) stand outside the DEM, and in range of it",
                is_near,
                "Give a DEM that reaches them, or filter them out, or set a shorter MAX_DISTANCE.",
            )

    def window(self, only: int | None = None) -> Window:
        """Return the window of the result.

        That is the study area's, or without one the range of all observers, or of the `only` one.
        """
        return self.area.window if self._has_area else range_of(self.chosen(only))

    def reaches_past_edge(self) -> Array:
        """Return a mask of the observers whose limited range takes in cells beyond the DEM."""
        viewpoints = self.viewpoints
        grid = self.terrain.grid
        ground = self.terrain.ground
        row, column = viewpoints["row"].astype(np.int64), viewpoints["column"].astype(np.int64)
        width, height = ground.cell_sizes(row)
        reaches = np.zeros(len(viewpoints), bool)
        for touches, edge, step in (
            (viewpoints["top"] == 0, (np.zeros_like(row), column), height),
            (viewpoints["bottom"] == grid.rows, (np.full_like(row, grid.rows - 1), column), height),
            (viewpoints["left"] == 0, (row, np.zeros_like(column)), width),
            (
                viewpoints["right"] == grid.columns,
                (row, np.full_like(column, grid.columns - 1)),
                width,
            ),
        ):
            beyond = np.sqrt(ground.squared_distances(viewpoints, *edge)) + step
            reaches |= touches & (beyond <= viewpoints["max_distance"])
        return reaches & self.usable & np.isfinite(viewpoints["max_distance"])

    def straight_range(self) -> float | None:
        """Return the metres beyond which lines may stray over a cell from the geodesic.

        Return None if no sight line is that long.
        """
        viewpoints = self.chosen(None)
        ground = self.terrain.ground
        window = self.window()
        limit = ground.straight_range(viewpoints["row"].astype(np.int64))
        squared = ground.squared_distances(viewpoints[:, None, None], *window.corners())
        farthest = np.sqrt(squared).max(axis=(1, 2))
        return limit if (np.minimum(farthest, viewpoints["max_distance"]) > limit).any() else None

    def chosen(self, only: int | None = None) -> Array:
        """Return the usable viewpoints in Morton order, or the `only` one.

        That order keeps neighbours together, so that they can share a patch.
        """
        viewpoints = (
            self.viewpoints[self.usable] if only is None else self.viewpoints[only : only + 1]
        )
        return viewpoints[morton_order(paired(viewpoints["column"], viewpoints["row"]))]

    def planner(
        self, job: Job, *, result_bytes: float, scratch_bytes: float = 0, tile: int | None = None
    ) -> ViewshedPlanner:
        return ViewshedPlanner(self.terrain, self.area, job, result_bytes, scratch_bytes, tile)

    def assembled(
        self, tiles: Iterable[tuple[Window, ArrayLike]], job: Job, bands: int = 0
    ) -> Array:
        """Join tiles into an array of the DEM's shape, and warn of skipped observers.

        Cells that no tile covers are NaN.
        """
        shape = self.terrain.grid.shape
        values = np.full((bands, *shape) if bands else shape, np.nan, np.float32)
        for window, tile in tiles:
            values[(..., *window.within())] = tile
        self.warn_of_gaps(job)
        return values

    def warn_of_gaps(self, job: Job) -> None:
        """Warn a Python caller of skipped observers.

        The tools name the features themselves.
        """
        if skipped := np.count_nonzero(~self.usable):
            job.monitor.warn(
                f"{skipped:,} {self.NOUN}(s) outside the DEM or on cells without data are skipped."
            )
