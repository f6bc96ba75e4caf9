"""What should be seen, as a bit for each cell with whole-number weights.

Whole numbers add up the same in any order, so every back end finds the same gains and ties.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.job import Job
from ..._arrays import Array, as_columns, as_floats, as_values, offsets_of, slices
from ...grid import Window
from ..core.bitmaps import WORD, bits_at, pack_bits, unpack_bits, word_slices, words_per_row
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from ..terrain.patch import ArrayPool

_BITS_IN_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(1, np.uint8)


@dataclass(frozen=True)
class DemandPoints:
    """Places that should be seen. Each field is one value, or one for each place.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers.
    weight : array_like, default 1
        The place's importance, 0 or more, such as the number of people who live there.

    Examples
    --------
    >>> DemandPoints(row=[0, 4], column=2, weight=[120, 80]).weight
    [120, 80]
    """

    row: ArrayLike
    column: ArrayLike
    weight: ArrayLike = 1.0


def count_bits(words: Array) -> Array:
    """Count the set bits of each word."""
    counts = _BITS_IN_BYTE[np.ascontiguousarray(words).view(np.uint8)].view(WORD)
    return counts * np.uint32(0x01010101) >> np.uint32(24)


@dataclass(frozen=True)
class Demand:
    """The cells that should be seen, with their weights."""

    window: Window
    table: Array
    """The bitmap of the cells that have demand."""
    weights: Array
    """The weight of one cell in each row or, with `ranks`, of each cell with demand, in order."""
    ranks: Array | None
    """The number of cells with demand that come before each word. It is None for ground demand."""
    unit: float
    """The square metres, or the points' weight, that a weight of 1 stands for."""

    def weigh(self, table: Array, part: Window) -> int:
        """Sum the weights of the cells in a bitmap of `part`, all of which must have demand."""
        where = word_slices(part, self.window)
        if self.ranks is None:
            weights = self.weights[where[0]]
            return sum(
                int(count_bits(table[rows]).sum(axis=1, dtype=np.int64) @ weights[rows])
                for rows in slices(len(table), 1 + 100_000 // max(table.shape[1], 1))
            )
        used = np.nonzero(table)
        chosen, present = (
            np.unpackbits(words[used].view(np.uint8), bitorder="little").reshape(-1, 32)
            for words in (table, self.table[where])
        )
        ranks = self.ranks[where][used][:, None] + np.cumsum(present, axis=1, dtype=np.int64) - 1
        return int(self.weights[ranks[chosen.view(bool)]].sum())

    def holds(self, window: Window) -> Array:
        """Return a mask of the window's cells that have demand."""
        return unpack_bits(self.table[word_slices(window, self.window)], window)


def require_room(window: Window, job: Job) -> None:
    """Refuse a demand whose window passes the memory budget."""
    size = 32 * window.shape[0] * words_per_row(window)
    if size > job.memory:
        raise InputError(
            f"The demand spans {window.cells:,} cells, which take over the memory budget. Give a "
            f"smaller extent (EXTENT), or raise GPU_GEOPROC_MEMORY_MB to "
            f"{(size >> 20) + 1}."
        )


def _empty_table(window: Window, job: Job) -> Array:
    require_room(window, job)
    return np.zeros((window.shape[0], words_per_row(window)), WORD)


def _as_whole(weights: Array, total: float) -> tuple[Array, float]:
    """Return the weights as whole numbers, and their unit.

    The unit is a power of two, so weights that were whole numbers stay exact.
    """
    unit = 2.0 ** (np.ceil(np.log2(total)) - 60)
    return np.rint(weights / unit).astype(np.int64), float(unit)


def ground_demand(terrain: Terrain, area: StudyArea, job: Job) -> Demand:
    """Return a demand for the square metres of every cell that has data, masked or not."""
    terrain = replace(terrain, screens=())
    window = area.window
    table = _empty_table(area.window, job)
    pool = ArrayPool()
    for strip in window.strips(min(job.memory // 8 // terrain.cell_bytes, 2048 * window.shape[1])):
        job.progress((strip.top - window.top) / window.shape[0])
        if (inside := area.inside(strip)) is None or inside.any():
            cells = terrain.patch([strip], pool).with_data(strip, inside)
            cells = np.ones(strip.shape, bool) if cells is None else cells
            table[word_slices(strip, window)] = pack_bits(cells, strip)
    if not table.any():
        raise InputError(
            "The demand covers no cell of the DEM that has data. Check its place and both CRSs."
        )
    areas = terrain.ground.cell_areas(window)
    weights, unit = _as_whole(areas, areas.sum() * window.shape[1])
    return Demand(window, table, weights, None, unit)


class PlacedDemand:
    """Demand points placed on a DEM, and the `demand` that they make.

    `usable` is false for the points that are off the DEM's data or outside the study area. `masked`
    is true for the usable ones under a screen, which count but cannot be seen.
    """

    def __init__(
        self,
        terrain: Terrain,
        points: DemandPoints,
        area: StudyArea,
        target_height: float,
        job: Job,
    ) -> None:
        given = as_columns("demand's rows and columns", points.row, points.column)
        weights = as_values(as_floats(points.weight, 0), len(given[0]), "demand's weights")
        if (weights < 0).any():
            raise InputError(f"A demand point's weight is {weights.min():g}. Give 0 or more.")
        rows, columns, self.usable = terrain.grid.placed(given[0], given[1])
        rows, columns = rows.astype(np.int64), columns.astype(np.int64)
        self.usable &= ~np.isnan(terrain.heights_at(rows, columns)) & area.contains(rows, columns)
        if not (total := weights[self.usable].sum()):
            raise InputError(
                "No demand point with a weight above 0 lies on the DEM's data and in the study "
                "area. Check their places, their weights and both CRSs."
            )
        self._cells = rows, columns = rows[self.usable], columns[self.usable]
        self.masked = self.usable.copy()
        self.masked[self.usable] = terrain.is_masked(rows, columns, target_height)

        window = Window.around(rows, columns)
        table = _empty_table(window, job)
        words = (rows - window.top) * table.shape[1] + columns // 32 - window.left // 32
        bits, cells = np.unique(words * 32 + columns % 32, return_inverse=True)
        np.bitwise_or.at(table.reshape(-1), bits // 32, (1 << bits % 32).astype(WORD))
        whole, unit = _as_whole(weights[self.usable], total)
        np.add.at(sums := np.zeros(len(bits), np.int64), cells, whole)
        ranks = offsets_of(count_bits(table).ravel())[:-1].astype(np.uint32).reshape(table.shape)
        self.demand = Demand(window, table, sums, ranks, unit)

    def within(self, table: Array) -> Array:
        """Return a mask of the points whose cells are set in a bitmap of the demand's window."""
        found = self.usable.copy()
        found[self.usable] = bits_at(table, self.demand.window, *self._cells)
        return found
