"""Viewsheds of any number of observers, cut into parts that fit the memory budget."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, pairwise, starmap
from operator import itemgetter

import numpy as np

from ...runtime.costs import KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from ..arrays import Array, halves, morton_order, paired, weighted_slices
from ..grid import Window
from ..raster.spares import Spares
from ..raster.terrain import Patch, Terrain, corridor
from ..raster.tiling import tile_side
from . import voids
from .observers import Observers, make_eyes, range_of
from .pieces import (
    DIRECTION_BITS,
    OUTPUTS,
    SWEPT_CELLS,
    Output,
    Question,
    Tally,
    Views,
    cells_in_range,
)

_SECONDS_PER_CELL = 7e-8
# Near the eye, the CPU's time goes into NumPy's call overhead and not into the cells.
_SHORT_RINGS, _SECONDS_PER_RING = 500, 1.5e-4
_COMPILED_SECONDS_PER_CELL = 1e-8
_GPU_INSTRUCTIONS_PER_CELL = 2700
_CELLS_WORTH_SKIPPING = 1 << 20

Group = tuple[Array, list[Window]]


def viewshed(
    terrain: Terrain, observers: Observers, output: Output = "count", *, job: Job | None = None
) -> Array:
    """What observers see of each cell of a DEM.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    observers : Observers
        Their places, heights and limits.
    output : {"count", "angle", "height", "horizon", "nearest"}
        How many observers see the cell; the greatest vertical angle at which one does, in degrees;
        the least height above ground at which one does, in metres; 1 where one sees the cell and
        terrain hides the next one outward; or the index of the nearest who sees it.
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
    values = np.full(terrain.grid.window.shape, np.nan, np.float32)
    job, coverage = job or Job(), Coverage(terrain, observers)
    for window, tile in coverage.tiles(output, job=job):
        values[window.within()] = tile
    if coverage.crosses_voids:
        job.monitor.warn(voids.WARNING)
    return values


class Coverage:
    """Observers placed on a DEM, with the arguments of `viewshed`. The mask `usable` is false for
    those that are `outside` the DEM or `on_void`."""

    def __init__(self, terrain: Terrain, observers: Observers) -> None:
        self._terrain = terrain
        self._eyes, inside = make_eyes(observers, terrain)
        self.usable = ~np.isnan(self._eyes["elevation"])
        self.outside, self.on_void = ~inside, inside & ~self.usable
        self.areas = np.where(self.usable, 0.0, np.nan)
        """Square metres that each observer sees, after `tiles(with_areas=True)`."""
        self.crosses_voids = False
        """Whether a sight line has passed over a cell without data, after `tiles`."""
        if not self.usable.any():
            advice = (
                "Over a void, give an observer elevation."
                if self.on_void.any()
                else "Check the positions and both CRSs."
            )
            raise InputError(
                f"No observer stands on the DEM: {self.outside.sum()} outside it, "
                f"{self.on_void.sum()} on cells without data. {advice}"
            )
        if (side := max(self.window().shape)) > 2**DIRECTION_BITS:
            raise InputError(
                f"The range spans {side:,} cells, and the limit is {2**DIRECTION_BITS:,}. Give a "
                "maximum distance, or resample the DEM."
            )

    def window(self, only: int | None = None) -> Window:
        """The cells in range of any observer, or of one."""
        return range_of(self._chosen(only))

    def reaches_past_edge(self) -> Array:
        """The observers with a limited range that takes in cells beyond the DEM."""
        eyes, grid, ground = self._eyes, self._terrain.grid, self._terrain.ground
        row, column = eyes["row"].astype(np.int64), eyes["column"].astype(np.int64)
        width, height = ground.cell_sizes(row)
        reaches = np.zeros(len(eyes), bool)
        for touches, edge, step in (
            (eyes["top"] == 0, (0 * row, column), height),
            (eyes["bottom"] == grid.rows, (0 * row + grid.rows - 1, column), height),
            (eyes["left"] == 0, (row, 0 * column), width),
            (eyes["right"] == grid.columns, (row, 0 * column + grid.columns - 1), width),
        ):
            beyond = np.sqrt(ground.squared_distances(eyes, *edge)) + step
            reaches |= touches & (beyond <= eyes["max_distance"])
        return reaches & self.usable & np.isfinite(eyes["max_distance"])

    def straight_range(self) -> float | None:
        """If some sight lines stray over a cell from the geodesic, the range from which they
        may."""
        eyes, ground, window = self._chosen(None), self._terrain.ground, self.window()
        limit = ground.straight_range(eyes["row"].astype(np.int64))
        corners = (
            np.array([[window.top], [window.bottom - 1]]),
            np.array([window.left, window.right - 1]),
        )
        farthest = np.sqrt(ground.squared_distances(eyes[:, None, None], *corners)).max(axis=(1, 2))
        return limit if (np.minimum(farthest, eyes["max_distance"]) > limit).any() else None

    def tiles(
        self,
        output: Output = "count",
        *,
        only: int | None = None,
        with_areas: bool = False,
        job: Job | None = None,
    ) -> Iterator[tuple[Window, Array]]:
        """`viewshed` in tiles that fit the memory budget.

        Parameters
        ----------
        output, job
            As in `viewshed`.
        only : int, optional
            The index of the one observer to use.
        with_areas : bool, default False
            Also fills `areas`, with the square metres that each observer sees.

        Yields
        ------
        window : Window
            Of the DEM. Each comes once, and those in nobody's range may be left out.
        values : ndarray
            Its finished values.

        Examples
        --------
        >>> coverage = Coverage(Terrain.from_array([[0, 9, 0]], 10), Observers(0, 0))
        >>> [values.tolist() for _, values in coverage.tiles()]
        [[[1.0, 1.0, 0.0]]]
        """
        if output not in OUTPUTS:
            raise InputError(f"The output is '{output}'. Choose one of {', '.join(OUTPUTS)}.")
        job, eyes = job or Job(), self._chosen(only)
        eyes = eyes[morton_order(paired(eyes["column"], eyes["row"]))]
        cells = float(cells_in_range(eyes, range_of(eyes)).sum())
        _choose_backend(job, eyes, output)
        if with_areas:
            self.areas[eyes["number"]] = 0

        question = Question(self._terrain.ground, output, with_areas)
        queue = job.profile.queue if 32 * range_of(eyes).cells <= job.memory else 1
        work: Work[Views, tuple[Tally, Array]] = Work(
            __package__, "Viewer", question, queue=queue, when_compiled="compiled"
        )
        results = job.run(work, self._pieces(range_of(eyes), eyes, output, job, Spares()), cells)
        for region, parts in groupby(starmap(_without_patch, results), itemgetter(0)):
            total = None
            for _, numbers, tally, areas in parts:
                self.areas[numbers] += areas
                if total is None and tally.window == region:
                    total = tally
                    continue
                total = total or Tally.empty(region, output)
                total.add(tally, output)
            if total:
                yield region, total.values

    def _chosen(self, only: int | None) -> Array:
        return self._eyes[self.usable] if only is None else self._eyes[only : only + 1]

    def _pieces(
        self, region: Window, eyes: Array, output: Output, job: Job, spares: Spares
    ) -> Iterator[Views]:
        eyes = eyes[cells_in_range(eyes, region) > 0]
        if not len(eyes):
            return
        # On a GPU there are two patches at a time, and the results. On the CPU every thread may
        # have a patch and a result of its own.
        results, patch = (
            (job.memory / 4, job.memory / 4 / job.workers)
            if job.profile.has_thread_per_item
            else (job.piece_memory, job.piece_memory / 3)
        )
        tile_cells = max(results / {"nearest": 48, "height": 24}.get(output, 16), 32**2)
        patch_cells = patch / self._terrain.dtype.itemsize
        # The terrain between observers that stand far apart is not needed.
        is_filled = (region & range_of(eyes)).cells <= (
            4 * cells_in_range(eyes, region).sum() + _CELLS_WORTH_SKIPPING
        )
        # A kernel's time does not depend on how the targets are cut, so it can take small tiles.
        if (
            job.profile.has_thread_per_item
            and is_filled
            and (bands := _corridor(region, eyes, patch_cells))
        ):
            yield from _tiled(
                self._patch(bands, eyes, region, spares), eyes, region, tile_cells, job
            )
            return
        is_small = is_filled and region.cells <= tile_cells
        groups = _groups(region, eyes, patch_cells) if is_small else None
        if groups is None:
            for quarter in region.quarters():
                yield from self._pieces(quarter, eyes, output, job, spares)
            return
        for members, bands in groups:
            job.check_cancelled()
            held = self._patch(bands, members, region, spares)
            yield from _shared_out(Views(held, members, region & range_of(members), region), job)

    def _patch(self, bands: list[Window], eyes: Array, region: Window, spares: Spares) -> Patch:
        patch, ground = self._terrain.patch(bands, spares), self._terrain.ground
        self.crosses_voids = self.crosses_voids or voids.are_crossed(patch, ground, eyes, region)
        return patch


def _choose_backend(job: Job, eyes: Array, output: Output) -> None:
    each = cells_in_range(eyes, range_of(eyes))
    cells, slowness = float(each.sum()), 10 if output == "height" else 1
    seconds = cells * _SECONDS_PER_CELL * slowness
    seconds += min(max(range_of(eyes[:1]).shape), _SHORT_RINGS) * _SECONDS_PER_RING
    compiled = cells * _COMPILED_SECONDS_PER_CELL * (3 if output == "height" else 1)
    cost = KernelCost(compiled, cells * _GPU_INSTRUCTIONS_PER_CELL * slowness, float64_share=0.04)
    # An observer's quadrants are solved side by side. But threads share the budget, and where a
    # quadrant is then cut into tiles, each tile reads the terrain back to the observer again.
    whole_quadrants = job.memory // (4 * int(each.max()) + 1) - 2
    threads = max(min(4 * len(eyes), whole_quadrants), len(eyes), 4)
    job.choose_backend(seconds, most_threads=threads, calls="short", may_travel=True, cost=cost)


def _without_patch(views: Views, found: tuple[Tally, Array]) -> tuple[Window, Array, Tally, Array]:
    return views.region, views.eyes["number"], *found


def _corridor(region: Window, eyes: Array, most_cells: float) -> list[Window] | None:
    # The horizon looks one cell beyond the region.
    targets = region.grown(1, 1) & range_of(eyes)
    is_least = len(eyes) == 1 and region.cells <= 32**2
    stands = Window.around(eyes["row"], eyes["column"])
    return corridor(stands, targets, np.inf if is_least else most_cells)


def _groups(region: Window, eyes: Array, most_cells: float) -> list[Group] | None:
    """Observers that can share a patch, or None if the region is too large even for one."""
    if bands := _corridor(region, eyes, most_cells):
        return [(eyes, bands)]
    groups: list[Group] = []
    for half in halves(len(eyes)):
        if (found := _groups(region, eyes[half], most_cells)) is None:
            return None
        groups += found
    return groups or None


def _tiled(patch: Patch, eyes: Array, region: Window, cells: float, job: Job) -> Iterator[Views]:
    """Small results need little pinned memory, and one is written while the next is computed."""
    # The pinned pool keeps a few blocks of every size that it has been asked for.
    # A tile is two squares side by side, and four tiles may be in flight.
    side = tile_side(cells / 8, 1, most_cells=job.profile.tile_side**2, least=16)
    for tile in region.tiles(side, 2 * side):
        if len(near := eyes[cells_in_range(eyes, tile) > 0]):
            yield from _shared_out(Views(patch, near, tile & range_of(near), tile), job)


def _shared_out(views: Views, job: Job) -> Iterator[Views]:
    """Small observers in batches; a large one by halves or quadrants, which share no sight line."""
    cells = cells_in_range(views.eyes, views.window) + 10_000
    limit = job.share_of(cells.sum())
    if job.profile.scratch_grows_with_work:
        # A worker's result is sent back, so its piece is larger to make that worth while.
        limit = min(limit, 8 * SWEPT_CELLS if job.is_remote else SWEPT_CELLS)
    limit = max(limit, 250_000)
    for rows in weighted_slices(cells, limit):
        part = views.of(rows)
        if len(part.eyes) > 1 or cells[rows.start] <= limit:
            yield part
            continue
        window, row, column = part.window, int(part.eyes["row"][0]), int(part.eyes["column"][0])
        # Two workers get halves, since NumPy gains more from long calls than from balance.
        columns = (window.left, *[column] * (job.workers > 2), window.right)
        for top, bottom in pairwise((window.top, row, window.bottom)):
            for left, right in pairwise(columns):
                if (side := window & Window(top, left, bottom, right)).cells:
                    yield Views(part.patch, part.eyes, side, part.region)
