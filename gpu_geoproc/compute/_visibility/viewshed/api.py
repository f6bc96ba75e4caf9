"""Viewsheds of any number of observers, in tiles that fit the memory budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.inputs import require_choice
from ..._arguments.public import public
from ..._arguments.records import warn_of_defaults
from ..._arrays import Array
from ...grid import Window
from ..core import compiled, cpu, launchers, plan
from ..core.observers import Observers
from ..core.pieces import (
    NO_BYTE,
    OUTPUTS,
    Output,
    Tally,
    ViewshedPiece,
    ViewshedSetup,
    cells_in_range,
)
from ..core.placed import PlacedObservers
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain


@public
def viewshed(
    terrain: Terrain,
    observers: Observers,
    output: Output = "count",
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Array:
    """Compute what observers see of each cell of a DEM.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    observers : Observers
        The observers' places, heights and limits.
    output : {"count", "angle", "height", "horizon", "nearest"}
        How many observers see the cell; the greatest vertical angle at which one does, in degrees;
        the least height above ground at which one does, in metres; 1 where one sees the cell and
        terrain hides the next one outward; or the index of the nearest who sees it.
    area : StudyArea, optional
        The cells to analyse. By default all in range.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) ndarray of float32
        NaN on voids, out of range, and where the output has no value.

    Examples
    --------
    >>> terrain = Terrain.from_array([[0, 0, 5, 0, 20]], 10)
    >>> viewshed(terrain, Observers(row=0, column=0)).tolist()
    [[1.0, 1.0, 1.0, 0.0, 1.0]]
    """
    job = job or Job()
    coverage = Coverage(terrain, observers, area)
    warn_of_defaults(job, observers)
    return coverage.assembled(coverage.tiles(output, job=job), job)


class Coverage(PlacedObservers):
    """Observers placed on a DEM, whose viewshed can be read in tiles.

    `terrain`, `observers` and `area` are as in `viewshed`.
    """

    def __init__(
        self, terrain: Terrain, observers: Observers, area: StudyArea | None = None
    ) -> None:
        super().__init__(terrain, observers, area)
        self.areas = zero_areas(self)
        """The square metres that each observer sees, once `tiles(with_areas=True)` has ended."""

    def tiles(
        self,
        output: Output = "count",
        *,
        only: int | None = None,
        with_areas: bool = False,
        job: Job | None = None,
    ) -> Iterator[tuple[Window, Array]]:
        """Yield the result of `viewshed` in tiles that fit the memory budget.

        Parameters
        ----------
        output, job
            As in `viewshed`.
        only : int, optional
            The index of the one observer to use.
        with_areas : bool, default False
            Whether also to fill `areas`, with the square metres that each observer sees.

        Yields
        ------
        window : Window
            A window of the DEM. Each comes once, and those in nobody's range may be left out.
        values : ndarray
            The finished values in that window.

        Examples
        --------
        >>> coverage = Coverage(Terrain.from_array([[0, 9, 0]], 10), Observers(0, 0))
        >>> [values.tolist() for _, values in coverage.tiles()]
        [[[1.0, 1.0, 0.0]]]
        """
        if with_areas:
            self.areas[self.chosen(only)["number"]] = 0
        for tile in viewshed_tiles(self, output, job or Job(), only, with_areas=with_areas):
            np.add.at(self.areas, tile.observers, tile.areas)
            yield tile.window, tile.values


@dataclass(frozen=True)
class ViewshedTile:
    """A finished tile of a viewshed, with the area that each observer sees in it."""

    window: Window
    values: Array
    observers: Array
    """The indexes of the observers that reach the tile. One may repeat, so sum with `np.add.at`."""
    areas: Array
    """The square metres that each entry of `observers` sees, or zeros without `with_areas`."""


def zero_areas(placed: PlacedObservers) -> Array:
    """Return the start of a sum of visible areas: 0 for each usable observer, and else NaN."""
    return np.where(placed.usable, 0.0, np.nan)


def visible_areas(placed: PlacedObservers, job: Job) -> Array:
    """Return the square metres that each observer sees, or NaN for one that is not usable."""
    areas = zero_areas(placed)
    for tile in viewshed_tiles(placed, "count", job, with_areas=True):
        np.add.at(areas, tile.observers, tile.areas)
    return areas


def _own_tile(piece: ViewshedPiece, found: tuple[Tally, Array]) -> ViewshedTile:
    """Return a piece's result as a tile, which keeps none of the piece's terrain in memory."""
    tally, seen = found
    return ViewshedTile(tally.window, tally.values, piece.viewpoints["number"].copy(), seen)


def viewshed_tiles(
    placed: PlacedObservers,
    output: Output,
    job: Job,
    only: int | None = None,
    *,
    with_areas: bool = False,
    takes_bytes: bool = False,
) -> Iterator[ViewshedTile]:
    """Yield the viewshed of all observers, or of the `only` one, in tiles that fit the budget.

    With `takes_bytes`, a tile's values may be bytes, with `NO_BYTE` in place of NaN.
    """
    require_choice("output", output, OUTPUTS)
    viewpoints = placed.chosen(only)
    window = placed.window(only)
    plan.choose_backend(job, viewpoints, window, measures_heights=output == "height")

    is_small = output == "horizon" or (output == "count" and len(viewpoints) < NO_BYTE)
    in_bytes = takes_bytes and is_small and job.profile.has_thread_per_item
    setup = ViewshedSetup(placed.terrain.ground, output, with_areas, in_bytes)
    queue = job.profile.queue if 32 * window.cells <= job.memory else 1
    work: Work[ViewshedPiece, tuple[Tally, Array]] = Work(
        setup,
        numpy=cpu.ViewshedSolver,
        gpu=launchers.ViewshedSolver,
        compiled=compiled.ViewshedSolver,
        queue=queue,
    )
    size = {"nearest": 48, "height": 24}.get(output, 16)
    planner = placed.planner(job, result_bytes=size, tile=plan.tile_for_kernels(job))
    pieces = (
        part for piece in planner.pieces(viewpoints) for part in plan.split_for_workers(piece, job)
    )
    results = job.run(work, pieces, float(cells_in_range(viewpoints, window).sum()))
    if len(viewpoints) == 1:
        # Its pieces do not overlap, so each can be written while the others are computed.
        yield from starmap(_own_tile, results)
        return
    regions = plan.by_region(
        results, lambda piece, found: (piece.viewpoints["number"].copy(), *found)
    )
    for region, parts in regions:
        total: Tally | None = None
        observers, areas = [], []
        for numbers, tally, seen in parts:
            observers.append(numbers)
            areas.append(seen)
            if total is None and tally.window == region:
                total = tally
                continue
            total = total.as_floats() if total else Tally.empty(region, output)
            total.add(tally.as_floats(), output)
        if total:
            yield ViewshedTile(region, total.values, np.hstack(observers), np.hstack(areas))
