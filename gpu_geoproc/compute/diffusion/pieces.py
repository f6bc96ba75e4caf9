"""What the solvers are given, and the steps that they all share."""

from __future__ import annotations

from dataclasses import dataclass

from ...runtime.work import Piece
from .._arrays import Array
from ..grid import Window

FREE, VOID, FIXED = range(3)
ALIGNMENT = 16
"""Tiles and halos are multiples of this, so that no GPU thread's cells lie in two tiles."""


@dataclass(frozen=True, eq=False)
class Plate:
    """A rectangle of cells that is insulated all round. A table has a value for each cell, or one
    column with a value for each row. In one step, a free cell at u gains

        step * response * (what flows in through its faces + gain - leak * u).
    """

    shape: tuple[int, int]
    kinds: Array | None
    """None if all cells are free."""
    response: Array
    """1 / (c area)."""
    east: Array
    south: Array
    """What flows through these faces for a difference of 1."""
    gain: Array
    """(q + h ambient) area, and the point sources."""
    leak: Array
    """h area."""

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def tables(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in TABLES}


TABLES = "response", "east", "south", "gain", "leak"


@dataclass(frozen=True)
class Advance(Piece):
    """Takes `state` on by some steps, and sets the `region` of `result`; both have the plate's
    shape. Where the plate is cut from a larger one, the region lies that many cells from the cut.

    The solver gives two sums over the region and the steps: of leak * u, and of what flows into
    fixed cells.
    """

    plate: Plate
    state: Array
    result: Array
    region: Window
    steps: int
    step: float
    place: Window | None = None
    """Where the region lies on the whole grid, if the plate is a part of that."""
    number: int = 0
    """Counts the pieces of a whole grid, so that a solver knows if it still holds this state."""

    @property
    def size(self) -> float:
        return self.region.cells * self.steps
