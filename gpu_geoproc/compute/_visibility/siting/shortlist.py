"""Candidates for a siting: in each block of cells, the one that sees the most."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ....runtime.errors import InputError
from ....runtime.job import Job
from ..._arguments.public import public
from ..._arrays import Array
from ...grid import Grid, Window
from ..core.observers import Observers, make_viewpoints
from ..index.api import IndexOptions, iter_visibility_index
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from ..terrain.screens import Surface

_STEPS_IN_RANGE = 32
_STEPS_IN_BLOCK = 8
_SAMPLED_VIEWPOINTS = 64


@public
def shortlist(
    terrain: Terrain,
    options: IndexOptions = IndexOptions(16),
    least: int = 1024,
    *,
    target_on_top: bool = False,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> tuple[Array, Array]:
    """Find cells that see much and are spread evenly, as candidates for `siting`.

    The DEM is cut into square blocks of at most half the range. Each gives the cell with the
    greatest visibility index, which for a long range is estimated on every few rows and columns.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    options : IndexOptions, optional
        The observer's heights and range, and the number of rays.
    least : int, default 1024
        The blocks are small enough for the study area's window to hold this many.
    target_on_top : bool, default False
        As in `SitingOptions`.
    area : StudyArea, optional
        Where candidates may stand. By default anywhere.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    rows, columns : ndarray of int
        The cell from each block, in the order of the blocks.

    Examples
    --------
    >>> hill = Terrain.from_array([[0, 0, 0], [0, 9, 0], [0, 0, 0]], 10)
    >>> [axis.tolist() for axis in shortlist(hill, IndexOptions(8), least=1)]
    [[1], [1]]
    """
    job = job or Job()
    area = area_on(terrain.grid, area)
    if target_on_top and terrain.screens:
        # The index then puts the eyes on top too, which is far off only where they are buried.
        area &= _clear_of_screens(terrain, options.height)
        terrain = terrain.with_targets_on_top()
    step, side = _block_layout(terrain, area.window, options.max_distance, least)
    sampled, within = _sampled(terrain, step, job), _sampled_area(area, step)

    first = np.array([within.window.top, within.window.left])
    best = np.full(-(-np.array(within.window.shape) // side), -1.0)
    places = np.zeros((2, *best.shape), np.int64)
    for window, values in iter_visibility_index(sampled, options, area=within, job=job):
        # Padded to whole blocks, each block is a row of a table.
        start, stop = np.subtract([[window.top, window.left], [window.bottom, window.right]], first)
        values = np.pad(values, np.column_stack([start % side, -stop % side]), constant_values=-1)
        shape = np.array(values.shape) // side
        table = (
            np.fmax(values, -1)
            .reshape(shape[0], side, shape[1], side)
            .swapaxes(1, 2)
            .reshape(*shape, -1)
        )
        where = Window(*start // side, *start // side + shape)
        wins = table.max(axis=2) > best[where.within()]
        cells = np.divmod(table.argmax(axis=2), side)
        np.copyto(best[where.within()], table.max(axis=2), where=wins)
        for axis, blocks in enumerate(where.indexes()):
            np.copyto(
                places[axis][where.within()], first[axis] + blocks * side + cells[axis], where=wins
            )
    if not (best >= 0).any():
        raise InputError(
            "No cell of the study area has ground that an observer could stand on. Check its "
            "place, or give candidates."
        )
    rows, columns = places[:, best >= 0] * step
    return rows, columns


def likely_viewpoints(
    terrain: Terrain, max_distance: float, least: int, area: StudyArea
) -> tuple[Array, float]:
    """Return a few viewpoints like the shortlist's, and how many of its cells each stands for.

    They tell what the search will need before the shortlist, which is slow, is made.
    """
    window = area.window
    step, side = _block_layout(terrain, window, max_distance, least)
    corners = (window.top, window.left), (window.bottom, window.right)
    rows, columns = np.random.default_rng(0).integers(*corners, (_SAMPLED_VIEWPOINTS, 2)).T
    viewpoints, _ = make_viewpoints(Observers(rows, columns, max_distance=max_distance), terrain)
    is_usable = area.contains(rows, columns) & ~np.isnan(viewpoints["elevation"])
    if is_usable.mean() < 0.25:  # So small a sample would give a poor count of the cells.
        return viewpoints[is_usable], 0
    return viewpoints[is_usable], window.cells / (step * side) ** 2 / _SAMPLED_VIEWPOINTS


def _clear_of_screens(terrain: Terrain, height: float) -> StudyArea:
    """Return the cells in which no screen rises above an eye at this height."""
    masking = replace(terrain, masks=True)
    return StudyArea(terrain.grid.window, lambda w: masking.patch([w]).has_target(w, height))


def _block_layout(
    terrain: Terrain, window: Window, max_distance: float, least: int
) -> tuple[int, int]:
    """Return the cells between samples, and the samples on a block's side."""
    middle = np.array([(window.top + window.bottom) // 2])
    reach = max_distance / float(np.max(terrain.ground.cell_sizes(middle)))
    block = min(reach / 2, (window.cells / least) ** 0.5)
    step = max(int(min(reach / _STEPS_IN_RANGE, block / _STEPS_IN_BLOCK)), 1)
    return step, max(int(block / step), 1)


def _fine_window(window: Window, step: int) -> Window:
    """Return the window of the full DEM that a window of the sampled DEM spans."""
    top, left, bottom, right = (step * n for n in vars(window).values())
    return Window(top, left, bottom - step + 1, right - step + 1)


def _sampled_area(area: StudyArea, step: int) -> StudyArea:
    window = Window(*(-(-n // step) for n in vars(area.window).values()))
    if (holds := area.holds) is None:
        return StudyArea(window)
    return StudyArea(window, lambda part: holds(_fine_window(part, step))[::step, ::step])


def _sampled(terrain: Terrain, step: int, job: Job) -> Terrain:
    """Return a terrain made of every `step`th row and column."""
    if step == 1:
        return terrain

    def read(window: Window, of_tops: bool = False) -> Array:
        heights = np.empty(window.shape, np.float32)
        for strip in window.strips(job.memory // 16 // terrain.cell_bytes // step**2):
            fine = _fine_window(strip, step)
            patch = (terrain if of_tops else replace(terrain, screens=())).patch([fine])
            cells = heights[strip.within(window)]
            cells[:] = patch.block(fine)[::step, ::step]
            if (has_data := patch.with_data(fine)) is not None:
                cells[~has_data[::step, ::step]] = np.nan
        return heights

    ground = terrain.ground
    kind = np.dtype(np.float32)
    latitudes = None if ground.latitudes is None else ground.latitudes[::step]
    ground = replace(
        ground, width=ground.width * step, height=ground.height * step, latitudes=latitudes
    )
    x, xc, xr, y, yc, yr = terrain.grid.transform
    transform = x, xc * step, xr * step, y, yc * step, yr * step
    grid = Grid(-(-terrain.grid.rows // step), -(-terrain.grid.columns // step), transform)
    tops = (Surface(partial(read, of_tops=True), kind),) if terrain.screens else ()
    return replace(
        terrain, grid=grid, ground=ground, read=read, dtype=kind, fill=None, screens=tops
    )
