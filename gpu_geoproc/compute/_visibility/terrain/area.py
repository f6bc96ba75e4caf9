"""The cells of a DEM that a result is wanted for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ..._arguments.inputs import as_plain_array, holds_geometries
from ..._arguments.public import public
from ..._arrays import Array, as_floats, groups_of, paired
from ..._edge_search.paths import OPEN, Paths
from ..._edge_search.plan import as_geometries
from ..._raster.burning import Footprints
from ...geodesy.crs import Crs
from ...grid import Grid, Window


@public
@dataclass(frozen=True)
class StudyArea:
    """The cells that a result is limited to.

    Terrain outside them still blocks sight lines.

    Parameters
    ----------
    window : Window
        The window of the DEM that holds the cells.
    holds : callable, optional
        A function that takes a part of that window, and returns a mask of its cells that belong. By
        default all do.
    shape : (int, int), optional
        The shape of the DEM that it was made for. Any other is refused.

    Examples
    --------
    >>> StudyArea.from_array([[False, True, True]]).window
    Window(top=0, left=1, bottom=1, right=3)
    """

    window: Window
    holds: Callable[[Window], Array] | None = None
    shape: tuple[int, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_array(cls, mask: ArrayLike) -> StudyArea:
        """Make a study area from a mask with the DEM's shape.

        NaN and masked cells are outside.
        """
        given = as_plain_array(mask, "study area's cells")
        if holds_geometries(given):
            raise InputError("For geometries, give StudyArea.of_polygons(polygons, terrain.grid).")
        is_true = given if given.dtype == bool else np.abs(as_floats(given)) > 0
        cells = np.ma.filled(is_true, False)
        if cells.ndim != 2 or not cells.any():
            raise InputError("The study area must be a table with at least one true cell.")
        window = Window.around(*np.nonzero(cells))
        return cls(window, lambda part: cells[part.within()], cells.shape)

    @classmethod
    def of_polygons(cls, polygons: Any, grid: Grid) -> StudyArea:
        """Make a study area of the cells whose centres lie in some polygons.

        They are Shapely polygons, or a GeoSeries, on the grid's map.

        >>> import shapely
        >>> grid = Grid.covering((0, 0, 30, 10), 10)
        >>> StudyArea.of_polygons(shapely.box(9, 0, 21, 9), grid).window
        Window(top=0, left=1, bottom=1, right=2)
        """
        Crs.of(grid.crs, polygons)  # It refuses polygons in another CRS.
        paths = Paths.of(as_geometries(polygons, "study area's polygons"))
        if (paths.roles == OPEN).any():
            raise InputError("The study area must be polygons. Buffer points and lines first.")
        rows, columns = grid.position(*paths.points.T)
        footprints = Footprints(replace(paths, points=paired(columns, rows)))
        cells = np.zeros(grid.shape, bool)
        for covered, _ in footprints.cells(grid.window, np.zeros(paths.count)):
            cells.flat[covered] = True
        if not cells.any():
            raise InputError("The polygons hold no cell's centre. Check their place and both CRSs.")
        return cls.from_array(cells)

    @classmethod
    def of_cells(cls, rows: Array, columns: Array) -> StudyArea | None:
        """Make a study area of scattered cells, or return None if there are none."""
        order = np.argsort(rows)
        rows, columns = rows[order], columns[order]

        def holds(window: Window) -> Array:
            near = slice(*np.searchsorted(rows, [window.top, window.bottom]))
            own = window.holds(rows[near], columns[near])
            cells = np.zeros(window.shape, bool)
            cells[window.local(rows[near][own], columns[near][own])] = True
            return cells

        return cls(Window.around(rows, columns), holds) if len(rows) else None

    def __and__(self, other: StudyArea) -> StudyArea:
        first, second = self.holds, other.holds
        window = self.window & other.window
        if first and second:
            return StudyArea(window, lambda part: first(part) & second(part))
        return StudyArea(window, first or second)

    def inside(self, window: Window) -> Array | None:
        """Return a mask of the cells that belong in a part of the area, or None if all do."""
        if self.holds is None:
            return None
        cells = self.holds(window)
        return None if cells.all() else cells

    def contains(self, rows: Array, columns: Array) -> Array:
        """Return whether each of some scattered cells belongs to the area."""
        found = self.window.holds(rows, columns)
        for group in by_block(rows, columns) if self.holds else ():
            if len(group := group[found[group]]):
                part = Window.around(rows[group], columns[group])
                if (inside := self.inside(part)) is not None:
                    found[group] = inside[part.local(rows[group], columns[group])]
        return found


def area_on(grid: Grid, area: StudyArea | None) -> StudyArea:
    """Check a caller's study area and clip it to the grid.

    By default it is the whole grid.
    """
    if area is None:
        return StudyArea(grid.window)
    if area.shape not in (None, grid.shape):
        raise InputError(
            f"The study area has the shape {area.shape}, and the DEM {grid.shape}. Give a mask on "
            "the DEM's grid."
        )
    if not (window := area.window & grid.window).cells:
        raise InputError("The study area lies outside the DEM. Check its place and both CRSs.")
    return StudyArea(window, area.holds)


def by_block(rows: Array, columns: Array, width: int = 256) -> list[Array]:
    """Group the cells' indexes by block of 256 rows and `width` columns, without empty groups."""
    return groups_of((rows.astype(np.int64) // 256 << 32) + columns // width)
