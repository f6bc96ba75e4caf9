"""The cells of a DEM that a result is wanted for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ..arrays import Array
from ..grid import Grid, Window


@dataclass(frozen=True)
class StudyArea:
    """Limits a result to some cells. Terrain outside them still blocks sight lines.

    Parameters
    ----------
    window : Window
        Of the DEM.
    holds : callable, optional
        Given a part of that window, a mask of its cells that belong. By default all do.

    Examples
    --------
    >>> StudyArea.from_array([[False, True, True]]).window
    Window(top=0, left=1, bottom=1, right=3)
    """

    window: Window
    holds: Callable[[Window], Array] | None = None

    @classmethod
    def from_array(cls, mask: ArrayLike) -> StudyArea:
        """From a mask with the DEM's shape."""
        cells = np.asarray(mask, bool)
        if cells.ndim != 2 or not cells.any():
            raise InputError("The study area must be a table with at least one true cell.")
        return cls(Window.around(*np.nonzero(cells)), lambda window: cells[window.within()])

    def __and__(self, other: StudyArea) -> StudyArea:
        first, second = self.holds, other.holds
        both = first and second and (lambda window: first(window) & second(window))
        return StudyArea(self.window & other.window, both or first or second)

    def inside(self, window: Window) -> Array | None:
        """A mask for a part of `window`, or None if all its cells belong."""
        if self.holds is None:
            return None
        cells = self.holds(window)
        return None if cells.all() else cells

    def contains(self, rows: Array, columns: Array) -> Array:
        """Of single cells."""
        found = self.window.holds(rows, columns)
        for group in by_block(rows, columns) if self.holds else ():
            if len(group := group[found[group]]):
                part = Window.around(rows[group], columns[group])
                if (inside := self.inside(part)) is not None:
                    found[group] = inside[rows[group] - part.top, columns[group] - part.left]
        return found


def area_on(grid: Grid, area: StudyArea | None) -> StudyArea:
    """What a caller gave, within the grid. By default all of it."""
    if area is None:
        return StudyArea(grid.window)
    if not (window := area.window & grid.window).cells:
        raise InputError("The study area lies outside the DEM. Check its place and both CRSs.")
    return StudyArea(window, area.holds)


def by_block(rows: Array, columns: Array, width: int = 256) -> list[Array]:
    """The indexes of the cells in each block of 256 rows that has any."""
    blocks = (rows // 256 << 32) + columns // width
    order = np.argsort(blocks, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if len(rows) else []
