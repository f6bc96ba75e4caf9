"""What the solvers are given."""

from __future__ import annotations

from dataclasses import dataclass

from ..._arrays import Array
from ..._raster.ground import Ground
from ..core.pieces import Question, Views
from .field import ErrorField


@dataclass(frozen=True)
class Trials:
    ground: Ground
    field: ErrorField
    stands_on_ground: Array
    """By an eye's number. One with an absolute elevation does not move with the terrain."""

    @property
    def question(self) -> Question:
        return Question(self.ground, "count", False)

    def eyes_in(self, run: int, viewpoints: Array) -> Array:
        moved, errors = (
            viewpoints.copy(),
            self.field.at(viewpoints["row"], viewpoints["column"], run),
        )
        moved["elevation"] += errors * self.stands_on_ground[viewpoints["number"]]
        return moved


@dataclass(frozen=True)
class Runs(Views):
    """Its result is the mask of analysed cells, and for each run a table of words with the cells
    that any of its eyes sees.
    """

    runs: range = range(0)

    @property
    def size(self) -> float:
        return super().size * len(self.runs)
