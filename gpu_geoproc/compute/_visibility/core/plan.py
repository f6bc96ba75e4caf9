"""Planning of viewsheds: the choice of back end, and pieces that fit the memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise, starmap
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from ....runtime.costs import KernelCost
from ....runtime.job import Job
from ..._arrays import Array, halves, weighted_slices
from ..._raster.tiling import tile_side
from ...grid import Window
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from ..terrain.patch import ArrayPool, corridor
from .observers import range_of
from .pieces import SWEPT_CELLS, ViewshedPiece, cells_in_range

_SECONDS_PER_CELL = 7e-8
# Near a viewpoint, NumPy's time goes into the overhead of calls and not into the cells.
_SHORT_RINGS, _SECONDS_PER_RING = 500, 1.5e-4
_COMPILED_SECONDS_PER_CELL = 1e-8
_GPU_INSTRUCTIONS_PER_CELL = 1000
_CELLS_WORTH_SKIPPING = 1 << 20

Group = tuple[Array, list[Window]]
_Piece = TypeVar("_Piece", bound=ViewshedPiece)
_Found = TypeVar("_Found")


def choose_backend(
    job: Job, viewpoints: Array, window: Window, *, passes: int = 1, measures_heights: bool = False
) -> None:
    """Choose the back end for `passes` viewsheds of each viewpoint over the window.

    The passes can be solved side by side.
    """
    each = cells_in_range(viewpoints, window)
    cells = float(each.sum()) * passes
    slowness = 10 if measures_heights else 1
    seconds = cells * _SECONDS_PER_CELL * slowness
    seconds += min(max(range_of(viewpoints[:1]).shape), _SHORT_RINGS) * _SECONDS_PER_RING * passes
    compiled = cells * _COMPILED_SECONDS_PER_CELL * (3 if measures_heights else 1)
    cost = KernelCost(
        compiled,
        cells * _GPU_INSTRUCTIONS_PER_CELL * slowness,
        float64_share=0.03,
        folders=("core",),
    )
    # An observer's quadrants are solved side by side. But threads share the budget, and where a
    # quadrant is then cut into tiles, each tile reads the terrain back to the observer again.
    whole_quadrants = job.memory // (4 * int(each.max()) + 1) - 2
    threads = max(min(4 * len(viewpoints), whole_quadrants), len(viewpoints), 4) * passes
    job.choose_backend(seconds, most_threads=threads, calls="short", may_travel=True, cost=cost)


class ViewshedPlanner:
    """Cuts a viewshed into regions of the output, and reads a patch of terrain for each piece.

    A region's pieces follow each other, and together hold each viewpoint that reaches it.

    `result_bytes` is what a cell of a result takes, and `scratch_bytes` what a solver adds to each
    cell of a patch. With `tile`, a large region's patch serves several tiles of up to that side.
    """

    def __init__(
        self,
        terrain: Terrain,
        area: StudyArea,
        job: Job,
        result_bytes: float,
        scratch_bytes: float,
        tile: int | None,
    ) -> None:
        self._terrain = terrain
        self._area = area
        self._job = job
        self._pool = ArrayPool()
        self._result_bytes = result_bytes
        self._tile = tile
        self._cell_bytes = terrain.cell_bytes + scratch_bytes
        self._wanted: Array | None = None

    def pieces(self, viewpoints: Array, wanted: Array | None = None) -> Iterator[ViewshedPiece]:
        """Yield the pieces for these viewpoints, region by region.

        With `wanted`, a tile that is in range of none of those viewpoints is left out.
        """
        self._wanted = wanted
        region = self._area.window & range_of(viewpoints if wanted is None else wanted)
        # A patch that serves the whole job is never held beside another.
        devices = self._job.workers if self._job.profile.has_thread_per_item else 1
        yield from self._pieces(region, viewpoints, 2 * devices)

    def _viewpoints_for(self, region: Window, viewpoints: Array) -> Array:
        if self._wanted is not None and not cells_in_range(self._wanted, region).any():
            return viewpoints[:0]
        return viewpoints[cells_in_range(viewpoints, region) > 0]

    def _pieces(
        self, region: Window, viewpoints: Array, patches: int | None = None
    ) -> Iterator[ViewshedPiece]:
        """Yield a region's pieces, quartering it until its terrain and results fit the budget."""
        job = self._job
        viewpoints = self._viewpoints_for(region, viewpoints)
        if not len(viewpoints):
            return
        # On a GPU there are two patches at a time, and the results. On the CPU every thread may
        # have a patch and a result of its own.
        if job.profile.has_thread_per_item:
            result_memory = job.memory / 4
            patch_memory = job.memory / 4 / job.workers
        else:
            result_memory = job.piece_memory
            patch_memory = job.piece_memory / 3
        tile_cells = max(result_memory / self._result_bytes, 32**2)
        # The terrain between observers that stand far apart is not needed.
        is_filled = (region & range_of(viewpoints)).cells <= (
            4 * cells_in_range(viewpoints, region).sum() + _CELLS_WORTH_SKIPPING
        )
        shared_cells = (job.memory / patches if patches else patch_memory) / self._cell_bytes
        if self._tile and is_filled and (bands := _corridor(region, viewpoints, shared_cells)):
            # Small results need little pinned memory, and one is written while the next is
            # computed. A tile is two squares side by side, and four tiles may be in flight.
            side = tile_side(tile_cells / 8, 1, most_cells=self._tile**2, least=16)
            held = self._terrain.patch(bands, self._pool)
            for tile in region.tiles(side, 2 * side):
                if len(near := self._viewpoints_for(tile, viewpoints)):
                    yield from self._within_area(
                        ViewshedPiece(held, near, tile & range_of(near), tile)
                    )
            return
        is_small = is_filled and region.cells <= tile_cells
        groups = _groups(region, viewpoints, patch_memory / self._cell_bytes) if is_small else None
        if groups is None:
            for quarter in region.quarters():
                yield from self._pieces(quarter, viewpoints)
            return
        for members, bands in groups:
            job.check_cancelled()
            held = self._terrain.patch(bands, self._pool)
            yield from self._within_area(
                ViewshedPiece(held, members, region & range_of(members), region)
            )

    def _within_area(self, piece: ViewshedPiece) -> Iterator[ViewshedPiece]:
        inside = piece.patch.with_data(piece.window, self._area.inside(piece.window))
        if inside is None or inside.any():
            yield ViewshedPiece(piece.patch, piece.viewpoints, piece.window, piece.region, inside)


def _corridor(region: Window, viewpoints: Array, most_cells: float) -> list[Window] | None:
    """Return the bands of terrain between the viewpoints and a region, or None if too large."""
    # The horizon looks one cell beyond the region.
    targets = region.grown(1, 1) & range_of(viewpoints)
    is_least = len(viewpoints) == 1 and region.cells <= 32**2
    stands = Window.around(viewpoints["row"], viewpoints["column"])
    return corridor(stands, targets, np.inf if is_least else most_cells)


def _groups(region: Window, viewpoints: Array, most_cells: float) -> list[Group] | None:
    """Group the viewpoints that can share a patch.

    Return None if the region is too large even for one viewpoint.
    """
    if bands := _corridor(region, viewpoints, most_cells):
        return [(viewpoints, bands)]
    groups: list[Group] = []
    for half in halves(len(viewpoints)):
        if (found := _groups(region, viewpoints[half], most_cells)) is None:
            return None
        groups += found
    return groups or None


def tile_for_kernels(job: Job) -> int | None:
    """Return the side of a GPU's tiles, or None for a back end that sweeps.

    A march's time does not depend on how the targets are cut, so it can take small tiles. A sweep
    would have to start from the viewpoint again for each.
    """
    return job.profile.tile_side if job.profile.has_thread_per_item else None


def split_for_workers(
    piece: ViewshedPiece, job: Job, most_cells: float = np.inf
) -> Iterator[ViewshedPiece]:
    """Split a piece so that all workers are kept busy.

    Viewpoints with a short range go in batches. One with a long range is cut into halves or
    quadrants, which share no sight line.
    """
    cells = cells_in_range(piece.viewpoints, piece.window) + 10_000
    limit = min(job.share_of(cells.sum()), most_cells)
    if job.profile.scratch_grows_with_work:
        # A worker's result is sent back, so its piece is larger to make that worth while.
        limit = min(limit, 8 * SWEPT_CELLS if job.is_remote else SWEPT_CELLS)
    limit = max(limit, 250_000)
    for rows in weighted_slices(cells, limit):
        part = piece.with_viewpoints(rows)
        if len(part.viewpoints) > 1 or cells[rows.start] <= limit:
            yield part
            continue
        window = part.window
        row = int(part.viewpoints["row"][0])
        column = int(part.viewpoints["column"][0])
        # Two workers get halves, since NumPy gains more from long calls than from balance.
        columns = (
            [window.left, column, window.right] if job.workers > 2 else [window.left, window.right]
        )
        for top, bottom in pairwise((window.top, row, window.bottom)):
            for left, right in pairwise(columns):
                if (side := window & Window(top, left, bottom, right)).cells:
                    yield part.cropped(side)


def by_region(
    results: Iterable[tuple[_Piece, _Found]],
    keep: Callable[[_Piece, _Found], Any] = lambda _, found: found,
) -> Iterator[tuple[Window, Iterator[Any]]]:
    """Yield each region with the results of its pieces, or with what `keep` makes of both.

    The pieces themselves are let go first, since they hold terrain and `groupby` keeps an item
    ahead.
    """
    pairs = starmap(lambda piece, found: (piece.region, keep(piece, found)), results)
    for region, parts in groupby(pairs, itemgetter(0)):
        yield region, map(itemgetter(1), parts)
