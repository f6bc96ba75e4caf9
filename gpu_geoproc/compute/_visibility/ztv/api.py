"""The zone of theoretical visibility of wind turbines, masts or stacks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arrays import Array, as_columns, slices
from ...grid import Window
from ..core import compiled, plan
from ..core.bitmaps import WORD, unpack_bits, word_slices, words_per_row
from ..core.observers import Observers, make_viewpoints, range_of
from ..core.pieces import ViewshedPiece, cells_in_range
from ..core.placed import PlacedObservers
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from . import cpu, launchers
from .cpu import ZtvResult, ZtvSetup, least_arcs

MOST_STRUCTURES = 10_000
MOST_GROUPS = 52  # Their bits must fit a float64.


@dataclass(frozen=True)
class Structures:
    """Tall structures on a DEM, such as turbines.

    Each field is one value, or one for each structure.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers.
    tip_height : array_like
        The tip's height, in metres above the ground.
    hub_height : array_like, default NaN
        The hub's height above the ground, or NaN for a structure without a hub.

    Examples
    --------
    >>> Structures(row=[4, 9], column=3, tip_height=150, hub_height=90).tip_height
    150
    """

    row: ArrayLike
    column: ArrayLike
    tip_height: ArrayLike
    hub_height: ArrayLike = np.nan


@public
@dataclass(frozen=True)
class ZtvOptions:
    """The viewer who stands on every cell. Lengths are metres.

    Parameters
    ----------
    viewer_height : float, default 2
        The height of the eye, above the ground.
    max_distance : float, default inf
        The study area is all within this of any structure. Every structure counts in all of it.
    refraction : float, optional
        1 - 1/k, for an Earth of k times the true radius. By default 0.13, and 0 off the Earth.
    curvature : bool, default True
        Whether far terrain is lowered as the Earth curves away.

    Examples
    --------
    >>> ZtvOptions(max_distance=35_000).viewer_height
    2.0
    """

    viewer_height: float = 2.0
    max_distance: float = np.inf
    refraction: float = np.nan
    curvature: bool = True


@public
def ztv(
    terrain: Terrain,
    structures: Structures,
    options: ZtvOptions = ZtvOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Array:
    """Compute the zone of theoretical visibility: what each cell sees of some structures.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    structures : Structures
        The structures' places and heights.
    options : ZtvOptions, optional
        The viewer's height, and the size of the study area.
    area : StudyArea, optional
        A further limit on the cells to analyse.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (4, rows, columns) ndarray of float32
        The tips in sight; the hubs in sight, NaN if no structure has one; the greatest vertical
        angle between a tip and the lowest visible point of its structure; and the least horizontal
        arc that holds all visible tips. Angles are degrees. NaN where a cell is not analysed.

    Examples
    --------
    >>> plain = Terrain.from_array(np.zeros((1, 11)), 10)
    >>> found = ztv(plain, Structures(0, 0, 100, 60), ZtvOptions(0, curvature=False))
    >>> found[:, 0, 10].round(3).tolist()
    [1.0, 1.0, 45.0, 0.0]
    """
    job = job or Job()
    zone = VisibleZone(terrain, structures, options, area)
    tiles = ((tile.window, tile.bands) for tile in zone.tiles(job=job))
    return zone.assembled(tiles, job, bands=4)


@dataclass(frozen=True)
class ZtvTile:
    """A finished tile of a zone of theoretical visibility.

    `bands` are those of `ztv`. `groups` has the sum of 2^group over the groups in sight.
    """

    window: Window
    bands: list[Array]
    groups: Array | None


class VisibleZone(PlacedObservers):
    """Structures placed on a DEM, whose zone of theoretical visibility can be read in tiles.

    `terrain`, `structures`, `options` and `area` are as in `ztv`.
    """

    NOUN = "structure"
    ALL_ARE_NEEDED = True

    def __init__(
        self,
        terrain: Terrain,
        structures: Structures,
        options: ZtvOptions,
        area: StudyArea | None = None,
    ) -> None:
        given = as_columns("structures' places and heights", *vars(structures).values())
        rows, columns, self._tips, self._hubs = given
        _check(self._tips, self._hubs)
        self._observers = Observers(
            rows,
            columns,
            self._tips,
            options.viewer_height,
            max_distance=options.max_distance,
            refraction=options.refraction,
            curvature=options.curvature,
        )
        super().__init__(terrain, self._observers, area)
        self.has_hubs = not np.isnan(self._hubs[self.usable]).all()

    def tiles(self, groups: Array | None = None, *, job: Job) -> Iterator[ZtvTile]:
        """Yield the result of `ztv` in tiles, with each cell once at most.

        `groups` has each structure's group, from 0 to 51.
        """
        reaches = self.chosen()
        viewpoints = self._far_viewpoints()
        window = self.window() & range_of(reaches)
        plan.choose_backend(job, viewpoints, window, passes=4 if self.has_hubs else 3)
        setup = ZtvSetup(
            self.terrain.ground, reaches, self._hubs - self._tips, -self._tips, groups is not None
        )
        work: Work[ViewshedPiece, ZtvResult] = Work(
            setup,
            numpy=cpu.ZtvSolver,
            gpu=launchers.ZtvSolver,
            compiled=partial(launchers.ZtvSolver, viewshed_solver=compiled.ViewshedSolver),
        )
        # Each tile is swept from the structures again, so on a CPU there are few and large ones.
        side = plan.tile_for_kernels(job) or np.clip(
            (job.share_of(window.cells) / 2) ** 0.5, 64, 1024
        )
        planner = self.planner(job, result_bytes=8 + len(viewpoints) / 16, tile=int(side))
        pieces = planner.pieces(viewpoints, reaches)
        results = job.run(work, pieces, float(cells_in_range(viewpoints, window).sum()))
        for region, parts in plan.by_region(results):
            found = self._merged(region, parts, len(viewpoints))
            hubs = found.hubs if self.has_hubs else np.full_like(found.tips, np.nan)
            seen = None if groups is None else _groups_seen(found, groups)
            yield ZtvTile(found.window, [found.tips, hubs, found.angles, found.arcs], seen)

    def _far_viewpoints(self) -> Array:
        """Return the structures' viewpoints, with ranges that each take in the whole study area."""
        viewpoints = self.viewpoints[self.usable]
        ground = self.terrain.ground
        cells = viewpoints["row"].astype(np.int64), viewpoints["column"]
        farthest = np.zeros(len(self.viewpoints))
        for rows in slices(len(viewpoints), 100):
            squared = ground.squared_distances(viewpoints[rows, None], *cells)
            farthest[viewpoints["number"][rows]] = np.sqrt(squared.max(axis=1))
        reach = 1.01 * (self.viewpoints["max_distance"] + farthest)
        far, _ = make_viewpoints(replace(self._observers, max_distance=reach), self.terrain)
        return far[self.chosen()["number"]]

    def _merged(self, region: Window, parts: Iterator[ZtvResult], count: int) -> ZtvResult:
        """Merge a region's results.

        Over the memory budget, its structures come in several parts.
        """
        first = next(parts)
        if len(first.numbers) == count and first.window == region:
            return first
        tips, hubs, angles = np.full((3, *region.shape), np.nan, np.float32)
        numbers = np.flatnonzero(self.usable)
        shape = region.shape[0], words_per_row(region)
        bitmaps = np.zeros((count, *shape), WORD)
        arcs = np.full_like(tips, np.nan)
        for part in chain([first], parts):
            where = part.window.within(region)
            for total, counts in ((tips, part.tips), (hubs, part.hubs)):
                total[where] = np.fmax(total[where] + counts, np.fmax(total[where], counts))
            angles[where] = np.fmax(angles[where], part.angles)
            arcs[where] = np.fmax(arcs[where], part.arcs)
            if part.bitmaps is not None:
                rows = np.searchsorted(numbers, part.numbers)
                bitmaps[(rows, *word_slices(part.window, region))] |= part.bitmaps
        arcs = np.fmax(
            arcs, least_arcs(self.terrain.ground, self.viewpoints[numbers], bitmaps, region, tips)
        )
        return ZtvResult(region, numbers, tips, hubs, angles, arcs, bitmaps)


def _check(tips: Array, hubs: Array) -> None:
    if tips.size > MOST_STRUCTURES:
        raise InputError(
            f"There are {tips.size:,} structures, and the limit is {MOST_STRUCTURES:,}. Choose "
            "those near the study area."
        )
    if not (is_right := (tips > 0) & (tips < 1e6)).all():
        raise InputError(
            f"A structure's tip height is {tips[~is_right][0]:g}. Give metres above the ground."
        )
    if (is_wrong := (hubs < 0) | (hubs > tips)).any():
        raise InputError(
            f"A structure's hub height is {hubs[is_wrong][0]:g}, and its tip height "
            f"{tips[is_wrong][0]:g}. Give a hub between the ground and the tip."
        )


def _groups_seen(found: ZtvResult, groups: Array) -> Array:
    """Return each cell's sum of 2^group over the groups with a tip in sight."""
    own = groups[found.numbers]
    bitmaps = np.asarray(found.bitmaps)
    kind = np.min_scalar_type(2 ** (int(groups.max()) + 1) - 1)
    codes = np.zeros(found.window.shape, kind)
    for group in np.unique(own).tolist():
        is_seen = unpack_bits(np.bitwise_or.reduce(bitmaps[own == group]), found.window)
        codes |= is_seen * kind.type(2**group)
    return np.where(np.isnan(found.tips), np.nan, codes.astype(np.result_type(kind, np.float32)))
