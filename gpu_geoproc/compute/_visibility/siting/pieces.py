"""What the greedy choice's solvers are given."""

from __future__ import annotations

from dataclasses import dataclass

from ....runtime.work import Piece
from ..._arrays import Array
from .demand import Demand
from .store import Viewsheds


@dataclass(frozen=True)
class Board:
    viewsheds: Viewsheds
    demand: Demand


@dataclass(frozen=True)
class Round(Piece):
    """Its result is the demand that each of `asked` would add to those `taken`. With none asked, it
    is the table of the demand that is still unseen.
    """

    taken: Array
    """All so far, in the order in which they were added."""
    asked: Array | None
