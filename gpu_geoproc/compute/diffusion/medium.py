"""The coefficients as callers give them, and their values on a window of the grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .._arguments.public import public
from .._arguments.records import or_default
from .._arrays import Array, as_columns, as_floats, as_values
from .._raster.ground import Ground
from ..grid import Grid, Window
from .pieces import FIXED, FREE, VOID

Coefficient = ArrayLike | Callable[[Window], Array]
Cleaner = Callable[[Array, str], Array]
"""A function from values and their name to the values with NaN for codes that mean no data."""
_MOST = 1e100


@dataclass(frozen=True)
class PointSources:
    """Totals that enter at points, such as wells. Each field is one value, or one for each point.

    Parameters
    ----------
    row, column : array_like
        The place on the grid, where cell centres are whole numbers. See `Grid.position`.
    rate : array_like
        What is added in a unit of time. A well that pumps water out is negative. A point whose
        rate is missing adds nothing.

    Examples
    --------
    >>> PointSources(row=[10, 30], column=25, rate=-500).rate
    -500
    """

    row: ArrayLike
    column: ArrayLike
    rate: ArrayLike


@public
@dataclass(frozen=True)
class Medium:
    """The coefficients of c du/dt = div(k grad u) + q - h (u - ambient), with lengths in metres.

    Each is a number, an array with the grid's shape, or a function that gives a `Window`'s array. A
    cell where any of the first five is NaN or masked is a void.

    Parameters
    ----------
    conductivity : float, array_like or callable
        k, 0 or more. For groundwater, the transmissivity.
    capacity : float, array_like or callable, default 1
        c, above 0. For groundwater, the storativity.
    loss, ambient : float, array_like or callable, default 0
        h, 0 or more, and the value that it draws cells towards.
    source : float, array_like or callable, default 0
        q, for a square metre.
    fixed : array_like or callable, optional
        Cells are held at its values, also where the start is a void, and are free where it is NaN.
    points : PointSources, optional
        Totals that are added in single cells.

    Examples
    --------
    >>> Medium(conductivity=500, capacity=0.002).loss
    0.0
    """

    conductivity: Coefficient
    capacity: Coefficient = 1.0
    loss: Coefficient = 0.0
    ambient: Coefficient = 0.0
    source: Coefficient = 0.0
    fixed: Coefficient | None = None
    points: PointSources | None = None


@dataclass(frozen=True)
class AssembledWindow:
    """One window's state and tables, as in `Domain`, with what the budget and time step need."""

    state: Array
    kinds: Array
    tables: dict[str, Array]
    added: float
    """What the sources add in a unit of time."""
    from_ambient: float
    """The sum of h ambient area, which is a part of the gain."""
    limit: float
    limiting_cell: tuple[int, int]
    """`limit` is the longest stable time step, and this is the cell that sets it."""
    counts: dict[str, int]
    """The numbers of cells that are `free`, `fixed`, and `lost` for want of a coefficient."""


class Assembler:
    """Turns a medium into the tables of a `Domain`, window by window."""

    def __init__(
        self, start: Coefficient, medium: Medium, place: tuple[Grid, Ground], clean: Cleaner
    ) -> None:
        grid, ground = place
        self._grid = grid
        given = {"start": start, **vars(medium)}
        given.pop("points")
        self._given = {n: _checked(n, v, grid, clean) for n, v in given.items() if v is not None}
        self._widths, self._heights = (
            size[:, None] for size in ground.cell_sizes(np.arange(grid.rows))
        )
        if not (self._widths > 1e-9 * self._heights).all():
            raise InputError("A row of cells lies on a pole, and has no width. Clip it off.")
        self._place_points(medium.points or PointSources([], [], []), clean)

    def _place_points(self, points: PointSources, clean: Cleaner) -> None:
        places = as_columns("points' rows and columns", points.row, points.column)
        *placed, inside = self._grid.placed(places[0], places[1])
        self._points = cells = np.where(inside, placed, -1).astype(np.int64)
        rates = clean(as_floats(points.rate), "`rate`")
        self._rates = as_values(or_default(rates, 0), cells.shape[1], "points' rates")
        self.has_rate = np.broadcast_to(~np.isnan(rates), self._rates.shape)
        self.point_kinds = np.full(len(self._rates), VOID)
        """The kind of each point's cell, once its window is assembled. Only points in free cells
        add anything.
        """

    def varies(self, table: str) -> bool:
        """Return whether one of a domain's tables needs a value for each cell."""
        needs = {"response": ["capacity"], "leak": ["loss"], "gain": ["source", "loss", "ambient"]}
        is_read = any(callable(self._given[name]) for name in needs.get(table, ["conductivity"]))
        return is_read or (table == "gain" and len(self._rates) > 0)

    def read(self, window: Window) -> dict[str, Array]:
        """Read the coefficients of a window, with the border of cells that its faces need."""
        wide = window.grown(1, 1) & self._grid.window
        return {name: v(wide) if callable(v) else v for name, v in self._given.items()}

    def part(self, window: Window, given: dict[str, Array]) -> AssembledWindow:
        """Assemble a window's tables from the result of `read`. Several threads may call this."""
        wide = window.grown(1, 1) & self._grid.window
        own = window.within(wide)
        rows = slice(wide.top, wide.bottom)
        kinds, state, counts = self._kinds(given, wide, own)
        names = "conductivity", "capacity", "loss", "source", "ambient"
        k, c, h, q, ambient = (_known(given[name], kinds) for name in names)

        widths, heights = self._widths[rows], self._heights[rows]
        areas = widths * heights
        # A face's conductance is its conductivity times its length, over the distance across it.
        east = _harmonic_means(k, 1) * (heights / widths)
        south = _harmonic_means(k, 0) * (
            (widths + _next(widths, 0)) / (heights + _next(heights, 0))
        )
        leak, capacity = h * areas, c * areas
        is_free = kinds[own] == FREE
        limit, cell = _step_limit(kinds, east, south, leak, capacity, own)

        def cut(table: Array) -> Array:
            return table[own] if table.shape[1] == wide.shape[1] > 1 else table[own[0]]

        source, from_ambient = cut(q * areas), cut(leak * ambient)
        added = total_over(source, is_free)
        ambient_total = total_over(from_ambient, is_free)
        gain = source + from_ambient
        if len(self._rates):
            gain = np.array(np.broadcast_to(gain, window.shape))
            added += self._add_points(gain, kinds[own], window)
        tables = {"response": 1 / cut(capacity), "east": cut(east), "south": cut(south)}
        tables |= {"gain": gain, "leak": cut(leak)}
        place = window.top + cell[0], window.left + cell[1]
        return AssembledWindow(
            state[own], kinds[own], tables, added, ambient_total, limit, place, counts
        )

    def _kinds(
        self, given: dict[str, Array], wide: Window, own: tuple[slice, slice]
    ) -> tuple[Array, Array, dict[str, int]]:
        """Return each cell's kind, the starting values with 0 in voids, and the counts of kinds."""
        state = np.array(np.broadcast_to(given["start"], wide.shape), np.float64)
        if "fixed" in given:  # A lake or a river is often cut out of the starting values.
            has_value = np.broadcast_to(~np.isnan(given["fixed"]), wide.shape)
            np.copyto(state, given["fixed"], where=has_value)
        is_void = np.isnan(state)
        with_start = is_void[own].size - np.count_nonzero(is_void[own])
        for name in given.keys() - {"fixed", "start"}:
            if np.ndim(given[name]):
                is_void |= np.isnan(given[name])
        kinds = is_void.view(np.uint8).copy()  # FREE is 0, and VOID is 1.
        if "fixed" in given:
            kinds[has_value & ~is_void] = FIXED
        for name, values in given.items():
            if np.ndim(values):
                self._require_sound(name, values, is_void, wide)
        if is_void.any():
            state[is_void] = 0
        free, fixed = (int(np.count_nonzero(kinds[own] == kind)) for kind in (FREE, FIXED))
        lost = int(with_start) - free - fixed
        return kinds, state, {"free": free, "fixed": fixed, "lost": lost}

    def _require_sound(self, name: str, values: Array, is_void: Array, window: Window) -> None:
        edges = np.array([edge.reduce(values, None) for edge in (np.fmin, np.fmax)])
        if _is_wrong(name, edges).any() and (wrong := _is_wrong(name, values) & ~is_void).any():
            x, y = self._grid.centres(*window.unravel(wrong.argmax()))
            raise _refusal(name, values[wrong][0], f" at {x:.9g}, {y:.9g}")

    def _add_points(self, gain: Array, kinds: Array, window: Window) -> float:
        near = np.flatnonzero(window.holds(*self._points))
        cells = window.local(*self._points[:, near])
        self.point_kinds[near] = kinds[cells]
        rates = self._rates[near] * (self.point_kinds[near] == FREE)
        np.add.at(gain, cells, rates)
        return float(rates.sum())


def _checked(
    name: str, given: Coefficient, grid: Grid, clean: Cleaner
) -> Array | Callable[[Window], Array]:
    if callable(given):
        return given
    values = as_floats(given)
    if not values.ndim:
        if np.isnan(values) or _is_wrong(name, values):
            raise _refusal(name, values, "")
        return values
    if values.shape != grid.shape:
        raise InputError(
            f"The {name} has the shape {values.shape}, and the grid {grid.shape}. Give one "
            "number, or one for each cell."
        )
    values = clean(values, f"`{name}`")
    return lambda window: values[window.within()]


def _is_wrong(name: str, values: Array) -> Array:
    least = {"capacity": 1 / _MOST, "conductivity": 0, "loss": 0}.get(name, -_MOST)
    wide = np.asarray(values, np.float64)
    return (wide < least) | (wide > _MOST)


def _refusal(name: str, value: Array, where: str) -> InputError:
    fix = {
        "capacity": "Give a number above 0",
        "conductivity": "Give 0 for a barrier, or more",
        "loss": "Give 0 or more. To add or take away a set amount, use the source",
    }.get(name, "Give a finite number")
    if where:
        fix += ". If that value means no data, declare it so"
    noun = {"start": "starting value", "fixed": "fixed value"}.get(name, name)
    return InputError(f"The {noun} is {value:g}{where}. {fix}.")


def _known(values: Array, kinds: Array) -> Array:
    """Return a coefficient as a float64 table, with a harmless 1 in voids."""
    table = np.atleast_2d(values).astype(np.float64, copy=False)
    return np.where(kinds == VOID, 1, table) if np.ndim(values) and kinds.any() else table


def _next(table: Array, axis: int) -> Array:
    """Return each cell's next neighbour along an axis. The last row or column is repeated."""
    return table.take(np.arange(1, table.shape[axis] + 1), axis, mode="clip")


def _harmonic_means(k: Array, axis: int) -> Array:
    """Return the harmonic mean of each cell and the next along an axis."""
    other = _next(k, axis)
    return k * (2 * other / np.maximum(k + other, 1e-300))


def total_over(table: Array, cells: Array) -> float:
    """Sum a table over a mask of cells. The table may be one column that serves each row."""
    if table.shape != cells.shape:
        return float(table[:, 0] @ np.count_nonzero(cells, axis=1))
    return float((table if cells.all() else table * cells).sum())


def _step_limit(
    kinds: Array, east: Array, south: Array, leak: Array, capacity: Array, own: tuple[slice, slice]
) -> tuple[float, tuple[int, int]]:
    """Return the stable time step, and the first cell that sets it.

    That is the longest step in which no cell gives away more than it holds.
    """
    if not kinds.any() and max(table.shape[1] for table in (east, leak, capacity)) == 1:
        # All the cells of a row are alike, but for those at the edge.
        kinds, own = kinds[:, :3], (own[0], slice(None))
    is_there = kinds != VOID
    across = np.broadcast_to(east, kinds.shape)[:, :-1] * (is_there[:, :-1] & is_there[:, 1:])
    down = np.broadcast_to(south, kinds.shape)[:-1] * (is_there[:-1] & is_there[1:])
    rates = np.array(np.broadcast_to(leak, kinds.shape))
    rates[:, :-1] += across
    rates[:, 1:] += across
    rates[:-1] += down
    rates[1:] += down
    rates = np.divide(rates, capacity, out=np.zeros_like(rates), where=kinds == FREE)[own]
    row, column = np.unravel_index(rates.argmax(), rates.shape)
    return 1 / max(float(rates[row, column]), 1e-300), (int(row), int(column))
