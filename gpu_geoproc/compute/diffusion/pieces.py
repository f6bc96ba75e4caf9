"""The formula of one time step, and the pieces of work that the diffusion solvers take."""

from __future__ import annotations

from dataclasses import dataclass

from ...runtime.work import Piece
from .._arrays import Array
from ..grid import Window

FREE, VOID, FIXED = range(3)
ALIGNMENT = 16
"""Tiles and halos are multiples of this, so that no GPU thread's cells lie in two tiles."""


@dataclass(frozen=True, eq=False)
class Domain:
    """A rectangle of cells that is insulated all round, with its coefficients as tables.

    A table has a value for each cell, or one column with a value for each row. In one step, a free
    cell at u gains

        step * response * (what flows in through its faces + gain - leak * u).
    """

    shape: tuple[int, int]
    kinds: Array | None
    """Whether each cell is FREE, VOID or FIXED, or None if all are free."""
    response: Array
    """The change in u for a unit that is added: 1 / (c area)."""
    east: Array
    south: Array
    """The conductance of each cell's east and south face: its flow for a difference of 1."""
    gain: Array
    """The inflow that does not depend on u: (q + h ambient) area, plus the point sources."""
    leak: Array
    """The outflow for each unit of u: h area."""

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def tables(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in TABLES}


TABLES = "response", "east", "south", "gain", "leak"


@dataclass(frozen=True)
class TimeSteps(Piece):
    """Some time steps that start from `state`, and fill the `region` of `result`.

    Both arrays have the domain's shape. Where the domain is cut from a larger one, the region lies
    at least `steps` cells from the cut.

    The solver gives two sums over the region and the steps: of leak * u, and of what flows into
    fixed cells.
    """

    domain: Domain
    state: Array
    result: Array
    region: Window
    steps: int
    step: float
    place: Window | None = None
    """Where the region lies on the whole grid, if the domain is only a part of that."""
    number: int = 0
    """The piece's turn on a whole grid, by which a solver knows if it still holds `state`."""

    @property
    def size(self) -> float:
        return self.region.cells * self.steps
