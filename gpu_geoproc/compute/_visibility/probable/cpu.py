"""The Monte Carlo runs of a probable viewshed in NumPy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays import Array
from ..._raster.ground import Ground
from ..core import cpu
from ..core.bitmaps import WORD, words_per_row
from ..core.pieces import ViewshedPiece, ViewshedSetup
from .field import ErrorField, strips


@dataclass(frozen=True)
class MonteCarloSetup:
    """What a Monte Carlo solver is built from."""

    ground: Ground
    field: ErrorField
    stands_on_ground: Array
    """Whether each viewpoint, by number, moves with the terrain. One with an absolute elevation
    does not."""

    def viewpoints_in(self, run: int, viewpoints: Array) -> Array:
        """Return the viewpoints with their elevations moved by one run's errors."""
        moved = viewpoints.copy()
        errors = self.field.at(viewpoints["row"], viewpoints["column"], run)
        moved["elevation"] += errors * self.stands_on_ground[viewpoints["number"]]
        return moved


@dataclass(frozen=True)
class MonteCarloPiece(ViewshedPiece):
    """A viewshed piece that is solved once for each of some `runs`.

    Its result is a mask of the analysed cells, and for each run a bitmap of the cells that any of
    its viewpoints sees.
    """

    runs: range = range(0)

    @property
    def size(self) -> float:
        return super().size * len(self.runs)


class MonteCarloSolver:
    """Adds each run's errors to the terrain, and solves the viewshed on that."""

    def __init__(self, setup: MonteCarloSetup) -> None:
        self._setup = setup
        self._viewshed_solver = cpu.ViewshedSolver(ViewshedSetup(setup.ground))

    def __call__(self, piece: MonteCarloPiece) -> tuple[Array, Array]:
        patch = piece.patch
        window = piece.window
        tables = np.zeros((len(piece.runs), window.shape[0], words_per_row(window)), WORD)
        for run, table in zip(piece.runs, tables, strict=True):
            heights = patch.heights.astype(np.float64)
            bare = None if patch.bare is None else patch.bare.astype(np.float64)
            for strip, cells in strips(patch):
                errors = self._setup.field.over(strip, run).ravel()
                heights[cells] += errors
                if bare is not None:
                    bare[cells] += errors
            viewpoints = self._setup.viewpoints_in(run, piece.viewpoints)
            moved = replace(
                piece, patch=replace(patch, heights=heights, bare=bare), viewpoints=viewpoints
            )
            tally, _ = self._viewshed_solver(moved, [(window, table)] * len(viewpoints))
        return ~np.isnan(tally.values), tables
